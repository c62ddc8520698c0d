/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_UNMAP_PARALLEL_H
#define __MM_UNMAP_PARALLEL_H

#include <linux/mm.h>

#include "internal.h"

/* Must give the same answer for as long as unmap_vmas() runs. */
static inline bool vma_unmaps_in_parallel(struct vm_area_struct *vma)
{
	return vma_is_anonymous(vma) && !vma_test_any_mask(vma, VMA_SPECIAL_FLAGS);
}

#ifdef CONFIG_PARALLEL_UNMAP

extern unsigned long unmap_min_pages;

bool __unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
			   struct zap_details *details);

static inline bool mm_unmaps_in_parallel(struct mm_struct *mm)
{
	return get_mm_counter(mm, MM_ANONPAGES) >= READ_ONCE(unmap_min_pages);
}

/*
 * Returns true if it has zapped every VMA for which vma_unmaps_in_parallel()
 * is true, and false if it has zapped none.
 */
static inline bool unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
				       struct zap_details *details)
{
	if (PHYS_PFN(unmap->vma_end - unmap->vma_start) < READ_ONCE(unmap_min_pages) ||
	    !mm_unmaps_in_parallel(unmap->first->vm_mm))
		return false;

	return __unmap_vmas_parallel(tlb, unmap, details);
}

#else

static inline bool unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
				       struct zap_details *details)
{
	return false;
}

#endif /* CONFIG_PARALLEL_UNMAP */
#endif /* __MM_UNMAP_PARALLEL_H */
