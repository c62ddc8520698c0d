// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where helpers run, at what priority, and how many there are.
 */
#include <linux/kthread.h>
#include <linux/padata.h>
#include <linux/resctrl.h>
#include <linux/sched/task.h>
#include <linux/topology.h>
#include <uapi/linux/sched/types.h>

#include "padata_kunit.h"

#define MAX_THREADS	4

/* What a thread looked like during its chunk. */
struct sighting {
	struct task_struct *task;
	int nice;
	int policy;
	int nid;
	bool within_cpus;
};

/*
 * A job with a chunk for each thread. No chunk ends before all have started,
 * so every thread gets exactly one, however slowly it arrives.
 */
struct meeting {
	struct padata_mt_job job;
	struct task_struct *caller;
	const struct cpumask *cpus;
	int nids[2];
	void (*helper_fn)(struct meeting *meeting);
	atomic_t nr_arrived;
	atomic_t nr_begun;
	atomic_t nr_ended;
	atomic_t nr_boosted;
	atomic_t nr_on_loan;
	bool loans_overlapped;
	struct task_struct *hog;
	bool rescued;
	struct sighting seen[MAX_THREADS];
};

static int meet(unsigned long start, unsigned long end, void *arg)
{
	struct meeting *meeting = arg;

	meeting->seen[start] = (struct sighting) {
		.task = get_task_struct(current),
		.nice = task_nice(current),
		.policy = current->policy,
		.nid = numa_node_id(),
		.within_cpus = cpumask_subset(&current->cpus_mask, meeting->cpus),
	};

	atomic_inc(&meeting->nr_arrived);
	if (!eventually(atomic_read(&meeting->nr_arrived) == meeting->job.size))
		return -ETIME;

	if (current != meeting->caller && meeting->helper_fn)
		meeting->helper_fn(meeting);
	return 0;
}

static void meeting_release(void *arg)
{
	struct meeting *meeting = arg;

	for (int i = 0; i < MAX_THREADS; i++)
		if (meeting->seen[i].task)
			put_task_struct(meeting->seen[i].task);
}

static struct meeting *meeting_alloc(struct kunit *test, unsigned int nr_threads)
{
	struct meeting *meeting = kunit_kzalloc(test, sizeof(*meeting), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, meeting);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, meeting_release, meeting), 0);
	padata_test_need_helpers(test, nr_threads);

	meeting->caller = current;
	meeting->cpus = &current->cpus_mask;
	meeting->job = (struct padata_mt_job) {
		.thread_fn = meet, .fn_arg = meeting, .size = nr_threads,
	};
	return meeting;
}

static void meeting_run(struct kunit *test, struct meeting *meeting)
{
	KUNIT_ASSERT_EQ(test, padata_do_multithreaded(&meeting->job), 0);
	KUNIT_ASSERT_EQ(test, meeting->job.nr_threads, meeting->job.size);
	KUNIT_ASSERT_TRUE(test, eventually(!padata_stat(PADATA_MT_HELPERS)));
}

/* The helper after @seen, or the first one if that is NULL. */
static struct sighting *next_helper(struct meeting *meeting, struct sighting *seen)
{
	for (seen = seen ? seen + 1 : meeting->seen; seen < meeting->seen + meeting->job.size;
	     seen++)
		if (seen->task != meeting->caller)
			return seen;
	return NULL;
}

/*
 * Find two nodes with two CPUs each, and pin the caller to the first. The job
 * keeps all the CPUs.
 */
static void need_two_nodes(struct kunit *test, int *nids, struct padata_mt_job *job)
{
	int nid, nr = 0;

	for_each_node_with_cpus(nid)
		if (nr < 2 && cpumask_weight_and(cpumask_of_node(nid), &current->cpus_mask) >= 2)
			nids[nr++] = nid;
	if (nr < 2)
		kunit_skip(test, "needs two NUMA nodes with two CPUs each");

	job->cpus = cpu_online_mask;
	nid = cpumask_first_and(cpumask_of_node(nids[0]), &current->cpus_mask);
	KUNIT_ASSERT_EQ(test, set_cpus_allowed_ptr(current, cpumask_of(nid)), 0);
}

