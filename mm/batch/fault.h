/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Faulting in and following the pages of a page table together.
 */
#ifndef __MM_BATCH_FAULT_H
#define __MM_BATCH_FAULT_H

#include <linux/shmem_fs.h>

#include "alloc.h"

/* A shorter call is not worth looking at the page table twice. */
#define GUP_BATCH_MIN_PAGES	8

/*
 * A single read fault on a file also maps what is cached in an aligned window of this
 * size. So a batch leaves one such fault in a window that it fills only in part.
 */
#define FAULT_AROUND_SIZE	SZ_64K

#define VM_NOT_BATCHED		(VM_SPECIAL | VM_DROPPABLE | VM_SHADOW_STACK | VM_MTE)

/**
 * struct fault_range - a part of one page table
 * @vma: Its VMA.
 * @pmd: The entry that points to the table, unless that has just gone.
 * @addr: Its first address.
 * @nr: Its number of entries.
 * @flags: The FOLL_ flags.
 * @pages: Where to return the pages, or NULL.
 * @ahead: Nobody has asked for them yet. They are to be writable, but old and clean.
 * @given: They stand for no fault: somebody gives them to the process.
 * @given_prot: The bits of their entries in that case.
 */
struct fault_range {
	struct vm_area_struct *vma;
	pmd_t *pmd;
	unsigned long addr;
	unsigned int nr;
	unsigned int flags;
	struct page **pages;
	bool ahead;
	bool given;
	pgprot_t given_prot;
};

static inline bool is_batched_shmem(struct vm_area_struct *vma)
{
	return batching(SHMEM_ALLOC) && vma->vm_flags & VM_SHARED && vma_is_shmem(vma);
}

#ifdef CONFIG_MMU

static inline bool is_unwritten(struct folio *folio, pte_t pte)
{
	return unlikely(!pte_dirty(pte)) && folio_test_swapbacked(folio) &&
	       !folio_test_dirty(folio);
}

/* GUP-fast has found @pte writable. Not everybody marks as dirty what they pin and write to. */
static inline void keep_for_writing(struct folio *folio, pte_t pte)
{
	if (IS_ENABLED(CONFIG_BATCHED_FAULT_AHEAD) && is_unwritten(folio, pte))
		folio_set_dirty(folio);
}

/* Set once pages are filled ahead of a fault. No sysctl clears it, as some may be unused yet. */
extern bool has_filled_ahead;

void __keep_for_reading(struct vm_area_struct *vma, unsigned long addr, pte_t *ptep,
			struct folio *folio);

/* GUP touches the page of @pte. The caller has locked the table. */
static inline void keep_for_reading(struct vm_area_struct *vma, unsigned long addr, pte_t *ptep,
				    struct folio *folio, pte_t pte)
{
	/* It was set before any entry that it concerns. */
	if (IS_ENABLED(CONFIG_BATCHED_FAULT_AHEAD) && data_race(has_filled_ahead) &&
	    is_unwritten(folio, pte) && (!pte_young(pte) || folio_test_anon(folio)))
		__keep_for_reading(vma, addr, ptep, folio);
}

#endif /* CONFIG_MMU */

struct new_folios *fault_in_range(struct fault_range *range);

/* Its steps, for a caller that has other contents for the folios. */
bool may_fault_in(struct fault_range *range);
unsigned int count_empty(pte_t *ptes, unsigned int nr);
struct new_folios *alloc_range_folios(struct fault_range *range, gfp_t zero);
void map_range_folios(struct fault_range *range, struct new_folios *new);
void set_new_folios(struct fault_range *range, struct new_folios *new, pte_t *ptes);

/* For a range whose folios are in the page cache. */
unsigned int map_cached_range(struct fault_range *range);
void count_faults(struct mm_struct *mm, unsigned int nr);

unsigned int gup_batch(struct vm_area_struct *vma, unsigned long addr, unsigned long nr_pages,
		       unsigned int flags, struct page **pages, unsigned long *not_before);

#endif /* __MM_BATCH_FAULT_H */
