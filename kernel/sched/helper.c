// SPDX-License-Identifier: GPL-2.0-only
/*
 * Kernel threads that work on a task's account.
 *
 * A helper stays in the root cgroup, at the lowest priority, and uses CPU time
 * that nobody else wants. These functions make that time count against the
 * task it works for, the owner. The owner may have exited: a reference to it
 * keeps its cgroups around.
 */
#include <linux/cgroup.h>
#include <linux/cpuset.h>
#include <linux/sched/helper.h>
#include <uapi/linux/sched/types.h>

#include "sched.h"

/*
 * A task at this nice value gets a tenth of a CPU beside an ordinary one. Below
 * that, even the 1.5% that rescued helpers take would add noticeably to it.
 */
#define WEAKEST_OWNER_NICE	10

static unsigned long nice_to_weight(int nice)
{
	return scale_load(sched_prio_to_weight[nice - MIN_NICE]);
}

/* The strongest nice value that weighs no more. */
static int weight_to_nice(unsigned long weight)
{
	int nice = MIN_NICE;

	while (nice < MAX_NICE && nice_to_weight(nice) > weight)
		nice++;
	return nice;
}

#ifdef CONFIG_CGROUPS

static bool has_domain(struct cgroup *cgrp)
{
	/* The root has no limits to use in place of those of its threaded children. */
	return cgrp->dom_cgrp != cgrp && cgroup_parent(cgrp->dom_cgrp);
}

/**
 * sched_helper_cgroup - the cgroup v2 that pays for a task's helpers
 * @owner: The task.
 * @whole: The work is that of its whole process. If the threads are in threaded
 *	cgroups, only their domain has the limits of them all.
 *
 * Context: Under RCU.
 * Return: The cgroup, without a reference.
 */
struct cgroup *sched_helper_cgroup(struct task_struct *owner, bool whole)
{
	struct cgroup *cgrp = task_dfl_cgroup(owner);

	return whole && has_domain(cgrp) ? cgrp->dom_cgrp : cgrp;
}

#endif /* CONFIG_CGROUPS */

#ifdef CONFIG_FAIR_GROUP_SCHED
static struct task_group *owner_group(struct task_struct *owner, bool whole)
{
	struct task_group *tg = task_group(owner);

	while (whole && !task_group_is_autogroup(tg) && has_domain(tg->css.cgroup))
		tg = tg->parent;
	return tg;
}
#endif

/**
 * sched_helper_cpuset - the CPUs that a task's cpuset allows its helpers
 * @owner: The task.
 * @whole: As for sched_helper_cgroup().
 * @cpus: Set to them.
 */
void sched_helper_cpuset(struct task_struct *owner, bool whole, struct cpumask *cpus)
{
	cpuset_cpus_allowed(owner, cpus);
#ifdef CONFIG_CPUSETS
	guard(rcu)();
	if (whole && has_domain(task_dfl_cgroup(owner)))
		cpuset_add_cgroup_cpus(sched_helper_cgroup(owner, whole), cpus);
#endif
}

/**
 * sched_helper_deserved - is a task strong enough to be given helpers?
 * @owner: The task.
 * @whole: As for sched_helper_cgroup().
 *
 * Return: false if its policy, its nice value or the weights of its cgroups ask
 * for so little CPU time that even helpers at the lowest priority are too much.
 */
bool sched_helper_deserved(struct task_struct *owner, bool whole)
{
	u64 weight = READ_ONCE(owner->se.load.weight);

#ifdef CONFIG_FAIR_GROUP_SCHED
	guard(rcu)();
	for (struct task_group *tg = owner_group(owner, whole); tg->parent; tg = tg->parent)
		weight = min_t(u64, weight, READ_ONCE(tg->shares));
#endif
	return weight >= nice_to_weight(WEAKEST_OWNER_NICE);
}

