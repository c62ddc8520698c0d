// SPDX-License-Identifier: GPL-2.0-only
/*
 * Zap a series of PTEs that map small anonymous folios, and update the
 * statistics once for each run of them that shares a node and a memcg.
 */
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/rmap.h>
#include <asm/tlb.h>

#include "folio_stats.h"
#include "zap_anon.h"

static void account_unmapped(struct folio *first, int nr)
{
	if (nr)
		lruvec_stat_mod_folio(first, NR_ANON_MAPPED, -nr);
}

/**
 * zap_anon_ptes - zap PTEs for as long as they are none or map small anon folios
 * @tlb: The gather, which takes over the references.
 * @vma: The VMA.
 * @folio: What the first PTE maps. can_zap_anon_ptes() must be true for it.
 * @ptep: The first PTE. Its page table is locked.
 * @max_nr: The most PTEs to process.
 * @addr: The address of the first.
 * @rss: The caller's pending changes to the mm's counters.
 * @tlb_full: Set if the gather must be flushed before it takes more.
 *
 * Return: The number of PTEs processed, at least one.
 */
int zap_anon_ptes(struct mmu_gather *tlb, struct vm_area_struct *vma, struct folio *folio,
		  pte_t *ptep, unsigned int max_nr, unsigned long addr, int *rss,
		  bool *tlb_full)
{
	pte_t *const start = ptep, *const end = ptep + max_nr;
	int nr_zapped = 0, nr_unmapped = 0;
	pte_t pte = ptep_get(ptep);
	/* The gather keeps it, and so its memcg, until the table is unlocked. */
	struct folio *first = folio;

	for (;;) {
		struct page *page = &folio->page;

		if (unlikely(!folios_share_stats(folio, first))) {
			account_unmapped(first, nr_unmapped);
			nr_unmapped = 0;
			first = folio;
		}

		clear_full_ptes(tlb->mm, addr, ptep, 1, tlb->fullmm);
		arch_check_zapped_pte(vma, pte);
		tlb_remove_tlb_entry(tlb, ptep, addr);
		nr_zapped++;

		/* All that is left of folio_remove_rmap_pte() for such a folio. */
		__folio_rmap_sanity_checks(folio, page, 1, PGTABLE_LEVEL_PTE);
		nr_unmapped += atomic_add_negative(-1, &folio->_mapcount);

		if (unlikely(__tlb_remove_folio_pages(tlb, page, 1, false))) {
			*tlb_full = true;
			ptep++;
			break;
		}

		do {
			addr += PAGE_SIZE;
			if (++ptep == end)
				goto out;
			pte = ptep_get(ptep);
		} while (pte_none(pte));

		if (!pte_present(pte) || need_resched())
			break;

		page = vm_normal_page(vma, addr, pte);
		if (!page)
			break;

		folio = page_folio(page);
		if (!is_small_mapped_anon(folio))
			break;
	}
out:
	account_unmapped(first, nr_unmapped);
	rss[MM_ANONPAGES] -= nr_zapped;
	return ptep - start;
}
