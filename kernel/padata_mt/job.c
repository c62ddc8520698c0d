// SPDX-License-Identifier: GPL-2.0-only
/*
 * Multithreaded padata jobs.
 *
 * Theory of operation
 *
 * A job is a range and a function that handles any part of it. The caller
 * first decides how many threads the job may have. It then cuts the range into
 * node ranges, each a series of chunks held by one NUMA node (plan.c), and
 * queues helpers on those nodes (helper.c).
 *
 * The caller and the helpers all run the same loop: claim the nearest chunk
 * that is left, and do it. Claiming is one cmpxchg on a node range's cursor, so
 * a helper that loses its CPU holds up nothing but the chunk it is in. If that
 * lasts, it is lifted until the end of the chunk, and leaves (watch.c).
 *
 * Helpers are optional at every step. They run at the lowest priority and may
 * start late or never, and they leave as soon as the owner's limits say so, or
 * another task wants their CPU. The caller replaces them where CPUs are idle, and
 * always finishes what is left. If memory is short, it does the whole job itself,
 * so starting a job cannot fail.
 *
 * When no chunks are left, the caller abandons the helpers that never started
 * and waits for the others one by one, lending each its priority.
 *
 * See Documentation/core-api/padata.rst.
 */
#include <linux/export.h>
#include <linux/sched/helper.h>
#include <linux/sched/rt.h>
#include <trace/events/padata.h>

#include "internal.h"
#include "reserve.h"

/* What succeeded is what was claimed, less at most one chunk per thread. */
static void undo_range(struct padata_mt_run *run, struct padata_mt_node_range *range)
{
	unsigned long pos = range->start;

	while (pos < range->next) {
		unsigned long stop = range->next, resume = range->next;
		struct padata_mt_thread *thread = &run->caller;

		for (; thread; thread = padata_mt_next_thread(run, thread)) {
			if (thread->failed_end > pos && thread->failed_start < stop) {
				stop = thread->failed_start;
				resume = thread->failed_end;
			}
		}

		if (pos < stop)
			run->job->undo_fn(pos, stop, run->job->fn_arg);
		pos = resume;
		cond_resched();
	}
}

static bool deserves_helpers(struct padata_mt_run *run)
{
	/* A helper's own helpers would work on the kworker's account. */
	if (padata_mt_in_helper())
		return false;

	/* A realtime task has asked for predictable latency, not for speed. */
	if (rt_or_dl_task(current) && !run->job->owner)
		return false;

	return sched_helper_deserved(run->owner, run->job->whole_process);
}

/* Set ->cpus and ->nr_allowed. Returns PADATA_MT_PARALLEL, or why none is allowed. */
static enum padata_mt_stat allow_helpers(struct padata_mt_run *run)
{
	unsigned int nr_threads, nr_cpus, max_helpers = READ_ONCE(padata_mt_max_helpers);

	if (!max_helpers)
		return PADATA_MT_SERIAL_CAP;

	if (sched_helper_under_ext())
		return PADATA_MT_SERIAL_SCHED_EXT;

	if (padata_mt_in_resctrl_group(run->owner))
		return PADATA_MT_SERIAL_RESCTRL;

	if (!deserves_helpers(run))
		return PADATA_MT_SERIAL_PRIORITY;

	nr_threads = min(run->max_threads,
			 sched_helper_quota_cpus(run->owner, run->job->whole_process));
	if (nr_threads < 2)
		return PADATA_MT_SERIAL_QUOTA;

	if (!run->cpus)
		run->cpus = padata_mt_alloc(run, cpumask_size());
	if (!run->cpus)
		return PADATA_MT_SERIAL_NOMEM;

	padata_mt_allowed_cpus(run, run->cpus);
	nr_cpus = cpumask_weight(run->cpus);
	if (cpumask_test_cpu(raw_smp_processor_id(), run->cpus))
		nr_cpus--;
	if (!nr_cpus)
		return PADATA_MT_SERIAL_CPUS;

	run->nr_allowed = min3(nr_cpus, nr_threads - 1, max_helpers);
	return PADATA_MT_PARALLEL;
}

/**
 * padata_may_get_helpers - tell whether a job would be allowed any helper now
 * @job: The job. Only its @owner, and what says where its helpers may run, matter.
 *
 * For a caller whose serial code is cheaper than its job. If the answer is no,
 * the reason is counted as if the job had run.
 *
 * Return: A hint, as no helper is reserved.
 */
bool padata_may_get_helpers(struct padata_mt_job *job)
{
	struct padata_mt_run run = {
		.job = job,
		.owner = job->owner ?: current,
		.nid = numa_node_id(),
		.max_threads = UINT_MAX,
	};
	enum padata_mt_stat result = allow_helpers(&run);

	padata_mt_free(&run, run.cpus);
	if (result == PADATA_MT_PARALLEL)
		return true;

	padata_mt_cgroup_get(&run);
	padata_mt_count(&run, result, 1);
	padata_mt_cgroup_put(&run);
	return false;
}

/**
 * padata_count_unsuitable_mapping - count a job that the current task does not start
 *
 * For work that is large enough, but in a kind of mapping that helpers cannot use.
 */
void padata_count_unsuitable_mapping(void)
{
	atomic_long_inc(&padata_mt_stats[PADATA_MT_SERIAL_MAPPING]);
	padata_mt_cgroup_count_current(PADATA_MT_SERIAL_MAPPING);
}