/**
 * sched_helper_under_ext - is a sched_ext scheduler loaded?
 *
 * Return: true if so. It need not respect weights or SCHED_IDLE, and if it runs
 * only some tasks, even a SCHED_IDLE helper comes before all of those.
 */
bool sched_helper_under_ext(void)
{
	return scx_enabled();
}

static void charge_cpuacct(struct task_struct *owner, u64 runtime)
{
#ifdef CONFIG_CGROUP_CPUACCT
	struct cpuacct *ca = task_ca(owner);

	/* The root has the time already, as the helper's own. */
	if (ca == &root_cpuacct)
		return;

	guard(preempt)();
	guard(rq_lock_irqsave)(this_rq());
	for (; ca != &root_cpuacct; ca = parent_ca(ca))
		__this_cpu_add(*ca->cpuusage, runtime);
	cpuacct_account_field(owner, CPUTIME_SYSTEM, runtime);
#endif
}

#ifdef CONFIG_CFS_BANDWIDTH

void cfs_bandwidth_pay_debt(struct cfs_bandwidth *cfs_b)
{
	u64 payment = min(cfs_b->debt, cfs_b->runtime);

	lockdep_assert_held(&cfs_b->lock);

	cfs_b->debt -= payment;
	cfs_b->runtime -= payment;
}

static bool has_quota(struct task_group *tg)
{
	/* Checked again under the lock. */
	return data_race(tg->cfs_bandwidth.quota) != RUNTIME_INF;
}

/* How many CPUs the group can keep busy. */
static u64 quota_cpus(struct cfs_bandwidth *cfs_b)
{
	guard(raw_spinlock_irqsave)(&cfs_b->lock);

	if (cfs_b->quota == RUNTIME_INF)
		return UINT_MAX;

	return div64_u64(cfs_b->quota, ktime_to_ns(cfs_b->period));
}

static bool quota_charge(struct cfs_bandwidth *cfs_b, u64 runtime)
{
	guard(raw_spinlock_irqsave)(&cfs_b->lock);

	if (cfs_b->quota == RUNTIME_INF)
		return true;

	cfs_b->debt += runtime;
	cfs_bandwidth_pay_debt(cfs_b);

	/* Only the period timer pays debt, and it stops when it looks idle. */
	cfs_b->idle = 0;
	start_cfs_bandwidth(cfs_b);

	return !cfs_b->debt;
}

#endif /* CONFIG_CFS_BANDWIDTH */

/**
 * sched_helper_quota_cpus - how many CPUs a task's CPU quota is worth
 * @owner: The task.
 * @whole: As for sched_helper_cgroup().
 *
 * Return: The whole CPUs that its tightest cpu.max allows, or UINT_MAX.
 */
unsigned int sched_helper_quota_cpus(struct task_struct *owner, bool whole)
{
	u64 cpus = UINT_MAX;

#ifdef CONFIG_CFS_BANDWIDTH
	guard(rcu)();
	for (struct task_group *tg = owner_group(owner, whole); tg->parent; tg = tg->parent)
		if (has_quota(tg))
			cpus = min(cpus, quota_cpus(&tg->cfs_bandwidth));
#endif
	return cpus;
}

/**
 * sched_helper_charge - charge a helper's run time to a task's cgroup
 * @owner: The task.
 * @whole: As for sched_helper_cgroup().
 * @runtime: The time, in nanoseconds. 0 only asks whether there is debt.
 *
 * The time shows in cpu.stat and cpuacct, and is paid from cpu.max. What a quota
 * cannot cover now is a debt against its next periods.
 *
 * Return: false if there is such a debt. The helper must then stop.
 */
