// SPDX-License-Identifier: GPL-2.0-only
/*
 * Allocate and zero the page_ext tables of boot memory, each on its own node.
 */
#include "job.h"
#include "page_ext.h"

struct page_ext_job {
	int (*init_section)(unsigned long pfn, int nid);
};

/* A section that starts outside its node is left to page_ext_init(). */
static int __init section_node(unsigned long nr, void *arg)
{
	unsigned long pfn = section_nr_to_pfn(nr);
	int nid;

	if (!pfn_valid(pfn))
		return NUMA_NO_NODE;

	nid = pfn_to_nid(pfn);
	if (!node_state(nid, N_MEMORY) || pfn < node_start_pfn(nid) || pfn >= node_end_pfn(nid))
		return NUMA_NO_NODE;

	return nid;
}

static int __init init_sections(unsigned long start, unsigned long end, void *arg)
{
	struct page_ext_job *ext = arg;
	int err = 0;

	for (unsigned long nr = start; nr < end && !err; nr++) {
		int nid = section_node(nr, NULL);

		if (nid != NUMA_NO_NODE)
			err = ext->init_section(section_nr_to_pfn(nr), nid);
		cond_resched();
	}

	return err;
}

/* Call @init_section for most sections, or none. The caller does whichever are left. */
void __init __page_ext_init_parallel(int (*init_section)(unsigned long pfn, int nid))
{
	struct page_ext_job ext = { .init_section = init_section };
	struct padata_mt_job job = {
		.kind			= "page_ext",
		.thread_fn		= init_sections,
		.node_fn		= section_node,
		.fn_arg			= &ext,
		.size			= __highest_present_section_nr + 1,
		/* A table is at least 256 KiB to zero, or 64 KiB with large pages. */
		.min_chunk		= 4,
		.max_chunk		= 64,
		.max_node_threads	= NODE_THREADS,
	};

	if (!boot_jobs_are_serial())
		boot_job_run(&job);
}
