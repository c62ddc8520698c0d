// SPDX-License-Identifier: GPL-2.0-only
/*
 * Online a memory block on several CPUs: initialise its struct pages, and free them.
 *
 * The caller holds the locks of CPU and memory hotplug, which helpers never take.
 */
#include <linux/memory_hotplug.h>

#include "../mm_init.h"
#include "internal.h"

struct online_job {
	struct zone *zone;
	int migratetype;
	bool isolate;
};

static int chunk_node(unsigned long pfn, void *arg)
{
	struct online_job *oj = arg;

	return zone_to_nid(oj->zone);
}

static bool worth_helpers(struct padata_mt_job *job)
{
	unsigned long work = job->size / STRUCT_PAGES_PER_WORK;

	return populate_is_large(work) && populate_job_init(job, work);
}

static int init_chunk(unsigned long pfn, unsigned long end_pfn, void *arg)
{
	struct online_job *oj = arg;

	memmap_init_range(end_pfn - pfn, zone_to_nid(oj->zone), zone_idx(oj->zone), pfn, 0,
			  MEMINIT_HOTPLUG, NULL, oj->migratetype, oj->isolate);
	return 0;
}

/* memmap_init_range() for memory that is onlined. Returns false if it has done nothing. */
bool __memmap_init_online_parallel(struct zone *zone, unsigned long pfn, unsigned long nr_pages,
				   int migratetype, bool isolate)
{
	struct online_job oj = { .zone = zone, .migratetype = migratetype, .isolate = isolate };
	struct padata_mt_job job = {
		.kind		= "online_memmap",
		.thread_fn	= init_chunk,
		.node_fn	= chunk_node,
		.fn_arg		= &oj,
		.start		= pfn,
		.size		= nr_pages,
		.align		= pageblock_nr_pages,
	};

	if (zone_is_zone_device(zone) || !worth_helpers(&job))
		return false;

	/* So that the chunks only read it. */
	highest_memmap_pfn = max(highest_memmap_pfn, pfn + nr_pages - 1);
	padata_do_multithreaded(&job);
	return true;
}

static int free_chunk(unsigned long pfn, unsigned long end_pfn, void *arg)
{
	for (; pfn < end_pfn; pfn += MAX_ORDER_NR_PAGES) {
		free_fresh_blocks(pfn_to_page(pfn), MAX_ORDER_NR_PAGES);
		cond_resched();
	}

	return 0;
}

/*
 * generic_online_page() for a leading part of the range. Returns its number of
 * pages, which may be 0. They are isolated, and undoing that puts them in order.
 */
unsigned long __online_fresh_blocks(unsigned long pfn, unsigned long nr_pages)
{
	struct online_job oj = { .zone = page_zone(pfn_to_page(pfn)) };
	struct padata_mt_job job = {
		.kind		= "online_free",
		.thread_fn	= free_chunk,
		.node_fn	= chunk_node,
		.fn_arg		= &oj,
		.start		= pfn,
		.size		= fresh_block_pages(pfn, nr_pages),
		.align		= MAX_ORDER_NR_PAGES,
	};

	if (!job.size)
		return 0;

	adjust_managed_page_count(pfn_to_page(pfn), job.size);
	if (worth_helpers(&job))
		padata_do_multithreaded(&job);
	else
		padata_mt_run_alone(&job);

	return job.size;
}
