/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What batching and padata's jobs use of Linux 7.3, in the terms of Linux 6.12.
 * Included by kernel/padata_mt/control.h, and at the end of mm/internal.h.
 */
#ifndef _LINUX_PADATA_COMPAT_H
#define _LINUX_PADATA_COMPAT_H

#include <linux/sysctl.h>

#define SYSCTL_USER_TO_KERN(dir)	(dir)

/* The table is only read. */
#define __register_sysctl_init(path, table, ...) \
	__register_sysctl_init(path, (struct ctl_table *)(table), __VA_ARGS__)
#define register_sysctl_sz(path, table, size) \
	register_sysctl_sz(path, (struct ctl_table *)(table), size)
#ifndef CONFIG_SYSCTL
#define register_sysctl_init(path, table) register_sysctl_init(path, (struct ctl_table *)(table))
#endif

#endif

#if defined(_KERNEL_PADATA_MT_CONTROL_H) && !defined(_LINUX_PADATA_COMPAT_MT)
#define _LINUX_PADATA_COMPAT_MT

#include <linux/hrtimer.h>

#ifdef CONFIG_X86_CPU_RESCTRL
#include <asm/resctrl.h>
#define CONFIG_RESCTRL_FS		1
#endif

#define HK_TYPE_KERNEL_NOISE		HK_TYPE_TICK
#define system_dfl_wq			system_unbound_wq

/* KUnit does not give a generator of parameters the test here. */
#define edge_gen_params(test, ...)	edge_gen_params(__VA_ARGS__)
#define kthread_run_worker		kthread_create_worker
#define cpumask_next_wrap(cpu, cpus) \
	find_next_bit_wrap(cpumask_bits(cpus), nr_cpu_ids, (cpu) + 1)
#define hrtimer_setup(timer, fn, clock, mode) \
	(hrtimer_init(timer, clock, mode), (timer)->function = (fn))

#endif

#if defined(__MM_INTERNAL_H) && !defined(_LINUX_PADATA_COMPAT_MM)
#define _LINUX_PADATA_COMPAT_MM

#define compound_info			compound_head
#define PAGEBLOCK_MIGRATETYPE_MASK	MIGRATETYPE_MASK
#define PAGEBLOCK_ISO_MASK		0
#define PGTABLE_LEVEL_PTE		RMAP_LEVEL_PTE
#define TVA_PAGEFAULT			(TVA_IN_PF | TVA_ENFORCE_SYSFS)
#define FOLIO_MAPPING_ANON		PAGE_MAPPING_ANON
#define FOLIO_MAPPING_FLAGS		PAGE_MAPPING_FLAGS
#define MMF_DISABLE_THP_COMPLETELY	MMF_DISABLE_THP
#define MMF_DISABLE_THP_EXCEPT_ADVISED	MMF_DISABLE_THP
#define SHMEM_F_MAPPING_FROZEN		0
#define inode_lru_list_add		inode_add_lru
#define clear_ptes(...)			clear_full_ptes(__VA_ARGS__, false)
#define lruvec_unlock_irqrestore	unlock_page_lruvec_irqrestore
#define pte_clear_uffd			pte_clear_uffd_wp
#define pte_mkuffd			pte_mkuffd_wp
#define folio_large_order		folio_order
#define folio_mk_pte(folio, prot)	mk_pte(&(folio)->page, prot)
#define mm_flags_test(flag, mm)		test_bit(flag, &(mm)->flags)
#define vma_is_cow_mapping(vma)		is_cow_mapping((vma)->vm_flags)
#define alloc_flags_cma(gfp)		gfp_to_alloc_flags_cma(gfp, 0)
#define unrolled_count(n)		_Pragma(__stringify(GCC unroll n))
#define unrolled_full			unrolled_count(4)

#ifndef CONFIG_MEMCG
#define folio_memcg_charged(folio)	false
#endif

#define get_pfnblock_bitmap_bitidx(page, pfn, word, bit) ({			\
	*(bit) = pfn_to_bitidx(page, pfn);					\
	*(word) = get_pageblock_bitmap(page, pfn) + *(bit) / BITS_PER_LONG;	\
	*(bit) %= BITS_PER_LONG;						\
})

/* Freeing does not revive kswapd here. */
#define kswapd_test_hopeless(pgdat)	false
#define kswapd_clear_hopeless(...)	((void)0)

/* With move_charge_at_immigrate, another task can change the memcg of a mapped folio. */
#ifdef CONFIG_MEMCG_V1
#define charges_can_move()		(!cgroup_subsys_on_dfl(memory_cgrp_subsys))
#else
#define charges_can_move()		false
#endif

/* It is enough only on SMP. */
#define pcp_trylock_smp(zone) \
	pcpu_spin_trylock(struct per_cpu_pages, lock, (zone)->per_cpu_pageset)

/* These take fewer arguments here. */
#define post_alloc_hook(page, order, gfp, ...)	post_alloc_hook(page, order, gfp)
#define init_pageblock_migratetype(page, type, ...) set_pageblock_migratetype(page, type)
#define deferred_init_memmap_chunk(start, end, zone, ...) \
	deferred_init_memmap_chunk(start, end, zone)
#define memmap_init_range(nr, nid, zone, pfn, end, context, altmap, type, ...) \
	memmap_init_range(nr, nid, zone, pfn, end, context, altmap, type)
#define memmap_init_online(...)		memmap_init_added(__VA_ARGS__, false)

DEFINE_LOCK_GUARD_0(pagefault, pagefault_disable(), pagefault_enable())

/* It is static in the stock kernel. */
void shmem_recalc_inode(struct inode *inode, long alloced, long swapped);

/* The arguments of unmap_vmas(). */
struct unmap_desc {
	struct ma_state *mas;
	struct vm_area_struct *first;
	unsigned long vma_start;
	unsigned long vma_end;
	unsigned long tree_end;
};

#endif