/* Queue the helpers that the job lacks. Returns PADATA_MT_PARALLEL, or why it lacks some. */
static enum padata_mt_stat add_helpers(struct padata_mt_run *run, bool late)
{
	unsigned int nr;

	if (!sched_helper_charge(run->owner, run->job->whole_process, 0))
		return PADATA_MT_SERIAL_QUOTA;

	padata_mt_count_cpus(run);
	nr = padata_mt_count_helpers(run);
	if (late)
		padata_mt_count_idle_cpus(run);

	for (; nr < run->nr_allowed; nr++) {
		int nid = padata_mt_place_helper(run);

		if (nid == NUMA_NO_NODE)
			return PADATA_MT_SERIAL_CPUS;
		if (late && !padata_mt_has_work_for(run, nr + 2))
			return PADATA_MT_SERIAL_BUSY;
		if (!padata_mt_start_helper(run, nid))
			return PADATA_MT_SERIAL_CAP;

		run->most_helpers = max(run->most_helpers, nr + 1);
		if (late)
			padata_mt_count(run, PADATA_MT_LATE_HELPERS, 1);
	}

	return PADATA_MT_PARALLEL;
}

/* Between chunks, but at most once a tick, replace the helpers that have left. */
static void do_chunks(struct padata_mt_run *run)
{
	unsigned long looked = jiffies;

	while (padata_mt_do_chunk(run, &run->caller, run->job->fn_arg)) {
		if (!time_after(jiffies, looked))
			continue;

		looked = jiffies;
		if (allow_helpers(run) == PADATA_MT_PARALLEL)
			add_helpers(run, true);
	}
}

static int run_with_helpers(struct padata_mt_run *run, enum padata_mt_stat *result)
{
	struct padata_mt_job *job = run->job;
	int err;

	padata_mt_cgroup_add_user(run, 1);

	/* Even if it gets none now, the quota is refilled and other jobs end. */
	*result = add_helpers(run, false);
	do_chunks(run);
	padata_mt_count(run, PADATA_MT_CALLER_CHUNKS, run->caller.nr_chunks);

	padata_mt_join_helpers(run);
	padata_mt_cgroup_add_user(run, -1);
	if (run->most_helpers)
		*result = run->nr_worked ? PADATA_MT_PARALLEL : PADATA_MT_SERIAL_BUSY;
	job->nr_threads = min(run->nr_worked, run->most_helpers) + !!run->caller.nr_chunks;

	err = atomic_read(&run->error);
	if (err && job->undo_fn)
		for (unsigned int i = 0; i < run->nr_ranges; i++)
			undo_range(run, &run->ranges[i]);

	padata_mt_put_helpers(run);
	return err;
}

static noinline_for_stack void trace_start(struct padata_mt_run *run)
{
	/* Enough for a container of Kubernetes. A longer path is cut short. */
	char cgroup[256] = "/";

	padata_mt_cgroup_name(run, cgroup, sizeof(cgroup));
	trace_padata_job_start(run->job, run->job->kind ?: "other", cgroup);
}

#undef padata_do_multithreaded

/**
 * padata_do_multithreaded - do a job, on several CPUs if there are any to spare
 * @job: The job. Only its nr_threads is changed.
 *
 * Context: May sleep, and is not interrupted by signals. Helpers must not need
 * any lock that the caller holds.
 *
 * Return: 0, the first error from the job's thread_fn, or -EOVERFLOW without
 * doing anything if the end of the range does not fit an unsigned long.
 */
int padata_do_multithreaded(struct padata_mt_job *job)
{
	unsigned long nr_chunks = job->size / max3(job->min_chunk, job->align, 1UL);
	struct padata_mt_run run = {
		.job = job,
		.owner = job->owner ?: current,
		.nid = numa_node_id(),
		.max_threads = min_t(unsigned long, nr_chunks, job->max_threads ?: UINT_MAX),
		.helpers = LIST_HEAD_INIT(run.helpers),
		.failed = LIST_HEAD_INIT(run.failed),
	};
	enum padata_mt_stat result;
	int err;

	might_sleep();

	/* Whether or not this job waits for a helper, the next one may. */
	lockdep_init_map(&run.dep_map, "padata_mt_job", job->key, 0);
	lock_map_acquire(&run.dep_map);
	lock_map_release(&run.dep_map);

	if (run.max_threads < 2 || padata_mt_overflows(job))
		return padata_mt_run_alone(job);

	padata_mt_cgroup_get(&run);
	if (trace_padata_job_start_enabled())
		trace_start(&run);

	result = allow_helpers(&run);
	if (result == PADATA_MT_PARALLEL && !padata_mt_plan(&run, run.nr_allowed + 1))
		result = PADATA_MT_SERIAL_NOMEM;

	if (result == PADATA_MT_PARALLEL)
		err = run_with_helpers(&run, &result);
	else
		err = padata_mt_run_alone(job);

	padata_mt_count(&run, result, 1);
	trace_padata_job_end(job, padata_mt_stat_name(result), err);

	padata_mt_cgroup_put(&run);
	padata_mt_free(&run, run.ranges);
	padata_mt_free(&run, run.nodes);
	padata_mt_free(&run, run.cpus);
	return err;
}
EXPORT_SYMBOL_GPL(padata_do_multithreaded);
