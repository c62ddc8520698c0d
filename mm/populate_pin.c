// SPDX-License-Identifier: GPL-2.0-only
/*
 * Most of the time of a large pin goes into faulting in its pages. Do that
 * beforehand, on several CPUs.
 */
#include <linux/export.h>
#include <linux/mm.h>
#include <linux/prefault.h>

#include "internal.h"
#include "populate.h"

/* Returns where to go on, which is @end after a hole or a fatal signal. */
static unsigned long prefault_some(unsigned long start, unsigned long end, unsigned int flags)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	int locked = 1;

	if (mmap_read_lock_killable(mm))
		return end;

	vma = vma_lookup(mm, start);
	if (vma) {
		unsigned long vma_end = vma->vm_end;
		long nr_done = prefault_parallel(mm, start, end, flags, &locked);

		start = nr_done ? start + nr_done * PAGE_SIZE : vma_end;
	} else {
		start = end;
	}

	if (locked)
		mmap_read_unlock(mm);
	cond_resched();
	return start;
}

/**
 * prefault_for_pin - prepare a range of the current process for a long-term pin
 * @start: Its address.
 * @nr_pages: Its size. The caller has checked that RLIMIT_MEMLOCK allows it.
 * @write: Whether the pin will be FOLL_WRITE.
 *
 * Only a speed-up. It may do nothing, and leaves errors for the pin to find.
 *
 * Context: May sleep. Takes mmap_lock.
 */
void prefault_for_pin(unsigned long start, unsigned long nr_pages, bool write)
{
	unsigned int flags = FOLL_LONGTERM | (write ? FOLL_WRITE : 0);
	unsigned long end;

	if (!populate_is_large(nr_pages) || !current->mm)
		return;

	start = untagged_addr(start) & PAGE_MASK;
	end = start + nr_pages * PAGE_SIZE;
	while (start < end)
		start = prefault_some(start, end, flags);
	lru_add_drain();
}
EXPORT_SYMBOL_GPL(prefault_for_pin);
