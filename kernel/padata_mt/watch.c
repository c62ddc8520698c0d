// SPDX-License-Identifier: GPL-2.0-only
/*
 * Rescue a helper that is starved of CPU time.
 *
 * A helper can be preempted while it holds a folio lock, mmap_lock or the RCU
 * read lock. Beside a busy task it would then not run again for seconds. Those
 * who wait for it cannot lend it their priority, and its caller may be asleep,
 * throttled or starved too.
 *
 * So a timer watches each helper for as long as it is weak. If the helper has
 * been waiting for a CPU for nearly a whole period, a realtime thread moves it
 * to a CPU with less in its way, if there is one, and lifts it to the weight of
 * its rivals there.
 */
#include <linux/sched/cputime.h>
#include <linux/sched/helper.h>

#include "watch.h"

/* A helper is rescued within two periods of losing its CPU. */
#define PERIOD_NS	(8 * NSEC_PER_MSEC)

/*
 * An urgent helper shares its CPU as an equal, and waiting for its turn is not starving.
 * With lazy preemption, the turn of each rival can last for two ticks.
 */
#define URGENT_PERIOD_NS	(8 * PERIOD_NS)

/* With less than this part of a period as CPU time, it is starved. */
#define STARVED_PART	8

static struct kthread_worker *rescuer __ro_after_init;
static cpumask_var_t rescuers_cpus;

bool padata_mt_test_undisturbed;

static void rescue(struct kthread_work *work)
{
	struct padata_mt_watch *watch = container_of(work, struct padata_mt_watch, rescue);
	struct task_struct *task = watch->task;

	if (padata_mt_is_undisturbed())
		return;

	if (!task_curr(task)) {
		struct cpumask *cpus = rescuers_cpus;

		scoped_guard(raw_spinlock_irqsave, &task->pi_lock)
			cpumask_and(cpus, &task->cpus_mask, cpu_active_mask);
		padata_mt_move(task, sched_helper_better_cpu(task, cpus), cpus);
	}

	WRITE_ONCE(watch->rescued, true);
	sched_helper_lift(task);
}

static enum hrtimer_restart look(struct hrtimer *timer)
{
	struct padata_mt_watch *watch = container_of(timer, struct padata_mt_watch, timer);
	struct task_struct *task = watch->task;
	u64 runtime = task_sched_runtime(task);
	/* It may be running elsewhere. A wrong guess only delays a rescue, or wastes one. */
	unsigned long sleeps = data_race(task->nvcsw);
	bool waiting = data_race(task_is_runnable(task) && !task_curr(task)); /* Likewise. */

	if (waiting && sleeps == watch->sleeps &&
	    runtime - watch->runtime < watch->period / STARVED_PART)
		kthread_queue_work(rescuer, &watch->rescue);

	watch->runtime = runtime;
	watch->sleeps = sleeps;
	hrtimer_forward_now(timer, watch->period);
	return HRTIMER_RESTART;
}

/* Watch the current task. */
void padata_mt_watch_start(struct padata_mt_watch *watch, bool urgent)
{
	watch->period = urgent ? URGENT_PERIOD_NS : PERIOD_NS;
	watch->task = current;
	watch->runtime = task_sched_runtime(current);
	watch->sleeps = current->nvcsw;
	hrtimer_start(&watch->timer, watch->period, HRTIMER_MODE_REL);
}

/* Afterwards, the task must undo what a rescue did to its priority and its affinity. */
void padata_mt_watch_stop(struct padata_mt_watch *watch)
{
	hrtimer_cancel(&watch->timer);
	kthread_cancel_work_sync(&watch->rescue);
	WRITE_ONCE(watch->rescued, false);
}

void __init padata_mt_watch_setup(struct padata_mt_watch *watch)
{
	hrtimer_setup(&watch->timer, look, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	kthread_init_work(&watch->rescue, rescue);
}

int __init padata_mt_start_rescuer(void)
{
	/* Its helpers work only while it boots, and are never weak. */
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return 0;

	if (!alloc_cpumask_var(&rescuers_cpus, GFP_KERNEL))
		return -ENOMEM;

	rescuer = kthread_run_worker(0, "padata_rescue");
	if (IS_ERR(rescuer))
		return PTR_ERR(rescuer);

	sched_set_fifo_low(rescuer->task);
	return 0;
}
