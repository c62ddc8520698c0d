// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fill a large hole in a shmem file on several CPUs.
 */
#include <linux/mman.h>
#include <linux/quotaops.h>

#include "../alloc_batch.h"
#include "internal.h"

/* shmem takes the reserve of a process from current->mm, and a helper has none. */
bool shmem_helpers_may_reserve(void)
{
	return READ_ONCE(sysctl_overcommit_memory) != OVERCOMMIT_NEVER;
}

/* What a tmpfs surely has room for, if folios have up to @folio_pages. */
unsigned long shmem_pages_that_fit(struct inode *inode, unsigned long folio_pages)
{
	struct shmem_sb_info *sbinfo = inode->i_sb->s_fs_info;
	unsigned long limit, taken;

	/* A helper has the capability to exceed them. */
	if (sb_any_quota_loaded(inode->i_sb))
		return 0;

	/* A remount can change it, which the serial code does not lock out either. */
	limit = data_race(sbinfo->max_blocks);
	if (!limit)
		return ULONG_MAX;

	/* A huge folio can reach out of either end. */
	taken = percpu_counter_sum_positive(&sbinfo->used_blocks) + 2 * folio_pages;
	return limit > taken ? limit - taken : 0;
}

#ifdef CONFIG_BATCHED_SHMEM_ALLOC

struct fill_job {
	struct populate_steps steps;
	struct shmem_fill *fill;
};

static bool fill_step(struct populate_steps *steps, pgoff_t index, pgoff_t end)
{
	struct fill_job *fj = container_of(steps, struct fill_job, steps);
	struct inode *inode = fj->fill->inode;

	while (index < end) {
		unsigned int nr = end - index;

		if (!populate_step_may_run(steps, shmem_range_policy(inode, index, &nr)))
			return false;

		nr = shmem_fill_batch(inode, index, nr, fj->fill->zeroed);
		if (!nr)
			return populate_give_up(steps, POPULATE_SERIAL_FAULT);

		atomic_long_sub(nr, &steps->to_take);
		index += nr;
		cond_resched();
	}

	return true;
}

/* Fit *@end and the job to the hole. Returns POPULATE_PARALLEL, or why there is no job. */
static enum vm_event_item begin_job(struct fill_job *fj, pgoff_t start, pgoff_t *end)
{
	enum vm_event_item result = populate_may_split();
	struct inode *inode = fj->fill->inode;
	unsigned long nr_pages;
	unsigned int one = 1;

	if (result != POPULATE_PARALLEL)
		return result;
	if (!shmem_helpers_may_reserve())
		return POPULATE_SERIAL_MAPPING;

	nr_pages = round_down(min(*end - start, shmem_pages_that_fit(inode, 0)), BATCH_MAX_PAGES);
	*end = start + nr_pages;
	if (!populate_job_init(&fj->steps.job, shmem_fill_work(fj->fill, nr_pages)))
		return POPULATE_SERIAL_LIMIT;

	return populate_steps_begin(&fj->steps, shmem_range_policy(inode, start, &one), nr_pages);
}

pgoff_t __shmem_fill_parallel(struct shmem_fill *fill, pgoff_t start, pgoff_t end)
{
	struct fill_job fj = {
		.steps.job.kind	= fill->zeroed ? "pin" : "fallocate",
		.steps.fn	= fill_step,
		.steps.size	= BATCH_MAX_PAGES,
		.fill		= fill,
	};
	enum vm_event_item result = begin_job(&fj, start, &end);
	pgoff_t reached;

	if (result != POPULATE_PARALLEL) {
		count_vm_event(result);
		fill->alone = true;
		return start;
	}

	reached = populate_steps_run(&fj.steps, start, end);
	populate_steps_end(&fj.steps);
	if (reached < end) {
		fill->alone = true;
		fill->strays_end = end;
	}

	return reached;
}

#endif /* CONFIG_BATCHED_SHMEM_ALLOC */
