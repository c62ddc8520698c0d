// SPDX-License-Identifier: GPL-2.0-only
/*
 * Free many folios of one zone. Included by mm/page_alloc.c, for its inline functions.
 *
 * As ever, the per-CPU lists get what they have room for. The rest does not pass
 * through them: physical neighbours are merged before the zone lock is taken,
 * instead of one order at a time under it.
 *
 * From being prepared until it is on a list, a block has its order in ->private.
 * No lock is needed for that or for merging: such a block has no reference and is
 * not PageBuddy(), so PFN walkers and the freeing of its buddy leave it alone.
 */

#include "tails.c"

/* At worst, these merge for as long as a drain of a per-CPU list does. */
#define BLOCKS_PER_HOLD		64

/*
 * Drop the folios that must not be freed, such as poisoned ones, and return how
 * many are left. *@nr_pages is their size.
 */
static unsigned int prepare_folios(struct zone *zone, struct folio **folios, unsigned int nr,
				   int *nr_pages)
{
	unsigned int nr_good = 0, nr_tails = 0;

	for (unsigned int i = 0; i < nr; i++) {
		struct page *page = &folios[i]->page;

		if (likely(!folio_test_large(folios[i]))) {
			if (!__free_pages_prepare(page, 0, FPI_NONE))
				continue;
			set_page_private(page, 0);
		} else {
			unsigned int order = folio_large_order(folios[i]);

			if (!__free_pages_prepare(page, order, FPI_NONE))
				continue;

			if (order > pageblock_order) {
				free_one_page(zone, page, page_to_pfn(page), order, FPI_NONE);
				continue;
			}
			set_page_private(page, order);
			nr_tails += (1 << order) - 1;
		}

		trace_mm_page_free_batched(page);
		folios[nr_good++] = folios[i];
	}

	*nr_pages = nr_good + nr_tails;
	return nr_good;
}

/* Tune the list as free_frozen_page_commit() does, and return its limit. */
static int pcp_note_frees(struct zone *zone, struct per_cpu_pages *pcp, unsigned int order,
			  int nr_pages, int batch)
{
	int high, max_free_count = batch << CONFIG_PCP_BATCH_SCALE_MAX;
	bool free_high = false;

	pcp->alloc_factor >>= min(nr_pages >> order, CONFIG_PCP_BATCH_SCALE_MAX + 1);

	if (order && order <= PAGE_ALLOC_COSTLY_ORDER) {
		free_high = pcp->free_count >= batch + pcp->high_min / 2 &&
			    (pcp->flags & PCPF_PREV_FREE_HIGH_ORDER) &&
			    (!(pcp->flags & PCPF_FREE_HIGH_BATCH) ||
			     pcp->count + nr_pages >= batch);
		pcp->flags |= PCPF_PREV_FREE_HIGH_ORDER;
	} else {
		pcp->flags &= ~PCPF_PREV_FREE_HIGH_ORDER;
	}

	if (pcp->free_count < max_free_count)
		pcp->free_count = min(pcp->free_count + nr_pages, max_free_count);

	/* The limit only grows if the list would reach it. */
	pcp->count += nr_pages + batch;
	high = nr_pcp_high(pcp, zone, batch, free_high);
	pcp->count -= nr_pages + batch;
	return min(high, pcp->high);
}

/* Add blocks of one order while @room lasts and they may go there. Returns how many. */
static noinline unsigned int fill_pcp(struct per_cpu_pages *pcp, struct folio **blocks,
				      unsigned int nr, int room)
{
	unsigned int i, order = page_private(&blocks[0]->page);
	unsigned long pageblock = ULONG_MAX;
	struct list_head *list = NULL;

	if (!pcp_allowed_order(order))
		return 0;

	nr = min(nr, DIV_ROUND_UP(room, 1U << order));
	for (i = 0; i < nr && page_private(&blocks[i]->page) == order; i++) {
		struct page *page = &blocks[i]->page;
		unsigned long pfn = page_to_pfn(page);

		/* The type may be stale. Draining the list reads it again, under the zone lock. */
		if (pageblock_start_pfn(pfn) != pageblock) {
			int mt = get_pfnblock_migratetype(page, pfn);

			if (is_migrate_isolate(mt))
				break;
			if (mt >= MIGRATE_PCPTYPES)
				mt = MIGRATE_MOVABLE;
			list = &pcp->lists[order_to_pindex(mt, order)];
			pageblock = pageblock_start_pfn(pfn);
		}

		set_page_private(page, 0);
		list_add(&page->pcp_list, list);
	}

	__count_vm_events(PGFREE, i << order);
	pcp->count += i << order;
	return i;
}

