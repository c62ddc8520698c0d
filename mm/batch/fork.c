// SPDX-License-Identifier: GPL-2.0-only
/*
 * Share a run of anonymous folios with a child.
 *
 * This is a twin of copy_present_ptes(), without the tests whose outcome is the
 * same for the whole VMA. It stops at anything else, and so cannot fail.
 */
#include <linux/mm.h>
#include <linux/rmap.h>

#include "fork.h"

/* The caller looks for others who want the CPU or the locks only between runs. */
#define MAX_RUN		256UL

/* A shorter run costs more than it saves. After one, so many PTEs are copied singly. */
#define MIN_RUN		6
#define PAUSE		128

/* Take the child's reference and mapping, if it is small, anonymous and need not be copied. */
static __always_inline bool share_folio(struct folio *folio, bool mm_has_pins)
{
	unsigned long flags = flags_of(folio);

	if (flags & BIT(PG_head) || !folio_test_anon(folio))
		return false;

	__folio_rmap_sanity_checks(folio, &folio->page, 1, PGTABLE_LEVEL_PTE);
	folio_get(folio);
	if (!(flags & BIT(PG_anon_exclusive))) {
		atomic_inc(&folio->_mapcount);
		return true;
	}

	/*
	 * GUP-fast pins in the counter that has just been raised. Either its pin came first
	 * and shows here, or it came second and GUP-fast sees that write_protect_seq is odd.
	 */
	if (mm_has_pins && folio_maybe_dma_pinned(folio)) {
		folio_ref_dec(folio);
		return false;
	}

	/*
	 * Whoever else maps or unmaps an exclusive page does so under the lock of its PTE. The
	 * atomic_inc() that the store replaces orders nothing, so no barrier is lost.
	 */
	VM_WARN_ON_FOLIO(folio_mapcount(folio) != 1, folio);
	ClearPageAnonExclusive(&folio->page);
	atomic_set(&folio->_mapcount, 1);
	return true;
}

/* Returns the entry, as it is afterwards unless the hardware has just changed it. */
static __always_inline pte_t write_protect(struct mm_struct *mm, unsigned long addr, pte_t *ptep,
					   pte_t pte)
{
	/*
	 * The hardware has no bit left to set and software needs the table's lock, so a plain
	 * store loses none. The fork's TLB flush orders it before the child runs.
	 */
	if (IS_ENABLED(CONFIG_ARCH_HAS_PLAIN_WRPROTECT) && pte_dirty(pte) && pte_young(pte))
		set_ptes(mm, addr, ptep, pte_wrprotect(pte), 1);
	else
		wrprotect_ptes(mm, addr, ptep, 1);
	return pte_wrprotect(pte);
}

/* Returns how many PTEs it has copied. It stops at any that maps no small anonymous folio. */
static __always_inline unsigned long copy_small(struct mm_struct *dst_mm,
						struct vm_area_struct *src_vma, pte_t *dst_ptep,
						pte_t *src_ptep, unsigned long addr,
						unsigned long max_nr, const bool mm_has_pins)
{
	unsigned long nr = 0;

	do {
		unsigned long at = addr + nr * PAGE_SIZE;
		pte_t pte = ptep_get(src_ptep + nr);
		struct page *page = likely(pte_present(pte)) ? plain_page(src_vma, at, pte) : NULL;

		if (unlikely(!page || points_to_head(page) ||
			     !share_folio((struct folio *)page, mm_has_pins)))
			break;

		if (likely(pte_write(pte)))
			pte = write_protect(src_vma->vm_mm, at, src_ptep + nr, pte);
		set_ptes(dst_mm, at, dst_ptep + nr, pte_mkold(pte_clear_uffd(pte)), 1);
	} while (++nr < max_nr);

	return nr;
}

/* In a function of its own, the loop has all the registers. */
static noinline unsigned long copy_small_run(struct mm_struct *dst_mm,
					     struct vm_area_struct *src_vma, pte_t *dst_ptep,
					     pte_t *src_ptep, unsigned long addr,
					     unsigned long max_nr)
{
	/* After the caller's barrier, write_protect_seq turns back a first pin that this misses. */
	if (mm_flags_test(MMF_HAS_PINNED, src_vma->vm_mm))
		return copy_small(dst_mm, src_vma, dst_ptep, src_ptep, addr, max_nr, true);

	return copy_small(dst_mm, src_vma, dst_ptep, src_ptep, addr, max_nr, false);
}

/* Returns how many PTEs of one large folio it has copied, or 0 if that may be pinned. */
static unsigned long copy_large(struct vm_area_struct *dst_vma, struct vm_area_struct *src_vma,
				pte_t *dst_ptep, pte_t *src_ptep, pte_t pte, unsigned long addr,
				unsigned long max_nr, struct page *page)
{
	struct folio *folio = page_folio(page);
	fpb_t flags = FPB_MERGE_WRITE | FPB_RESPECT_DIRTY;
	unsigned int nr;

	if (vma_soft_dirty_enabled(src_vma))
		flags |= FPB_RESPECT_SOFT_DIRTY;

	nr = folio_pte_batch_flags(folio, src_vma, src_ptep, &pte, max_nr, flags);
	folio_ref_add(folio, nr);
	if (folio_try_dup_anon_rmap_ptes(folio, page, nr, dst_vma, src_vma)) {
		folio_ref_sub(folio, nr);
		return 0;
	}

	if (pte_write(pte)) {
		wrprotect_ptes(src_vma->vm_mm, addr, src_ptep, nr);
		pte = pte_wrprotect(pte);
	}
	set_ptes(dst_vma->vm_mm, addr, dst_ptep, pte_mkold(pte_clear_uffd(pte)), nr);
	return nr;
}

/**
 * copy_ptes_batched - copy PTEs for as long as they are none or map anonymous folios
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
	const unsigned long max_nr = PHYS_PFN(end - addr), limit = min(max_nr, MAX_RUN);
	unsigned long done = 0, nr;

	VM_WARN_ON_ONCE(!(raw_read_seqcount(&src_vma->vm_mm->write_protect_seq) & 1));

	/*
	 * Order the write to write_protect_seq before the reads of MMF_HAS_PINNED. GUP-fast
	 * sets the flag and reads the sequence, with the barrier of try_grab_folio_fast() between.
	 */
	smp_mb__after_spinlock();
	prefetch_scattered(src_ptep, addr, max_nr);

	do {
		unsigned long at = addr + done * PAGE_SIZE;
		pte_t pte = ptep_get(src_ptep + done);
		struct page *page;

		if (pte_none(pte)) {
			nr = 1;
			continue;
		}

		page = pte_present(pte) ? plain_page(src_vma, at, pte) : NULL;
		if (!page || !PageAnon(page))
			nr = 0;
		else if (PageCompound(page))
			nr = copy_large(dst_vma, src_vma, dst_ptep + done, src_ptep + done, pte, at,
					max_nr - done, page);
		else
			nr = copy_small_run(dst_vma->vm_mm, src_vma, dst_ptep + done,
					    src_ptep + done, at, limit - done);
		rss[MM_ANONPAGES] += nr;
	} while (nr && (done += nr) < limit);

	if (!nr)
		*not_before = addr + PAGE_SIZE * min(done + (done < MIN_RUN ? PAUSE : 1), max_nr);
	count_vm_events(BATCH_FORKED, done);
	return done;
}
