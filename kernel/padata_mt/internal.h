/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _KERNEL_PADATA_MT_INTERNAL_H
#define _KERNEL_PADATA_MT_INTERNAL_H

#include <linux/atomic.h>
#include <linux/cpumask.h>
#include <linux/list.h>
#include <linux/lockdep.h>

#include "cgroup.h"
#include "control.h"

/**
 * struct padata_mt_node_range - consecutive chunks that belong to one node
 * @start: The first unit.
 * @next: The first unit that no thread has claimed. Advanced by cmpxchg.
 * @end: The unit after the last.
 * @nid: The node, or NUMA_NO_NODE if any will do.
 */
struct padata_mt_node_range {
	unsigned long start;
	unsigned long next;
	unsigned long end;
	int nid;
};

/**
 * struct padata_mt_node - what a job has on one node
 * @work: How much of the job belongs here, compared with the other nodes.
 * @nr_cpus: The CPUs that helpers may use.
 * @nr_threads: The threads placed here so far.
 */
struct padata_mt_node {
	unsigned long work;
	unsigned int nr_cpus;
	unsigned int nr_threads;
};

/**
 * struct padata_mt_thread - the progress of the caller or of one helper
 * @range: The index of the node range it last took a chunk from.
 * @nr_chunks: The chunks it has done.
 * @failed_start: The start of its chunk that failed, if one did.
 * @failed_end: The end of that chunk.
 */
struct padata_mt_thread {
	unsigned int range;
	unsigned long nr_chunks;
	unsigned long failed_start;
	unsigned long failed_end;
};

/**
 * struct padata_mt_run - a job in progress, on the caller's stack
 * @job: The job.
 * @owner: The task whose job it is.
 * @cgroup: The cgroup in which it is counted.
 * @nid: The caller's node when the job started.
 * @cpus: The CPUs that helpers could use when the caller last looked.
 * @max_threads: The threads that the job is worth.
 * @nr_allowed: The helpers that it could have when the caller last looked.
 * @most_helpers: The most that it has had at once.
 * @chunk_size: Chunks end at multiples of this.
 * @ranges: The node ranges, ascending, which together are the whole job.
 * @nr_ranges: How many there are.
 * @nodes: Indexed by node.
 * @error: The first error.
 * @helpers: The slots of the helpers that are queued or at work.
 * @failed: The slots of those that have left after a chunk failed.
 * @nr_worked: How many have left after at least one chunk.
 * @caller: The caller's progress.
 * @dep_map: Held by helpers and waited for by the caller, for lockdep.
 *
 * Helpers change @error and the ranges' cursors atomically, and what is between
 * @helpers and @caller under slots_lock.
 */
struct padata_mt_run {
	struct padata_mt_job *job;
	struct task_struct *owner;
	struct cgroup *cgroup;
	int nid;
	struct cpumask *cpus;
	unsigned int max_threads;
	unsigned int nr_allowed;
	unsigned int most_helpers;
	unsigned long chunk_size;
	struct padata_mt_node_range *ranges;
	unsigned int nr_ranges;
	struct padata_mt_node *nodes;
	atomic_t error;
	struct list_head helpers;
	struct list_head failed;
	unsigned int nr_worked;
	struct padata_mt_thread caller;
#ifdef CONFIG_LOCKDEP
	struct lockdep_map dep_map;
#endif
};

static inline void padata_mt_count(struct padata_mt_run *run, enum padata_mt_stat stat, long n)
{
	atomic_long_add(n, &padata_mt_stats[stat]);
	padata_mt_cgroup_count(run, stat, n);
}

/* plan.c */
bool padata_mt_plan(struct padata_mt_run *run, unsigned int nr_threads);
void padata_mt_count_cpus(struct padata_mt_run *run);
void padata_mt_count_idle_cpus(struct padata_mt_run *run);
bool padata_mt_has_work_for(struct padata_mt_run *run, unsigned int nr_threads);
int padata_mt_place_helper(struct padata_mt_run *run);
bool padata_mt_do_chunk(struct padata_mt_run *run, struct padata_mt_thread *thread,
			void *arg);

/* helper.c */
void padata_mt_allowed_cpus(struct padata_mt_run *run, struct cpumask *cpus);
unsigned int padata_mt_count_helpers(struct padata_mt_run *run);
bool padata_mt_start_helper(struct padata_mt_run *run, int nid);
bool padata_mt_in_resctrl_group(struct task_struct *task);
void padata_mt_join_helpers(struct padata_mt_run *run);
struct padata_mt_thread *padata_mt_next_thread(struct padata_mt_run *run,
					       struct padata_mt_thread *thread);
void padata_mt_put_helpers(struct padata_mt_run *run);

#endif /* _KERNEL_PADATA_MT_INTERNAL_H */
