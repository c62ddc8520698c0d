/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a job can count on of a hugetlb pool.
 */
#ifndef __MM_PARALLEL_POPULATE_HUGETLB_H
#define __MM_PARALLEL_POPULATE_HUGETLB_H

#include <linux/mempolicy.h>

unsigned long hugetlb_pages_that_fit(struct inode *inode, struct mempolicy *policy, bool reserved);
long hugetlb_missing_pages(struct vm_area_struct *vma, unsigned long start, unsigned long end,
			   bool cow);

#endif /* __MM_PARALLEL_POPULATE_HUGETLB_H */
