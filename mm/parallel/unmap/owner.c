// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whose job is an exit?
 *
 * exit_mmap() runs in whichever task drops the last reference to the mm. That
 * may be a thread pinned to one CPU, or an outsider such as a reader of /proc.
 * The work is the dying process's all the same, so each of its threads leaves
 * its affinity with the mm on the way out.
 *
 * The task that unmaps the mm takes that record over. If it is exiting
 * itself, it keeps it until it has closed its files, as the memory of a memfd
 * is only freed then.
 */
#include <linux/cpumask.h>
#include <linux/mempool.h>
#include <linux/oom.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/unmap_owner.h>

#include "../../internal.h"

/**
 * struct unmap_owner - the process that last left an mm
 * @lock: Guards the rest, until the mm has no users.
 * @task: One of its threads, with a reference, which keeps its cgroups known.
 * @cpus: The union of its threads' affinities.
 */
struct unmap_owner {
	spinlock_t lock; /* See above. */
	struct task_struct *task;
	unsigned long cpus[];
};

#define OWNER_SIZE	(sizeof(struct unmap_owner) + cpumask_size())

/* For OOM victims. A thread that loses the race to add a record gives its own back. */
#define NR_RESERVED	8

static mempool_t reserved_owners;

static struct unmap_owner *alloc_owner(void)
{
	struct unmap_owner *owner;

	if (!tsk_is_oom_victim(current))
		return kzalloc(OWNER_SIZE, GFP_NOWAIT);

	owner = mempool_alloc_preallocated(&reserved_owners);
	return owner ? memset(owner, 0, OWNER_SIZE) : NULL;
}

static int __init reserve_owners(void)
{
	return mempool_init_kmalloc_pool(&reserved_owners, NR_RESERVED, OWNER_SIZE);
}
subsys_initcall(reserve_owners);

static bool process_is_leaving(struct task_struct *tsk)
{
	struct signal_struct *sig = tsk->signal;

	/* A vforked child only borrowed the mm. */
	if (tsk->vfork_done)
		return false;

	return (READ_ONCE(sig->flags) & SIGNAL_GROUP_EXIT) ||
	       READ_ONCE(sig->group_exec_task) || thread_group_empty(tsk);
}

/* A leader that exited by itself has not followed its process to other cgroups. */
static struct task_struct *representative(struct task_struct *tsk)
{
	/* If it is exiting right now, either will do. */
	return data_race(tsk->group_leader->exit_state) ? tsk : tsk->group_leader;
}

static struct unmap_owner *find_or_alloc_owner(struct mm_struct *mm)
{
	struct unmap_owner *owner = READ_ONCE(mm->unmap_owner), *old = NULL;

	if (owner)
		return owner;

	owner = alloc_owner();
	if (!owner)
		return NULL;

	spin_lock_init(&owner->lock);
	if (try_cmpxchg(&mm->unmap_owner, &old, owner))
		return owner;

	mempool_free(owner, &reserved_owners);
	return old;
}

void __unmap_owner_note(struct task_struct *tsk, struct mm_struct *mm)
{
	struct task_struct *previous = NULL;
	struct unmap_owner *owner;

	if (!process_is_leaving(tsk))
		return;

	owner = find_or_alloc_owner(mm);
	if (!owner)
		return;

	scoped_guard(spinlock, &owner->lock) {
		struct cpumask *cpus = to_cpumask(owner->cpus);

		/* Processes can share an mm. It belongs to the last of them. */
		if (!owner->task || !same_thread_group(owner->task, tsk)) {
			previous = owner->task;
			owner->task = get_task_struct(representative(tsk));
			cpumask_clear(cpus);
		}

		guard(raw_spinlock_irqsave)(&tsk->pi_lock);
		cpumask_or(cpus, cpus, &tsk->cpus_mask);
	}

	if (previous)
		put_task_struct(previous);
}

/* The owner of what the current task frees. Changes nothing if that is itself. */
void unmap_owner_get(struct task_struct **task, const struct cpumask **cpus)
{
	struct unmap_owner *owner = current->unmap_owner;

	if (owner) {
		*task = owner->task;
		*cpus = to_cpumask(owner->cpus);
	}
}

void __unmap_owner_put(void)
{
	struct unmap_owner *owner = current->unmap_owner;

	current->unmap_owner = NULL;
	put_task_struct(owner->task);
	mempool_free(owner, &reserved_owners);
}
