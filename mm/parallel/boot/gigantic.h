/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Setting up the gigantic hugetlb pages of the boot on several CPUs.
 */
#ifndef __MM_PARALLEL_BOOT_GIGANTIC_H
#define __MM_PARALLEL_BOOT_GIGANTIC_H

#include <linux/types.h>

/* Sets up a list of pages of this node. */
typedef void hugetlb_gather_fn(struct list_head *pages, int nid);

#ifdef CONFIG_PARALLEL_DEFERRED_INIT
void hugetlb_gather_parallel(hugetlb_gather_fn *gather);
#else
static __always_inline void hugetlb_gather_parallel(hugetlb_gather_fn *gather) { }
#endif

#endif /* __MM_PARALLEL_BOOT_GIGANTIC_H */
