// SPDX-License-Identifier: GPL-2.0-only
/*
 * Zero a gigantic folio on several CPUs of its node.
 */
#include <linux/padata.h>
#include <linux/sizes.h>

#include "zero.h"

/* A few milliseconds' work. */
#define CHUNK_PAGES	(SZ_32M >> PAGE_SHIFT)

struct zeroing {
	struct folio *folio;
	unsigned long addr;
};

static int zero_chunk(unsigned long start, unsigned long end, void *arg)
{
	struct zeroing *zeroing = arg;

	clear_contig_highpages(folio_page(zeroing->folio, start),
			       zeroing->addr + start * PAGE_SIZE, end - start);
	return 0;
}

static int zero_node(unsigned long pos, void *arg)
{
	struct zeroing *zeroing = arg;

	return folio_nid(zeroing->folio);
}

bool __folio_zero_parallel(struct folio *folio, unsigned long addr)
{
	struct zeroing zeroing = { .folio = folio, .addr = addr };
	struct padata_mt_job job = {
		.kind		= "zero",
		.thread_fn	= zero_chunk,
		.node_fn	= zero_node,
		.fn_arg		= &zeroing,
		.size		= folio_nr_pages(folio),
		.max_chunk	= CHUNK_PAGES,
	};

	return mm_job_init(&job, MM_JOB_POPULATE, job.size) && !padata_do_multithreaded(&job);
}
