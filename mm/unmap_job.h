/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_UNMAP_JOB_H
#define __MM_UNMAP_JOB_H

#include <linux/compiler.h>
#include <linux/minmax.h>
#include <linux/types.h>

struct padata_mt_job;

/*
 * A few milliseconds of work. A chunk of a zap ends with a TLB flush, and this
 * makes those about as frequent as they are when a single mmu_gather fills up.
 */
#define UNMAP_CHUNK_PAGES	8192UL

/* The work that is worth two threads, in small pages. */
extern unsigned long unmap_min_pages;

static inline bool unmap_is_large(unsigned long work)
{
	return work >= READ_ONCE(unmap_min_pages);
}

/* The work that is worth one more thread. */
static inline unsigned long unmap_thread_pages(void)
{
	return max(READ_ONCE(unmap_min_pages) / 2, 1UL);
}

bool unmap_job_init(struct padata_mt_job *job);
bool unmap_job_size(struct padata_mt_job *job, unsigned long work, bool scattered);
void unmap_job_run(struct padata_mt_job *job);

#endif /* __MM_UNMAP_JOB_H */
