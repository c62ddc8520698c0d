// SPDX-License-Identifier: GPL-2.0-only
/*
 * The policy for padata jobs that take memory: how many threads they get.
 */
#include <linux/debugfs.h>
#include <linux/padata.h>
#include <linux/sizes.h>
#include <linux/sysctl.h>

#include "populate.h"

/* About as many as it takes to use up the memory bandwidth of a node. */
#define AUTO_THREADS	8U

/* Zeroing this takes some twenty times as long as starting a helper. */
unsigned long populate_min_pages __read_mostly = SZ_16M >> PAGE_SHIFT;

static unsigned int sysctl_populate_threads __read_mostly;

/* Give a job the threads that @work is worth. Returns false if that is one. */
bool populate_job_init(struct padata_mt_job *job, unsigned long work)
{
	unsigned long thread_pages = max(READ_ONCE(populate_min_pages) / 2, 1UL);
	unsigned int limit = READ_ONCE(sysctl_populate_threads) ?: AUTO_THREADS;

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
