/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the rest of the kernel has to do with pages that are filled ahead of a fault.
 */
#ifndef _LINUX_FAULT_AHEAD_H
#define _LINUX_FAULT_AHEAD_H

#include <linux/pagemap.h>
#include <linux/percpu_counter.h>

#ifdef CONFIG_BATCHED_FAULT_AHEAD
unsigned long take_back_unused_pages(void);
#else
static inline unsigned long take_back_unused_pages(void)
{
	return 0;
}
#endif

/* Count @nr more blocks of a tmpfs as used, unless even without its unused pages it is too full. */
static inline bool add_blocks_or_take_back(struct percpu_counter *used, s64 limit, long nr)
{
	/* Somebody else may have just taken back the last of them. */
	while (!percpu_counter_limited_add(used, limit, nr))
		if (!take_back_unused_pages())
			return percpu_counter_limited_add(used, limit, nr);
	return true;
}

#ifdef CONFIG_SYSVIPC
bool vma_is_sysv_shm(const struct vm_area_struct *vma);
#else
static inline bool vma_is_sysv_shm(const struct vm_area_struct *vma)
{
	return false;
}
#endif

/*
 * A userfaultfd must see a fault on each page that was not written, through whatever mapping.
 * Call this before @vma can be merged with one that has a userfaultfd, where all pages stay.
 */
static inline void stop_filling_ahead(struct vm_area_struct *vma)
{
	vma_start_write(vma);
	if (vma->vm_file)
		set_bit(AS_USERFAULTFD, &vma->vm_file->f_mapping->flags);
	take_back_unused_pages();
}

#endif /* _LINUX_FAULT_AHEAD_H */
