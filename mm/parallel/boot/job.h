/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The jobs of the boot that come after deferred init, and have its limit for each node.
 */
#ifndef __MM_PARALLEL_BOOT_JOB_H
#define __MM_PARALLEL_BOOT_JOB_H

#include <linux/mm_job.h>
#include <linux/padata.h>

#include "deferred.h"

static __always_inline bool boot_jobs_are_serial(void)
{
	return !IS_ENABLED(CONFIG_PARALLEL_DEFERRED_INIT) || mm_parallel_off ||
	       deferred_init_threads == 1 || num_online_cpus() == 1;
}

static __always_inline int boot_job_run(struct padata_mt_job *job)
{
	if (boot_jobs_are_serial())
		return padata_mt_run_alone(job);

	job->max_node_threads = min_not_zero(job->max_node_threads, deferred_init_threads);
	job->cpus = cpu_online_mask;
	return padata_do_multithreaded(job);
}

#endif /* __MM_PARALLEL_BOOT_JOB_H */
