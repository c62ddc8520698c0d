// SPDX-License-Identifier: GPL-2.0-only
/*
 * Give a CMA area to the allocator at boot, in whole blocks and on its node.
 */
#include <linux/mm.h>
#include <linux/page-isolation.h>
#include <linux/sizes.h>

#include "../mm_init.h"
#include "internal.h"

/* Several times the work of starting a helper. */
#define CHUNK_PAGES	max_t(unsigned long, SZ_512M >> PAGE_SHIFT, MAX_ORDER_NR_PAGES)

static int __init prepare_chunk(unsigned long pfn, unsigned long end_pfn, void *arg)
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

static int __init chunk_node(unsigned long pfn, void *arg)
{
	return zone_to_nid(arg);
}

/*
 * init_cma_reserved_pageblock() for a leading part of a range in one zone.
 * Returns its number of pages, which may be 0.
 */
unsigned long __init __cma_activate_blocks(unsigned long pfn, unsigned long end_pfn)
{
	struct zone *zone = page_zone(pfn_to_page(pfn));
	struct padata_mt_job job = {
		.kind		= "cma",
		.thread_fn	= prepare_chunk,
		.node_fn	= chunk_node,
		.fn_arg		= zone,
		.start		= pfn,
		.size		= fresh_block_pages(pfn, end_pfn - pfn),
		.align		= MAX_ORDER_NR_PAGES,
		.min_chunk	= CHUNK_PAGES,
		.max_threads	= BANDWIDTH_THREADS,
	};

	if (!job.size)
		return 0;

	boot_job_run(&job);
	adjust_managed_page_count(pfn_to_page(pfn), job.size);
	zone->cma_pages += job.size;

	/* Movable pages are then taken from the top, and cma_alloc() starts at the bottom. */
	for (; pfn < job.start + job.size; pfn += MAX_ORDER_NR_PAGES) {
		scoped_guard(spinlock_irqsave, &zone->lock)
			__free_fresh_block(zone, pfn_to_page(pfn), false);
		cond_resched();
	}

	return job.size;
}
