/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What batching and padata's jobs use of Linux 7.3, in the terms of Linux 6.18.
 * Included by kernel/padata_mt/control.h, and at the end of mm/internal.h.
 */
#ifndef _LINUX_PADATA_COMPAT_H
#define _LINUX_PADATA_COMPAT_H

#include <linux/slab.h>

#define SYSCTL_USER_TO_KERN(dir)	(dir)

#ifndef kmalloc_obj
#define kmalloc_obj(obj, gfp)		kmalloc(sizeof(obj), gfp)
#define kmalloc_objs(obj, nr, gfp)	kmalloc_array(nr, sizeof(obj), gfp)
#define kvmalloc_objs(obj, nr, gfp)	kvmalloc_array(nr, sizeof(obj), gfp)
#define kzalloc_objs(obj, nr, gfp)	kcalloc(nr, sizeof(obj), gfp)
#define kvzalloc_objs(obj, nr)		kvcalloc(nr, sizeof(obj), GFP_KERNEL)
#endif
#ifndef kzalloc_flex
#define kmalloc_flex(obj, array, nr, gfp) kmalloc(struct_size_t(typeof(obj), array, nr), gfp)
#define kzalloc_flex(obj, array, nr, gfp) kzalloc(struct_size_t(typeof(obj), array, nr), gfp)
#endif

#endif

#if defined(__MM_INTERNAL_H) && !defined(_LINUX_PADATA_COMPAT_MM)
#define _LINUX_PADATA_COMPAT_MM

#define compound_info			compound_head
#define PAGEBLOCK_MIGRATETYPE_MASK	MIGRATETYPE_AND_ISO_MASK
#define PAGEBLOCK_ISO_MASK		0
#define SHMEM_F_MAPPING_FROZEN		0
#define inode_lru_list_add		inode_add_lru
#define lruvec_unlock_irqrestore	unlock_page_lruvec_irqrestore
#define pte_clear_uffd			pte_clear_uffd_wp
#define pte_mkuffd			pte_mkuffd_wp
#define vma_is_cow_mapping(vma)		is_cow_mapping((vma)->vm_flags)
#define alloc_flags_cma(gfp)		gfp_to_alloc_flags_cma(gfp, 0)

#define kswapd_test_hopeless(pgdat) (atomic_read(&(pgdat)->kswapd_failures) >= MAX_RECLAIM_RETRIES)
#define kswapd_clear_hopeless(pgdat, ...) atomic_set(&(pgdat)->kswapd_failures, 0)

/* It is enough only on SMP. */
#define pcp_trylock_smp(zone) \
	pcpu_spin_trylock(struct per_cpu_pages, lock, (zone)->per_cpu_pageset)

/* These take fewer arguments here. */
#define post_alloc_hook(page, order, gfp, ...)	post_alloc_hook(page, order, gfp)
#define deferred_init_memmap_chunk(start, end, zone, ...) \
	deferred_init_memmap_chunk(start, end, zone)

/* It is static in the stock kernel. */
bool shmem_recalc_inode(struct inode *inode, long alloced, long swapped);

/* The arguments of unmap_vmas(). */
struct unmap_desc {
	struct ma_state *mas;
	struct vm_area_struct *first;
	unsigned long vma_start;
	unsigned long vma_end;
	unsigned long tree_end;
};

#endif
