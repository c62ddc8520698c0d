// SPDX-License-Identifier: GPL-2.0-only
/*
 * The short path writes what the long one does. Included by mm/mm_init_batch.c.
 */
#include <kunit/test.h>

static void __init same_as_init_single_page(struct kunit *test)
{
	struct page *page = kunit_kmalloc(test, sizeof(*page), GFP_KERNEL), expected;
	struct zone *zone;

	KUNIT_ASSERT_NOT_NULL(test, page);
#ifdef WANT_PAGE_VIRTUAL
	kunit_skip(test, "a struct page outside the memmap has no address");
#endif

	for_each_populated_zone(zone) {
		__init_single_page(page, zone->zone_start_pfn, zone_idx(zone), zone_to_nid(zone));
		set_page_count(page, 0);
		expected = *page;

		memset(page, 0x5a, sizeof(*page));
		init_page_as(page, expected.flags, UINT_MAX, 0);
		KUNIT_EXPECT_MEMEQ(test, page, &expected, sizeof(*page));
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
