/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Preallocating a hugetlbfs file on several CPUs.
 */
#ifndef _LINUX_HUGETLB_FALLOCATE_H
#define _LINUX_HUGETLB_FALLOCATE_H

#include <linux/mm.h>

struct folio *hugetlbfs_falloc_get(struct vm_area_struct *vma, pgoff_t index);
int hugetlbfs_falloc_add(struct vm_area_struct *vma, pgoff_t index, struct folio *folio);

#ifdef CONFIG_PARALLEL_FALLOCATE
int hugetlb_fallocate_parallel(struct vm_area_struct *vma, pgoff_t *index, pgoff_t end);
#else
static inline int hugetlb_fallocate_parallel(struct vm_area_struct *vma, pgoff_t *index,
					     pgoff_t end)
{
	return 0;
}
#endif

#endif /* _LINUX_HUGETLB_FALLOCATE_H */
