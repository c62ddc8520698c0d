// SPDX-License-Identifier: GPL-2.0-only
/*
 * A struct page that is copied is the same as one that is set up by itself.
 * Included by mm/batch/deferred.c.
 */
#include <kunit/test.h>

/* More than one turn of each unrolled loop. One more page shows that they stop. */
#define NR_COPIES	35

enum kind { PLAIN, TAIL, DEVICE, NR_KINDS };

static void __init init_as(struct page *page, struct zone *zone, enum kind kind)
{
	__init_single_page(page, zone->zone_start_pfn, zone_idx(zone), zone_to_nid(zone));
	if (kind != PLAIN)
		page->lru.next = LIST_POISON1;
	if (kind == DEVICE)
		page->lru.prev = NULL;
}

static void __init same_as_init_single_page(struct kunit *test)
{
	const size_t size = (NR_COPIES + 2) * sizeof(struct page);
	struct page *pages = kunit_kmalloc(test, size, GFP_KERNEL);
	void *expected = kunit_kmalloc(test, size, GFP_KERNEL);
	struct zone *zone;

	KUNIT_ASSERT_TRUE(test, pages && expected);
#ifdef WANT_PAGE_VIRTUAL
	kunit_skip(test, "a struct page outside the memmap has no address");
#endif

	for_each_populated_zone(zone) {
		for (enum kind kind = 0; kind < NR_KINDS; kind++) {
			memset(pages, 0x5a, size);
			for (int i = 0; i <= NR_COPIES; i++)
				init_as(pages + i, zone, kind);
			memcpy(expected, pages, size);

			memset(pages + 1, 0x5a, size - sizeof(*pages));
			memmap_repeat(pages, NR_COPIES);
			KUNIT_EXPECT_MEMEQ(test, pages, expected, size);
		}
	}
}

static struct kunit_case __refdata deferred_init_cases[] = {
	KUNIT_CASE(same_as_init_single_page),
	{}
};

static struct kunit_suite deferred_init_suite = {
	.name = "deferred_init",
	.test_cases = deferred_init_cases,
};

kunit_test_init_section_suites(&deferred_init_suite);
