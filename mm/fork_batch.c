// SPDX-License-Identifier: GPL-2.0-only
/*
 * Share a run of small anonymous folios with a child.
 *
 * This is a twin of copy_present_ptes(), without the tests whose outcome is the
 * same for the whole VMA. It stops at anything else, and so cannot fail.
 */
#include <linux/mm.h>
#include <linux/rmap.h>

#include "batch.h"

/* The caller looks for others who want the CPU or the locks only between runs. */
#define MAX_RUN		256UL

/* A shorter run costs more than it saves. After one, so many PTEs are copied singly. */
#define MIN_RUN		3
#define PAUSE		128

/* Take the child's reference and mapping. Returns false if the folio must be copied. */
static __always_inline bool share_folio(struct folio *folio, bool mm_has_pins)
{
	bool exclusive = small_folio_is_exclusive(folio);

	__folio_rmap_sanity_checks(folio, &folio->page, 1, PGTABLE_LEVEL_PTE);
	if (exclusive && mm_has_pins && folio_maybe_dma_pinned(folio))
		return false;

	folio_get(folio);
	if (exclusive)
		ClearPageAnonExclusive(&folio->page);

	/* Whoever else maps or unmaps an exclusive page does so under the lock of its PTE. */
	if (exclusive && !atomic_read(&folio->_mapcount))
		atomic_set(&folio->_mapcount, 1);
	else
		atomic_inc(&folio->_mapcount);
	return true;
}

/* Returns the entry, as it is afterwards unless the hardware has just changed it. */
static __always_inline pte_t write_protect(struct mm_struct *mm, unsigned long addr, pte_t *ptep,
					   pte_t pte)
{
	/* The hardware has no bit left to set, so a plain store loses none. */
	if (IS_ENABLED(CONFIG_ARCH_HAS_PLAIN_WRPROTECT) && pte_dirty(pte) && pte_young(pte))
		set_ptes(mm, addr, ptep, pte_wrprotect(pte), 1);
	else
		wrprotect_ptes(mm, addr, ptep, 1);
	return pte_wrprotect(pte);
}

/**
 * copy_ptes_batched - copy PTEs for as long as they are none or map small anonymous folios
 * @dst_vma: The child's VMA.
 * @src_vma: The parent's, for which copy_is_batched_from() allows it.
 * @dst_ptep: The child's first PTE. Its page table is locked.
 * @src_ptep: The parent's, likewise.
 * @addr: The address of the first.
 * @end: The end of the range, within that table.
 * @rss: The caller's pending changes to the child's counters.
 * @not_before: Set to the address before which another call is of no use.
 *
 * Return: The number of PTEs that are done. If that is 0, @not_before is above @addr.
 */
unsigned int copy_ptes_batched(struct vm_area_struct *dst_vma, struct vm_area_struct *src_vma,
			       pte_t *dst_ptep, pte_t *src_ptep, unsigned long addr,
			       unsigned long end, int *rss, unsigned long *not_before)
{
	struct mm_struct *dst_mm = dst_vma->vm_mm, *src_mm = src_vma->vm_mm;
	/* A first pin that comes later is one that write_protect_seq turns back. */
	const bool has_pins = mm_flags_test(MMF_HAS_PINNED, src_mm);
	const unsigned long max_nr = min(PHYS_PFN(end - addr), MAX_RUN);
	unsigned long i, nr_none = 0;

	VM_WARN_ON_ONCE(!(raw_read_seqcount(&src_mm->write_protect_seq) & 1));

	for (i = 0; i < max_nr; i++) {
		unsigned long at = addr + i * PAGE_SIZE;
		pte_t pte = ptep_get(src_ptep + i);
		struct page *page;

		if (unlikely(!pte_present(pte))) {
			if (!pte_none(pte))
				break;
			nr_none++;
			continue;
		}

		page = plain_page(src_vma, at, pte);
		if (unlikely(!page || PageCompound(page) || !folio_test_anon((struct folio *)page) ||
			     !share_folio((struct folio *)page, has_pins)))
			break;

		if (pte_write(pte))
			pte = write_protect(src_mm, at, src_ptep + i, pte);
		set_ptes(dst_mm, at, dst_ptep + i, pte_mkold(pte_clear_uffd(pte)), 1);
	}

	if (i < max_nr)
		*not_before = addr + min((i + (i < MIN_RUN ? PAUSE : 1)) * PAGE_SIZE, end - addr);
	rss[MM_ANONPAGES] += i - nr_none;
	return i;
}
