/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The kinds of job that mm gives to padata after the boot, and how many threads each gets.
 *
 * "Unmap" is any way of giving memory back, and "populate" any way of taking it.
 */
#ifndef _LINUX_MM_JOB_H
#define _LINUX_MM_JOB_H

#include <linux/minmax.h>
#include <linux/mm_parallel.h>
#include <linux/vm_event_item.h>

struct ctl_table;
struct padata_mt_job;

/* About as many threads as it takes to use up the memory bandwidth of a node. */
#define NODE_THREADS	8U

enum mm_job_kind {
	MM_JOB_UNMAP,		/* Its work is in small pages to free. */
	MM_JOB_POPULATE,	/* In pages to zero. */
	MM_JOB_FORK,		/* In page table entries to copy. */
	NR_MM_JOB_KINDS
};

/**
 * struct mm_job_type - what all jobs of a kind share
 * @min_work: The work that is worth two threads.
 * @threads: The most threads of a job, or 0 for NODE_THREADS on each node.
 * @sysctl: The file for @threads in /proc/sys/vm/.
 * @debugfs: The name of @min_work in debugfs, where tests lower it.
 * @parallel: Counts the jobs in which more than one thread did work.
 * @off: Those for which threads were turned off.
 * @sparse: Those with too little work.
 * @alone: Those that got no help.
 */
struct mm_job_type {
	unsigned long min_work;
	unsigned int threads;
	const struct ctl_table *sysctl;
	const char *debugfs;
	enum vm_event_item parallel;
	enum vm_event_item off;
	enum vm_event_item sparse;
	enum vm_event_item alone;
};

extern struct mm_job_type mm_job_types[NR_MM_JOB_KINDS];

static __always_inline bool mm_job_is_built(enum mm_job_kind kind)
{
	return kind == MM_JOB_UNMAP ? IS_ENABLED(CONFIG_PARALLEL_UNMAP) :
	       kind == MM_JOB_POPULATE ? IS_ENABLED(CONFIG_PARALLEL_POPULATE) :
	       IS_ENABLED(CONFIG_PARALLEL_FORK);
}

static __always_inline bool mm_job_is_stale(enum mm_job_kind kind)
{
	return mm_twin_is_stale(kind == MM_JOB_UNMAP ? MM_TWIN_PARALLEL_UNMAP :
				kind == MM_JOB_POPULATE ? MM_TWIN_PARALLEL_POPULATE :
				MM_TWIN_PARALLEL_FORK);
}

/* This is inline, so that a small operation makes no call. */
static __always_inline bool mm_job_is_large(enum mm_job_kind kind, unsigned long work)
{
	return mm_job_is_built(kind) && work >= READ_ONCE(mm_job_types[kind].min_work) &&
	       !mm_parallel_off && !mm_job_is_stale(kind);
}

#define unmap_is_large(work)	mm_job_is_large(MM_JOB_UNMAP, work)
#define populate_is_large(work)	mm_job_is_large(MM_JOB_POPULATE, work)

/* The work that is worth one more thread. */
static inline unsigned long mm_job_thread_work(enum mm_job_kind kind)
{
	return max(READ_ONCE(mm_job_types[kind].min_work) / 2, 1UL);
}

bool mm_job_is_off(enum mm_job_kind kind);
bool mm_job_init(struct padata_mt_job *job, enum mm_job_kind kind, unsigned long work);
void mm_job_count(const struct padata_mt_job *job, enum mm_job_kind kind);

#endif /* _LINUX_MM_JOB_H */
