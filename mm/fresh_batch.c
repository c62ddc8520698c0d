// SPDX-License-Identifier: GPL-2.0-only
/*
 * Give the allocator whole MAX_PAGE_ORDER blocks that nobody has ever used, and
 * whose struct pages are initialised as allocated, reserved or offline.
 *
 * It must leave what __free_pages_core() would. That resets each page, and then
 * checks and prepares each as if it had been in use. Here it is one pass.
 */
#include <linux/kasan.h>
#include <linux/mm.h>
#include <linux/unroll.h>
#include <trace/events/kmem.h>

#include "internal.h"
#include "mm_init.h"

/* How many of the pages, from the first on, free_fresh_blocks() can take. */
unsigned long __meminit fresh_block_pages(unsigned long pfn, unsigned long nr_pages)
{
	nr_pages = round_down(nr_pages, MAX_ORDER_NR_PAGES);
	if (!nr_pages || !IS_MAX_ORDER_ALIGNED(pfn) || !memmap_is_batched() ||
	    fresh_pages_need_long_path(pfn, nr_pages))
		return 0;

	return nr_pages;
}

/*
 * Leave the struct pages of a block as __free_fresh_block() expects them. The zone lock
 * publishes these plain stores. __free_pages_core() has no barrier between its own either.
 */
void __meminit prepare_fresh_block(struct page *first)
{
	/* A page that a balloon has kept offline may be poisoned by now, and stays so. */
	unrolled_count(8)
	for (struct page *page = first; page < first + MAX_ORDER_NR_PAGES; page++) {
		page->flags.f &= ~PAGE_FLAGS_CHECK_AT_PREP;
		page->page_type = UINT_MAX;
		page->_refcount = (atomic_t)ATOMIC_INIT(0);
	}

	trace_mm_page_free(first, MAX_PAGE_ORDER);

	/* The other modes of KASAN skip pages that were never allocated. */
	if (IS_ENABLED(CONFIG_KASAN_GENERIC) && !deferred_pages_enabled())
		kasan_poison_pages(first, MAX_PAGE_ORDER, false);

	arch_free_page(first, MAX_PAGE_ORDER);
}

/* The pageblock types must be set, and the caller counts the pages as managed. */
void __meminit free_fresh_blocks(struct page *page, unsigned long nr_pages)
{
	struct zone *zone = page_zone(page);

	for (struct page *end = page + nr_pages; page < end; page += MAX_ORDER_NR_PAGES) {
		prepare_fresh_block(page);

		guard(spinlock_irqsave)(&zone->lock);
		__free_fresh_block(zone, page, true);
	}
}

/* __free_pages_core(), for a whole block. Returns false if it has done nothing. */
bool __meminit free_fresh_block(struct page *page, unsigned int order,
				enum meminit_context context)
{
	if (!fresh_block_pages(page_to_pfn(page), 1UL << order))
		return false;

	/* memblock counts its pages in totalram_pages() itself. */
	if (context == MEMINIT_HOTPLUG)
		adjust_managed_page_count(page, MAX_ORDER_NR_PAGES);
	else
		atomic_long_add(MAX_ORDER_NR_PAGES, &page_zone(page)->managed_pages);

	free_fresh_blocks(page, MAX_ORDER_NR_PAGES);
	return true;
}
