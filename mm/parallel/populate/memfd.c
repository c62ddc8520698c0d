// SPDX-License-Identifier: GPL-2.0-only
/*
 * Take the pages of a hugetlb memfd on several CPUs, before they are pinned.
 */
#include <linux/hugetlb.h>
#include <linux/memfd.h>

#include "hugetlb.h"
#include "memfd.h"
#include "steps.h"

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
	if (!mm_job_init(&mj->steps.job, MM_JOB_POPULATE, *end - start))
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
		.steps.size	= max(size, POPULATE_STEP_PAGES),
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
		populate_count_refusal(result);
		return;
	}

	populate_steps_run(&mj.steps, index, end);
	populate_steps_end(&mj.steps);
}
