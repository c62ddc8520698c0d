// SPDX-License-Identifier: GPL-2.0-only
/*
 * A quick look at what an unmap is about to zap: how much memory, and where.
 *
 * The unmapping task's lock keeps the VMAs and the tables down to the PMDs in
 * place. Their entries can change at any time, and whatever is learnt from those
 * is only a hint.
 */
#include <linux/hash.h>
#include <linux/memory_hotplug.h>
#include <linux/mm.h>

#include "unmap_survey.h"

/* One PTE in this many is read. A prime, so as not to fall in step with data. */
#define SAMPLE_STRIDE		61

/* A huge page is freed this many times faster than as many small ones. */
#define HUGE_PAGE_DISCOUNT	8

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

static void survey_pmd(struct unmap_survey *survey, struct vm_area_struct *vma,
		       pmd_t *pmd, unsigned long addr, unsigned long end)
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
		/* Zapping a file's pages does not free them. */
		if (!vma_is_anonymous(vma))
			continue;

		before = i ? ptep_get_lockless(ptes + i - 1) : pte;
		if (!is_small_page(before) || abs_diff(pte_pfn(pte), pte_pfn(before)) > 1)
			survey->scattered += span;
	}

	pte_unmap(ptes);
}

/* Estimate the work that could be done in parallel, stopping at @enough. */
void unmap_survey(struct unmap_survey *survey, const struct unmap_vmas *vmas,
		  unsigned long enough)
{
	*survey = (struct unmap_survey) {};

	for (unsigned int i = 0; i < vmas->nr; i++) {
		struct vm_area_struct *vma = vmas->vma[i];
		unsigned long addr = max(vma->vm_start, vmas->start);
		unsigned long end = min(vma->vm_end, vmas->end);
		pmd_t *pmd;

		while ((pmd = next_pmd(vma->vm_mm, &addr, end))) {
			unsigned long next = pmd_addr_end(addr, end);

			survey_pmd(survey, vma, pmd, addr, next);
			if (survey->work >= enough)
				return;

			addr = next;
			cond_resched();
		}
	}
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

static struct page *sample_page(struct mm_struct *mm, unsigned long addr)
{
	pmd_t *pmd = next_pmd(mm, &addr, addr + PAGE_SIZE), pmdval;
	pte_t *ptep, pte;

	if (!pmd)
		return NULL;

	pmdval = pmdp_get_lockless(pmd);
	if (pmd_trans_huge(pmdval))
		return is_huge_zero_pmd(pmdval) ? NULL : pfn_to_online_page(pmd_pfn(pmdval));

	ptep = pte_offset_map(pmd, addr);
	if (!ptep)
		return NULL;

	pte = ptep_get_lockless(ptep);
	pte_unmap(ptep);
	return is_small_page(pte) ? pfn_to_online_page(pte_pfn(pte)) : NULL;
}

/* The node of a page near @addr, which is in one of the VMAs or before it. */
int unmap_sample_node(const struct unmap_vmas *vmas, unsigned long addr)
{
	struct vm_area_struct *vma = vmas->vma[unmap_vmas_find(vmas, addr)];
	struct page *page;

	/* Were it always the first, interleaved memory would seem to be on one node. */
	addr += PFN_PHYS(hash_long(addr, PMD_SHIFT - PAGE_SHIFT));
	addr = clamp(addr & PAGE_MASK, vma->vm_start, vma->vm_end - PAGE_SIZE);

	page = sample_page(vmas->mm, addr);
	return page ? page_to_nid(page) : NUMA_NO_NODE;
}
