/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What is counted of multithreaded padata jobs, for the system and each cgroup.
 */
#ifndef _LINUX_PADATA_MT_STAT_H
#define _LINUX_PADATA_MT_STAT_H

#include <linux/atomic.h>

struct seq_file;

/* The counters in /sys/kernel/padata/. The first group are a job's results. */
enum padata_mt_stat {
	PADATA_MT_PARALLEL,
	PADATA_MT_SERIAL_CPUS,
	PADATA_MT_SERIAL_PRIORITY,
	PADATA_MT_SERIAL_QUOTA,
	PADATA_MT_SERIAL_CAP,
	PADATA_MT_SERIAL_NOMEM,
	PADATA_MT_SERIAL_BUSY,
	PADATA_MT_SERIAL_RESCTRL,
	PADATA_MT_SERIAL_SCHED_EXT,
	PADATA_MT_SERIAL_MAPPING,

	PADATA_MT_CALLER_CHUNKS,
	PADATA_MT_HELPER_CHUNKS,
	PADATA_MT_REMOTE_CHUNKS,
	PADATA_MT_HELPER_USEC,
	PADATA_MT_LOANS,
	PADATA_MT_RESCUES,
	PADATA_MT_LATE_HELPERS,
	PADATA_MT_HELPERS,
	NR_PADATA_MT_STATS
};

/**
 * struct padata_mt_cgroup - the jobs of a cgroup and of its descendants
 * @stats: Their counters.
 * @own_helpers: The helpers of its own jobs, without those of descendants.
 * @nr_jobs: Its own jobs that want helpers.
 * @nr_users: Its children that have users, and one for all of its own jobs.
 */
struct padata_mt_cgroup {
	atomic_long_t stats[NR_PADATA_MT_STATS];
	atomic_t own_helpers;
	unsigned int nr_jobs;
	unsigned int nr_users;
};

int padata_mt_cgroup_show(struct seq_file *seq, void *v);

#endif /* _LINUX_PADATA_MT_STAT_H */
