/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Rescuing a helper that is starved of CPU time.
 */
#ifndef _KERNEL_PADATA_MT_WATCH_H
#define _KERNEL_PADATA_MT_WATCH_H

#include <linux/hrtimer.h>
#include <linux/kthread.h>

#include "control.h"

/**
 * struct padata_mt_watch - what keeps one helper from being starved
 * @timer: Looks at it once a period.
 * @rescue: Lifts or moves it.
 * @task: The helper.
 * @period: The time between two looks, in nanoseconds.
 * @runtime: Its CPU time at the last look.
 * @sleeps: How often it had slept by then.
 * @rescued: It has been lifted, and must leave its job as soon as it can.
 */
struct padata_mt_watch {
	struct hrtimer timer;
	struct kthread_work rescue;
	struct task_struct *task;
	unsigned int period;
	u64 runtime;
	unsigned long sleeps;
	bool rescued;
};

/* Put a task on @cpu, but let it use all of @cpus: that one can be taken too. */
static inline bool padata_mt_move(struct task_struct *task, unsigned int cpu,
				  const struct cpumask *cpus)
{
	if (cpu >= nr_cpu_ids || set_cpus_allowed_ptr(task, cpumask_of(cpu)))
		return false;

	set_cpus_allowed_ptr(task, cpus);
	return true;
}

extern bool padata_mt_test_undisturbed;

/* For KUnit. A host that stalls a guest's CPU can starve a helper at any time. */
static inline bool padata_mt_is_undisturbed(void)
{
	return IS_ENABLED(CONFIG_PADATA_MT_KUNIT_TEST) && READ_ONCE(padata_mt_test_undisturbed);
}

int padata_mt_start_rescuer(void);
void padata_mt_watch_setup(struct padata_mt_watch *watch);
void padata_mt_watch_start(struct padata_mt_watch *watch, bool urgent);
void padata_mt_watch_stop(struct padata_mt_watch *watch);

#endif /* _KERNEL_PADATA_MT_WATCH_H */
