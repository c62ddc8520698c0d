/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The switch for all batching and splitting in mm.
 */
#ifndef _LINUX_MM_PARALLEL_H
#define _LINUX_MM_PARALLEL_H

#include <linux/types.h>

/* Booted with mm_parallel=off: split nothing and batch nothing. */
extern bool mm_parallel_off;

#endif /* _LINUX_MM_PARALLEL_H */
