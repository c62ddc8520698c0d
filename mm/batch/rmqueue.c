// SPDX-License-Identifier: GPL-2.0-only
/*
 * Allocate many small folios of one zone. Included by mm/page_alloc.c, for its
 * inline functions.
 *
 * A run of single allocations uses up the smallest free block, splitting it again
 * for every page, and then the next. This takes the same pages a block at a time.
 * Unlike alloc_pages_bulk(), it zeroes them with no lock held, and neighbours at once.
 */
#include "alloc.h"

/**
 * struct bulk_alloc - an allocation under way
 * @zone: Where the pages come from.
 * @gfp: Its flags, within the task's scope.
 * @alloc_flags: As the fast path would have them.
 * @left: The pages that are yet to be taken.
 * @blocks: What has been taken. Each has its order in ->private.
 */
struct bulk_alloc {
	struct zone *zone;
	gfp_t gfp;
	unsigned int alloc_flags;
	unsigned int left;
	struct list_head blocks;
};

static void bulk_add_block(struct bulk_alloc *bulk, struct page *page, unsigned int order)
{
	set_page_private(page, order);
	list_add_tail(&page->pcp_list, &bulk->blocks);
	bulk->left -= 1 << order;
}

/* What an unmap has freed comes back in order. Joined again, it is zeroed twice as fast. */
static void bulk_add_page(struct bulk_alloc *bulk, struct page *page)
{
	unsigned long pfn = page_to_pfn(page);
	unsigned int order = 0;

	for (; order < pageblock_order && !list_empty(&bulk->blocks); order++) {
		struct page *last = list_last_entry(&bulk->blocks, struct page, pcp_list);

		if (page_private(last) != order ||
		    page_to_pfn(last) != __find_buddy_pfn(pfn, order))
			break;

		list_del(&last->pcp_list);
		set_page_private(last, 0);
		bulk->left += 1 << order;
		page = min(page, last);
		pfn &= ~BIT(order);
	}

	bulk_add_block(bulk, page, order);
}

static bool list_is_longer(const struct list_head *list, int nr)
{
	const struct list_head *pos;

	list_for_each(pos, list)
		if (!nr--)
			return true;
	return false;
}

/* Returns false if the rest must not come straight from the buddy lists. */
static bool bulk_take_from_pcp(struct bulk_alloc *bulk)
{
	struct per_cpu_pages *pcp = pcp_spin_trylock(bulk->zone->per_cpu_pageset);
	int batch, mt = gfp_migratetype(bulk->gfp);
	struct list_head *list;
	bool few, take;

	if (!pcp)
		return true;

	list = &pcp->lists[order_to_pindex(mt, 0)];
	batch = READ_ONCE(pcp->batch);
	pcp->free_count >>= min(bulk->left, BITS_PER_TYPE(pcp->free_count));

	/*
	 * A few pages are not worth the zone lock, so they refill the list. Many take
	 * what was freed to it, which is still in the cache, but leave a mere refill.
	 */
	few = bulk->left < batch;
	take = few || list_is_longer(list, batch);
	while (take && bulk->left && (few || !list_empty(list))) {
		struct page *page = __rmqueue_pcplist(bulk->zone, 0, mt, bulk->alloc_flags,
						      pcp, list);

		if (!page)
			break;
		bulk_add_page(bulk, page);
	}

	/* As in nr_pcp_alloc(), a longer list would have served the rest. */
	if (!few && bulk->left) {
		pcp->alloc_factor = 0;
		if (!test_bit(ZONE_BELOW_HIGH, &bulk->zone->flags))
			pcp->high = min_t(int, pcp->high + bulk->left, READ_ONCE(pcp->high_max));
	}

	pcp_spin_unlock(pcp);
	return !few && bulk->left;
}

/* Or 0 if there is no free block, so that falling back to another type works as ever. */
static unsigned int smallest_free_order(struct zone *zone, int mt)
{
	for (unsigned int order = 0; order < NR_PAGE_ORDERS; order++)
		if (!free_area_empty(&zone->free_area[order], mt))
			return order;
	return 0;
}

