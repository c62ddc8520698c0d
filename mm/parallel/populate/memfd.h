/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Taking the pages of a hugetlb memfd on several CPUs, before they are pinned.
 */
#ifndef __MM_PARALLEL_POPULATE_MEMFD_H
#define __MM_PARALLEL_POPULATE_MEMFD_H

#include <linux/hugetlb.h>
#include <linux/mm_job.h>

void __hugetlb_memfd_parallel(struct file *memfd, loff_t start, loff_t last,
			      unsigned int max_folios);

/* Before memfd_pin_folios(). */
static inline void hugetlb_memfd_parallel(struct file *memfd, loff_t start, loff_t last,
					  unsigned int max_folios)
{
	if (is_file_hugepages(memfd) && populate_is_large(((last - start) >> PAGE_SHIFT) + 1))
		__hugetlb_memfd_parallel(memfd, start, last, max_folios);
}

#endif /* __MM_PARALLEL_POPULATE_MEMFD_H */
