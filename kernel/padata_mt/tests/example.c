// SPDX-License-Identifier: GPL-2.0-only
/*
 * The example in Documentation/core-api/padata.rst, and its test.
 */
#include <linux/highmem.h>
#include <linux/sizes.h>

#include "padata_kunit.h"

/* example begins */
static int scrub_chunk(unsigned long pfn, unsigned long end, void *arg)
{
	for (; pfn < end; pfn++) {
		clear_highpage(pfn_to_page(pfn));
		cond_resched();
	}
	return 0;
}

static int scrub_node(unsigned long pfn, void *arg)
{
	return pfn_to_nid(pfn);
}

static int scrub(unsigned long pfn, unsigned long nr_pages)
{
	struct padata_mt_job job = {
		.thread_fn	= scrub_chunk,
		.node_fn	= scrub_node,
		.start		= pfn,
		.size		= nr_pages,
		.min_chunk	= SZ_1M >> PAGE_SHIFT,
		.max_chunk	= SZ_16M >> PAGE_SHIFT,
	};

	return padata_do_multithreaded(&job);
}

/* example ends */

void padata_test_example(struct kunit *test)
{
	size_t size = min(SZ_4M, KMALLOC_MAX_SIZE), inner = size - 2 * PAGE_SIZE;
	u8 *mem = kunit_kmalloc(test, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, mem);
	memset(mem, 1, size);

	KUNIT_EXPECT_EQ(test, scrub(page_to_pfn(virt_to_page(mem)) + 1, inner / PAGE_SIZE), 0);
	KUNIT_EXPECT_NULL(test, memchr_inv(mem, 1, PAGE_SIZE));
	KUNIT_EXPECT_NULL(test, memchr_inv(mem + PAGE_SIZE, 0, inner));
	KUNIT_EXPECT_NULL(test, memchr_inv(mem + PAGE_SIZE + inner, 1, PAGE_SIZE));
}
