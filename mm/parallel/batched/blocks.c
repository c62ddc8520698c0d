// SPDX-License-Identifier: GPL-2.0-only
/*
 * Prepare the blocks of a CMA area, or free those that are onlined, on their node's CPUs.
 */
#include <linux/sizes.h>

#include "../../batch/blocks.h"
#include "../boot/job.h"
#include "../populate/memmap.h"

/* Several times the work of starting a helper. */
#define CMA_CHUNK_PAGES	max_t(unsigned long, SZ_512M >> PAGE_SHIFT, MAX_ORDER_NR_PAGES)

static int blocks_node(unsigned long pfn, void *zone)
{
	return zone_to_nid(zone);
}

static struct padata_mt_job blocks_job(const char *kind, unsigned long pfn, unsigned long nr_pages,
				       blocks_fn_t *fn)
{
	return (struct padata_mt_job) {
		.kind		= kind,
		.thread_fn	= fn,
		.node_fn	= blocks_node,
		.fn_arg		= page_zone(pfn_to_page(pfn)),
		.start		= pfn,
		.size		= nr_pages,
		.align		= MAX_ORDER_NR_PAGES,
	};
}

void __init for_cma_blocks(unsigned long pfn, unsigned long nr_pages, blocks_fn_t *fn)
{
	struct padata_mt_job job = blocks_job("cma", pfn, nr_pages, fn);

	job.min_chunk = CMA_CHUNK_PAGES;
	job.max_threads = NODE_THREADS;
	boot_job_run(&job);
}

/* The caller holds the locks of CPU and memory hotplug, which helpers never take. */
void for_onlined_blocks(unsigned long pfn, unsigned long nr_pages, blocks_fn_t *fn)
{
	struct padata_mt_job job = blocks_job("online_free", pfn, nr_pages, fn);
	unsigned long work = nr_pages / STRUCT_PAGES_PER_WORK;

	if (populate_is_large(work) && mm_job_init(&job, MM_JOB_POPULATE, work))
		padata_do_multithreaded(&job);
	else
		padata_mt_run_alone(&job);
}
