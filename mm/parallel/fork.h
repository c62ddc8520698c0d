/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Copying the page tables of a large fork on several CPUs.
 */
#ifndef __MM_PARALLEL_FORK_H
#define __MM_PARALLEL_FORK_H

#include <linux/mm.h>
#include <linux/mm_job.h>

struct fork_copy;

pmd_t *walk_to_pmd(struct mm_struct *mm, unsigned long addr);
int copy_p4d_range(struct vm_area_struct *dst_vma, struct vm_area_struct *src_vma, pgd_t *dst_pgd,
		   pgd_t *src_pgd, unsigned long addr, unsigned long end);
int copy_pte_range(struct vm_area_struct *dst_vma, struct vm_area_struct *src_vma, pmd_t *dst_pmd,
		   pmd_t *src_pmd, unsigned long addr, unsigned long end, unsigned long *stopped);
struct fork_copy *__fork_copy_begin(struct mm_struct *dst_mm, struct mm_struct *src_mm);
int fork_copy_add(struct fork_copy *copy, struct vm_area_struct *dst, struct vm_area_struct *src);
int fork_copy_finish(struct fork_copy *copy);

/* Returns what to kvfree() in the end, or NULL if each VMA is for copy_page_range(). */
static __always_inline struct fork_copy *fork_copy_begin(struct mm_struct *dst_mm,
							 struct mm_struct *src_mm)
{
	if (!mm_job_is_large(MM_JOB_FORK, get_mm_counter(src_mm, MM_ANONPAGES)))
		return NULL;

	return __fork_copy_begin(dst_mm, src_mm);
}

#endif /* __MM_PARALLEL_FORK_H */
