// SPDX-License-Identifier: GPL-2.0-only
/*
 * Make the neighbours of a reused page writable too, if they are no longer shared.
 *
 * A fork write-protects every page, and each then costs a fault even after the child has
 * gone. This does what those faults would, but leaves the entries as old and as clean as
 * they were. It takes no memory.
 */
#include <linux/pgtable.h>

#include "own_write.h"
#include "reuse.h"

/* These cost less than another fault, so a process that writes here and there loses little. */
#define WINDOW_PAGES	16

/* Returns false if a write should find out for itself. */
static bool reuse_entry(struct vm_fault *vmf, pte_t *ptep, unsigned long addr)
{
	struct vm_area_struct *vma = vmf->vma;
	pte_t pte = ptep_get(ptep);
	struct folio *folio;
	struct page *page;

	if (!pte_present(pte) || pte_write(pte) || pte_protnone(pte) || ptep == vmf->pte)
		return false;

	page = plain_page(vma, addr, pte);
	if (!page)
		return false;

	folio = page_folio(page);
	if (!is_plain_anon(folio))
		return false;

	if (!PageAnonExclusive(page)) {
		if (!wp_can_reuse_anon_folio(folio, vma))
			return false;
		SetPageAnonExclusive(page);
	}

	if (ptep_set_access_flags(vma, addr, ptep, pte_mkwrite(pte, vma), 1))
		update_mmu_cache_range(vmf, vma, addr, ptep, 1);
	return true;
}

/* Of the aligned block of this size that has the fault. Returns how many are now writable. */
static unsigned int reuse_block(struct vm_fault *vmf, unsigned long size)
{
	unsigned long addr = max(ALIGN_DOWN(vmf->address, size), vmf->vma->vm_start);
	unsigned long end = min(ALIGN_DOWN(vmf->address, size) + size, vmf->vma->vm_end);
	pte_t *ptep = vmf->pte - PHYS_PFN(vmf->address - addr);
	unsigned int nr = 0;

	prefetch_scattered(ptep, addr, PHYS_PFN(end - addr));
	for (; addr != end; addr += PAGE_SIZE)
		nr += reuse_entry(vmf, ptep++, addr);

	count_vm_events(BATCH_REUSED, nr);
	return nr;
}

/**
 * reuse_around - take back write access to the pages around one that is being reused
 * @vmf: The fault. Its page table is locked.
 */
void reuse_around(struct vm_fault *vmf)
{
	struct vm_area_struct *vma = vmf->vma;
	unsigned int index = pte_index(vmf->address);

	if (!fault_is_own_write(vmf) || writes_are_tracked(vma) ||
	    (vma->vm_flags & (VM_WRITE | VM_SHADOW_STACK | VM_SPECIAL)) != VM_WRITE)
		return;

	/* If the next window is in use too, so will the rest of the table be. */
	if (reuse_block(vmf, WINDOW_PAGES * PAGE_SIZE) >= WINDOW_PAGES / 2 &&
	    entry_is_writable(vmf->pte - index + (index ^ WINDOW_PAGES)))
		reuse_block(vmf, min_t(unsigned long, PMD_SIZE, PREFETCH_MAX_PAGES * PAGE_SIZE));
}
