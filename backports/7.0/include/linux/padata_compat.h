/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What batching and mm's jobs use of Linux 7.3, in the terms of Linux 7.0.
 * Included at the end of mm/internal.h.
 */
#ifndef _LINUX_PADATA_COMPAT_H
#define _LINUX_PADATA_COMPAT_H

#define compound_info			compound_head
#define PAGEBLOCK_MIGRATETYPE_MASK	MIGRATETYPE_AND_ISO_MASK
#define PAGEBLOCK_ISO_MASK		0
#define lruvec_unlock_irqrestore	unlock_page_lruvec_irqrestore
#define pte_clear_uffd			pte_clear_uffd_wp
#define pte_mkuffd			pte_mkuffd_wp
#define vma_is_cow_mapping(vma)		is_cow_mapping((vma)->vm_flags)
#define alloc_flags_cma(gfp)		gfp_to_alloc_flags_cma(gfp, 0)

/* It is enough only on SMP. */
#define pcp_trylock_smp(zone) \
	pcpu_spin_trylock(struct per_cpu_pages, lock, (zone)->per_cpu_pageset)

/* This takes fewer arguments here. */
#define post_alloc_hook(page, order, gfp, ...)	post_alloc_hook(page, order, gfp)

#endif