bool sched_helper_charge(struct task_struct *owner, bool whole, u64 runtime)
{
	bool paid = true;

	guard(rcu)();
	charge_cpuacct(owner, runtime);
#ifdef CONFIG_CGROUPS
	struct cgroup *cgrp = sched_helper_cgroup(owner, whole);

	if (cgroup_parent(cgrp)) {
		/* The tick updates the same per-CPU counters. */
		guard(irqsave)();
		__cgroup_account_cputime(cgrp, runtime);
		__cgroup_account_cputime_field(cgrp, CPUTIME_SYSTEM, runtime);
	}
#endif
#ifdef CONFIG_CFS_BANDWIDTH
	for (struct task_group *tg = owner_group(owner, whole); tg->parent; tg = tg->parent)
		if (has_quota(tg))
			paid &= quota_charge(&tg->cfs_bandwidth, runtime);
#endif
	return paid;
}

/**
 * sched_helper_weaken - make the current kernel thread yield to every task
 *
 * Wakeups then treat its CPU as idle, and preempt it at once.
 */
void sched_helper_weaken(void)
{
	struct sched_attr attr = { .sched_policy = SCHED_IDLE, .sched_nice = MAX_NICE };

	/* SCHED_IDLE does not store the nice value, which top and ps show. */
	set_user_nice(current, MAX_NICE);
	sched_setattr_nocheck(current, &attr);
}

/**
 * sched_helper_has_rivals - is another task waiting for the current thread's CPU?
 *
 * A low priority does not keep a helper out of its way. The weight of a cgroup is
 * spread over its CPUs, and what is left on one can be as little as a helper's.
 *
 * Return: A hint.
 */
bool sched_helper_has_rivals(void)
{
	struct rq *rq = raw_rq();

	/* Unlike rq->nr_running, this leaves out sleepers whose dequeue is delayed. */
	return data_race(rq->cfs.h_nr_runnable + rq->rt.rt_nr_running) > 1;
}

static void set_cookie_from(struct task_struct *from)
{
#ifdef CONFIG_SCHED_CORE
	unsigned long cookie = from ? sched_core_clone_cookie(from) : 0;

	if (cookie != current->core_cookie)
		__sched_core_set(current, cookie);
	sched_core_put_cookie(cookie);
#endif
}

static void set_clamps(struct sched_attr *attr, int min, int max)
{
	/* The first use of clamps turns them on for the whole system. */
	if (uclamp_is_used()) {
		attr->sched_flags |= SCHED_FLAG_UTIL_CLAMP;
		attr->sched_util_min = min(min, max);
		attr->sched_util_max = max;
	}
}

/**
 * sched_helper_adopt - give the current kernel thread what constrains a task
 * @owner: The task.
 *
 * That is its core scheduling cookie and its utilization clamps.
 */
void sched_helper_adopt(struct task_struct *owner)
{
	struct sched_attr attr = { .sched_flags = SCHED_FLAG_KEEP_PARAMS };

	set_cookie_from(owner);

	scoped_guard(rcu)
		set_clamps(&attr, uclamp_eff_value(owner, UCLAMP_MIN),
			   uclamp_eff_value(owner, UCLAMP_MAX));
	if (attr.sched_flags & SCHED_FLAG_UTIL_CLAMP)
		sched_setattr_nocheck(current, &attr);
}

/**
 * sched_helper_end - make the current kernel thread an ordinary one again
 */
void sched_helper_end(void)
{
	struct sched_attr attr = { .sched_policy = SCHED_NORMAL };

	set_clamps(&attr, -1, -1);
	sched_setattr_nocheck(current, &attr);
	set_cookie_from(NULL);
}

/* What is in a helper's way on a CPU: nothing, a task that will share it, or one that will not. */
static int obstacle_on(int cpu)
{
	struct task_struct *curr = rcu_dereference(cpu_rq(cpu)->curr);

	if (curr != current && data_race(rt_or_dl_task(curr))) /* A hint. */
		return 2;

	return data_race(cpu_rq(cpu)->nr_running) > (curr == current); /* Likewise. */
}

/**
 * sched_helper_better_cpu - find a CPU on which a starved helper would run sooner
 * @helper: The kernel thread.
 * @cpus: Those that it may use.
 *
 * A CPU that is as busy as its own is worse, as it would join the back of the queue there.
 *
 * Return: The CPU, or nr_cpu_ids if there is none.
 */