/* The caller's node comes last, so taking chunks in order would be wrong. */
static int meeting_node(unsigned long pos, void *arg)
{
	struct meeting *meeting = arg;

	return meeting->nids[pos < 2];
}

void padata_test_own_node(struct kunit *test)
{
	struct meeting *meeting = meeting_alloc(test, 4);

	need_two_nodes(test, meeting->nids, &meeting->job);
	meeting->job.node_fn = meeting_node;
	meeting_run(test, meeting);

	for (int i = 0; i < 4; i++)
		KUNIT_EXPECT_EQ(test, meeting->seen[i].nid, meeting_node(i, meeting));
}

struct census {
	int nid;
	atomic_long_t most_helpers;
	bool strayed;
};

static int count_helpers(unsigned long start, unsigned long end, void *arg)
{
	struct census *census = arg;
	long now = padata_stat(PADATA_MT_HELPERS), most = 0;

	while (now > most && !atomic_long_try_cmpxchg(&census->most_helpers, &most, now))
		;
	if (padata_mt_in_helper() && numa_node_id() != census->nid)
		WRITE_ONCE(census->strayed, true);
	fsleep(1000);
	return 0;
}

static int census_node(unsigned long pos, void *arg)
{
	struct census *census = arg;

	return census->nid;
}

static long helpers_of(struct kunit *test, struct padata_mt_job *job)
{
	struct census *census = job->fn_arg;

	KUNIT_EXPECT_EQ(test, padata_do_multithreaded(job), 0);
	KUNIT_EXPECT_TRUE(test, eventually(!padata_stat(PADATA_MT_HELPERS)));
	return atomic_long_xchg(&census->most_helpers, 0);
}

#define CENSUS_JOB(census) { .thread_fn = count_helpers, .fn_arg = (census), .size = 64 }

void padata_test_node_threads(struct kunit *test)
{
	struct census census = {};
	struct padata_mt_job job = CENSUS_JOB(&census);
	int nids[2];

	padata_test_need_cpus(test, 4);
	need_two_nodes(test, nids, &job);
	census.nid = nids[1];
	job.node_fn = census_node;

	job.max_node_threads = 2;
	KUNIT_EXPECT_EQ(test, helpers_of(test, &job), 2);
	job.max_node_threads = 1;
	KUNIT_EXPECT_EQ(test, helpers_of(test, &job), 1);
	KUNIT_EXPECT_FALSE(test, census.strayed);
}

void padata_test_local(struct kunit *test)
{
	struct census census = {};
	struct padata_mt_job job = CENSUS_JOB(&census);
	int nids[2];

	need_two_nodes(test, nids, &job);
	census.nid = nids[0];
	job.local = true;

	KUNIT_EXPECT_GT(test, helpers_of(test, &job), 0);
	KUNIT_EXPECT_FALSE(test, census.strayed);
}

/* Cannot finish without a loan. */
static void await_loan(struct meeting *meeting)
{
	if (!eventually(task_nice(current) == task_nice(meeting->caller)))
		return;

	/* This is what a rescue leaves if it crosses the loan. */
	set_user_nice(current, 0);
	if (!eventually(task_nice(current) == task_nice(meeting->caller)))
		return;

	atomic_inc(&meeting->nr_boosted);

	if (atomic_inc_return(&meeting->nr_on_loan) > 1)
		meeting->loans_overlapped = true;
	msleep(20);
	atomic_dec(&meeting->nr_on_loan);
}

void padata_test_loan(struct kunit *test)
{
	struct meeting *meeting = meeting_alloc(test, 3);
	struct sighting *helper = NULL;

	set_user_nice(current, -17);
	meeting->helper_fn = await_loan;
	meeting_run(test, meeting);

	KUNIT_EXPECT_EQ(test, atomic_read(&meeting->nr_boosted), 2);
	KUNIT_EXPECT_FALSE(test, meeting->loans_overlapped);
	while ((helper = next_helper(meeting, helper))) {
		KUNIT_EXPECT_EQ(test, helper->nice, MAX_NICE);
		KUNIT_EXPECT_EQ(test, helper->policy, SCHED_IDLE);
		KUNIT_EXPECT_EQ(test, task_nice(helper->task), 0);
	}
}

