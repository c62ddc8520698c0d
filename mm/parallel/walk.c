// SPDX-License-Identifier: GPL-2.0-only
/*
 * Find the page tables of a sparse range, and the node of its pages, without a lock on any.
 */
#include <linux/hash.h>
#include <linux/memory_hotplug.h>

#include "walk.h"

/* Advance *@addr to the first populated PMD entry below @end, and return that. */
pmd_t *mm_next_pmd(struct mm_struct *mm, unsigned long *addr, unsigned long end)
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

static struct page *sample_page(struct mm_struct *mm, unsigned long addr)
{
	pmd_t *pmd = mm_next_pmd(mm, &addr, addr + PAGE_SIZE), pmdval;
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

/* The node of a page of @vma near @addr, or NUMA_NO_NODE if it looks where there is none. */
int vma_sample_node(struct vm_area_struct *vma, unsigned long addr)
{
	struct page *page;

	/* Were it always the first, interleaved memory would seem to be on one node. */
	addr += PFN_PHYS(hash_long(addr, PMD_SHIFT - PAGE_SHIFT));
	addr = clamp(addr & PAGE_MASK, vma->vm_start, vma->vm_end - PAGE_SIZE);

	page = sample_page(vma->vm_mm, addr);
	return page ? page_to_nid(page) : NUMA_NO_NODE;
}
