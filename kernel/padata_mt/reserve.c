// SPDX-License-Identifier: GPL-2.0-only
/*
 * The threads and the memory that are set aside for urgent jobs.
 *
 * An urgent job runs when memory is short, so it allocates none. That rules out
 * workqueues: the last idle worker of a pool creates another before it starts.
 */
#include <linux/completion.h>
#include <linux/kthread.h>
#include <linux/mempool.h>
#include <linux/sched/isolation.h>
#include <linux/slab.h>

#include "reserve.h"

/* A job takes three blocks: its CPUs, its nodes and its ranges. */
#define NR_BLOCKS	(3 * 4)

struct standby {
	struct list_head list;
	struct completion wake;
	struct work_struct *work;
};

static DEFINE_SPINLOCK(idle_lock);
static LIST_HEAD(idle_threads);
static mempool_t *blocks;

static int standby_fn(void *unused)
{
	struct standby standby;

	init_completion(&standby.wake);
	for (;;) {
		scoped_guard(spinlock, &idle_lock)
			list_add(&standby.list, &idle_threads);

		wait_for_completion_state(&standby.wake, TASK_IDLE);
		standby.work->func(standby.work);
	}

	return 0;
}

bool padata_mt_on_standby_thread(void)
{
	return kthread_func(current) == standby_fn;
}

/* Have an idle thread run @work. Returns false if there is none. */
bool padata_mt_standby_run(struct work_struct *work)
{
	struct standby *standby;

	guard(spinlock)(&idle_lock);

	standby = list_first_entry_or_null(&idle_threads, struct standby, list);
	if (!standby)
		return false;

	list_del(&standby->list);
	standby->work = work;
	complete(&standby->wake);
	return true;
}

/* What wq_worker_reset_current() is to a worker. @cpus is scratch space. */
void padata_mt_standby_reset(struct cpumask *cpus)
{
	/* One that wakes on an isolated CPU would disturb it. */
	scoped_guard(rcu)
		cpumask_and(cpus, housekeeping_cpumask(HK_TYPE_DOMAIN),
			    housekeeping_cpumask(HK_TYPE_KERNEL_NOISE));
	set_cpus_allowed_ptr(current, cpus);
	sched_set_normal(current, 0);
}

/* Large enough for any of a job's arrays, or NULL. */
void *padata_mt_reserved_block(void)
{
	return blocks ? mempool_alloc_preallocated(blocks) : NULL;
}

void padata_mt_return_block(void *block)
{
	mempool_free(block, blocks);
}

/**
 * padata_reserve_helpers - set aside what urgent jobs need
 * @nr_helpers: How many helpers they can have at once, all together.
 *
 * Context: One initcall.
 * Return: 0 or an error. Urgent jobs then get fewer helpers, or none.
 */
int __init padata_reserve_helpers(unsigned int nr_helpers)
{
	size_t size = max3(cpumask_size(), nr_node_ids * sizeof(struct padata_mt_node),
			   URGENT_NODE_RANGES * sizeof(struct padata_mt_node_range));

	blocks = mempool_create_kmalloc_pool(NR_BLOCKS, size);
	if (!blocks)
		return -ENOMEM;

	for (unsigned int i = 0; i < nr_helpers; i++) {
		struct task_struct *task = kthread_run(standby_fn, NULL, "padata_spare/%u", i);

		if (IS_ERR(task))
			return PTR_ERR(task);
	}

	return 0;
}
