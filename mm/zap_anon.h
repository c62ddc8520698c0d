/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_ZAP_ANON_H
#define __MM_ZAP_ANON_H

#include <linux/mm.h>

/* A folio that claims not to be mapped is left for the caller to report. */
static inline bool is_small_mapped_anon(struct folio *folio)
{
	return !folio_test_large(folio) && folio_test_anon(folio) && folio_mapcount(folio) > 0;
}

/*
 * Such a PTE needs no munlock, and leaves no userfaultfd marker behind. The
 * statistics are updated late, so the gather must not free folios at once.
 */
static inline bool can_zap_anon_ptes(struct vm_area_struct *vma, struct folio *folio)
{
	return !IS_ENABLED(CONFIG_MMU_GATHER_NO_GATHER) && vma_is_anonymous(vma) &&
	       !vma_test(vma, VMA_LOCKED_BIT) && is_small_mapped_anon(folio);
}

int zap_anon_ptes(struct mmu_gather *tlb, struct vm_area_struct *vma, struct folio *folio,
		  pte_t *ptep, unsigned int max_nr, unsigned long addr, int *rss,
		  bool *tlb_full);

#endif /* __MM_ZAP_ANON_H */
