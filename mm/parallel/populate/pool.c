// SPDX-License-Identifier: GPL-2.0-only
/*
 * Grow a hugetlb pool on the CPUs of each node.
 *
 * Every node gets the share that the serial round robin would give it, allocated
 * with the same flags. The serial loop then does the remainder, and spreads over
 * the other nodes whatever one of them lacked.
 */
#include <linux/cpuset.h>
#include <linux/hugetlb.h>
#include <linux/padata.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>

#include "memmap.h"
#include "pool.h"

/* A few milliseconds' work, if the pages are zeroed. */
#define CHUNK_PAGES	(SZ_32M >> PAGE_SHIFT)

/**
 * struct pool_job - a job whose units are huge pages, one node after another
 * @h: The pool.
 * @alloc: Allocates one page on a node.
 * @gfp: The flags, as the caller would use them.
 * @caller: The task whose signals end the job.
 * @nodes: The nodes.
 * @share: The units of each.
 * @full: The nodes on which an allocation has failed.
 * @lock: Guards the rest.
 * @folios: What has been allocated.
 * @nr_folios: How many that is.
 */
struct pool_job {
	struct hstate *h;
	hugetlb_alloc_t alloc;
	gfp_t gfp;
	struct task_struct *caller;
	nodemask_t nodes;
	unsigned long share;
	nodemask_t full;
	spinlock_t lock;	/* For the list and its count. */
	struct list_head *folios;
	unsigned long nr_folios;
};

static int unit_node(unsigned long pos, void *arg)
{
	struct pool_job *pj = arg;

	return find_nth_bit(nodes_addr(pj->nodes), MAX_NUMNODES, pos / pj->share);
}

static int alloc_chunk(unsigned long pos, unsigned long end, void *arg)
{
	struct pool_job *pj = arg;

	for (; pos < end; pos++) {
		int nid = unit_node(pos, pj);
		struct folio *folio;

		if (signal_pending(pj->caller))
			return -EINTR;
		cond_resched();
		if (node_isset(nid, pj->full))
			continue;

		folio = pj->alloc(pj->h, pj->gfp, nid, &pj->nodes, NULL);
		if (!folio) {
			node_set(nid, pj->full);
			continue;
		}

		guard(spinlock)(&pj->lock);
		list_add(&folio->lru, pj->folios);
		pj->nr_folios++;
	}

	return 0;
}

/**
 * hugetlb_grow_parallel - allocate most of the pages that a pool is to grow by
 * @h: The pool.
 * @nr: How many pages it lacks, which may be more than there is memory for.
 * @allowed: The nodes to spread them over.
 * @alloc: Allocates one.
 * @folios: The pages are added to this list, and not to the pool.
 *
 * Return: The number of pages, which may be 0.
 */
unsigned long hugetlb_grow_parallel(struct hstate *h, unsigned long nr, const nodemask_t *allowed,
				    hugetlb_alloc_t alloc, struct list_head *folios)
{
	struct pool_job pj = {
		.h		= h,
		.alloc		= alloc,
		.gfp		= current_gfp_context(htlb_alloc_mask(h) | __GFP_THISNODE),
		.caller		= current,
		.folios		= folios,
	};
	struct padata_mt_job job = {
		.kind		= "hugetlb_pool",
		.thread_fn	= alloc_chunk,
		.node_fn	= unit_node,
		.fn_arg		= &pj,
		.max_chunk	= DIV_ROUND_UP(CHUNK_PAGES, pages_per_huge_page(h)),
	};
	unsigned long work;
	int nr_nodes;

	/* Helpers are not in the caller's cpuset, which binds all but gigantic pages. */
	nodes_and(pj.nodes, *allowed, node_states[N_MEMORY]);
	if (!hstate_is_gigantic(h))
		nodes_and(pj.nodes, pj.nodes, cpuset_current_mems_allowed);
	nr_nodes = nodes_weight(pj.nodes);
	if (!nr_nodes)
		return 0;

	pj.share = min(nr / nr_nodes, totalram_pages() / pages_per_huge_page(h));
	job.size = pj.share * nr_nodes;

	work = job.size * pages_per_huge_page(h);
	if (!want_init_on_alloc(GFP_KERNEL))
		work /= STRUCT_PAGES_PER_WORK;
	if (!populate_is_large(work) || !mm_job_init(&job, MM_JOB_POPULATE, work))
		return 0;

	/* Two threads that search a zone for a gigantic range would find the same one. */
	if (hstate_is_gigantic(h)) {
		job.min_chunk = pj.share;
		job.max_node_threads = 1;
	}

	if (!padata_may_get_helpers(&job))
		return 0;

	spin_lock_init(&pj.lock);
	padata_do_multithreaded(&job);
	return pj.nr_folios;
}
