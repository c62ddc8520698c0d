/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_UNMAP_PARALLEL_H
#define __MM_UNMAP_PARALLEL_H

#include <linux/mm.h>
#include <linux/shmem_fs.h>

#include "internal.h"
#include "unmap_job.h"

/*
 * Anonymous memory and the plain page cache, but nothing that a driver manages.
 * Must give the same answer for as long as unmap_vmas() runs.
 */
static inline bool vma_unmaps_in_parallel(struct vm_area_struct *vma)
{
	if (vma_test_any_mask(vma, VMA_SPECIAL_FLAGS))
		return false;
	if (vma_is_anonymous(vma))
		return true;
	if (!vma->vm_file || vma_is_dax(vma))
		return false;

	/* SysV shared memory wraps the operations of its shmem file. */
	return vma->vm_ops->map_pages == filemap_map_pages ||
	       shmem_mapping(vma->vm_file->f_mapping);
}

#ifdef CONFIG_PARALLEL_UNMAP

struct unmap_vmas;

bool zap_vmas_parallel(struct mmu_gather *tlb, const struct unmap_vmas *vmas,
		       struct zap_details *details);
bool __unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
			   struct zap_details *details);

/* What can be said without looking at the page tables. */
static inline bool range_may_be_large(struct mm_struct *mm, unsigned long start,
				      unsigned long end)
{
	return unmap_is_large(PHYS_PFN(end - start)) && unmap_is_large(get_mm_rss(mm));
}

/*
 * Returns true if it has zapped every VMA for which vma_unmaps_in_parallel()
 * is true, and false if it has zapped none.
 */
static inline bool unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
				       struct zap_details *details)
{
	return range_may_be_large(unmap->first->vm_mm, unmap->vma_start, unmap->vma_end) &&
	       __unmap_vmas_parallel(tlb, unmap, details);
}

#else

static inline bool unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
				       struct zap_details *details)
{
	return false;
}

#endif /* CONFIG_PARALLEL_UNMAP */
#endif /* __MM_UNMAP_PARALLEL_H */
