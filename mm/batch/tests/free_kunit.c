// SPDX-License-Identifier: GPL-2.0-only
/*
 * Freeing in batches must lose no page, add none, stop at every kind of boundary
 * and miss no bad page. Included by mm/batch/free.c.
 */
#include <kunit/test.h>
#include <linux/prandom.h>

#define NR_PAGES	MAX_ORDER_NR_PAGES

/* A MAX_PAGE_ORDER block of separate pages, and an array to list them in. */
struct block {
	struct page *pages;
	struct folio *folios[NR_PAGES];
	bool freed;
};

static void block_release(void *arg)
{
	struct block *block = arg;

	for (int i = 0; i < NR_PAGES && !block->freed; i++)
		__free_page(block->pages + i);
}

static int coalesce_test_init(struct kunit *test)
{
	struct block *block = kunit_kzalloc(test, sizeof(*block), GFP_KERNEL);

	if (!block)
		return -ENOMEM;

	block->pages = alloc_pages(GFP_KERNEL | __GFP_MOVABLE, MAX_PAGE_ORDER);
	if (!block->pages)
		return -ENOMEM;

	split_page(block->pages, MAX_PAGE_ORDER);
	for (int i = 0; i < NR_PAGES; i++)
		block->folios[i] = page_folio(block->pages + i);

	test->priv = block;
	return kunit_add_action_or_reset(test, block_release, block);
}

/* Coalesce the first @nr listed pages, check the blocks and return how many. */
static unsigned int check_coalesce(struct kunit *test, unsigned int nr)
{
	struct block *block = test->priv;
	DECLARE_BITMAP(left, NR_PAGES) = {};
	unsigned int nr_blocks;

	for (unsigned int i = 0; i < nr; i++)
		bitmap_set(left, &block->folios[i]->page - block->pages,
			   1 << page_private(&block->folios[i]->page));

	nr_blocks = coalesce(block->folios, nr);
	for (unsigned int i = 0; i < nr_blocks; i++) {
		struct page *head = &block->folios[i]->page;
		unsigned int order = page_private(head);

		set_page_private(head, 0);
		KUNIT_EXPECT_LE(test, order, pageblock_order);
		KUNIT_EXPECT_TRUE(test, IS_ALIGNED(page_to_pfn(head), 1UL << order));
		for (struct page *page = head; page < head + (1 << order); page++) {
			KUNIT_EXPECT_EQ(test, page_private(page), 0);
			KUNIT_EXPECT_TRUE(test, __test_and_clear_bit(page - block->pages, left));
		}
	}

	KUNIT_EXPECT_TRUE(test, bitmap_empty(left, NR_PAGES));
	return nr_blocks;
}

static void coalesce_ascending_and_descending(struct kunit *test)
{
	struct block *block = test->priv;

	KUNIT_EXPECT_EQ(test, check_coalesce(test, NR_PAGES), NR_PAGES / pageblock_nr_pages);

	for (int i = 0; i < NR_PAGES; i++)
		block->folios[i] = page_folio(block->pages + NR_PAGES - 1 - i);
	KUNIT_EXPECT_EQ(test, check_coalesce(test, NR_PAGES), NR_PAGES / pageblock_nr_pages);
}

static void coalesce_random_runs(struct kunit *test)
{
	struct block *block = test->priv;
	struct rnd_state rnd;

	prandom_seed_state(&rnd, 1);
	for (int round = 0; round < 50; round++) {
		unsigned int nr = 0, len;

		for (unsigned int at = 0; at < NR_PAGES; at += len) {
			u32 dice = prandom_u32_state(&rnd);

			len = min_t(unsigned int, 1 + (dice >> 8) % (1 + round), NR_PAGES - at);
			for (unsigned int i = 0; i < len && dice % 4; i++)
				block->folios[nr++] = page_folio(block->pages + at +
								 (dice & 4 ? i : len - 1 - i));
		}
		check_coalesce(test, nr);
	}
}

