/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Writing each struct page once, as a copy of its neighbour.
 */
#ifndef __MM_BATCH_DEFERRED_H
#define __MM_BATCH_DEFERRED_H

#include <linux/mm.h>
#include <linux/mm_parallel.h>

void memmap_repeat(struct page *first, unsigned long nr);
void __deferred_init_block(struct page *page, unsigned long pfn, int zid, int nid);

/* If the pages are a whole block, initialise them as free, and return true. */
static __always_inline bool deferred_init_block(struct page *page, unsigned long pfn,
						unsigned long nr_pages, int zid, int nid)
{
	if (!IS_ENABLED(CONFIG_BATCHED_DEFERRED_INIT) || nr_pages != MAX_ORDER_NR_PAGES ||
	    !IS_MAX_ORDER_ALIGNED(pfn) || mm_parallel_off)
		return false;

	__deferred_init_block(page, pfn, zid, nid);
	return true;
}

#endif /* __MM_BATCH_DEFERRED_H */
