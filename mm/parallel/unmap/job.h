/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What all jobs that give memory back share.
 */
#ifndef __MM_PARALLEL_UNMAP_JOB_H
#define __MM_PARALLEL_UNMAP_JOB_H

#include <linux/mm_job.h>
#include <linux/padata.h>

#include "../../internal.h"

/*
 * A few milliseconds of work. A chunk of an unmap ends with a TLB flush, and this
 * makes those about as frequent as they are when a single mmu_gather fills up.
 */
#define UNMAP_CHUNK_PAGES	8192UL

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
bool unmap_job_init(struct padata_mt_job *job, unsigned long work, bool scattered);
void unmap_job_run(struct padata_mt_job *job);

#endif /* __MM_PARALLEL_UNMAP_JOB_H */