void padata_test_affinity(struct kunit *test)
{
	struct cpumask *cpus = kunit_kzalloc(test, cpumask_size(), GFP_KERNEL);
	struct meeting *meeting = meeting_alloc(test, 2);
	struct census census = {};
	struct padata_mt_job job = CENSUS_JOB(&census);
	struct sighting *helper = NULL;

	KUNIT_ASSERT_NOT_NULL(test, cpus);
	padata_test_need_cpus(test, 4);
	cpumask_set_cpu(cpumask_first(&current->cpus_mask), cpus);
	cpumask_set_cpu(cpumask_last(&current->cpus_mask), cpus);
	KUNIT_ASSERT_EQ(test, set_cpus_allowed_ptr(current, cpus), 0);

	meeting_run(test, meeting);
	while ((helper = next_helper(meeting, helper))) {
		KUNIT_EXPECT_TRUE(test, helper->within_cpus);
		KUNIT_EXPECT_FALSE_MSG(test, cpumask_subset(&helper->task->cpus_mask, cpus),
				       "the worker kept the job's affinity");
	}
	KUNIT_EXPECT_EQ(test, helpers_of(test, &job), 1);

	KUNIT_ASSERT_EQ(test, set_cpus_allowed_ptr(current, cpumask_of(cpumask_first(cpus))), 0);
	KUNIT_EXPECT_EQ(test, helpers_of(test, &job), 0);
}

void padata_test_cap(struct kunit *test)
{
	struct census census = {};
	struct padata_mt_job job = CENSUS_JOB(&census);

	padata_test_need_cpus(test, 4);
	for (unsigned int cap = 0; cap < 4; cap++) {
		WRITE_ONCE(padata_mt_max_helpers, cap);
		KUNIT_EXPECT_EQ(test, helpers_of(test, &job), cap);
	}
}

struct hog {
	atomic_t nr_spinning;
	bool stop;
};

static int hog_fn(void *arg)
{
	struct hog *hog = arg;
	unsigned long until = jiffies + PATIENCE / 4;

	guard(preempt)();
	atomic_inc(&hog->nr_spinning);
	while (!READ_ONCE(hog->stop) && time_before(jiffies, until))
		cpu_relax();
	atomic_dec(&hog->nr_spinning);
	return 0;
}

static int count_units(unsigned long start, unsigned long end, void *arg)
{
	atomic_long_add(end - start, arg);
	return 0;
}

/* The only CPU that the job's helper may use runs nothing else meanwhile. */
void padata_test_helpers_never_start(struct kunit *test)
{
	long busy = padata_stat(PADATA_MT_SERIAL_BUSY);
	atomic_long_t nr_units = ATOMIC_LONG_INIT(0);
	struct padata_mt_job job = { .thread_fn = count_units, .fn_arg = &nr_units, .size = 100 };
	unsigned int mine, other;
	struct task_struct *task;
	struct hog hog = {};

	padata_test_need_cpus(test, 2);
	mine = cpumask_first(&current->cpus_mask);
	other = cpumask_last(&current->cpus_mask);
	KUNIT_ASSERT_EQ(test, set_cpus_allowed_ptr(current, cpumask_of(mine)), 0);
	job.cpus = cpumask_of(other);

	task = kthread_create_on_cpu(hog_fn, &hog, other, "padata_hog/%u");
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, task);
	wake_up_process(get_task_struct(task));
	KUNIT_EXPECT_TRUE(test, eventually(atomic_read(&hog.nr_spinning)));

	KUNIT_EXPECT_EQ(test, padata_do_multithreaded(&job), 0);
	KUNIT_EXPECT_EQ_MSG(test, atomic_read(&hog.nr_spinning), 1, "the job waited for the CPU");
	WRITE_ONCE(hog.stop, true);
	kthread_stop_put(task);

	KUNIT_EXPECT_EQ(test, atomic_long_read(&nr_units), job.size);
	KUNIT_EXPECT_EQ(test, job.nr_threads, 1);
	KUNIT_EXPECT_EQ(test, padata_stat(PADATA_MT_SERIAL_BUSY), busy + 1);
}

