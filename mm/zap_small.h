/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_ZAP_SMALL_H
#define __MM_ZAP_SMALL_H

#include <linux/mm.h>
#include <linux/rmap.h>
#include <linux/userfaultfd_k.h>

#include "folio_stats.h"
#include "internal.h"

/**
 * struct unmapped_run - small folios that the statistics still count as mapped
 * @first: One of them, which the caller keeps a reference to. The others share
 *	its statistics, and are anonymous if it is.
 * @nr: How many there are.
 */
struct unmapped_run {
	struct folio *first;
	int nr;
};

static inline void unmapped_run_end(struct unmapped_run *run)
{
	if (run->nr)
		lruvec_stat_mod_folio(run->first, folio_test_anon(run->first) ?
				      NR_ANON_MAPPED : NR_FILE_MAPPED, -run->nr);
	run->nr = 0;
}

/* folio_remove_rmap_pte() for a small folio, less the statistics. */
static __always_inline void unmapped_run_add(struct unmapped_run *run, struct folio *folio,
					     struct vm_area_struct *vma)
{
	if (unlikely(!run->nr || !folios_share_stats(folio, run->first))) {
		unmapped_run_end(run);
		run->first = folio;
	}

	__folio_rmap_sanity_checks(folio, &folio->page, 1, PGTABLE_LEVEL_PTE);
	run->nr += atomic_add_negative(-1, &folio->_mapcount);
	munlock_vma_folio(folio, vma);
}

/* A folio that claims not to be mapped is left for the caller to report. */
static inline bool is_small_and_mapped(struct folio *folio)
{
	return !folio_test_large(folio) && folio_mapcount(folio) > 0;
}

/*
 * Such a PTE leaves no userfaultfd marker behind. The statistics are updated
 * late, so the gather must not free folios at once.
 */
static inline bool can_zap_small_ptes(struct vm_area_struct *vma, struct folio *folio)
{
	return !IS_ENABLED(CONFIG_MMU_GATHER_NO_GATHER) && is_small_and_mapped(folio) &&
	       (vma_is_anonymous(vma) || !userfaultfd_armed(vma));
}

int zap_small_ptes(struct mmu_gather *tlb, struct vm_area_struct *vma, struct folio *folio,
		   pte_t *ptep, unsigned int max_nr, unsigned long addr, int *rss,
		   bool *force_flush, bool *force_break);

#endif /* __MM_ZAP_SMALL_H */
