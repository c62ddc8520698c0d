/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The mappings and the page tables that helpers may work on.
 */
#ifndef __MM_PARALLEL_WALK_H
#define __MM_PARALLEL_WALK_H

#include <linux/mm.h>
#include <linux/shmem_fs.h>

#include "../internal.h"

/*
 * Anonymous memory and the plain page cache, but nothing that a driver manages.
 * Must give the same answer for as long as unmap_vmas() runs.
 */
static inline bool vma_suits_helpers(struct vm_area_struct *vma)
{
	if (vma->vm_flags & VM_SPECIAL)
		return false;
	if (vma_is_anonymous(vma))
		return true;
	if (!vma->vm_file || vma_is_dax(vma))
		return false;

	/* SysV shared memory wraps the operations of its shmem file. */
	return vma->vm_ops->map_pages == filemap_map_pages ||
	       shmem_mapping(vma->vm_file->f_mapping);
}

static inline bool is_small_page(pte_t pte)
{
	return pte_present(pte) && !is_zero_pfn(pte_pfn(pte));
}

int vma_sample_node(struct vm_area_struct *vma, unsigned long addr);
pmd_t *mm_next_pmd(struct mm_struct *mm, unsigned long *addr, unsigned long end);

#endif /* __MM_PARALLEL_WALK_H */
