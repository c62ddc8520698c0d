// SPDX-License-Identifier: GPL-2.0-only
/*
 * Take hugetlb pages on several CPUs, for a mapping or for the pin of a memfd.
 *
 * Helpers make ordinary faults, each under its one hashed mutex. A job covers no
 * more than the pool has free, so they neither allocate nor wait while they hold it.
 */
#include <linux/cpuset.h>
#include <linux/hugetlb.h>
#include <linux/hugetlb_cgroup.h>
#include <linux/memfd.h>

#include "internal.h"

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

		nr_free = subpool_inode(inode) ? 0 : clamp(spare, 0, (long)nr_free);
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

struct memfd_job {
	struct populate_steps steps;
	struct file *memfd;
	bool reserved;
};

static bool memfd_step(struct populate_steps *steps, pgoff_t index, pgoff_t end)
{
	struct memfd_job *mj = container_of(steps, struct memfd_job, steps);
	struct file *memfd = mj->memfd;

	if (!populate_step_may_run(steps, NULL))
		return false;
	if (hugetlb_pages_that_fit(file_inode(memfd), NULL, mj->reserved) < end - index)
		return populate_give_up(steps, POPULATE_SERIAL_LIMIT);

	for (; index < end; index += pages_per_huge_page(hstate_file(memfd))) {
		struct folio *folio = memfd_alloc_folio(memfd, index);

		if (IS_ERR(folio))
			return populate_give_up(steps, POPULATE_SERIAL_FAULT);
		folio_put(folio);
	}

	return true;
}

/* Is this range of small pages reserved? It is if the file has been mapped. */
static bool is_reserved(struct inode *inode, pgoff_t start, pgoff_t end)
{
	unsigned int order = huge_page_order(hstate_inode(inode));
	struct resv_map *map = HUGETLBFS_I(inode)->resv_map;
	struct file_region *region;

	guard(spinlock)(&map->lock);
	list_for_each_entry(region, &map->regions, link)
		if (region->from <= start >> order && region->to >= end >> order)
			return true;
	return false;
}

/* Fit *@end and the job to the hole. Returns POPULATE_PARALLEL, or why there is no job. */
static enum vm_event_item begin_job(struct memfd_job *mj, pgoff_t start, pgoff_t *end)
{
	enum vm_event_item result = populate_may_split();
	struct inode *inode = file_inode(mj->memfd);
	unsigned long nr_pages;

	if (result != POPULATE_PARALLEL)
		return result;

	/* The zeroing of a larger folio is a job of its own. */
	if (mj->steps.size > PHYS_PFN(POPULATE_CHUNK_SIZE))
		return POPULATE_SERIAL_MAPPING;

	mj->reserved = is_reserved(inode, start, *end);
	nr_pages = hugetlb_pages_that_fit(inode, NULL, mj->reserved);
	*end = start + round_down(min(*end - start, nr_pages), mj->steps.size);
	if (!populate_job_init(&mj->steps.job, *end - start))
		return POPULATE_SERIAL_LIMIT;

	return populate_steps_begin(&mj->steps, NULL);
}

/* Fill the hole at @start, if there is one, with at most @max_folios. @last is included. */
void __hugetlb_memfd_parallel(struct file *memfd, loff_t start, loff_t last,
			      unsigned int max_folios)
{
	unsigned long size = pages_per_huge_page(hstate_file(memfd));
	struct memfd_job mj = {
		.steps.job.kind	= "pin",
		.steps.fn	= memfd_step,
		.steps.size	= max(size, PHYS_PFN(POPULATE_STEP_SIZE)),
		.memfd		= memfd,
	};
	pgoff_t index = round_down(start >> PAGE_SHIFT, size), present = index;
	pgoff_t end = min_t(u64, round_up((last >> PAGE_SHIFT) + 1, size),
			    index + (u64)max_folios * size);
	enum vm_event_item result;

	if (xa_find(&memfd->f_mapping->i_pages, &present, end - 1, XA_PRESENT))
		end = present;
	if (!populate_is_large(end - index))
		return;

	result = begin_job(&mj, index, &end);
	if (result != POPULATE_PARALLEL) {
		count_vm_event(result);
		return;
	}

	populate_steps_run(&mj.steps, index, end);
	populate_steps_end(&mj.steps);
}
