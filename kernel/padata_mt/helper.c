// SPDX-License-Identifier: GPL-2.0-only
/*
 * Helpers: workqueue workers that join a job for a while.
 *
 * A helper can lose its CPU for a long time at any instruction, so the caller
 * must never depend on one that it cannot see and boost. That is why a helper
 * lives in a slot that outlasts the job, takes no sleeping lock that the caller
 * waits for, and leaves the job before it gives its priority back.
 *
 * A worker is weak only while it is watched (watch.c). The rest of the time it
 * has an ordinary priority, as it can hold the global locks of workqueues.
 */
#define pr_fmt(fmt) "padata: " fmt

#include <linux/completion.h>
#include <linux/mutex.h>
#include <linux/refcount.h>
#include <linux/sched/cputime.h>
#include <linux/sched/helper.h>
#include <linux/sched/isolation.h>
#include <linux/sched/rt.h>
#include <linux/sched/stat.h>
#include <linux/slab.h>
#include <linux/workqueue.h>
#include <linux/resctrl.h>
#include <trace/events/padata.h>

#include "../workqueue_internal.h"
#include "internal.h"
#include "reserve.h"
#include "watch.h"

/*
 * A slot for one helper.
 *
 * S: slots_lock. Once ->started is set, the caller waits until ->run is cleared,
 *    and only the helper clears it. Before, either may.
 * H: Set by the caller before it queues the work. From then on the helper's,
 *    until it leaves the job.
 * L: ->loan_lock. The caller holds it while it changes the helper's priority or
 *    CPU, and only ever tries it. The helper clears ->task under it, after
 *    which no loan can arrive, and only then resets itself.
 */
struct helper {
	struct list_head list;		/* S */
	struct padata_mt_run *run;	/* S */
	bool started;			/* S */
	refcount_t users;		/* The job, the work item and a waiter. */
	struct work_struct work;
	struct completion done;
	struct padata_mt_watch watch;

	cpumask_var_t cpus;		/* H */
	int nid;			/* H */
	bool urgent;			/* H */
	bool weak;			/* H */
	unsigned int nr_peers;		/* H: the helpers that the job may have. */
	int owner_prio;			/* H: the owner's when it joined. */
	struct padata_mt_thread thread;	/* H */

	struct mutex loan_lock;		/* See L above. */
	struct task_struct *task;	/* L */
};

static DEFINE_SPINLOCK(slots_lock);
static LIST_HEAD(free_slots);

static struct workqueue_struct *helper_wq __ro_after_init;
static bool booting __ro_after_init = true;

static struct helper *get_slot(struct padata_mt_run *run)
{
	struct helper *helper;

	guard(spinlock)(&slots_lock);

	if (padata_mt_over_cap(1) || padata_mt_over_share(run, 1))
		return NULL;

	helper = list_first_entry_or_null(&free_slots, struct helper, list);
	if (helper) {
		list_move_tail(&helper->list, &run->helpers);
		helper->run = run;
		helper->started = false;
		refcount_set(&helper->users, 2);
		padata_mt_count(run, PADATA_MT_HELPERS, 1);
	}

	return helper;
}

static void detach_slot(struct helper *helper)
{
	lockdep_assert_held(&slots_lock);

	padata_mt_cgroup_count(helper->run, PADATA_MT_HELPERS, -1);
	WRITE_ONCE(helper->run, NULL);
}

static void put_slot(struct helper *helper)
{
	if (!refcount_dec_and_test(&helper->users))
		return;

	/* At the tail: a work item that is still running cannot change pools. */
	guard(spinlock)(&slots_lock);
	list_add_tail(&helper->list, &free_slots);
	atomic_long_dec(&padata_mt_stats[PADATA_MT_HELPERS]);
}

/* The CPUs on which a job's helpers may run now. */
void padata_mt_allowed_cpus(struct padata_mt_run *run, struct cpumask *cpus)
{
	if (run->job->cpus) {
		sched_helper_cpuset(run->owner, run->job->whole_process, cpus);
		cpumask_and(cpus, cpus, run->job->cpus);
	} else {
		guard(raw_spinlock_irqsave)(&run->owner->pi_lock);
		cpumask_copy(cpus, &run->owner->cpus_mask);
	}

	if (run->job->local)
		cpumask_and(cpus, cpus, cpumask_of_node(run->nid));

	wq_keep_unbound_cpus(cpus);

	guard(rcu)();
	cpumask_and(cpus, cpus, cpu_active_mask);
	cpumask_and(cpus, cpus, housekeeping_cpumask(HK_TYPE_DOMAIN));
	if (!booting)
		cpumask_and(cpus, cpus, housekeeping_cpumask(HK_TYPE_KERNEL_NOISE));
}

