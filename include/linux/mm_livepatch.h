/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What batching and splitting need to know of live patches.
 */
#ifndef _LINUX_MM_LIVEPATCH_H
#define _LINUX_MM_LIVEPATCH_H

void mm_livepatch_replaces(const char *symbol);
int mm_livepatch_show(char *buf, int len);

#endif /* _LINUX_MM_LIVEPATCH_H */
