// SPDX-License-Identifier: GPL-2.0-only
/*
 * Free whole MAX_PAGE_ORDER blocks that nobody has ever used. Included by
 * mm/page_alloc.c, for its inline functions.
 *
 * __free_pages_core() resets each struct page, and then checks and prepares each as if
 * it had been in use. Here that is one pass, or none if deferred init has written the
 * pages as free. All else that freeing does, it does for the block as ever.
 */
#include <linux/unroll.h>

/* If not, there is more to do for each page, which is left to __free_pages_core(). */
bool __meminit fresh_blocks_are_plain(unsigned long pfn, unsigned long nr_pages)
{
	return !debug_pagealloc_enabled_static() &&
	       !range_contains_unaccepted_memory(PFN_PHYS(pfn), PFN_PHYS(nr_pages));
}

/* Nothing can be wrong with a page that has just been initialised. */
static noinline void __meminit prepare_reset_block(struct page *page)
{
	clear_page_tag_ref(page);
	__free_pages_prepare(page, MAX_PAGE_ORDER, FPI_FRESH);
}

/*
 * For a block whose struct pages are initialised as allocated, reserved or offline. The zone
 * lock publishes these plain stores. __free_pages_core() has no barrier between its own either.
 */
void __meminit prepare_fresh_block(struct page *first)
{
	/* A page that a balloon has kept offline may be poisoned by now, and stays so. */
	unrolled_count(8)
	for (struct page *page = first; page < first + MAX_ORDER_NR_PAGES; page++) {
		*flags_word(page) &= ~PAGE_FLAGS_CHECK_AT_PREP;
		page->page_type = UINT_MAX;
		page->_refcount = (atomic_t)ATOMIC_INIT(0);
	}

	prepare_reset_block(first);
}

/* Its pageblock types must be set, and the caller counts its pages as managed. */
void __meminit free_prepared_block(struct page *page, bool to_tail)
{
	free_one_page(page_zone(page), page, page_to_pfn(page), MAX_PAGE_ORDER,
		      to_tail ? FPI_TO_TAIL : FPI_NONE);
}

/*
 * A block of this order has no buddy to merge with, and nothing scans the zone
 * yet. So it can be marked as free, and linked to others, without the zone lock.
 * Releasing that lock after the splice publishes the struct pages.
 */
static bool __meminit hold_block(struct page *page, struct held_blocks *held)
{
	for (int i = 0; i < MAX_ORDER_NR_PAGES; i += pageblock_nr_pages)
		if (get_pageblock_migratetype(page + i) != MIGRATE_MOVABLE)
			return false;

	set_buddy_order(page, MAX_PAGE_ORDER);
	list_add_tail(&page->buddy_list, &held->list);
	held->nr++;
	return true;
}

/* Hand the blocks to the allocator. The caller holds the zone lock. */
void __init splice_held_blocks(struct zone *zone, struct held_blocks *held)
{
	struct free_area *area = &zone->free_area[MAX_PAGE_ORDER];
	unsigned long nr_pages = held->nr << MAX_PAGE_ORDER;

	lockdep_assert_held(&zone->lock);

	list_splice_tail(&held->list, &area->free_list[MIGRATE_MOVABLE]);
	area->nr_free += held->nr;
	__mod_zone_page_state(zone, NR_FREE_PAGES, nr_pages);
	__mod_zone_page_state(zone, NR_FREE_PAGES_BLOCKS, nr_pages);
	__count_vm_events(PGFREE, nr_pages);
}

bool __meminit __free_fresh_block(struct page *page, enum meminit_context context)
{
	/* Only deferred_init_block() leaves the memory of the boot without references. */
	bool is_reset = context == MEMINIT_EARLY && !page_ref_count(page);
	struct held_blocks *held = is_reset ? deferred_block_holder(page) : NULL;
	bool done = (is_reset || memmap_is_batched()) &&
		    fresh_blocks_are_plain(page_to_pfn(page), MAX_ORDER_NR_PAGES);

	if (done) {
		/* memblock counts its pages in totalram_pages() itself. */
		if (context == MEMINIT_HOTPLUG)
			adjust_managed_page_count(page, MAX_ORDER_NR_PAGES);
		else
			atomic_long_add(MAX_ORDER_NR_PAGES, &page_zone(page)->managed_pages);

		if (is_reset)
			prepare_reset_block(page);
		else
			prepare_fresh_block(page);

		if (held && hold_block(page, held))
			return true;
		free_prepared_block(page, true);
	}

	if (held)
		held->missed = true;
	return done;
}
