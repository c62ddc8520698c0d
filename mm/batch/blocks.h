/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Giving the allocator a CMA area or a block of hotplugged memory.
 */
#ifndef __MM_BATCH_BLOCKS_H
#define __MM_BATCH_BLOCKS_H

#include <linux/mm.h>

/* These take a leading part of a range in one zone, and return its size, which may be 0. */
#ifdef CONFIG_BATCHED_MEMMAP_INIT
unsigned long cma_activate_blocks(unsigned long pfn, unsigned long end_pfn);
unsigned long online_fresh_blocks(unsigned long pfn, unsigned long end_pfn);
#else
static inline unsigned long cma_activate_blocks(unsigned long pfn, unsigned long end_pfn)
{
	return 0;
}

static inline unsigned long online_fresh_blocks(unsigned long pfn, unsigned long end_pfn)
{
	return 0;
}
#endif

/* Does whole blocks, in any thread and in any order. */
typedef int blocks_fn_t(unsigned long pfn, unsigned long end_pfn, void *unused);

#ifdef CONFIG_PARALLEL_FRESH_BLOCKS
void for_cma_blocks(unsigned long pfn, unsigned long nr_pages, blocks_fn_t *fn);
void for_onlined_blocks(unsigned long pfn, unsigned long nr_pages, blocks_fn_t *fn);
#else
static __always_inline
void for_cma_blocks(unsigned long pfn, unsigned long nr_pages, blocks_fn_t *fn)
{
	fn(pfn, pfn + nr_pages, NULL);
}

#define for_onlined_blocks	for_cma_blocks
#endif

#endif /* __MM_BATCH_BLOCKS_H */