static void coalesce_mixed_orders(struct kunit *test)
{
	static const u8 pieces[][2] = {
		{ 8, 2 }, { 12, 2 }, { 4, 2 }, { 2, 1 }, { 1, 0 }, { 0, 0 },
	};
	struct block *block = test->priv;

	for (int i = 0; i < ARRAY_SIZE(pieces); i++) {
		block->folios[i] = page_folio(block->pages + pieces[i][0]);
		set_page_private(&block->folios[i]->page, pieces[i][1]);
	}
	KUNIT_EXPECT_EQ(test, check_coalesce(test, ARRAY_SIZE(pieces)), 1);
}

static void free_block(struct block *block)
{
	for (int i = 0; i < NR_PAGES; i++)
		set_page_count(block->pages + i, 0);
	block->freed = true;
	free_zone_folios(block->folios, NR_PAGES);
}

/* Memory that a virtual machine has used is backed by its host. The rest may not be. */
static void freed_block_is_reused_first(struct kunit *test)
{
	struct block *block = test->priv;
	struct zone *zone = page_zone(block->pages);
	int type = get_pageblock_migratetype(block->pages);
	bool first;

	if (is_shuffle_order(MAX_PAGE_ORDER))
		kunit_skip(test, "the free lists are shuffled");

	/* No two neighbours follow each other, so all the merging is under the lock. */
	for (int i = 0; i < NR_PAGES; i++)
		block->folios[i] = page_folio(block->pages + i * 37 % NR_PAGES);

	zone_pcp_disable(zone);
	free_block(block);
	scoped_guard(spinlock_irqsave, &zone->lock)
		first = list_is_first(&block->pages->buddy_list,
				      &zone->free_area[MAX_PAGE_ORDER].free_list[type]);
	zone_pcp_enable(zone);
	KUNIT_EXPECT_TRUE(test, first);
}

static void per_cpu_list_gets_what_fits(struct kunit *test)
{
	struct block *block = test->priv;
	struct zone *zone = page_zone(block->pages);
	struct per_cpu_pages *pcp;
	int count, high, batch;

	if (!IS_ENABLED(CONFIG_SMP))
		kunit_skip(test, "there are no per-CPU lists");

	scoped_guard(migrate) {
		pcp = this_cpu_ptr(zone->per_cpu_pageset);
		drain_local_pages(zone);
		free_block(block);
		count = pcp->count;
		high = pcp->high;
		batch = pcp->batch;
	}

	KUNIT_EXPECT_LT(test, count, high);
	KUNIT_EXPECT_GE(test, count, min_t(int, NR_PAGES, high - batch) / 2);
}

#define TAILS_ORDER	4

/* Spoil a tail page in this way, or put it right again. Returns false after the last way. */
static bool toggle_fault(struct page *page, int way)
{
	switch (way) {
	case 0:
		page->mapping = page->mapping ? NULL : TAIL_MAPPING;
		return true;
	case 1:
		page->compound_info ^= 1;
		return true;
	case 2:
		page->page_type = ~page->page_type;
		return true;
	case 3:
		*flags_word(page) ^= BIT(PG_locked);
		return true;
	case 4:
		page->private ^= 1;
		return true;
	case 5:
		set_page_count(page, !page_ref_count(page));
		return true;
#ifdef CONFIG_MEMCG
	case 6:
		page->memcg_data ^= BIT(8);
		return true;
#endif
	}
	return false;
}

/* Returns the first page that __prepare_tails() left. */
static unsigned int check_tails(struct kunit *test, struct page *head)
{
	unsigned int left;

	*flags_word(head + 1) &= ~PAGE_FLAGS_SECOND;
#ifdef NR_PAGES_IN_LARGE_FOLIO
	page_folio(head)->_nr_pages = 0;
#endif
	left = __prepare_tails(head, TAILS_ORDER);
	for (struct page *page = head + 1; page < head + left; page++)
		KUNIT_EXPECT_FALSE(test, PageTail(page) || page->mapping ||
				   (*flags_word(page) & PAGE_FLAGS_CHECK_AT_PREP));
	return left;
}

static void check_field(struct kunit *test, struct page *head, void *field)
{
	*(u8 *)field ^= 2;
	KUNIT_EXPECT_EQ(test, check_tails(test, head), 1);
	*(u8 *)field ^= 2;
	prep_compound_page(head, TAILS_ORDER);
}

