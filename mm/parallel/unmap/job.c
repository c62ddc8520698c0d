// SPDX-License-Identifier: GPL-2.0-only
/*
 * On whose account a job gives memory back, and whether it is urgent.
 */
#include <linux/oom.h>
#include <linux/unmap_owner.h>

#include "job.h"

/*
 * More threads on a node would only spin. A sixth of the work is under the
 * lruvec lock or, if the pages are scattered, a seventh under the zone lock.
 */
#define NODE_THREADS_SCATTERED	6U

/* Is the current task freeing the memory of an OOM victim? It must then allocate nothing. */
bool unmap_is_urgent(void)
{
	struct task_struct *owner = current;
	const struct cpumask *cpus;

	unmap_owner_get(&owner, &cpus);
	return tsk_is_oom_victim(current) || tsk_is_oom_victim(owner);
}

/* The helpers that OOM victims can have, all together. */
unsigned int __init unmap_urgent_helpers(void)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT) || mm_parallel_off)
		return 0;

	return min(NODE_THREADS * num_online_nodes(), num_possible_cpus()) - 1;
}

/* mm_job_init(), and the job's owner. If it returns false, it has counted why. */
bool unmap_job_init(struct padata_mt_job *job, unsigned long work, bool scattered)
{
	if (!mm_job_init(job, MM_JOB_UNMAP, work)) {
		mm_job_count(job, MM_JOB_UNMAP);
		return false;
	}

	/* The whole system may be waiting for this memory. */
	if (current->flags & PF_MEMALLOC) {
		count_vm_event(UNMAP_SERIAL_OOM);
		return false;
	}

	if (job->max_node_threads && scattered)
		job->max_node_threads = NODE_THREADS_SCATTERED;

	unmap_owner_get(&job->owner, &job->cpus);
	job->whole_process = job->owner;
	job->urgent = unmap_is_urgent();
	return true;
}

void unmap_job_run(struct padata_mt_job *job)
{
	padata_do_multithreaded(job);
	mm_job_count(job, MM_JOB_UNMAP);
}
