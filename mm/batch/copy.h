/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Copying a run of pages that a fork has left shared.
 */
#ifndef __MM_BATCH_COPY_H
#define __MM_BATCH_COPY_H

struct fault_range;

unsigned int copy_range_ahead(struct fault_range *range);

#endif /* __MM_BATCH_COPY_H */
