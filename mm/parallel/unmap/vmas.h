/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Unmapping a large range on several CPUs.
 */
#ifndef __MM_PARALLEL_UNMAP_VMAS_H
#define __MM_PARALLEL_UNMAP_VMAS_H

#include <linux/mm_job.h>

#include "../walk.h"

void __zap_vma_range(struct mmu_gather *tlb, struct vm_area_struct *vma,
		     unsigned long start, unsigned long end, struct zap_details *details);
bool __unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
			   struct zap_details *details);
bool __unmap_vma_parallel(struct mmu_gather *tlb, struct vm_area_struct *vma,
			  unsigned long start, unsigned long end, struct zap_details *details);

/* What can be said without looking at the page tables. */
static inline bool range_may_be_large(struct mm_struct *mm, unsigned long start,
				      unsigned long end)
{
	return unmap_is_large(PHYS_PFN(end - start)) && unmap_is_large(get_mm_rss(mm));
}

/*
 * Returns true if it has unmapped every VMA for which vma_suits_helpers()
 * is true, and false if it has unmapped none.
 */
static inline bool unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
				       struct zap_details *details)
{
	return IS_ENABLED(CONFIG_PARALLEL_UNMAP) &&
	       range_may_be_large(unmap->first->vm_mm, unmap->vma_start, unmap->vma_end) &&
	       __unmap_vmas_parallel(tlb, unmap, details);
}

/* Returns true if it has unmapped the range, and false if it has unmapped nothing. */
static inline bool unmap_vma_parallel(struct mmu_gather *tlb, struct vm_area_struct *vma,
				      unsigned long start, unsigned long end,
				      struct zap_details *details)
{
	return IS_ENABLED(CONFIG_PARALLEL_UNMAP) && details && details->may_split &&
	       range_may_be_large(vma->vm_mm, start, end) && vma_suits_helpers(vma) &&
	       __unmap_vma_parallel(tlb, vma, start, end, details);
}

#endif /* __MM_PARALLEL_UNMAP_VMAS_H */
