/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Faulting in a range on several CPUs before it is pinned for a long time.
 */
#ifndef __MM_PARALLEL_POPULATE_PIN_H
#define __MM_PARALLEL_POPULATE_PIN_H

#include <linux/mm.h>
#include <linux/mm_job.h>

void __populate_for_pin(struct mm_struct *mm, unsigned long start, unsigned long nr_pages,
			bool write, bool held);

/* After memalloc_pin_save(). If @locked, mmap_lock is held and stays so. */
static inline void populate_for_pin(struct mm_struct *mm, unsigned long start,
				    unsigned long nr_pages, unsigned int gup_flags, int locked)
{
	if (populate_is_large(nr_pages) && !(gup_flags & (FOLL_NOFAULT | FOLL_NOWAIT)))
		__populate_for_pin(mm, start, nr_pages, gup_flags & FOLL_WRITE, locked);
}

#endif /* __MM_PARALLEL_POPULATE_PIN_H */
