/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Faulting in and following the pages of a page table together.
 */
#ifndef __MM_BATCH_FAULT_H
#define __MM_BATCH_FAULT_H

#include "alloc.h"

/* A shorter call is not worth looking at the page table twice. */
#define GUP_BATCH_MIN_PAGES	8

/**
 * struct fault_range - a part of one page table
 * @vma: Its VMA.
 * @pmd: The entry that points to the table, unless that has just gone.
 * @addr: Its first address.
 * @nr: Its number of entries.
 * @flags: The FOLL_ flags.
 * @pages: Where to return the pages, or NULL.
 * @ahead: Nobody has asked for them yet. They are to be writable, but old and clean.
 */
struct fault_range {
	struct vm_area_struct *vma;
	pmd_t *pmd;
	unsigned long addr;
	unsigned int nr;
	unsigned int flags;
	struct page **pages;
	bool ahead;
};

struct new_folios *fault_in_range(struct fault_range *range);

/* Its steps, for a caller that has other contents for the folios. */
bool may_fault_in(struct fault_range *range);
struct new_folios *alloc_anon_folios(struct fault_range *range, gfp_t zero);
void set_new_folios(struct fault_range *range, struct new_folios *new, pte_t *ptes);

unsigned int gup_batch(struct vm_area_struct *vma, unsigned long addr, unsigned long nr_pages,
		       unsigned int flags, struct page **pages, unsigned long *not_before);

#endif /* __MM_BATCH_FAULT_H */
