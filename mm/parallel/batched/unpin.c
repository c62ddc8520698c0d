// SPDX-License-Identifier: GPL-2.0-only
/*
 * Drop the pins of a large batch on several CPUs.
 */
#include "../../batch/unpin.h"
#include "../unmap/job.h"

static int unpin_node(unsigned long pos, void *arg)
{
	struct unpin_batch *batch = arg;

	return page_to_nid(batch->ranges[pos].page);
}

bool unpin_parallel(struct unpin_batch *batch)
{
	struct padata_mt_job job = {
		.kind		= "unpin",
		.thread_fn	= unpin_ranges,
		.node_fn	= unpin_node,
		.fn_arg		= batch,
		.size		= batch->nr_ranges,
	};

	if (!job.size || !unmap_is_large(batch->nr_pages) ||
	    !unmap_job_init(&job, batch->nr_pages, batch->nr_pages < 2 * batch->nr_ranges))
		return false;

	job.max_chunk = job.size * UNMAP_CHUNK_PAGES / batch->nr_pages;
	unmap_job_run(&job);
	return true;
}
