/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Zapping a run of page table entries.
 */
#ifndef __MM_BATCH_ZAP_H
#define __MM_BATCH_ZAP_H

#include <linux/userfaultfd_k.h>

#include "batch.h"

#ifdef CONFIG_MMU

int folio_remove_rmap_ptes_nostat(struct folio *folio, struct page *page, int nr_pages,
				  struct vm_area_struct *vma);

/* Does a run begin at @ptep, which maps @folio? For a lone PTE, starting one costs more. */
static inline bool zap_is_batched(struct vm_area_struct *vma, struct folio *folio, pte_t *ptep,
				  unsigned int max_nr)
{
	pte_t next;

	/* One call serves many entries, so the registers are for the loop that does without. */
	if (!IS_ENABLED(CONFIG_BATCHED_ZAP) || !static_branch_unlikely(&batch_pages_key))
		return false;

	if (!batching(ZAP) || max_nr == 1)
		return false;

	/* Copied pages between those of a file differ in being dirty, also after a fork. */
	next = ptep_get(ptep + 1);
	if (!pte_present(next) || pte_special(next) || pte_dirty(next) != pte_dirty(ptep_get(ptep)))
		return false;

	/* The caller reports a bad mapcount, and leaves userfaultfd markers. */
	return folio_mapcount(folio) > 0 && (vma_is_anonymous(vma) || !userfaultfd_armed(vma));
}

/**
 * struct zapped - what zap_ptes_batched() has done
 * @nr: The number of PTEs, at least one.
 * @force_flush: The TLB must be flushed before the table is unlocked.
 * @force_break: The gather must be flushed before it takes more.
 */
struct zapped {
	int nr;
	bool force_flush;
	bool force_break;
};

struct zapped zap_ptes_batched(struct mmu_gather *tlb, struct vm_area_struct *vma, pte_t *ptep,
			       unsigned int max_nr, unsigned long addr, int *rss);
void flush_rmaps_batched(struct encoded_page **pages, unsigned int nr, struct vm_area_struct *vma);

#endif /* CONFIG_MMU */

#endif /* __MM_BATCH_ZAP_H */
