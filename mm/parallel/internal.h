/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * mm's callers of padata_do_multithreaded(), one file for each job. The jobs call
 * policy.c and steps.c, which call owner.c and context.c.
 *
 * "Unmap" is any way of giving memory back, and "populate" any way of taking it.
 */
#ifndef __MM_PARALLEL_INTERNAL_H
#define __MM_PARALLEL_INTERNAL_H

#include <linux/padata.h>
#include <linux/sizes.h>

#include "../headroom.h"
#include "../parallel.h"

/* About as many threads as it takes to use up the memory bandwidth of a node. */
#define BANDWIDTH_THREADS	8U

bool boot_jobs_are_serial(void);

#ifdef CONFIG_PARALLEL_UNMAP

/*
 * A few milliseconds of work. A chunk of an unmap ends with a TLB flush, and this
 * makes those about as frequent as they are when a single mmu_gather fills up.
 */
#define UNMAP_CHUNK_PAGES	8192UL

/* The work that is worth one more thread. */
static inline unsigned long unmap_thread_pages(void)
{
	return max(READ_ONCE(unmap_min_pages) / 2, 1UL);
}

static inline bool freeing_writes_pages(void)
{
	return want_init_on_free() || page_poisoning_enabled_static();
}

/* A large folio is freed this many times faster than as many small ones. */
#define HUGE_PAGE_DISCOUNT	8

/* The work of freeing a folio of this size, in small pages. */
static inline unsigned long folio_free_work(unsigned long nr_pages)
{
	return freeing_writes_pages() ? nr_pages : DIV_ROUND_UP(nr_pages, HUGE_PAGE_DISCOUNT);
}

bool unmap_is_urgent(void);
unsigned int unmap_urgent_helpers(void);
bool unmap_job_init(struct padata_mt_job *job);
bool unmap_job_size(struct padata_mt_job *job, unsigned long work, bool scattered);
void unmap_job_run(struct padata_mt_job *job);
pmd_t *mm_next_pmd(struct mm_struct *mm, unsigned long *addr, unsigned long end);

void unmap_owner_get(struct task_struct **task, const struct cpumask **cpus);

#endif /* CONFIG_PARALLEL_UNMAP */

/* The page table entries that are worth one more thread. */
static inline unsigned long fork_thread_pages(void)
{
	return max(READ_ONCE(fork_min_pages) / 2, 1UL);
}

bool fork_job_init(struct padata_mt_job *job);

bool populate_is_off(void);
bool populate_job_init_nodes(struct padata_mt_job *job, unsigned long work, unsigned int nr_nodes);

static inline bool populate_job_init(struct padata_mt_job *job, unsigned long work)
{
	return populate_job_init_nodes(job, work, 1);
}

/**
 * struct populate_context - what a page fault takes from the task that makes it
 * @task: The task.
 * @policy: A copy of its memory policy, or NULL.
 * @mems: The nodes that its cpuset allows.
 * @nid: The node that it runs on.
 * @pflags: PF_MEMALLOC_PIN, if it has that.
 * @memcg: What it is charged to. Only the pages that it pins for another process are not.
 * @min_flt: The minor faults that helpers have made for it.
 * @maj_flt: The major ones.
 */
struct populate_context {
	struct task_struct *task;
	struct mempolicy *policy;
	nodemask_t mems;
	int nid;
	unsigned int pflags;
	struct mem_cgroup *memcg;
	atomic_long_t min_flt;
	atomic_long_t maj_flt;
};

/* What a helper had before it entered a context. */
struct populate_saved {
	struct mempolicy *policy;
	struct mem_cgroup *memcg;
	unsigned int pflags;
	unsigned long min_flt;
	unsigned long maj_flt;
};

bool populate_context_get(struct populate_context *ctx);
void populate_context_put(struct populate_context *ctx);
bool populate_context_enter(struct populate_context *ctx, struct populate_saved *saved);
void populate_context_leave(struct populate_context *ctx, struct populate_saved *saved);
bool populate_policy_allows(struct mempolicy *policy, int nid);
int populate_fixed_node(const nodemask_t *mems, struct mempolicy *policy);
bool populate_context_is_current(struct populate_context *ctx, struct mempolicy *policy);
bool populate_context_has_room(struct populate_context *ctx, struct mm_struct *mm,
			       struct mempolicy *policy, long nr_pages);

/* A writer on mmap_lock waits for one step. A chunk is a few milliseconds' work at most. */
#define POPULATE_STEP_SIZE	SZ_2M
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

/* Returns false. */
static inline bool populate_give_up(struct populate_steps *steps, enum vm_event_item why)
{
	WRITE_ONCE(steps->why, why);
	return false;
}

enum vm_event_item populate_may_split(void);
enum vm_event_item populate_steps_begin(struct populate_steps *steps, struct mempolicy *policy);
bool populate_step_may_run(struct populate_steps *steps, struct mempolicy *policy);
unsigned long populate_steps_run(struct populate_steps *steps, unsigned long start,
				 unsigned long end);
void populate_steps_end(struct populate_steps *steps);

bool populate_cannot_fail(struct vm_area_struct *vma, unsigned long start, unsigned long end,
			  unsigned int gup_flags);

bool shmem_helpers_may_reserve(void);
unsigned long shmem_pages_that_fit(struct inode *inode, unsigned long step_pages);
unsigned long hugetlb_pages_that_fit(struct inode *inode, struct mempolicy *policy, bool reserved);
long hugetlb_missing_pages(struct vm_area_struct *vma, unsigned long start, unsigned long end,
			   bool cow);

#endif /* __MM_PARALLEL_INTERNAL_H */
