/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Faulting in a large part of one VMA on several CPUs.
 */
#ifndef __MM_PARALLEL_POPULATE_RANGE_H
#define __MM_PARALLEL_POPULATE_RANGE_H

#include <linux/mm.h>
#include <linux/mm_job.h>

long __get_user_pages(struct mm_struct *mm, unsigned long start, unsigned long nr_pages,
		      unsigned int gup_flags, struct page **pages, int *locked);
bool populate_cannot_fail(struct vm_area_struct *vma, unsigned long start, unsigned long end,
			  unsigned int gup_flags);
long __populate_parallel(struct mm_struct *mm, unsigned long start, unsigned long end,
			 unsigned int gup_flags, int *locked);

/*
 * Fault in a leading part of the range and return its number of pages, which
 * may be 0. May drop mmap_lock, and then clears *@locked, but not if it is 0.
 */
static inline long populate_parallel(struct mm_struct *mm, unsigned long start,
				     unsigned long end, unsigned int gup_flags, int *locked)
{
	if (!populate_is_large(PHYS_PFN(end - start)) || !locked)
		return 0;

	return __populate_parallel(mm, start, end, gup_flags, locked);
}

#endif /* __MM_PARALLEL_POPULATE_RANGE_H */
