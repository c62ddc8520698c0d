// SPDX-License-Identifier: GPL-2.0-only
/*
 * Give the allocator a CMA area, or memory that is onlined, in whole blocks. Its pages
 * are counted once, as that recomputes the reserves of every zone.
 */
#include <linux/mm.h>
#include <linux/page-isolation.h>

#include "blocks.h"
#include "fresh.h"

/* Count as many leading pages of the range as are plain blocks as managed. Returns how many. */
static unsigned long __meminit __maybe_unused take_blocks(unsigned long pfn, unsigned long end_pfn)
{
	unsigned long nr_pages = round_down(end_pfn - pfn, MAX_ORDER_NR_PAGES);

	if (!nr_pages || !IS_MAX_ORDER_ALIGNED(pfn) || !memmap_is_batched() ||
	    !fresh_blocks_are_plain(pfn, nr_pages))
		return 0;

	adjust_managed_page_count(pfn_to_page(pfn), nr_pages);
	return nr_pages;
}

#ifdef CONFIG_CMA

static int __init prepare_cma_blocks(unsigned long pfn, unsigned long end_pfn, void *unused)
{
	for (; pfn < end_pfn; pfn += MAX_ORDER_NR_PAGES) {
		struct page *page = pfn_to_page(pfn);

		for (int i = 0; i < MAX_ORDER_NR_PAGES; i += pageblock_nr_pages)
			init_pageblock_migratetype(page + i, MIGRATE_CMA, false);

		prepare_fresh_block(page);
		cond_resched();
	}

	return 0;
}

/* In place of init_cma_reserved_pageblock(). */
unsigned long __init cma_activate_blocks(unsigned long pfn, unsigned long end_pfn)
{
	unsigned long nr_pages = take_blocks(pfn, end_pfn);

	if (!nr_pages)
		return 0;

	for_cma_blocks(pfn, nr_pages, prepare_cma_blocks);
	page_zone(pfn_to_page(pfn))->cma_pages += nr_pages;

	/* Movable pages are then taken from the top, and cma_alloc() starts at the bottom. */
	for (unsigned long i = 0; i < nr_pages; i += MAX_ORDER_NR_PAGES) {
		free_prepared_block(pfn_to_page(pfn + i), false);
		cond_resched();
	}

	return nr_pages;
}

#endif /* CONFIG_CMA */

#ifdef CONFIG_MEMORY_HOTPLUG

static int online_blocks(unsigned long pfn, unsigned long end_pfn, void *unused)
{
	for (; pfn < end_pfn; pfn += MAX_ORDER_NR_PAGES) {
		prepare_fresh_block(pfn_to_page(pfn));
		free_prepared_block(pfn_to_page(pfn), true);
		cond_resched();
	}

	return 0;
}

/* In place of generic_online_page(). The blocks are isolated, and undoing that orders them. */
unsigned long online_fresh_blocks(unsigned long pfn, unsigned long end_pfn)
{
	unsigned long nr_pages = take_blocks(pfn, end_pfn);

	if (nr_pages)
		for_onlined_blocks(pfn, nr_pages, online_blocks);
	return nr_pages;
}

#endif /* CONFIG_MEMORY_HOTPLUG */
