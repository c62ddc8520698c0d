// SPDX-License-Identifier: GPL-2.0-only
/*
 * A quick look at what an unmap is about to zap: which VMAs, how much memory,
 * and where.
 *
 * The unmapping task holds mmap_lock, so the VMAs and the tables down to the
 * PMDs stay. Their entries can change at any time, and whatever is learnt from
 * those is only a hint.
 */
#include <linux/hash.h>
#include <linux/mm.h>
#include <linux/pagewalk.h>
#include <linux/slab.h>

#include "internal.h"
#include "unmap_parallel.h"
#include "unmap_survey.h"

/* One PTE in this many is read. A prime, so as not to fall in step with data. */
#define SAMPLE_STRIDE		61

/* A huge page is freed this many times faster than as many small ones. */
#define HUGE_PAGE_DISCOUNT	4

/* Walk the same VMAs as unmap_vmas(), on a copy of its maple state. */
#define for_each_unmap_vma(vma, mas, unmap)				\
	for (vma = (unmap)->first; vma; vma = mas_find(mas, (unmap)->tree_end - 1))

/* Advance *@addr to the first populated PMD entry below @end, and return that. */
static pmd_t *next_pmd(struct mm_struct *mm, unsigned long *addr, unsigned long end)
{
	while (*addr < end) {
		pgd_t *pgd = pgd_offset(mm, *addr);
		p4d_t *p4d;
		pud_t *pud;
		pmd_t *pmd;
		unsigned long stop;

		if (pgd_none(pgdp_get(pgd)) || pgd_bad(pgdp_get(pgd))) {
			*addr = pgd_addr_end(*addr, end);
			continue;
		}

		p4d = p4d_offset(pgd, *addr);
		if (p4d_none(p4dp_get(p4d)) || p4d_bad(p4dp_get(p4d))) {
			*addr = p4d_addr_end(*addr, end);
			continue;
		}

		pud = pud_offset(p4d, *addr);
		stop = pud_addr_end(*addr, end);
		if (pud_none(pudp_get(pud)) || pud_bad(pudp_get(pud))) {
			*addr = stop;
			continue;
		}

		for (pmd = pmd_offset(pud, *addr); *addr < stop; pmd++) {
			if (!pmd_none(pmdp_get_lockless(pmd)))
				return pmd;
			*addr = pmd_addr_end(*addr, stop);
		}
		cond_resched();
	}

	return NULL;
}

static bool is_small_page(pte_t pte)
{
	return pte_present(pte) && !is_zero_pfn(pte_pfn(pte));
}

static void survey_pmd(struct unmap_survey *survey, pmd_t *pmd, unsigned long addr,
		       unsigned long end)
{
	unsigned long nr = PHYS_PFN(end - addr);
	pmd_t pmdval = pmdp_get_lockless(pmd);
	pte_t *ptes;

	survey->nr_pmds++;
	if (pmd_trans_huge(pmdval)) {
		if (is_huge_zero_pmd(pmdval))
			return;
		if (!want_init_on_free() && !page_poisoning_enabled_static())
			nr /= HUGE_PAGE_DISCOUNT;
		survey->work += nr;
		return;
	}

	ptes = pte_offset_map(pmd, addr);
	if (!ptes)
		return;

	for (unsigned long first = 0; first < nr; first += SAMPLE_STRIDE) {
		unsigned long span = min(nr - first, SAMPLE_STRIDE), i = first + span / 2;
		pte_t pte = ptep_get_lockless(ptes + i), before;

		if (!is_small_page(pte))
			continue;

		survey->work += span;
		before = i ? ptep_get_lockless(ptes + i - 1) : pte;
		if (!is_small_page(before) || abs_diff(pte_pfn(pte), pte_pfn(before)) > 1)
			survey->scattered += span;
	}

	pte_unmap(ptes);
}

/* Estimate the work that could be done in parallel, stopping at @enough. */
void unmap_survey(struct unmap_survey *survey, struct unmap_desc *unmap,
		  unsigned long enough)
{
	struct ma_state mas = *unmap->mas;
	struct vm_area_struct *vma;

	*survey = (struct unmap_survey) {};

	for_each_unmap_vma(vma, &mas, unmap) {
		unsigned long addr = max(vma->vm_start, unmap->vma_start);
		unsigned long end = min(vma->vm_end, unmap->vma_end);
		pmd_t *pmd;

		if (!vma_unmaps_in_parallel(vma))
			continue;

		while ((pmd = next_pmd(vma->vm_mm, &addr, end))) {
			unsigned long next = pmd_addr_end(addr, end);

			survey_pmd(survey, pmd, addr, next);
			if (survey->work >= enough)
				return;

			addr = next;
			cond_resched();
		}
	}
}

/* The unmap must have a suitable VMA. Returns false if memory is short. */
bool unmap_vmas_collect(struct unmap_vmas *vmas, struct unmap_desc *unmap)
{
	struct ma_state mas = *unmap->mas;
	struct vm_area_struct *vma;
	unsigned int nr = 0;

	for_each_unmap_vma(vma, &mas, unmap)
		nr += vma_unmaps_in_parallel(vma);

	*vmas = (struct unmap_vmas) {
		.mm = unmap->first->vm_mm,
		.vma = kvmalloc_objs(*vmas->vma, nr, GFP_NOWAIT),
	};
	if (!vmas->vma)
		return false;

	mas = *unmap->mas;
	for_each_unmap_vma(vma, &mas, unmap)
		if (vma_unmaps_in_parallel(vma))
			vmas->vma[vmas->nr++] = vma;

	vmas->start = max(vmas->vma[0]->vm_start, unmap->vma_start);
	vmas->end = min(vmas->vma[nr - 1]->vm_end, unmap->vma_end);
	return true;
}

/* The index of the first VMA that ends after @addr, or ->nr. */
unsigned int unmap_vmas_find(const struct unmap_vmas *vmas, unsigned long addr)
{
	unsigned int low = 0, high = vmas->nr;

	while (low < high) {
		unsigned int mid = low + (high - low) / 2;

		if (vmas->vma[mid]->vm_end > addr)
			high = mid;
		else
			low = mid + 1;
	}

	return low;
}

/* The first address from @addr on that has a page table, or ULONG_MAX. */
unsigned long unmap_next_populated(const struct unmap_vmas *vmas, unsigned long addr)
{
	for (unsigned int i = unmap_vmas_find(vmas, addr); i < vmas->nr; i++) {
		struct vm_area_struct *vma = vmas->vma[i];

		addr = max(addr, vma->vm_start);
		if (next_pmd(vmas->mm, &addr, min(vma->vm_end, vmas->end)))
			return addr;
	}

	return ULONG_MAX;
}

/* The node of a page near @addr, which is in one of the VMAs or before it. */
int unmap_sample_node(const struct unmap_vmas *vmas, unsigned long addr)
{
	struct vm_area_struct *vma = vmas->vma[unmap_vmas_find(vmas, addr)];
	struct folio_walk walk;
	struct folio *folio;
	int nid;

	/* Were it always the first, interleaved memory would seem to be on one node. */
	addr += PFN_PHYS(hash_long(addr, PMD_SHIFT - PAGE_SHIFT));
	addr = clamp(addr & PAGE_MASK, vma->vm_start, vma->vm_end - PAGE_SIZE);

	folio = folio_walk_start(&walk, vma, addr, 0);
	if (!folio)
		return NUMA_NO_NODE;

	nid = folio_nid(folio);
	folio_walk_end(&walk, vma);
	return nid;
}
