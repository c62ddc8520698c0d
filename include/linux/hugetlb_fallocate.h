/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _LINUX_HUGETLB_FALLOCATE_H
#define _LINUX_HUGETLB_FALLOCATE_H

#include <linux/mm_types.h>

#ifdef CONFIG_PARALLEL_POPULATE
int hugetlb_fallocate_parallel(struct vm_area_struct *vma, pgoff_t *index, pgoff_t end);
#else
static inline int hugetlb_fallocate_parallel(struct vm_area_struct *vma, pgoff_t *index,
					     pgoff_t end)
{
	return 0;
}
#endif

#endif /* _LINUX_HUGETLB_FALLOCATE_H */
