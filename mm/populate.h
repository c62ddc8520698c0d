/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Taking a large amount of memory on several CPUs.
 */
#ifndef __MM_POPULATE_H
#define __MM_POPULATE_H

#include <linux/mm.h>

struct padata_mt_job;

#ifdef CONFIG_PARALLEL_POPULATE

/* The work that is worth two threads, in pages to zero. */
extern unsigned long populate_min_pages;

static inline bool populate_is_large(unsigned long work)
{
	return work >= READ_ONCE(populate_min_pages);
}

#else

static inline bool populate_is_large(unsigned long work)
{
	return false;
}

#endif

/* Call these only if populate_is_large(). */
bool populate_job_init(struct padata_mt_job *job, unsigned long work);
long __prefault_parallel(struct mm_struct *mm, unsigned long start, unsigned long end,
			 unsigned int gup_flags, int *locked);

/*
 * Fault in a leading part of the range and return its number of pages, which
 * may be 0. May drop mmap_lock, and then clears *@locked, but not if it is 0.
 */
static inline long prefault_parallel(struct mm_struct *mm, unsigned long start,
				     unsigned long end, unsigned int gup_flags, int *locked)
{
	if (!populate_is_large(PHYS_PFN(end - start)) || !locked)
		return 0;

	return __prefault_parallel(mm, start, end, gup_flags, locked);
}

#endif /* __MM_POPULATE_H */