/* Helpers would escape its share of the cache and of memory bandwidth, or its monitor. */
bool padata_mt_in_resctrl_group(struct task_struct *task)
{
#ifdef CONFIG_RESCTRL_FS
	return !resctrl_arch_match_closid(task, RESCTRL_RESERVED_CLOSID) ||
	       !resctrl_arch_match_rmid(task, RESCTRL_RESERVED_CLOSID, RESCTRL_RESERVED_RMID);
#else
	return false;
#endif
}

/* The owner's affinity, its cpuset or CPU hotplug may have changed the rules. */
static bool helper_may_stay(struct helper *helper)
{
	padata_mt_allowed_cpus(helper->run, helper->cpus);

	guard(raw_spinlock_irqsave)(&current->pi_lock);
	return cpumask_subset(&current->cpus_mask, helper->cpus);
}

/* Charge the time since *@since. Returns false if the owner's quota ran out. */
static bool helper_charge(struct helper *helper, u64 *since)
{
	u64 now = task_sched_runtime(current), runtime = now - *since;

	*since = now;
	padata_mt_count(helper->run, PADATA_MT_HELPER_USEC, div_u64(runtime, NSEC_PER_USEC));
	return sched_helper_charge(helper->run->owner, helper->run->job->whole_process, runtime);
}

/* The owner may have been reniced, or moved to another cgroup or resctrl group. */
static bool helper_is_refused(struct helper *helper)
{
	struct task_struct *owner = helper->run->owner;

	return sched_helper_under_ext() || padata_mt_in_resctrl_group(owner) ||
	       !sched_helper_deserved(owner, helper->run->job->whole_process) ||
	       (!helper->weak && READ_ONCE(owner->prio) != helper->owner_prio);
}

/* Everybody waits for the boot and for an urgent job, so those share a CPU. */
static bool helper_is_in_the_way(struct helper *helper)
{
	return !booting && !helper->urgent && !padata_mt_is_undisturbed() &&
	       sched_helper_has_rivals();
}

/* Returns why it stopped. */
static const char *helper_do_chunks(struct helper *helper, void *arg, u64 *since)
{
	for (;;) {
		if (READ_ONCE(helper->watch.rescued))
			return "starved";
		if (helper_is_refused(helper))
			return "refused";
		if (!helper_may_stay(helper))
			return "cpus";
		if (padata_mt_over_cap(0))
			return "cap";
		if (padata_mt_over_share(helper->run, 0))
			return "share";
		if (helper_is_in_the_way(helper))
			return "busy";

		if (!padata_mt_do_chunk(helper->run, &helper->thread, arg))
			return "done";
		if (!helper_charge(helper, since))
			return "quota";
	}
}

static void helper_run(struct helper *helper)
{
	struct padata_mt_run *run = helper->run;
	struct padata_mt_job *job = run->job;
	u64 since = task_sched_runtime(current);
	const char *why = "declined";
	void *arg = job->fn_arg;

	lock_map_acquire(&run->dep_map);

	sched_helper_adopt(run->owner);
	helper->owner_prio = READ_ONCE(run->owner->prio);
	if (!helper->weak)
		sched_helper_match(run->owner, job->urgent ? 1 : helper->nr_peers);

	if (job->helper_begin_fn) {
		arg = job->helper_begin_fn(arg);
		if (!arg)
			goto out;
	}

	why = helper_do_chunks(helper, arg, &since);

	if (job->helper_end_fn)
		job->helper_end_fn(arg);
out:
	lock_map_release(&run->dep_map);
	helper_charge(helper, &since);
	padata_mt_count(run, PADATA_MT_HELPER_CHUNKS, helper->thread.nr_chunks);
	if (READ_ONCE(helper->watch.rescued))
		padata_mt_count(run, PADATA_MT_RESCUES, 1);
	trace_padata_leave(job, helper->thread.nr_chunks, why);
}

/* Move to the job's CPUs, within those of the pool. */
static bool helper_settle(struct helper *helper)
{
	unsigned int cpu;

	scoped_guard(raw_spinlock_irqsave, &current->pi_lock)
		cpumask_and(helper->cpus, helper->cpus, &current->cpus_mask);
	if (set_cpus_allowed_ptr(current, helper->cpus))
		return false;

	/* To a wakeup, the CPU of another helper looks as good as an idle one. */
	if (!single_task_running()) {
		for_each_cpu_wrap(cpu, helper->cpus, raw_smp_processor_id())
			if (idle_cpu(cpu) && padata_mt_move(current, cpu, helper->cpus))
				break;
	}

	return true;
}

