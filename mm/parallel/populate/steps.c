// SPDX-License-Identifier: GPL-2.0-only
/*
 * Take memory for the current task on several CPUs, in small steps.
 *
 * Anything unusual stops the job, and the serial code goes on from the lowest
 * position that is left. So it alone reports errors, sleeps for I/O, and meets
 * limits and the OOM killer. Limits, cgroups and mappings can change at any time,
 * so each step looks at them afresh.
 */
#include <linux/cpuset.h>
#include <linux/mempolicy.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "steps.h"

/* Returns POPULATE_PARALLEL, or why the current task gets no helpers for any range. */
enum vm_event_item populate_may_split(void)
{
	if (mm_job_is_off(MM_JOB_POPULATE))
		return POPULATE_SERIAL_OFF;

	/* The reclaim of a helper might wait for the I/O that such a task serves. */
	if (current->flags & (PF_MEMALLOC | PF_MEMALLOC_NOIO | PF_MEMALLOC_NOFS))
		return POPULATE_SERIAL_TASK;

	return POPULATE_PARALLEL;
}

/* For a range that gets no job. */
void populate_count_refusal(enum vm_event_item why)
{
	count_vm_event(why);
	if (why == POPULATE_SERIAL_MAPPING)
		padata_count_unsuitable_mapping();
}

/* For a step whose pages have this policy, which it puts. If not, the step has given up. */
bool populate_step_may_run(struct populate_steps *steps, struct mempolicy *policy)
{
	long room = headroom_needed(steps->size >> steps->shift);
	bool may = true;

	if (fatal_signal_pending(steps->ctx.task) ||
	    !populate_context_is_current(&steps->ctx, policy))
		may = populate_give_up(steps, POPULATE_SERIAL_CHANGED);
	else if (!populate_context_has_room(&steps->ctx, steps->mm, policy, room))
		may = populate_give_up(steps, POPULATE_SERIAL_LIMIT);

	mpol_cond_put(policy);
	return may;
}

static int do_chunk(unsigned long pos, unsigned long end, void *arg)
{
	struct populate_thread *thread = arg;
	struct populate_steps *steps = thread->steps;
	unsigned long lowest = ULONG_MAX;

	if (thread != &steps->caller)
		WRITE_ONCE(steps->alone_until, ULONG_MAX);

	while (READ_ONCE(steps->stopped_at) == ULONG_MAX && pos < READ_ONCE(steps->alone_until) &&
	       steps->fn(steps, pos, populate_step_end(steps, pos, end))) {
		pos = populate_step_end(steps, pos, end);
		if (pos == end)
			return 0;
	}

	while (pos < lowest && !try_cmpxchg(&steps->stopped_at, &lowest, pos))
		;
	return -EAGAIN;
}

static int fixed_node(unsigned long pos, void *arg)
{
	struct populate_thread *caller = arg;

	return caller->steps->nid;
}

static void *helper_begin(void *arg)
{
	struct populate_thread *caller = arg, *helper = kmalloc_obj(*helper, GFP_NOWAIT);

	if (!helper || !populate_context_enter(&caller->steps->ctx, &helper->saved)) {
		kfree(helper);
		return NULL;
	}

	helper->steps = caller->steps;
	return helper;
}

static void helper_end(void *arg)
{
	struct populate_thread *helper = arg;

	populate_context_leave(&helper->steps->ctx, &helper->saved);
	kfree(helper);
	lru_add_drain();
}

/**
 * populate_steps_begin - get ready for the first step
 * @steps: With its public fields set, and the job after mm_job_init().
 * @policy: That of the first page, which it puts.
 *
 * Return: POPULATE_PARALLEL, and populate_steps_end() must follow, or why not.
 */
enum vm_event_item populate_steps_begin(struct populate_steps *steps, struct mempolicy *policy)
{
	struct padata_mt_job *job = &steps->job;

	scoped_guard(task_lock, current)
		steps->nid = populate_fixed_node(&cpuset_current_mems_allowed, policy);
	mpol_cond_put(policy);

	job->local = steps->nid == NUMA_NO_NODE;
	job->node_fn = job->local ? NULL : fixed_node;
	if (!padata_may_get_helpers(job) || !populate_context_get(&steps->ctx))
		return POPULATE_SERIAL_ALONE;

	steps->alone_until = ULONG_MAX;
	steps->stopped_at = ULONG_MAX;
	steps->why = POPULATE_SERIAL_ALONE;
	return POPULATE_PARALLEL;
}

/* Returns the position below which all is done. Some steps above it may be done too. */
unsigned long populate_steps_run(struct populate_steps *steps, unsigned long start,
				 unsigned long end)
{
	struct padata_mt_job *job = &steps->job;

	steps->caller.steps = steps;
	job->fn_arg = &steps->caller;
	job->thread_fn = do_chunk;
	job->helper_begin_fn = helper_begin;
	job->helper_end_fn = helper_end;
	job->start = start;
	job->size = end - start;
	job->align = steps->size;
	job->max_chunk = PHYS_PFN(POPULATE_CHUNK_SIZE) << steps->shift;
	padata_do_multithreaded(job);

	/* The job is one node range, whose chunks are claimed in ascending order. */
	return min(steps->stopped_at, end);
}

void populate_steps_end(struct populate_steps *steps)
{
	populate_context_put(&steps->ctx);
	count_vm_event(steps->job.nr_threads > 1 ? POPULATE_PARALLEL : steps->why);
}
