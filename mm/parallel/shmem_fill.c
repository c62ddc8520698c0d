// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fill a large hole in a shmem file on several CPUs.
 */
#include <linux/mman.h>

#include "../alloc_batch.h"
#include "internal.h"

/* shmem takes the reserve of a process from current->mm, and a helper has none. */
bool shmem_helpers_may_reserve(void)
{
	return READ_ONCE(sysctl_overcommit_memory) != OVERCOMMIT_NEVER;
}

/* What steps of this size can take of a tmpfs. A helper could exceed a quota, and gets none. */
unsigned long shmem_pages_that_fit(struct inode *inode, unsigned long step_pages)
{
	return max(shmem_room(inode) - headroom_needed(step_pages), 0L);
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

	if (!shmem_helpers_may_reserve())
		return populate_give_up(steps, POPULATE_SERIAL_CHANGED);
	if (shmem_pages_that_fit(inode, BATCH_MAX_PAGES) < end - index)
		return populate_give_up(steps, POPULATE_SERIAL_LIMIT);

	while (index < end) {
		unsigned int nr = end - index;

		if (!populate_step_may_run(steps, shmem_range_policy(inode, index, &nr)))
			return false;

		nr = shmem_fill_batch(inode, index, nr, fj->fill->zeroed);
		if (!nr)
			return populate_give_up(steps, POPULATE_SERIAL_FAULT);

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

	nr_pages = min(*end - start, shmem_pages_that_fit(inode, BATCH_MAX_PAGES));
	nr_pages = round_down(nr_pages, BATCH_MAX_PAGES);
	*end = start + nr_pages;
	if (!populate_job_init(&fj->steps.job, shmem_fill_work(fj->fill, nr_pages)))
		return POPULATE_SERIAL_LIMIT;

	return populate_steps_begin(&fj->steps, shmem_range_policy(inode, start, &one));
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