static void bad_tails_are_left_to_be_reported(struct kunit *test)
{
	struct folio *folio;
	struct page *head;

	if (!is_check_pages_enabled())
		kunit_skip(test, "pages are not checked");

	folio = folio_alloc(GFP_KERNEL, TAILS_ORDER);
	KUNIT_ASSERT_NOT_NULL(test, folio);
	head = &folio->page;

	*flags_word(head + FIRST_PLAIN_TAIL) |= BIT(PG_anon_exclusive);
	KUNIT_EXPECT_EQ(test, check_tails(test, head), 1 << TAILS_ORDER);
	prep_compound_page(head, TAILS_ORDER);

	/* The first tail page has other things in most of these places. */
	for (int i = 2; i < 1 << TAILS_ORDER; i++) {
		for (int way = i < FIRST_PLAIN_TAIL; toggle_fault(head + i, way); way++) {
			KUNIT_EXPECT_LE_MSG(test, check_tails(test, head), i, "way %d", way);
			toggle_fault(head + i, way);
			prep_compound_page(head, TAILS_ORDER);
		}
	}

	check_field(test, head, &folio->_large_mapcount);
	check_field(test, head, &folio->_entire_mapcount);
	check_field(test, head, &folio->_pincount);
	check_field(test, head, &folio->_deferred_list);
	if (!IS_ENABLED(CONFIG_NO_PAGE_MAPCOUNT))
		check_field(test, head, &folio->_nr_pages_mapped);
#ifdef CONFIG_MM_ID
	check_field(test, head, &folio->_mm_id_mapcount[1]);
#endif

	folio_put(folio);
}

#ifdef CONFIG_MEMORY_FAILURE
static bool on_isolate_list(struct zone *zone, struct page *page)
{
	struct page *free;

	guard(spinlock_irqsave)(&zone->lock);
	for (int order = 0; order < NR_PAGE_ORDERS; order++)
		list_for_each_entry(free, &zone->free_area[order].free_list[MIGRATE_ISOLATE],
				    buddy_list)
			if (page >= free && page < free + (1 << order))
				return true;
	return false;
}

/* Free one run across an isolated pageblock with a poisoned page, and beyond. */
static void free_isolated_and_poisoned(struct kunit *test)
{
	struct block *block = test->priv;
	struct page *pages = block->pages, *poisoned = pages + 77;
	struct zone *zone = page_zone(pages);
	unsigned long pfn = page_to_pfn(pages);

	scoped_guard(spinlock_irqsave, &zone->lock) {
		set_pageblock_isolate(pages);
		zone->nr_isolate_pageblock++;
	}
	SetPageHWPoison(poisoned);

	/* The per-CPU list may take pages until the isolated ones begin. */
	for (int i = 0; i < NR_PAGES; i++)
		block->folios[i] = page_folio(pages + (NR_PAGES - 8 + i) % NR_PAGES);
	free_block(block);

	for (struct page *page = pages; page < pages + NR_PAGES; page++)
		KUNIT_EXPECT_EQ(test, on_isolate_list(zone, page),
				page < pages + pageblock_nr_pages && page != poisoned);
	KUNIT_EXPECT_FALSE(test, is_free_buddy_page(poisoned));

	undo_isolate_page_range(pfn, pfn + pageblock_nr_pages);
	ClearPageHWPoison(poisoned);
	set_page_refcounted(poisoned);
	__free_page(poisoned);
}
#else
static void free_isolated_and_poisoned(struct kunit *test)
{
	kunit_skip(test, "needs CONFIG_MEMORY_FAILURE");
}
#endif

static struct kunit_case coalesce_cases[] = {
	KUNIT_CASE(coalesce_ascending_and_descending),
	KUNIT_CASE(coalesce_random_runs),
	KUNIT_CASE(coalesce_mixed_orders),
	KUNIT_CASE(freed_block_is_reused_first),
	KUNIT_CASE(per_cpu_list_gets_what_fits),
	KUNIT_CASE(bad_tails_are_left_to_be_reported),
	KUNIT_CASE(free_isolated_and_poisoned),
	{}
};

static struct kunit_suite coalesce_suite = {
	.name = "page_coalesce",
	.init = coalesce_test_init,
	.test_cases = coalesce_cases,
};

kunit_test_suite(coalesce_suite);
