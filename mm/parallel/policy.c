// SPDX-License-Identifier: GPL-2.0-only
/*
 * How many threads a job that gives memory back, takes it or forks it gets, on whose
 * account, and the counters that say what became of it.
 */
#include <linux/debugfs.h>
#include <linux/oom.h>
#include <linux/sizes.h>
#include <linux/sysctl.h>
#include <linux/vmstat.h>

#include "internal.h"

/* Must a call be serial, with this setting of its sysctl? */
static bool threads_are_off(unsigned int setting)
{
	return setting == 1 || num_online_cpus() == 1 || IS_ENABLED(CONFIG_PREEMPT_RT);
}

#ifdef CONFIG_PARALLEL_UNMAP

/*
 * More threads on a node would only spin. A seventh of the work is under the
 * lruvec lock or, if the pages are scattered, a sixth under the zone lock.
 */
#define AUTO_NODE_THREADS		8U
#define AUTO_NODE_THREADS_SCATTERED	6U

unsigned long unmap_min_pages __read_mostly = 2 * UNMAP_CHUNK_PAGES;

static unsigned int sysctl_unmap_threads __read_mostly;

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

	return min(AUTO_NODE_THREADS * num_online_nodes(), num_possible_cpus()) - 1;
}

/* Give a job its owner and its limits. Returns false if it must be serial. */
bool unmap_job_init(struct padata_mt_job *job)
{
	job->max_threads = READ_ONCE(sysctl_unmap_threads);
	if (threads_are_off(job->max_threads)) {
		count_vm_event(UNMAP_SERIAL_OFF);
		return false;
	}

	if (!job->max_threads) {
		job->max_node_threads = AUTO_NODE_THREADS;
		job->max_threads = min(AUTO_NODE_THREADS * num_online_nodes(), num_online_cpus());
	}

	unmap_owner_get(&job->owner, &job->cpus);
	job->whole_process = job->owner;

	/* The whole system may be waiting for this memory. */
	job->urgent = unmap_is_urgent();
	if (current->flags & PF_MEMALLOC) {
		count_vm_event(UNMAP_SERIAL_OOM);
		return false;
	}

	return true;
}

/*
 * Narrow the limits to what @work, in small pages, is worth. Returns false if
 * that is a single thread.
 */
bool unmap_job_size(struct padata_mt_job *job, unsigned long work, bool scattered)
{
	job->max_threads = min_t(unsigned long, job->max_threads, work / unmap_thread_pages());
	if (job->max_threads < 2) {
		count_vm_event(UNMAP_SERIAL_SPARSE);
		return false;
	}

	if (job->max_node_threads && scattered)
		job->max_node_threads = AUTO_NODE_THREADS_SCATTERED;
	return true;
}

void unmap_job_run(struct padata_mt_job *job)
{
	padata_do_multithreaded(job);
	count_vm_event(job->nr_threads > 1 ? UNMAP_PARALLEL : UNMAP_SERIAL_ALONE);
}

static const struct ctl_table unmap_sysctls[] = {
	{
		.procname	= "unmap_threads",
		.data		= &sysctl_unmap_threads,
		.maxlen		= sizeof(sysctl_unmap_threads),
		.mode		= 0644,
		.proc_handler	= padata_mt_proc_threads,
	},
};

static int __init unmap_job_controls_init(void)
{
	register_sysctl_init("vm", unmap_sysctls);

	/* To make tests that use little memory take this path. */
	debugfs_create_ulong("unmap_min_pages", 0600, NULL, &unmap_min_pages);
	return 0;
}
subsys_initcall(unmap_job_controls_init);

#endif /* CONFIG_PARALLEL_UNMAP */

#ifdef CONFIG_PARALLEL_POPULATE

/* Zeroing this takes some twenty times as long as starting a helper. */
unsigned long populate_min_pages __read_mostly = SZ_16M >> PAGE_SHIFT;

static unsigned int sysctl_populate_threads __read_mostly;

bool populate_is_off(void)
{
	return threads_are_off(READ_ONCE(sysctl_populate_threads));
}

/* Give a job the threads that @work on @nr_nodes is worth. Returns false if that is one. */
bool populate_job_init_nodes(struct padata_mt_job *job, unsigned long work, unsigned int nr_nodes)
{
	unsigned long thread_pages = max(READ_ONCE(populate_min_pages) / 2, 1UL);
	unsigned int limit = READ_ONCE(sysctl_populate_threads) ?: BANDWIDTH_THREADS * nr_nodes;

	job->max_threads = min(work / thread_pages, min(limit, num_online_cpus()));
	return job->max_threads > 1;
}

static const struct ctl_table populate_sysctls[] = {
	{
		.procname	= "populate_threads",
		.data		= &sysctl_populate_threads,
		.maxlen		= sizeof(sysctl_populate_threads),
		.mode		= 0644,
		.proc_handler	= padata_mt_proc_threads,
	},
};

static int __init populate_job_controls_init(void)
{
	register_sysctl_init("vm", populate_sysctls);

	/* To make tests that use little memory take this path. */
	debugfs_create_ulong("populate_min_pages", 0600, NULL, &populate_min_pages);
	return 0;
}
subsys_initcall(populate_job_controls_init);

#endif /* CONFIG_PARALLEL_POPULATE */

#ifdef CONFIG_PARALLEL_FORK

/* Copying the entries of these takes some twenty times as long as starting a helper. */
unsigned long fork_min_pages __read_mostly = 32768;

static unsigned int sysctl_fork_threads __read_mostly;

/* Give a job its limits. Returns false if it must be serial. */
bool fork_job_init(struct padata_mt_job *job)
{
	job->max_threads = READ_ONCE(sysctl_fork_threads);
	if (threads_are_off(job->max_threads)) {
		count_vm_event(FORK_SERIAL_OFF);
		return false;
	}

	if (!job->max_threads) {
		job->max_node_threads = BANDWIDTH_THREADS;
		job->max_threads = min(BANDWIDTH_THREADS * num_online_nodes(), num_online_cpus());
	}

	/* Each other thread of the process stops at its next fault. */
	job->strong = true;
	if (padata_may_get_helpers(job))
		return true;

	count_vm_event(FORK_SERIAL_ALONE);
	return false;
}

static const struct ctl_table fork_sysctls[] = {
	{
		.procname	= "fork_threads",
		.data		= &sysctl_fork_threads,
		.maxlen		= sizeof(sysctl_fork_threads),
		.mode		= 0644,
		.proc_handler	= padata_mt_proc_threads,
	},
};

static int __init fork_job_controls_init(void)
{
	register_sysctl_init("vm", fork_sysctls);

	/* To make tests that use little memory take this path. */
	debugfs_create_ulong("fork_min_pages", 0600, NULL, &fork_min_pages);
	return 0;
}
subsys_initcall(fork_job_controls_init);

#endif /* CONFIG_PARALLEL_FORK */