static void bulk_take_from_buddy(struct bulk_alloc *bulk)
{
	enum rmqueue_mode mode = RMQUEUE_NORMAL;
	int mt = gfp_migratetype(bulk->gfp);

	guard(spinlock_irqsave)(&bulk->zone->lock);

	while (bulk->left) {
		unsigned int order = min_t(unsigned int, smallest_free_order(bulk->zone, mt),
					   ilog2(bulk->left));
		struct page *page = __rmqueue(bulk->zone, order, mt, bulk->alloc_flags, &mode);

		if (!page)
			break;
		bulk_add_block(bulk, page, order);
	}
}

/* check_new_pages(), but without a report. */
static bool block_is_good(struct page *page, unsigned int order)
{
	const unsigned long forbidden = PAGE_FLAGS_CHECK_AT_PREP | __PG_HWPOISON;

	if (is_check_pages_enabled())
		for (int i = 0; i < 1 << order; i++)
			if (!page_expected_state(page + i, forbidden))
				return false;
	return true;
}

/* One more caller of prep_new_page() would keep it from being inlined in the fast path. */
static void prep_small_pages(struct page *page, unsigned int order, gfp_t gfp)
{
	post_alloc_hook(page, order, gfp, ALLOC_DEFAULT);
	clear_page_pfmemalloc(page);
	kmsan_alloc_page(page, order, gfp);
	set_page_refcounted(page);
	if (order)
		split_page(page, order);
}

/**
 * alloc_more_folios - allocate small folios from the zone of one that is there
 * @folios: An array. The caller has just allocated its first entry, which has
 *	settled the matters of policy, cpuset, fallback and reclaim.
 * @nr: How many folios are wanted, the first included.
 * @stride: The distance between their entries.
 * @gfp: The flags with which the first was allocated.
 * @preferred: The zone that was tried first.
 *
 * Return: How many folios there are now. It is 1 if the zone is short of memory.
 */
unsigned int alloc_more_folios_noprof(struct folio **folios, unsigned int nr, unsigned int stride,
				      gfp_t gfp, struct zone *preferred)
{
	struct bulk_alloc bulk = {
		.zone	= folio_zone(folios[0]),
		.gfp	= current_gfp_context(gfp & gfp_allowed_mask),
		.left	= nr - 1,
		.blocks	= LIST_HEAD_INIT(bulk.blocks),
	};
	struct page *block, *next;

	gfp = bulk.gfp;
	bulk.alloc_flags = ALLOC_WMARK_LOW | alloc_flags_cma(gfp) |
			   alloc_flags_nofragment(preferred, gfp);
	if (!zone_watermark_fast(bulk.zone, 0, low_wmark_pages(bulk.zone) + headroom_needed(nr),
				 gfp_zone(gfp), bulk.alloc_flags, gfp))
		return 1;

	if (bulk_take_from_pcp(&bulk))
		bulk_take_from_buddy(&bulk);

	/* The blocks are off the lists and have no references, so PFN walkers leave them alone. */
	nr = 1;
	list_for_each_entry_safe(block, next, &bulk.blocks, pcp_list) {
		unsigned int order = page_private(block);
		bool good = block_is_good(block, order);

		if (good)
			prep_small_pages(block, order, gfp);

		for (struct page *page = block; page < block + (1 << order); page++) {
			/* Only a bad page is lost, and not its block. */
			if (!good) {
				if (check_new_page(page))
					continue;
				prep_small_pages(page, 0, gfp);
			}

			set_page_private(page, 0);
			trace_mm_page_alloc(page, 0, gfp, gfp_migratetype(gfp));
			folios[nr++ * stride] = (struct folio *)page;
		}
	}

	__count_zid_vm_events(PGALLOC, zone_idx(bulk.zone), nr - 1);
	zone_statistics(preferred, bulk.zone, nr - 1);
	return nr;
}
