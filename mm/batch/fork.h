/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sharing a run of anonymous folios with a child.
 */
#ifndef __MM_BATCH_FORK_H
#define __MM_BATCH_FORK_H

#include <linux/userfaultfd_k.h>

#include "batch.h"

#ifdef CONFIG_MMU

/* The address from which a fork is to try copy_ptes_batched() in a page table. */
static __always_inline unsigned long copy_is_batched_from(struct vm_area_struct *vma)
{
	return batching(FORK) && vma_is_cow_mapping(vma) &&
	       !userfaultfd_armed(vma) ? 0 : ULONG_MAX;
}

unsigned int copy_ptes_batched(struct vm_area_struct *dst_vma, struct vm_area_struct *src_vma,
			       pte_t *dst_ptep, pte_t *src_ptep, unsigned long addr,
			       unsigned long end, int *rss, unsigned long *not_before);

#endif /* CONFIG_MMU */

#endif /* __MM_BATCH_FORK_H */