/* Become weak, and take part if that leaves any CPU time before the job is over. */
static bool helper_enter(struct helper *helper)
{
	if (!READ_ONCE(helper->run) || !helper_settle(helper))
		return false;

	helper->task = current;
	if (!booting) {
		padata_mt_watch_start(&helper->watch, helper->urgent);
		if (helper->weak)
			sched_helper_weaken();
		cond_resched();
	}

	guard(spinlock)(&slots_lock);
	helper->started = helper->run;
	return helper->started;
}

/* Afterwards the job may be gone. It keeps the slot only to undo a failed chunk. */
static void helper_leave(struct helper *helper)
{
	scoped_guard(spinlock, &slots_lock) {
		struct padata_mt_run *run = helper->run;

		if (!run)
			return;

		detach_slot(helper);
		if (helper->thread.nr_chunks)
			run->nr_worked++;

		if (helper->thread.failed_end) {
			list_move(&helper->list, &run->failed);
		} else {
			list_del(&helper->list);
			refcount_dec(&helper->users);
		}
	}

	complete(&helper->done);
}

static void helper_fn(struct work_struct *work)
{
	struct helper *helper = container_of(work, struct helper, work);

	if (helper_enter(helper))
		helper_run(helper);
	helper_leave(helper);

	scoped_guard(mutex, &helper->loan_lock)
		helper->task = NULL;

	/* In this order, it is never weak and unwatched, and no rescue outlasts it. */
	sched_helper_end();
	padata_mt_watch_stop(&helper->watch);
	if (helper->urgent)
		padata_mt_standby_reset(helper->cpus);
	else
		wq_worker_reset_current();
	put_slot(helper);
}

bool padata_mt_in_helper(void)
{
	struct worker *worker = current_wq_worker();

	return worker ? worker->current_func == helper_fn : padata_mt_on_standby_thread();
}

/* In a helper's chunk, the owner of its job, unless that is urgent. Elsewhere the current task. */
struct task_struct *padata_mt_owner(void)
{
	struct worker *worker = current_wq_worker();

	if (!worker || worker->current_func != helper_fn)
		return current;

	return container_of(worker->current_work, struct helper, work)->run->owner;
}

/* Add the job's helpers to the threads of their nodes, and return their number. */
unsigned int padata_mt_count_helpers(struct padata_mt_run *run)
{
	struct helper *helper;
	unsigned int nr = 0;

	guard(spinlock)(&slots_lock);

	list_for_each_entry(helper, &run->helpers, list) {
		run->nodes[helper->nid].nr_threads++;
		nr++;
	}
	return nr;
}

/* Queue a helper on node @nid. Returns false if a cap is reached. */
bool padata_mt_start_helper(struct padata_mt_run *run, int nid)
{
	struct helper *helper = get_slot(run);

	if (!helper)
		return false;

	helper->nid = nid;
	helper->urgent = run->job->urgent;
	helper->weak = !run->job->strong && !run->job->urgent;
	helper->nr_peers = run->nr_allowed;
	helper->thread = (struct padata_mt_thread) {};
	cpumask_and(helper->cpus, run->cpus, cpumask_of_node(nid));
	reinit_completion(&helper->done);

	if (!helper->urgent) {
		queue_work_node(nid, booting ? system_dfl_wq : helper_wq, &helper->work);
	} else if (!padata_mt_standby_run(&helper->work)) {
		helper_leave(helper);
		put_slot(helper);
		return false;
	}

	return true;
}

/*
 * Move a helper that is waiting for a CPU to the one that the caller is about
 * to leave idle. If helpers must keep off that one, try the job's next CPU.
 */
static bool pull_helper(struct padata_mt_run *run, struct task_struct *task)
{
	unsigned int cpu = raw_smp_processor_id();

	if (!task_is_running(task) || task_curr(task))
		return false;

	padata_mt_allowed_cpus(run, run->cpus);
	if (!cpumask_test_cpu(cpu, run->cpus))
		cpu = cpumask_next_wrap(task_cpu(task), run->cpus);

	return padata_mt_move(task, cpu, run->cpus);
}

/* Would a loan of @prio make the helper stronger? @lent is that of the last loan. */
static bool needs_loan(struct helper *helper, int prio, int lent)
{
	if (!rt_or_dl_prio(prio)) {
		if (helper->urgent)
			return false;
		if (prio != lent && !READ_ONCE(helper->watch.rescued))
			return true;
	}

	/* A rescue may have given it more, or have crossed the last loan and given it less. */
	return sched_helper_is_weaker(helper->task, current);
}

