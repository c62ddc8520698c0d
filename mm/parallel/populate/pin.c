// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fault in a range on several CPUs before it is pinned for a long time.
 *
 * The pin itself, its accounting and its errors stay serial and unchanged. GUP
 * does this for every large pin. A driver that pins a large range in small pieces
 * asks for it beforehand.
 */
#include <linux/export.h>
#include <linux/prefault.h>
#include <linux/sched/mm.h>
#include <linux/swap.h>

#include "../../internal.h"
#include "pin.h"
#include "range.h"

/* Returns where to go on, which is @end if the pin may fail here. */
static unsigned long populate_some(struct mm_struct *mm, unsigned long start, unsigned long end,
				   bool write, int *locked)
{
	struct vm_area_struct *vma = vma_lookup(mm, start);
	unsigned int gup_flags = FOLL_LONGTERM | (write ? FOLL_WRITE : 0);
	unsigned long stop;
	long nr_done = 0;

	if (!vma || !(vma->vm_flags & (write ? VM_WRITE : VM_READ)))
		return end;

	stop = min(end, vma->vm_end);
	if (populate_is_large(PHYS_PFN(stop - start)))
		nr_done = __populate_parallel(mm, start, stop, gup_flags, locked);
	if (nr_done)
		return start + nr_done * PAGE_SIZE;

	/* If the lock has been dropped, no helper came. */
	if (!populate_is_large(PHYS_PFN(end - stop)) || (locked && !*locked))
		return end;

	return populate_cannot_fail(vma, start, stop, gup_flags) ? stop : end;
}

/* If @held, the caller has mmap_lock and keeps it throughout. */
void __populate_for_pin(struct mm_struct *mm, unsigned long start, unsigned long nr_pages,
			bool write, bool held)
{
	unsigned long end;

	if (!held && mmap_read_lock_killable(mm))
		return;

	start = untagged_addr_remote(mm, start) & PAGE_MASK;
	end = start + nr_pages * PAGE_SIZE;
	do {
		int locked = 1;

		start = populate_some(mm, start, max(start, end), write, held ? NULL : &locked);
		if (!held && locked)
			mmap_read_unlock(mm);
		cond_resched();
	} while (start < end && (held || !mmap_read_lock_killable(mm)));

	lru_add_drain();
}

static void populate_for_driver(unsigned long start, unsigned long nr_pages, bool write, bool held)
{
	unsigned int pflags;

	if (!populate_is_large(nr_pages) || !current->mm)
		return;

	pflags = memalloc_pin_save();
	__populate_for_pin(current->mm, start, nr_pages, write, held);
	memalloc_pin_restore(pflags);
}

/* For a driver whose own checks before prefault_for_pin() would slow a small pin down. */
bool prefault_is_worthwhile(unsigned long nr_pages)
{
	return populate_is_large(nr_pages);
}
EXPORT_SYMBOL_GPL(prefault_is_worthwhile);

/**
 * prefault_for_pin - prepare a range of the current process for a long-term pin
 * @start: Its address.
 * @nr_pages: Its size. The caller has checked that RLIMIT_MEMLOCK allows it.
 * @write: Whether the pin will be FOLL_WRITE.
 *
 * Most of the time of a large pin goes into faulting in its pages, which this
 * does on several CPUs. It may do nothing, and leaves errors to the pin. It is
 * only for those who pin the range with many calls.
 *
 * Context: May sleep. Takes mmap_lock.
 */
void prefault_for_pin(unsigned long start, unsigned long nr_pages, bool write)
{
	populate_for_driver(start, nr_pages, write, false);
}
EXPORT_SYMBOL_GPL(prefault_for_pin);

/* The same, with mmap_lock held. */
void prefault_for_pin_locked(unsigned long start, unsigned long nr_pages, bool write)
{
	populate_for_driver(start, nr_pages, write, true);
}
EXPORT_SYMBOL_GPL(prefault_for_pin_locked);
