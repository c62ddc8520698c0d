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
#include <linux/sched/helper.h>
#include <uapi/linux/sched/types.h>

#include "sched.h"

/*
 * A task at this nice value weighs seven times as much as a helper. Below
 * that, helpers would add noticeably to their owner's share of a busy machine.
 */
#define WEAKEST_OWNER_NICE	10

static unsigned long nice_to_weight(int nice)
{
	return scale_load(sched_prio_to_weight[nice - MIN_NICE]);
}

/**
 * sched_helper_deserved - is a task strong enough to be given helpers?
 * @owner: The task.
 *
 * Return: false if its policy, its nice value or the weights of its cgroups ask
 * for so little CPU time that even helpers at the lowest priority are too much.
 */
bool sched_helper_deserved(struct task_struct *owner)
{
	u64 weight = READ_ONCE(owner->se.load.weight);

#ifdef CONFIG_FAIR_GROUP_SCHED
	guard(rcu)();
	for (struct task_group *tg = task_group(owner); tg->parent; tg = tg->parent)
		weight = min_t(u64, weight, READ_ONCE(tg->shares));
#endif
	return weight >= nice_to_weight(WEAKEST_OWNER_NICE);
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

/* How many CPUs the group can keep busy, besides none while it is in debt. */
static u64 quota_cpus(struct cfs_bandwidth *cfs_b)
{
	guard(raw_spinlock_irqsave)(&cfs_b->lock);

	if (cfs_b->quota == RUNTIME_INF)
		return UINT_MAX;

	if (!cfs_b->debt)
		return div64_u64(cfs_b->quota, ktime_to_ns(cfs_b->period));

	/* Only the period timer pays debt, and it stops when it looks idle. */
	start_cfs_bandwidth(cfs_b);
	return 0;
}

static bool quota_charge(struct cfs_bandwidth *cfs_b, u64 runtime)
{
	guard(raw_spinlock_irqsave)(&cfs_b->lock);

	if (cfs_b->quota == RUNTIME_INF)
		return true;

	cfs_b->debt += runtime;
	cfs_bandwidth_pay_debt(cfs_b);
	cfs_b->idle = 0;
	start_cfs_bandwidth(cfs_b);

	return !cfs_b->debt;
}

#endif /* CONFIG_CFS_BANDWIDTH */

/**
 * sched_helper_quota_cpus - how many CPUs a task's CPU quota is worth
 * @owner: The task.
 *
 * Return: The whole CPUs that its tightest cpu.max allows, 0 if that is used up
 * for now, and UINT_MAX if there is none.
 */
unsigned int sched_helper_quota_cpus(struct task_struct *owner)
{
	u64 cpus = UINT_MAX;

#ifdef CONFIG_CFS_BANDWIDTH
	guard(rcu)();
	for (struct task_group *tg = task_group(owner); tg->parent; tg = tg->parent)
		if (has_quota(tg))
			cpus = min(cpus, quota_cpus(&tg->cfs_bandwidth));
#endif
	return cpus;
}

/**
 * sched_helper_charge - charge a helper's run time to a task's cgroup
 * @owner: The task.
 * @runtime: The time, in nanoseconds.
 *
 * The time shows in cpu.stat and is paid from cpu.max. What a quota cannot
 * cover now is a debt against its next periods.
 *
 * Return: false if there is such a debt. The helper must then stop.
 */
bool sched_helper_charge(struct task_struct *owner, u64 runtime)
{
	bool paid = true;

	guard(rcu)();
#ifdef CONFIG_CGROUPS
	struct cgroup *cgrp = task_dfl_cgroup(owner);

	if (cgroup_parent(cgrp)) {
		/* The tick updates the same per-CPU counters. */
		guard(irqsave)();
		__cgroup_account_cputime(cgrp, runtime);
		__cgroup_account_cputime_field(cgrp, CPUTIME_SYSTEM, runtime);
	}
#endif
#ifdef CONFIG_CFS_BANDWIDTH
	for (struct task_group *tg = task_group(owner); tg->parent; tg = tg->parent)
		if (has_quota(tg))
			paid &= quota_charge(&tg->cfs_bandwidth, runtime);
#endif
	return paid;
}

/**
 * sched_helper_lend - give a helper the priority of the current task
 * @helper: A kernel thread that the current task is about to wait for.
 *
 * A fair task lends the weight it has on its CPU, which takes its cgroups into
 * account, rounded down to a nice value. A realtime priority counts even if it
 * is only inherited, and a deadline task lends the highest. The helper must
 * reset its own priority afterwards.
 */
void sched_helper_lend(struct task_struct *helper)
{
	struct sched_attr attr = { .sched_policy = SCHED_NORMAL };
	int prio = READ_ONCE(current->prio);

	if (rt_or_dl_prio(prio)) {
		attr.sched_policy = SCHED_FIFO;
		attr.sched_priority = MAX_RT_PRIO - 1 - max(prio, 0);
	} else {
		unsigned long weight = READ_ONCE(current->se.load.weight);
		int nice = MIN_NICE;

		if (current->sched_class == &fair_sched_class)
			weight = READ_ONCE(current->se.h_load.weight);

		while (nice < MAX_NICE && nice_to_weight(nice) > weight)
			nice++;
		attr.sched_nice = nice;
	}

	sched_setattr_nocheck(helper, &attr);
}