unsigned int sched_helper_better_cpu(struct task_struct *helper, const struct cpumask *cpus)
{
	unsigned int own = task_cpu(helper), best = own, cpu;

	guard(rcu)();
	for_each_cpu_wrap(cpu, cpus, own)
		if (obstacle_on(cpu) < obstacle_on(best))
			best = cpu;

	return best == own ? nr_cpu_ids : best;
}

/**
 * sched_helper_lift - let a starved helper have about half of its CPU
 * @helper: The kernel thread. It must stop its work as soon as it can.
 *
 * With more than that, it would starve its rivals, which can hold locks too.
 */
void sched_helper_lift(struct task_struct *helper)
{
	/* A hint. If it is too low, the helper is lifted again. */
	unsigned long rivals = data_race(task_rq(helper)->cfs.load.weight);

	if (!rt_policy(READ_ONCE(helper->policy)))
		sched_set_normal(helper, min3(weight_to_nice(rivals), task_nice(helper), 0));
}

static unsigned long weight_on_cpu(struct task_struct *task)
{
	/* If its class is changing, either weight will do. */
	if (data_race(task->sched_class) == &fair_sched_class)
		return READ_ONCE(task->se.h_load.weight);

	return READ_ONCE(task->se.load.weight);
}

/* @prio is either priority of @from: its own, or that which it may have inherited. */
static int loan_prio(struct task_struct *from, int prio, unsigned int parts)
{
	if (rt_or_dl_prio(prio))
		return max(prio, 0);

	return NICE_TO_PRIO(weight_to_nice(weight_on_cpu(from) / parts));
}

static void set_prio(struct task_struct *helper, int prio)
{
	struct sched_attr attr = { .sched_policy = SCHED_NORMAL };

	if (rt_or_dl_prio(prio)) {
		attr.sched_policy = SCHED_FIFO;
		attr.sched_priority = MAX_RT_PRIO - 1 - prio;
	} else {
		attr.sched_nice = PRIO_TO_NICE(prio);
	}

	sched_setattr_nocheck(helper, &attr);
}

/**
 * sched_helper_is_weaker - would a loan make a helper stronger?
 * @helper: A kernel thread.
 * @from: The task that would lend its priority.
 *
 * Return: true if sched_helper_lend() would raise the helper's priority.
 */
bool sched_helper_is_weaker(struct task_struct *helper, struct task_struct *from)
{
	return READ_ONCE(helper->prio) > loan_prio(from, READ_ONCE(from->prio), 1);
}

/**
 * sched_helper_lend - give a helper the priority of another task
 * @helper: A kernel thread.
 * @from: The task, which is about to wait for it.
 *
 * A fair task lends the weight it has on its CPU, which takes its cgroups into
 * account, rounded down to a nice value. A realtime priority counts even if it
 * is only inherited, and a deadline task lends the highest. The helper must
 * reset its own priority afterwards.
 */
void sched_helper_lend(struct task_struct *helper, struct task_struct *from)
{
	set_prio(helper, loan_prio(from, READ_ONCE(from->prio), 1));
}

/**
 * sched_helper_match - give the current kernel thread the priority of one more thread of a task
 * @owner: The task.
 * @nr_helpers: How many helpers it may have.
 *
 * The threads in a cgroup share its weight, so there the helpers share the owner's.
 * A priority that the owner has only inherited is for a moment, and does not count.
 */
void sched_helper_match(struct task_struct *owner, unsigned int nr_helpers)
{
	bool grouped = false;

#ifdef CONFIG_FAIR_GROUP_SCHED
	scoped_guard(rcu)
		grouped = task_group(owner)->parent;
#endif
	set_prio(current, loan_prio(owner, READ_ONCE(owner->normal_prio),
				    grouped ? nr_helpers : 1));
}
