// SPDX-License-Identifier: GPL-2.0-only
/*
 * Find the page tables of a sparse range, without a lock on any.
 */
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