static int realtime_hog_fn(void *arg)
{
	while (!kthread_should_stop())
		cpu_relax();
	return 0;
}

/* Lose the CPU to a realtime task, and refuse to finish on that one. */
static void await_rescue(struct meeting *meeting)
{
	unsigned long until = jiffies + PATIENCE;
	int cpu = raw_smp_processor_id();

	meeting->hog = kthread_create_on_cpu(realtime_hog_fn, NULL, cpu, "padata_hog/%u");
	if (IS_ERR(meeting->hog))
		return;

	WRITE_ONCE(padata_mt_test_undisturbed, false);
	sched_set_fifo_low(meeting->hog);
	wake_up_process(meeting->hog);
	while (raw_smp_processor_id() == cpu && time_before(jiffies, until))
		cond_resched();

	meeting->rescued = raw_smp_processor_id() == task_cpu(meeting->caller);
}

void padata_test_starved_helper(struct kunit *test)
{
	struct meeting *meeting = meeting_alloc(test, 2);
	struct cpumask *cpus = kunit_kzalloc(test, cpumask_size(), GFP_KERNEL);

	/* With one CPU on each node, the helper cannot move by itself. */
	KUNIT_ASSERT_NOT_NULL(test, cpus);
	need_two_nodes(test, meeting->nids, &meeting->job);
	cpumask_set_cpu(task_cpu(current), cpus);
	cpumask_set_cpu(cpumask_first(cpumask_of_node(meeting->nids[1])), cpus);
	meeting->job.cpus = cpus;
	meeting->helper_fn = await_rescue;

	KUNIT_EXPECT_EQ(test, padata_do_multithreaded(&meeting->job), 0);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, meeting->hog);
	kthread_stop(meeting->hog);
	KUNIT_EXPECT_TRUE(test, meeting->rescued);
}

static void *begin_helper(void *arg)
{
	struct meeting *meeting = arg;

	atomic_inc(&meeting->nr_begun);
	return meeting;
}

static void end_helper(void *arg)
{
	struct meeting *meeting = arg;

	atomic_inc(&meeting->nr_ended);
}

void padata_test_hooks(struct kunit *test)
{
	struct meeting *meeting = meeting_alloc(test, 2);

	meeting->job.helper_begin_fn = begin_helper;
	meeting->job.helper_end_fn = end_helper;
	meeting_run(test, meeting);
	KUNIT_EXPECT_EQ(test, atomic_read(&meeting->nr_begun), 1);
	KUNIT_EXPECT_EQ(test, atomic_read(&meeting->nr_ended), 1);
}

static void await_realtime(struct meeting *meeting)
{
	if (eventually(current->policy == SCHED_FIFO) &&
	    current->rt_priority == meeting->caller->rt_priority)
		atomic_inc(&meeting->nr_boosted);
}

void padata_test_realtime_and_weak(struct kunit *test)
{
	static const struct sched_attr alone[] = {
		{ .sched_policy = SCHED_NORMAL, .sched_nice = 11 },
		{ .sched_policy = SCHED_IDLE },
		{ .sched_policy = SCHED_FIFO, .sched_priority = 7 },
	};
	struct meeting *meeting = meeting_alloc(test, 2);
	struct census census = {};
	struct padata_mt_job job = CENSUS_JOB(&census);
	struct sighting *helper = NULL;

	for (int i = 0; i < ARRAY_SIZE(alone); i++) {
		sched_set_normal(current, 0);
		KUNIT_ASSERT_EQ(test, sched_setattr_nocheck(current, &alone[i]), 0);
		KUNIT_EXPECT_EQ(test, helpers_of(test, &job), 0);
	}

	/* Still realtime, but now working for an owner. */
	meeting->job.owner = current;
	meeting->helper_fn = await_realtime;
	meeting_run(test, meeting);

	KUNIT_EXPECT_EQ(test, atomic_read(&meeting->nr_boosted), 1);
	while ((helper = next_helper(meeting, helper))) {
		KUNIT_EXPECT_EQ(test, helper->task->policy, SCHED_NORMAL);
		KUNIT_EXPECT_EQ(test, task_nice(helper->task), 0);
	}
}

