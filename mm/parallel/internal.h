/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * mm's callers of padata_do_multithreaded(), one file for each job. The jobs call
 * policy.c and context.c, and policy.c calls owner.c.
 *
 * "Unmap" is any way of giving memory back, and "populate" any way of taking it.
 */
#ifndef __MM_PARALLEL_INTERNAL_H
#define __MM_PARALLEL_INTERNAL_H

#include <linux/padata.h>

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

void unmap_owner_get(struct task_struct **task, const struct cpumask **cpus);

#endif /* CONFIG_PARALLEL_UNMAP */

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
 * @memcg: What its page tables are charged to.
 * @min_flt: The minor faults that helpers have made for it.
 * @maj_flt: The major ones.
 */
struct populate_context {
	struct task_struct *task;
	struct mempolicy *policy;
	nodemask_t mems;
	int nid;
	struct mem_cgroup *memcg;
	atomic_long_t min_flt;
	atomic_long_t maj_flt;
};

/* What a helper had before it entered a context. */
struct populate_saved {
	struct mempolicy *policy;
	struct mem_cgroup *memcg;
	unsigned long min_flt;
	unsigned long maj_flt;
};

bool populate_context_get(struct populate_context *ctx);
void populate_context_put(struct populate_context *ctx);
bool populate_context_enter(struct populate_context *ctx, struct populate_saved *saved);
void populate_context_leave(struct populate_context *ctx, struct populate_saved *saved);
bool populate_context_is_current(struct populate_context *ctx);
bool populate_context_make_room(struct populate_context *ctx, unsigned long nr_pages);
bool memcg_has_room(struct mem_cgroup *memcg, unsigned long nr_pages);
bool populate_context_has_room(struct populate_context *ctx, struct vm_area_struct *vma,
			       unsigned long addr, unsigned long nr_pages);

#endif /* __MM_PARALLEL_INTERNAL_H */
