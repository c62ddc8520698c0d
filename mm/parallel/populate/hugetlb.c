// SPDX-License-Identifier: GPL-2.0-only
/*
 * How many hugetlb pages a job may take, and how many a mapping lacks.
 *
 * Helpers make ordinary faults, each under its one hashed mutex. A job covers no
 * more than the pool has free, so they neither allocate nor wait while they hold it.
 */
#include <linux/cpuset.h>
#include <linux/hugetlb.h>
#include <linux/hugetlb_cgroup.h>

#include "hugetlb.h"
#include "steps.h"

/* What the owner's hugetlb cgroup and its ancestors have left. */
static unsigned long cgroup_pages_left(struct hstate *h, bool reserving)
{
	unsigned long left = ULONG_MAX;
#ifdef CONFIG_CGROUP_HUGETLB
	struct hugetlb_cgroup *cg;

	if (hugetlb_cgroup_disabled())
		return left;

	guard(rcu)();
	cg = container_of(task_css(padata_mt_owner(), hugetlb_cgrp_id), struct hugetlb_cgroup, css);
	for (int rsvd = 0; rsvd <= reserving; rsvd++) {
		struct page_counter *counter = rsvd ? cg->rsvd_hugepage : cg->hugepage;

		for (counter += hstate_index(h); counter; counter = counter->parent) {
			unsigned long limit = READ_ONCE(counter->max);

			left = min(left, limit - min(limit, page_counter_read(counter)));
		}
	}
#endif
	return left;
}

/* What can surely be taken, in small pages. */
unsigned long hugetlb_pages_that_fit(struct inode *inode, struct mempolicy *policy, bool reserved)
{
	struct hstate *h = hstate_inode(inode);
	unsigned long nr_free = 0;
	int nid;

	for_each_node_state(nid, N_MEMORY) {
		/* If the cpuset changes, the next step notices. */
		bool allowed = data_race(node_isset(nid, cpuset_current_mems_allowed));

		if (allowed && populate_policy_allows(policy, nid))
			nr_free += data_race(h->free_huge_pages_node[nid]); /* Only a hint. */
	}

	if (!reserved) {
		/* Likewise. */
		long spare = data_race(h->free_huge_pages - h->resv_huge_pages);

		nr_free = HUGETLBFS_SB(inode->i_sb)->spool ? 0 : clamp(spare, 0, (long)nr_free);
	}

	return min(nr_free << huge_page_order(h), cgroup_pages_left(h, !reserved));
}

/* The small pages that faults would allocate, or -1 if one might fail or would have to copy. */
long hugetlb_missing_pages(struct vm_area_struct *vma, unsigned long start, unsigned long end,
			   bool cow)
{
	struct hstate *h = hstate_vma(vma);
	long missing = 0;

	hugetlb_vma_lock_read(vma);
	for (unsigned long next; start < end && missing >= 0; start = next) {
		unsigned long addr = start & huge_page_mask(h);
		pte_t *ptep = hugetlb_walk(vma, addr, huge_page_size(h));
		pte_t pte = ptep ? huge_ptep_get(vma->vm_mm, addr, ptep) : __pte(0);

		next = min(addr + huge_page_size(h), end);
		if (ptep && !huge_pte_none(pte))
			missing = !pte_present(pte) || (cow && !huge_pte_write(pte)) ? -1 : missing;
		else if (hugetlbfs_pagecache_present(h, vma, addr))
			missing = cow ? -1 : missing;
		else
			missing += PHYS_PFN(next - start);
	}
	hugetlb_vma_unlock_read(vma);

	return missing;
}