void padata_test_strong(struct kunit *test)
{
	struct meeting *meeting = meeting_alloc(test, 2);
	struct sighting *helper;

	sched_set_normal(current, 3);
	meeting->job.strong = true;
	meeting_run(test, meeting);

	helper = next_helper(meeting, NULL);
	KUNIT_EXPECT_EQ(test, helper->policy, SCHED_NORMAL);
	KUNIT_EXPECT_EQ(test, helper->nice, 3);
	KUNIT_EXPECT_EQ(test, task_nice(helper->task), 0);
}

static void *decline(void *arg)
{
	atomic_inc(arg);
	return NULL;
}

static int await_free_slot(unsigned long start, unsigned long end, void *arg)
{
	return eventually(atomic_read(arg) && !padata_stat(PADATA_MT_HELPERS)) ? 0 : -ETIME;
}

/* Even though the caller is in the middle of a chunk. */
void padata_test_slot_is_freed(struct kunit *test)
{
	atomic_t nr_declined = ATOMIC_INIT(0);
	struct padata_mt_job job = {
		.thread_fn = await_free_slot, .helper_begin_fn = decline,
		.fn_arg = &nr_declined, .size = 2,
	};

	padata_test_need_cpus(test, 2);
	KUNIT_EXPECT_EQ(test, padata_do_multithreaded(&job), 0);
	KUNIT_EXPECT_EQ(test, job.nr_threads, 1);
}

/* A job that goes on until a helper has done a chunk, or until it is out of patience. */
struct relay {
	struct padata_mt_job job;
	unsigned long until;
	atomic_t nr_helper_chunks;
	unsigned int stage;
};

static int run_relay(unsigned long start, unsigned long end, void *arg)
{
	struct relay *relay = arg;

	fsleep(500);
	if (padata_mt_in_helper()) {
		atomic_inc(&relay->nr_helper_chunks);
		return 0;
	}

	if (relay->stage == 1 && !padata_stat(PADATA_MT_HELPERS)) {
		atomic_set(&relay->nr_helper_chunks, 0);
		WRITE_ONCE(padata_mt_max_helpers, 1);
		relay->stage++;
	} else if (relay->stage != 1 && atomic_read(&relay->nr_helper_chunks)) {
		if (relay->stage++)
			return -ECANCELED;
		WRITE_ONCE(padata_mt_max_helpers, 0);
	}

	return time_before(jiffies, relay->until) ? 0 : -ETIME;
}

/* The cap falls to 0 until the helper has left, and then rises again. */
void padata_test_replacement(struct kunit *test)
{
	long late = padata_stat(PADATA_MT_LATE_HELPERS);
	struct relay relay = {
		.job = {
			.thread_fn = run_relay, .fn_arg = &relay,
			.size = INT_MAX, .max_chunk = 1, .max_threads = 2,
		},
		.until = jiffies + PATIENCE,
	};

	padata_test_need_cpus(test, 2);
	KUNIT_EXPECT_EQ(test, padata_do_multithreaded(&relay.job), -ECANCELED);
	KUNIT_EXPECT_EQ(test, relay.job.nr_threads, 2);
	KUNIT_EXPECT_GT(test, padata_stat(PADATA_MT_LATE_HELPERS), late);
}

#ifdef CONFIG_X86_CPU_RESCTRL
void padata_test_resctrl(struct kunit *test)
{
	long refused = padata_stat(PADATA_MT_SERIAL_RESCTRL);
	struct census census = {};
	struct padata_mt_job job = CENSUS_JOB(&census);
	u32 *ids[] = { &current->closid, &current->rmid };

	padata_test_need_cpus(test, 2);
	if (static_branch_unlikely(&rdt_enable_key))
		kunit_skip(test, "needs resctrl not to be mounted");

	for (int i = 0; i < ARRAY_SIZE(ids); i++) {
		WRITE_ONCE(*ids[i], 1);
		KUNIT_EXPECT_EQ(test, helpers_of(test, &job), 0);
		WRITE_ONCE(*ids[i], 0);
		KUNIT_EXPECT_EQ(test, padata_stat(PADATA_MT_SERIAL_RESCTRL), ++refused);
	}
	KUNIT_EXPECT_GT(test, helpers_of(test, &job), 0);
}
#endif
