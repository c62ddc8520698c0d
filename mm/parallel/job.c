// SPDX-License-Identifier: GPL-2.0-only
/*
 * How many threads each kind of job gets, and the counters that say what became of it.
 */
#include <linux/debugfs.h>
#include <linux/mm_job.h>
#include <linux/padata.h>
#include <linux/sizes.h>
#include <linux/sysctl.h>

#include "../internal.h"

#define TYPE(KIND, name, floor) {					\
	.min_work	= floor,					\
	.sysctl		= &(const struct ctl_table) {			\
		.procname	= #name "_threads",			\
		.data		= &mm_job_types[MM_JOB_##KIND].threads,	\
		.maxlen		= sizeof(unsigned int),			\
		.mode		= 0644,					\
		.proc_handler	= padata_mt_proc_threads,		\
	},								\
	.debugfs	= #name "_min_pages",				\
	.parallel	= KIND##_PARALLEL,				\
	.off		= KIND##_SERIAL_OFF,				\
	.sparse		= KIND##_SERIAL_SPARSE,				\
	.alone		= KIND##_SERIAL_ALONE,				\
}

/* Each floor takes some twenty times as long as starting a helper. */
struct mm_job_type mm_job_types[NR_MM_JOB_KINDS] __read_mostly = {
#ifdef CONFIG_PARALLEL_UNMAP
	[MM_JOB_UNMAP] = TYPE(UNMAP, unmap, 16384),
#endif
#ifdef CONFIG_PARALLEL_POPULATE
	[MM_JOB_POPULATE] = TYPE(POPULATE, populate, SZ_16M >> PAGE_SHIFT),
#endif
#ifdef CONFIG_PARALLEL_FORK
	[MM_JOB_FORK] = TYPE(FORK, fork, 32768),
#endif
};

bool mm_job_is_off(enum mm_job_kind kind)
{
	return READ_ONCE(mm_job_types[kind].threads) == 1 || num_online_cpus() == 1 ||
	       IS_ENABLED(CONFIG_PREEMPT_RT);
}

/**
 * mm_job_init - give a job the threads that its work is worth
 * @job: The job. Its limits are replaced.
 * @kind: Its kind.
 * @work: Its work, or ULONG_MAX if that is not known yet.
 *
 * Return: false if that is a single thread.
 */
bool mm_job_init(struct padata_mt_job *job, enum mm_job_kind kind, unsigned long work)
{
	unsigned int limit = mm_job_is_off(kind) ? 1 : READ_ONCE(mm_job_types[kind].threads);

	job->max_node_threads = limit ? 0 : NODE_THREADS;
	limit = min(limit ?: NODE_THREADS * num_online_nodes(), num_online_cpus());
	job->max_threads = clamp_t(unsigned long, work / mm_job_thread_work(kind), 1, limit);
	return job->max_threads > 1;
}

/* For a job that mm_job_init() has refused, that has run, or that has no helpers to expect. */
void mm_job_count(const struct padata_mt_job *job, enum mm_job_kind kind)
{
	const struct mm_job_type *type = &mm_job_types[kind];

	if (job->max_threads > 1)
		count_vm_event(job->nr_threads > 1 ? type->parallel : type->alone);
	else
		count_vm_event(mm_job_is_off(kind) ? type->off : type->sparse);
}

static int __init mm_job_controls_init(void)
{
	for (int kind = 0; kind < NR_MM_JOB_KINDS; kind++) {
		struct mm_job_type *type = &mm_job_types[kind];

		if (!mm_job_is_built(kind))
			continue;

		register_sysctl_sz("vm", type->sysctl, 1);
		debugfs_create_ulong(type->debugfs, 0600, NULL, &type->min_work);
	}

	return 0;
}
subsys_initcall(mm_job_controls_init);
