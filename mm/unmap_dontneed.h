/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_UNMAP_DONTNEED_H
#define __MM_UNMAP_DONTNEED_H

#include "unmap_parallel.h"
#include "unmap_survey.h"

/* Returns true if it has zapped the range, and false if it has zapped nothing. */
static inline bool zap_vma_parallel(struct mmu_gather *tlb, struct vm_area_struct *vma,
				    unsigned long start, unsigned long end,
				    struct zap_details *details)
{
#ifdef CONFIG_PARALLEL_UNMAP
	if (details && details->may_split && range_may_be_large(vma->vm_mm, start, end) &&
	    vma_unmaps_in_parallel(vma)) {
		struct unmap_vmas vmas = {
			.mm = vma->vm_mm, .vma = &vma, .nr = 1, .start = start, .end = end,
		};

		return zap_vmas_parallel(tlb, &vmas, details);
	}
#endif
	return false;
}

#endif /* __MM_UNMAP_DONTNEED_H */
