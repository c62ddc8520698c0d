// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copy a run of small anonymous folios that a fork has left shared, before they are written.
 *
 * The steps are those of wp_page_copy(), with the new folios of a batch and one TLB
 * flush. The table stays locked throughout, so the old folios need no reference, and
 * nobody can reuse one and write to it.
 */
#include <linux/highmem.h>
#include <linux/hugetlb.h>
#include <linux/oom.h>
#include <linux/rmap.h>
#include <asm/tlbflush.h>

#include "copy.h"
#include "fault.h"
#include "own_write.h"

/* The folio of an entry, if a write would do nothing but copy it. */
static __always_inline struct folio *folio_to_copy(struct vm_area_struct *vma, unsigned long addr,
						   pte_t pte)
{
	struct page *page = NULL;
	struct folio *folio;

	if (pte_present(pte) && !pte_protnone(pte) && !pte_write(pte))
		page = plain_page(vma, addr, pte);
	if (!page || points_to_head(page))
		return NULL;

	folio = (struct folio *)page;
	return !(flags_of(folio) & (BIT(PG_head) | __PG_HWPOISON)) && is_plain_anon(folio) &&
	       atomic_read(&folio->_mapcount) > 0 ? folio : NULL;
}

/* Gives up the new folios from the first on whose entry is of no use. */
static void copy_contents(struct fault_range *range, struct new_folios *new, struct folio **old,
			  pte_t *ptes)
{
	for (unsigned int i = 0; i < new->nr; i++) {
		unsigned long addr = range->addr + i * PAGE_SIZE;

		old[i] = folio_to_copy(range->vma, addr, ptep_get(ptes + i));
		if (!old[i] ||
		    copy_mc_user_highpage(&new->folios[i]->page, &old[i]->page, addr, range->vma))
			new->nr = i;
	}
}

static void replace_folios(struct fault_range *range, struct new_folios *new, struct folio **old,
			   pte_t *ptes)
{
	struct vm_area_struct *vma = range->vma;

	/* The old entries must be out of every TLB before anybody can write to either page. */
	clear_ptes(vma->vm_mm, range->addr, ptes, new->nr);
	flush_tlb_range(vma, range->addr, range->addr + new->nr * PAGE_SIZE);

	set_new_folios(range, new, ptes);
	add_mm_counter(vma->vm_mm, MM_ANONPAGES, -(long)new->nr);

	for (unsigned int i = 0; i < new->nr; i++) {
		folio_remove_rmap_pte(old[i], &old[i]->page, vma);
		folio_put(old[i]);
	}
}

/*
 * A copy that is never written cannot be taken back. So make none under a limit, which it
 * might help to reach, nor unless the machine could hold a copy of the whole process.
 */
static bool copies_are_harmless(struct mm_struct *mm)
{
	return memcg_room(mm) > PAGE_COUNTER_MAX / 2 &&
	       global_zone_page_state(NR_FREE_PAGES) + global_node_page_state(NR_INACTIVE_FILE) >
	       get_mm_counter(mm, MM_ANONPAGES);
}

static bool starts_with_shared(struct fault_range *range)
{
	spinlock_t *ptl;	/* That of the table. */
	pte_t *ptep = pte_offset_map_lock(range->vma->vm_mm, range->pmd, range->addr, &ptl);
	bool shared = ptep && folio_to_copy(range->vma, range->addr, ptep_get(ptep));

	if (ptep)
		pte_unmap_unlock(ptep, ptl);
	return shared;
}

/**
 * copy_range_ahead - give a process its own copies of a leading part of a range
 * @range: Nobody tracks its writes, and its mm has no notifiers.
 *
 * Return: The number of pages that are copied.
 */
unsigned int copy_range_ahead(struct fault_range *range)
{
	struct folio **old __free(kfree) = NULL;
	struct mm_struct *mm = range->vma->vm_mm;
	struct new_folios *new;
	spinlock_t *ptl;	/* That of the table. */
	pte_t *ptes;

	if (!vma_is_anonymous(range->vma) || !may_fault_in(range) || !copies_are_harmless(mm) ||
	    !starts_with_shared(range))
		return 0;

	old = kmalloc_objs(*old, range->nr, GFP_NOWAIT);
	new = old ? alloc_range_folios(range, __GFP_SKIP_ZERO) : NULL;
	if (!new)
		return 0;

	ptes = pte_offset_map_lock(mm, range->pmd, range->addr, &ptl);
	if (!ptes || check_stable_address_space(mm))
		new->nr = 0;

	copy_contents(range, new, old, ptes);
	new_folios_charge(new, mm);
	if (new->nr)
		replace_folios(range, new, old, ptes);

	if (ptes)
		pte_unmap_unlock(ptes, ptl);
	return new_folios_done(new, BATCH_COPIED_AHEAD);
}
