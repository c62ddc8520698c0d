// SPDX-License-Identifier: GPL-2.0-only
/*
 * Populate a large hole in a shmem file on several CPUs.
 */
#include "../../batch/shmem.h"
#include "../populate/steps.h"

/* Adding a page to a file is about an eighth of the work of zeroing it. */
static unsigned long work_in(struct shmem_populate *pop, unsigned long nr_pages)
{
	return pop->zeroed || want_init_on_alloc(0) ? nr_pages : nr_pages / 8;
}

struct hole_job {
	struct populate_steps steps;
	struct shmem_populate *pop;
};

static bool hole_step(struct populate_steps *steps, pgoff_t index, pgoff_t end)
{
	struct hole_job *hj = container_of(steps, struct hole_job, steps);
	struct inode *inode = hj->pop->inode;

	if (!shmem_helpers_may_reserve())
		return populate_give_up(steps, POPULATE_SERIAL_CHANGED);
	if (shmem_pages_that_fit(inode, POPULATE_STEP_PAGES) < end - index)
		return populate_give_up(steps, POPULATE_SERIAL_LIMIT);

	while (index < end) {
		unsigned int nr = end - index;
		pgoff_t ilx;

		if (!populate_step_may_run(steps, shmem_range_policy(inode, index, &nr, &ilx)))
			return false;

		nr = shmem_populate_step(inode, index, nr, hj->pop->zeroed);
		if (!nr)
			return populate_give_up(steps, POPULATE_SERIAL_FAULT);

		index += nr;
		cond_resched();
	}

	return true;
}

/* Fit *@end and the job to the hole. Returns POPULATE_PARALLEL, or why there is no job. */
static enum vm_event_item begin_job(struct hole_job *hj, pgoff_t start, pgoff_t *end)
{
	enum vm_event_item result = populate_may_split();
	struct inode *inode = hj->pop->inode;
	unsigned long nr_pages;
	unsigned int one = 1;
	pgoff_t ilx;

	if (result != POPULATE_PARALLEL)
		return result;
	if (!shmem_helpers_may_reserve())
		return POPULATE_SERIAL_MAPPING;

	nr_pages = min(*end - start, shmem_pages_that_fit(inode, POPULATE_STEP_PAGES));
	nr_pages = round_down(nr_pages, POPULATE_STEP_PAGES);
	*end = start + nr_pages;
	if (!mm_job_init(&hj->steps.job, MM_JOB_POPULATE, work_in(hj->pop, nr_pages)))
		return POPULATE_SERIAL_LIMIT;

	return populate_steps_begin(&hj->steps, shmem_range_policy(inode, start, &one, &ilx));
}

pgoff_t shmem_populate_parallel(struct shmem_populate *pop, pgoff_t start, pgoff_t end)
{
	struct hole_job hj = {
		.steps.job.kind	= pop->zeroed ? "pin" : "fallocate",
		.steps.fn	= hole_step,
		.steps.size	= POPULATE_STEP_PAGES,
		.pop		= pop,
	};
	enum vm_event_item result;
	pgoff_t reached;

	if (pop->alone || start >= end || !populate_is_large(work_in(pop, end - start)))
		return start;

	result = begin_job(&hj, start, &end);
	if (result != POPULATE_PARALLEL) {
		populate_count_refusal(result);
		pop->alone = true;
		return start;
	}

	reached = populate_steps_run(&hj.steps, start, end);
	populate_steps_end(&hj.steps);
	if (reached < end) {
		pop->alone = true;
		pop->strays_end = end;
	}

	return reached;
}