/* *@lent is the priority that the caller had at its last loan. It can be boosted. */
static void lend_to_helper(struct padata_mt_run *run, struct helper *helper, int *lent)
{
	if (!READ_ONCE(padata_mt_lend_priority) || !mutex_trylock(&helper->loan_lock))
		return;

	if (helper->task) {
		int prio = READ_ONCE(current->prio);
		bool lend = needs_loan(helper, prio, *lent), pulled;

		if (lend) {
			sched_helper_lend(helper->task, current);
			padata_mt_count(run, PADATA_MT_LOANS, 1);
		}

		pulled = pull_helper(run, helper->task);
		if (lend || pulled)
			trace_padata_loan(run->job, helper->task, pulled);
		*lent = prio;
	}

	mutex_unlock(&helper->loan_lock);
}

static void wait_for_helper(struct padata_mt_run *run, struct helper *helper)
{
	int lent = MAX_PRIO;

	/* It can lose its CPU at any time, so look again every tick. */
	do {
		lend_to_helper(run, helper, &lent);
	} while (!wait_for_completion_timeout(&helper->done, 1));
}

static void abandon_late_helpers(struct padata_mt_run *run)
{
	struct helper *helper, *next;
	LIST_HEAD(late);

	scoped_guard(spinlock, &slots_lock) {
		list_for_each_entry_safe(helper, next, &run->helpers, list) {
			if (!helper->started) {
				detach_slot(helper);
				list_move(&helper->list, &late);
			}
		}
	}

	list_for_each_entry_safe(helper, next, &late, list) {
		/* If it is too late to cancel, the work item finds out for itself. */
		if (cancel_work(&helper->work))
			put_slot(helper);
		put_slot(helper);
	}
}

static struct helper *get_any_helper(struct padata_mt_run *run)
{
	struct helper *helper;

	guard(spinlock)(&slots_lock);

	helper = list_first_entry_or_null(&run->helpers, struct helper, list);
	if (helper)
		refcount_inc(&helper->users);
	return helper;
}

/* No helper uses the job afterwards. */
void padata_mt_join_helpers(struct padata_mt_run *run)
{
	struct helper *helper;

	abandon_late_helpers(run);
	while ((helper = get_any_helper(run))) {
		wait_for_helper(run, helper);
		put_slot(helper);
	}
}

/* Step from the caller's progress through that of each helper that failed. */
struct padata_mt_thread *padata_mt_next_thread(struct padata_mt_run *run,
					       struct padata_mt_thread *thread)
{
	struct list_head *pos = &run->failed;

	if (thread != &run->caller)
		pos = &container_of(thread, struct helper, thread)->list;
	if (list_is_last(pos, &run->failed))
		return NULL;

	return &list_entry(pos->next, struct helper, list)->thread;
}

void padata_mt_put_helpers(struct padata_mt_run *run)
{
	struct helper *helper, *next;

	list_for_each_entry_safe(helper, next, &run->failed, list)
		put_slot(helper);
}

static int __init create_workqueue_and_slots(void)
{
	struct workqueue_attrs *attrs;
	struct helper *slots;
	int err;

	helper_wq = alloc_workqueue("padata_mt", WQ_UNBOUND, WQ_UNBOUND_MAX_ACTIVE);
	if (!helper_wq)
		return -ENOMEM;

	attrs = alloc_workqueue_attrs();
	if (!attrs)
		return -ENOMEM;

	attrs->affn_scope = WQ_AFFN_NUMA;
	attrs->affn_strict = true;
	cpumask_copy(attrs->cpumask, housekeeping_cpumask(HK_TYPE_KERNEL_NOISE));
	err = apply_workqueue_attrs(helper_wq, attrs);
	free_workqueue_attrs(attrs);
	if (err)
		return err;

	slots = kvzalloc_objs(*slots, num_possible_cpus());
	if (!slots)
		return -ENOMEM;

	for (struct helper *helper = slots; helper < slots + num_possible_cpus(); helper++) {
		if (!alloc_cpumask_var(&helper->cpus, GFP_KERNEL))
			return -ENOMEM;

		INIT_WORK(&helper->work, helper_fn);
		init_completion(&helper->done);
		mutex_init(&helper->loan_lock);
		padata_mt_watch_setup(&helper->watch);
		list_add_tail(&helper->list, &free_slots);
	}

	return 0;
}

/* Until this has run, and without slots, every job runs in its caller. */
void __init padata_mt_init(void)
{
	int err = padata_mt_start_rescuer() ?: create_workqueue_and_slots();

	if (err)
		pr_warn("helpers are missing, jobs may run serially: %pe\n", ERR_PTR(err));
	padata_mt_max_helpers = num_possible_cpus();
}

/*
 * With PREEMPT_RT a helper can lose its CPU while it holds a spinlock, and cannot
 * be moved then. Realtime tasks would wait for it, so only the boot has helpers.
 */
static int __init padata_mt_end_boot(void)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		WRITE_ONCE(padata_mt_max_helpers, 0);
	else
		booting = false;
	return 0;
}
late_initcall_sync(padata_mt_end_boot);
