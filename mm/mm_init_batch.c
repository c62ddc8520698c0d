// SPDX-License-Identifier: GPL-2.0-only
/*
 * The short path of deferred struct page init, for whole MAX_PAGE_ORDER blocks.
 *
 * It must leave exactly what __init_single_page() and then __free_pages_core()
 * would, but writes each struct page only once.
 */
#include <linux/alloc_tag.h>
#include <linux/mm.h>
#include <linux/mm_parallel.h>
#include <linux/page_owner.h>
#include <linux/unroll.h>
#include <trace/events/kmem.h>

#include "internal.h"
#include "mm_init.h"
#include "page_alloc.h"

/* Does freeing these pages involve more than their struct pages? */
bool __meminit fresh_pages_need_long_path(unsigned long pfn, unsigned long nr_pages)
{
#ifdef CONFIG_PAGE_OWNER
	if (static_branch_unlikely(&page_owner_inited))
		return true;
#endif
	return mm_parallel_off || want_init_on_free() || page_poisoning_enabled_static() ||
	       debug_pagealloc_enabled_static() || mem_alloc_profiling_enabled() ||
	       range_contains_unaccepted_memory(PFN_PHYS(pfn), PFN_PHYS(nr_pages));
}

/**
 * deferred_init_blocks - initialise struct pages as free, if that is possible
 * @zone: The zone of the pages.
 * @pfn: The first page.
 * @end_pfn: The end of the free memory that it starts.
 *
 * Takes whole blocks, and stops at the end of the section: the zone cannot grow
 * on demand meanwhile, so its memory has to become available bit by bit.
 *
 * Return: The number of pages to pass to deferred_free_blocks(), or 0 if the
 * first one needs the long path.
 */
unsigned long __init deferred_init_blocks(struct zone *zone, unsigned long pfn,
					  unsigned long end_pfn)
{
	unsigned long nr_pages = min(end_pfn, SECTION_ALIGN_UP(pfn + 1)) - pfn;
	struct page *page = pfn_to_page(pfn), *end;
	memdesc_flags_t flags;

	nr_pages = round_down(nr_pages, MAX_ORDER_NR_PAGES);
	if (!nr_pages || !IS_MAX_ORDER_ALIGNED(pfn) ||
	    fresh_pages_need_long_path(pfn, nr_pages))
		return 0;

	/* Zone, node, section and KASAN tag are the same for all of them. */
	__init_single_page(page, pfn, zone_idx(zone), zone_to_nid(zone));
	flags = page->flags;

	unrolled_count(8)
	for (end = page + nr_pages; page < end; page++)
		init_page_as(page, flags, UINT_MAX, 0);

	return nr_pages;
}

/* Hand the blocks to the allocator. The caller holds the zone lock. */
void __init deferred_splice_blocks(struct zone *zone, struct deferred_blocks *blocks)
{
	struct free_area *area = &zone->free_area[MAX_PAGE_ORDER];
	unsigned long nr_pages = blocks->nr << MAX_PAGE_ORDER;

	lockdep_assert_held(&zone->lock);

	list_splice_tail(&blocks->list, &area->free_list[MIGRATE_MOVABLE]);
	area->nr_free += blocks->nr;
	__mod_zone_page_state(zone, NR_FREE_PAGES, nr_pages);
	__mod_zone_page_state(zone, NR_FREE_PAGES_BLOCKS, nr_pages);
	__count_vm_events(PGFREE, nr_pages);
}

static bool __init block_is_movable(struct page *page)
{
	for (int i = 0; i < MAX_ORDER_NR_PAGES; i += pageblock_nr_pages)
		if (get_pageblock_migratetype(page + i) != MIGRATE_MOVABLE)
			return false;

	return true;
}

/*
 * Give the pages to the allocator, once their pageblock types are set. With
 * @held, add the movable ones to that, for the caller to splice.
 *
 * A block of this order has no buddy to merge with, and nothing scans the zone
 * yet. So it can be marked as free, and linked to others, without the zone lock.
 * Releasing that lock after the splice publishes the struct pages.
 */
void __init deferred_free_blocks(struct zone *zone, unsigned long pfn,
				 unsigned long nr_pages, struct deferred_blocks *held)
{
	struct deferred_blocks own = { .list = LIST_HEAD_INIT(own.list) }, *blocks = held ?: &own;
	struct page *page = pfn_to_page(pfn), *end = page + nr_pages;

	/* memblock has already counted them in totalram_pages(). */
	atomic_long_add(nr_pages, &zone->managed_pages);

	for (; page < end; page += MAX_ORDER_NR_PAGES) {
		trace_mm_page_free(page, MAX_PAGE_ORDER);
		arch_free_page(page, MAX_PAGE_ORDER);

		if (block_is_movable(page)) {
			set_page_private(page, MAX_PAGE_ORDER);
			__SetPageBuddy(page);
			list_add_tail(&page->buddy_list, &blocks->list);
			blocks->nr++;
		} else {
			guard(spinlock_irqsave)(&zone->lock);
			__free_fresh_block(zone, page, true);
		}
	}

	if (own.nr) {
		guard(spinlock_irqsave)(&zone->lock);
		deferred_splice_blocks(zone, &own);
	}
}

#ifdef CONFIG_BATCHED_DEFERRED_INIT_KUNIT_TEST
#include "tests/mm_init_batch_kunit.c"
#endif
