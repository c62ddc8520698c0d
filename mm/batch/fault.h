/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Faulting in and following the pages of a page table together.
 */
#ifndef __MM_BATCH_FAULT_H
#define __MM_BATCH_FAULT_H

#include <linux/mm.h>

/* A shorter call is not worth looking at the page table twice. */
#define GUP_BATCH_MIN_PAGES	8

unsigned int gup_batch(struct vm_area_struct *vma, unsigned long addr, unsigned long nr_pages,
		       unsigned int flags, struct page **pages, unsigned long *not_before);

#endif /* __MM_BATCH_FAULT_H */
