/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Jobs that take memory in steps.
 */
#ifndef __MM_PARALLEL_POPULATE_STEPS_H
#define __MM_PARALLEL_POPULATE_STEPS_H

#include <linux/mm_job.h>
#include <linux/padata.h>

#include "context.h"

/* A few milliseconds' work at most. A writer on mmap_lock waits only for a step. */
#define POPULATE_CHUNK_SIZE	SZ_8M

struct populate_thread {
	struct populate_steps *steps;
	struct populate_saved saved;
};

/**
 * struct populate_steps - a job that takes memory in steps, any of which can stop it
 * @job: Its user sets only the kind and the number of threads.
 * @fn: Makes one step, in any thread, or gives up and returns false.
 * @mm: Whose cgroup the pages are charged to. NULL is the caller's.
 * @size: The size and the alignment of a step. No folio is larger.
 * @shift: A page is 1 << @shift of the job's units.
 * @alone_until: The position at which the caller gives up, until a helper starts.
 */
struct populate_steps {
	struct padata_mt_job job;
	bool (*fn)(struct populate_steps *steps, unsigned long start, unsigned long end);
	struct mm_struct *mm;
	unsigned long size;
	unsigned int shift;
	unsigned long alone_until;
	/* private: */
	struct populate_context ctx;
	struct populate_thread caller;
	int nid;			/* Where the pages go, unless the CPU decides. */
	unsigned long stopped_at;	/* The lowest position at which a thread gave up. */
	enum vm_event_item why;		/* The reason that one of them had. */
};

static inline unsigned long populate_step_end(struct populate_steps *steps, unsigned long pos,
					      unsigned long end)
{
	return min(round_down(pos, steps->size) + steps->size, end);
}

/* For mpol_cond_put(). */
static inline struct mempolicy *policy_at(struct vm_area_struct *vma, unsigned long addr)
{
	pgoff_t ilx;

	return get_vma_policy(vma, addr, 0, &ilx);
}

/* Returns false. */
static inline bool populate_give_up(struct populate_steps *steps, enum vm_event_item why)
{
	WRITE_ONCE(steps->why, why);
	return false;
}

enum vm_event_item populate_may_split(void);
void populate_count_refusal(enum vm_event_item why);
enum vm_event_item populate_steps_begin(struct populate_steps *steps, struct mempolicy *policy);
bool populate_step_may_run(struct populate_steps *steps, struct mempolicy *policy);
unsigned long populate_steps_run(struct populate_steps *steps, unsigned long start,
				 unsigned long end);
void populate_steps_end(struct populate_steps *steps);

/* shmem takes the reserve of a process from current->mm, and a helper has none. */
static inline bool shmem_helpers_may_reserve(void)
{
	return READ_ONCE(sysctl_overcommit_memory) != OVERCOMMIT_NEVER;
}

/* What steps of this size can take of a tmpfs. A helper could exceed a quota, and gets none. */
static inline unsigned long shmem_pages_that_fit(struct inode *inode, unsigned long step_pages)
{
	return max(shmem_room(inode) - headroom_needed(step_pages), 0L);
}

#endif /* __MM_PARALLEL_POPULATE_STEPS_H */
