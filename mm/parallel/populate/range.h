/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Faulting in a large part of one VMA on several CPUs.
 */
#ifndef __MM_PARALLEL_POPULATE_RANGE_H
#define __MM_PARALLEL_POPULATE_RANGE_H

#include <linux/mm.h>
#include <linux/mm_job.h>
#include <linux/padata.h>
#include <linux/shmem_fs.h>

long __get_user_pages(struct mm_struct *mm, unsigned long start, unsigned long nr_pages,
		      unsigned int gup_flags, struct page **pages, int *locked);
bool populate_cannot_fail(struct vm_area_struct *vma, unsigned long start, unsigned long end,
			  unsigned int gup_flags);
long __populate_parallel(struct mm_struct *mm, unsigned long start, unsigned long end,
			 unsigned int gup_flags, int *locked);

/* Is it of a file that helpers may map where it is cached, but must never read? */
static inline bool vma_only_maps_cache(struct vm_area_struct *vma)
{
	return IS_ENABLED(CONFIG_PARALLEL_MAP_CACHED) && vma->vm_ops &&
	       vma->vm_ops->map_pages == filemap_map_pages && !vma_is_shmem(vma);
}

/*
 * A step must not call the file system, for readahead or for a page that has just gone from the
 * cache, whichever thread makes it. Only the faults of steps are both remote and unable to wait.
 */
static inline bool fault_only_maps_cache(struct vm_fault *vmf)
{
	const unsigned int of_a_step = FAULT_FLAG_REMOTE | FAULT_FLAG_RETRY_NOWAIT;

	return (vmf->flags & of_a_step) == of_a_step && vma_only_maps_cache(vmf->vma);
}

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
