/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Multithreaded padata jobs. <linux/padata.h> includes this.
 */
#ifndef _LINUX_PADATA_MT_H
#define _LINUX_PADATA_MT_H

#include <linux/errno.h>
#include <linux/limits.h>
#include <linux/lockdep_types.h>
#include <linux/types.h>

struct cpumask;
struct ctl_table;
struct task_struct;

/**
 * struct padata_mt_job - a range of work that several threads can share
 * @thread_fn: Does the units from start up to, but not including, end. Returns
 *	0, or an error after cleaning up its own chunk. May sleep.
 * @fn_arg: The last argument of all the functions here.
 * @start: The first unit. What a unit is, is up to the job.
 * @size: The number of units. @start + @size must not overflow.
 * @align: Chunks meet at multiples of this. 0 is the same as 1.
 * @min_chunk: The least that is worth giving to a thread. The first and last
 *	chunks can be shorter. 0 is the same as 1.
 * @max_chunk: The most that a thread takes at once, holes aside, unless
 *	@min_chunk or @align need more. 0 is no limit.
 * @max_threads: The most threads to use, the caller included. 0 is no limit.
 * @max_node_threads: The same for each NUMA node.
 * @node_fn: Optional. Returns the node that holds a position, or NUMA_NO_NODE.
 *	Runs in the caller, before any chunk.
 * @skip_fn: Optional. Returns the first position, at or after the given one,
 *	where there is work, or ULONG_MAX. Runs in any thread.
 * @undo_fn: Optional. After an error, reverts a range that @thread_fn did.
 * @helper_begin_fn: Optional. Runs in each helper before its first chunk, and
 *	returns what that helper passes to @thread_fn in place of @fn_arg. NULL
 *	makes the helper leave the job.
 * @helper_end_fn: Optional. Runs in each helper after its last chunk, with what
 *	@helper_begin_fn returned.
 * @owner: The task whose CPUs and cgroup the helpers use. NULL is the caller.
 * @cpus: Optional. Replaces the affinity of @owner, but not its cpuset.
 * @whole_process: If @owner is in a threaded cgroup, use the weight and quota of
 *	its domain, and with @cpus the cpuset too.
 * @local: Helpers keep to the node on which the caller starts the job.
 * @strong: Helpers have the priority of @owner from the start. For a job that keeps
 *	the owner's other threads from running.
 * @urgent: The job frees memory that others are waiting for. padata allocates
 *	nothing for it, and its helpers are those of padata_reserve_helpers(),
 *	at the priority of @owner.
 * @kind: Optional. One word that tells the reader of a trace what the job is for.
 * @nr_threads: Set on return to the number of threads that did a chunk. A
 *	helper and those that replaced it count as one.
 */
struct padata_mt_job {
	int (*thread_fn)(unsigned long start, unsigned long end, void *arg);
	void *fn_arg;
	unsigned long start;
	unsigned long size;
	unsigned long align;
	unsigned long min_chunk;
	unsigned long max_chunk;
	unsigned int max_threads;
	unsigned int max_node_threads;
	int (*node_fn)(unsigned long pos, void *arg);
	unsigned long (*skip_fn)(unsigned long pos, void *arg);
	void (*undo_fn)(unsigned long start, unsigned long end, void *arg);
	void *(*helper_begin_fn)(void *arg);
	void (*helper_end_fn)(void *helper_arg);
	struct task_struct *owner;
	const struct cpumask *cpus;
	bool whole_process;
	bool local;
	bool strong;
	bool urgent;
	const char *kind;
	unsigned int nr_threads;
	/* private: */
	struct lock_class_key *key;
};

static inline bool padata_mt_overflows(const struct padata_mt_job *job)
{
	return job->size > ULONG_MAX - job->start;
}

/* A job without helpers is one chunk, so there is never anything to undo. */
static inline int padata_mt_run_alone(struct padata_mt_job *job)
{
	job->nr_threads = 0;
	if (padata_mt_overflows(job))
		return -EOVERFLOW;
	if (!job->size)
		return 0;

	job->nr_threads = 1;
	return job->thread_fn(job->start, job->start + job->size, job->fn_arg);
}

#ifdef CONFIG_PADATA_MT

void padata_mt_init(void);
int padata_do_multithreaded(struct padata_mt_job *job);
bool padata_mt_in_helper(void);
struct task_struct *padata_mt_owner(void);

#ifdef CONFIG_LOCKDEP
/* As with work items, each call site is a lock class of its own. */
#define padata_do_multithreaded(job) ({			\
	static struct lock_class_key __key;		\
	struct padata_mt_job *__job = (job);		\
							\
	__job->key = &__key;				\
	padata_do_multithreaded(__job);			\
})
#endif

#else

static inline void padata_mt_init(void) { }

static inline int padata_do_multithreaded(struct padata_mt_job *job)
{
	return padata_mt_run_alone(job);
}

static inline bool padata_mt_in_helper(void)
{
	return false;
}

#define padata_mt_owner()	current

#endif /* CONFIG_PADATA_MT */

int padata_reserve_helpers(unsigned int nr_helpers);
bool padata_may_get_helpers(struct padata_mt_job *job);
void padata_count_unsuitable_mapping(void);

int padata_mt_proc_threads(const struct ctl_table *table, int dir, void *buffer,
			   size_t *lenp, loff_t *ppos);

#endif /* _LINUX_PADATA_MT_H */