/* Bring the list below @high, a batch at a time and as far as nr_pcp_free() may. */
static void trim_pcp(struct zone *zone, int pindex, int high, int batch)
{
	bool over = true;

	for (int i = 0; over && i < 1 << CONFIG_PCP_BATCH_SCALE_MAX; i++) {
		struct per_cpu_pages *pcp = pcp_spin_trylock(zone->per_cpu_pageset);

		if (!pcp)
			return;

		free_pcppages_bulk(zone, batch, pcp, pindex);
		over = pcp->count && pcp->count >= high;
		pcp_spin_unlock(pcp);
	}
}

/* Returns how many blocks the per-CPU list has not taken. They move to the front. */
static unsigned int free_to_pcp(struct zone *zone, struct folio **blocks, unsigned int nr,
				int nr_pages)
{
	unsigned int order, i = 0, nr_left;
	struct per_cpu_pages *pcp;
	int high, batch, limit;
	bool over;

	while (!pcp_allowed_order(order = page_private(&blocks[i]->page)))
		if (++i == nr)
			return nr;

	pcp = pcp_spin_trylock(zone->per_cpu_pageset);
	if (!pcp)
		return nr;

	batch = READ_ONCE(pcp->batch);
	high = pcp_note_frees(zone, pcp, order, nr_pages, batch);

	/*
	 * A few pages are not worth the zone lock, so they go on the list even if
	 * it must then be drained. Many leave room for them.
	 */
	limit = nr_pages < batch ? pcp->count + nr_pages : high - batch;
	for (nr_left = i; high > batch && i < nr && pcp->count < limit; ) {
		unsigned int taken = fill_pcp(pcp, blocks + i, nr - i, limit - pcp->count);

		if (taken)
			i += taken;
		else
			blocks[nr_left++] = blocks[i++];
	}

	over = pcp->count && pcp->count >= high;
	pcp_spin_unlock(pcp);
	if (over)
		trim_pcp(zone, order_to_pindex(MIGRATE_MOVABLE, order), high, batch);

	if (nr_left < i)
		memmove(blocks + nr_left, blocks + i, (nr - i) * sizeof(*blocks));
	return nr_left + nr - i;
}

/*
 * Replace each ascending or descending run of neighbours by the largest aligned
 * blocks that do not span pageblocks, and return how many blocks there then are.
 */
static unsigned int coalesce(struct folio **blocks, unsigned int nr)
{
	unsigned int nr_blocks = 0;

	for (unsigned int i = 0; i < nr; ) {
		unsigned int first = i;
		struct page *page = &blocks[i]->page;
		unsigned long start = page_to_pfn(page), end = start + (1UL << page_private(page));

		while (++i < nr) {
			unsigned long pfn = folio_pfn(blocks[i]);
			unsigned long size = 1UL << page_private(&blocks[i]->page);

			if (pfn == end)
				end += size;
			else if (pfn + size == start)
				start = pfn;
			else
				break;
			set_page_private(&blocks[i]->page, 0);
		}

		if (i == first + 1) {
			blocks[nr_blocks++] = blocks[first];
			continue;
		}

		/* Each old block is within a new one, so these never overtake blocks[i]. */
		set_page_private(page, 0);
		while (start < end) {
			unsigned int order = min_t(unsigned int, ilog2(end - start),
						   __ffs(start | pageblock_nr_pages));

			page = pfn_to_page(start);
			set_page_private(page, order);
			blocks[nr_blocks++] = (struct folio *)page;
			start += 1UL << order;
		}
	}

	return nr_blocks;
}

/*
 * __free_one_page() for as long as the block is within its pageblock, where all is
 * of one type. Returns false, with *@page moved, if it has grown to the whole of it.
 */
