// SPDX-License-Identifier: GPL-2.0-only
/*
 * Set up the gigantic hugetlb pages of the boot, with several threads for a node.
 */
#include <linux/hugetlb.h>
#include <linux/slab.h>

#include "gigantic.h"
#include "job.h"

/* Each list that is gathered ends with TLB flushes, so a node gets only this many. */
#define LISTS_PER_NODE	NODE_THREADS

struct gather_job {
	hugetlb_gather_fn *gather;
	struct list_head *lists;
};

static int __init gather_lists(unsigned long start, unsigned long end, void *arg)
{
	struct gather_job *gj = arg;

	for (unsigned long i = start; i < end; i++)
		gj->gather(&gj->lists[i], i / LISTS_PER_NODE);

	return 0;
}

static int __init list_node(unsigned long i, void *arg)
{
	return i / LISTS_PER_NODE;
}

/* Neighbours stay together, as pages of one size are handled together. */
static void __init share_out(struct list_head *pages, struct list_head *lists)
{
	size_t each = DIV_ROUND_UP(list_count_nodes(pages), LISTS_PER_NODE);

	for (int i = 0; i < LISTS_PER_NODE; i++) {
		INIT_LIST_HEAD(&lists[i]);
		for (size_t n = 0; n < each && !list_empty(pages); n++)
			list_move_tail(pages->next, &lists[i]);
	}
}

/* Pass all of huge_boot_pages[] to @gather and leave it empty, or do nothing. */
void __init hugetlb_gather_parallel(hugetlb_gather_fn *gather)
{
	struct gather_job gj = { .gather = gather };
	struct padata_mt_job job = {
		.kind		= "gigantic_init",
		.thread_fn	= gather_lists,
		.node_fn	= list_node,
		.fn_arg		= &gj,
		.size		= nr_node_ids * LISTS_PER_NODE,
		.max_chunk	= 1,
	};
	size_t most = 0;

	for (int nid = 0; nid < nr_node_ids; nid++)
		most = max(most, list_count_nodes(&huge_boot_pages[nid]));
	if (most < 2 || boot_jobs_are_serial())
		return;

	gj.lists = kmalloc_objs(*gj.lists, job.size, GFP_KERNEL | __GFP_NOWARN);
	if (!gj.lists)
		return;

	for (int nid = 0; nid < nr_node_ids; nid++)
		share_out(&huge_boot_pages[nid], gj.lists + nid * LISTS_PER_NODE);

	boot_job_run(&job);
	kfree(gj.lists);
}