static __always_inline bool free_in_pageblock(struct zone *zone, struct page **page,
					      unsigned long pfn, unsigned int order, int mt)
{
	for (; order < pageblock_order; order++) {
		unsigned long buddy_pfn = __find_buddy_pfn(pfn, order);
		struct page *buddy = *page + (buddy_pfn - pfn);

		if (!PageBuddy(buddy) || !page_is_buddy(*page, buddy, order)) {
			/* The rest of the unmap is likely to free its buddy. */
			set_buddy_order(*page, order);
			__add_to_free_list(*page, zone, order, mt, true);
			page_reporting_notify_free(order);
			return true;
		}

		__del_page_from_free_list(buddy, zone, order, mt);
		*page = min(*page, buddy);
		pfn &= buddy_pfn;
	}

	return false;
}

/* Comes before the zone is unlocked. Until then, watermark checks see too few free pages. */
static void count_freed(struct zone *zone, int nr_pages)
{
	account_freepages(zone, nr_pages, MIGRATE_MOVABLE);
	__count_vm_events(PGFREE, nr_pages);
}

static noinline void free_blocks(struct zone *zone, struct folio **blocks, unsigned int nr)
{
	/* Where get_pfnblock_migratetype() looks. Only what is there needs the lock. */
	unsigned long *words[BLOCKS_PER_HOLD], bit;
	u8 bits[BLOCKS_PER_HOLD];
	int uncounted = 0;

	for (unsigned int i = 0; i < nr; i++) {
		get_pfnblock_bitmap_bitidx(&blocks[i]->page, folio_pfn(blocks[i]), words + i, &bit);
		bits[i] = bit;
	}

	guard(spinlock_irqsave)(&zone->lock);

	for (unsigned int i = 0; i < nr; i++) {
		struct page *page = &blocks[i]->page;
		unsigned int order = page_private(page);
		unsigned long pfn = page_to_pfn(page);
		int mt = (READ_ONCE(*words[i]) >> bits[i]) &
			 (PAGEBLOCK_MIGRATETYPE_MASK | PAGEBLOCK_ISO_MASK);

		set_page_private(page, 0);
		if (likely(mt < MIGRATE_PCPTYPES) && !debug_guardpage_enabled()) {
			uncounted += 1 << order;
			if (free_in_pageblock(zone, &page, pfn, order, mt))
				continue;

			/* All of it is counted again below. */
			order = pageblock_order;
			count_freed(zone, uncounted - (1 << order));
			uncounted = 0;
			pfn = page_to_pfn(page);
		}
		__free_one_page(page, pfn, zone, order, get_pfnblock_migratetype(page, pfn),
				FPI_NONE);
		__count_vm_events(PGFREE, 1 << order);
	}

	count_freed(zone, uncounted);
}

/* As free_frozen_page_commit() does when it has drained a list. */
static void zone_check_recovered(struct zone *zone)
{
	if (!test_bit(ZONE_BELOW_HIGH, &zone->flags) ||
	    !zone_watermark_ok(zone, 0, high_wmark_pages(zone), ZONE_MOVABLE, 0))
		return;

	clear_bit(ZONE_BELOW_HIGH, &zone->flags);
	if (kswapd_test_hopeless(zone->zone_pgdat) && num_node_state(N_MEMORY) > 1)
		kswapd_clear_hopeless(zone->zone_pgdat, KSWAPD_CLEAR_HOPELESS_PCP);
}

/**
 * free_zone_folios - free_unref_folios() for many folios of one zone
 * @folios: Folios that are unreferenced, off the LRU and uncharged. The array
 *	is overwritten.
 * @nr: The number of folios, at least one.
 */
void free_zone_folios(struct folio **folios, unsigned int nr)
{
	struct zone *zone = folio_zone(folios[0]);
	int nr_pages;

	nr = prepare_folios(zone, folios, nr, &nr_pages);
	if (!nr)
		return;

	nr = free_to_pcp(zone, folios, nr, nr_pages);
	nr = coalesce(folios, nr);

	for (unsigned int i = 0; i < nr; i += BLOCKS_PER_HOLD)
		free_blocks(zone, folios + i, min(nr - i, BLOCKS_PER_HOLD));
	zone_check_recovered(zone);
}

#ifdef CONFIG_PAGE_COALESCE_KUNIT_TEST
#include "tests/free_kunit.c"
#endif
