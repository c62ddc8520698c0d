/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Making each page of an unmap or a fork cheap, on one CPU. See
 * Documentation/mm/batching.rst.
 */
#ifndef __MM_BATCH_H
#define __MM_BATCH_H

#include <linux/jump_label.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/mm_inline.h>
#include <linux/rmap.h>
#include <linux/swap.h>
#include <linux/userfaultfd_k.h>

#include "internal.h"

DECLARE_STATIC_KEY_TRUE(batch_pages_key);

/* Is CONFIG_BATCHED_<what> built, and vm.batch_pages on? That can change at any time. */
#define batching(what) \
	(IS_ENABLED(CONFIG_BATCHED_##what) && static_branch_likely(&batch_pages_key))

static inline unsigned long folio_memcg_data(const struct folio *folio)
{
#ifdef CONFIG_MEMCG
	return folio->memcg_data;
#else
	return 0;
#endif
}

static __always_inline unsigned long flags_of(struct folio *folio)
{
	/* As with test_bit(), others may be changing other bits, such as PG_locked. */
	return data_race(folio->flags.f);
}

/* If so, one update of the node, memcg and lruvec statistics can cover both. */
static inline bool folios_share_stats(const struct folio *a, const struct folio *b)
{
	return folio_memcg_data(a) == folio_memcg_data(b) && folio_nid(a) == folio_nid(b);
}

/*
 * Add @nr pages, or take them away, in the counters of the list that @folio is on. The
 * caller holds the lruvec lock, and no entry maps @folio, so its generation is stable.
 */
static inline void lruvec_count_pages(struct lruvec *lruvec, struct folio *folio, long nr)
{
	enum lru_list lru = folio_lru_list(folio);
	int zone = folio_zonenum(folio);

#ifdef CONFIG_LRU_GEN
	int gen = folio_lru_gen(folio);

	if (gen >= 0) {
		long *size = &lruvec->lrugen.nr_pages[gen][folio_is_file_lru(folio)][zone];

		WRITE_ONCE(*size, *size + nr);
		if (lru_gen_is_active(lruvec, gen))
			lru += LRU_ACTIVE;
		__update_lru_size(lruvec, lru, zone, nr);
		return;
	}
#endif
	update_lru_size(lruvec, lru, zone, nr);
}

#ifdef CONFIG_MMU

/* What vm_normal_page() returns, or NULL if that would take more than a look. */
static __always_inline struct page *plain_page(struct vm_area_struct *vma, unsigned long addr,
					       pte_t pte)
{
	if (!IS_ENABLED(CONFIG_ARCH_HAS_PTE_SPECIAL))
		return vm_normal_page(vma, addr, pte);

	return pte_special(pte) || pte_pfn(pte) > highest_memmap_pfn ? NULL : pte_page(pte);
}

int folio_remove_rmap_ptes_nostat(struct folio *folio, struct page *page, int nr_pages,
				  struct vm_area_struct *vma);

/* Does a run begin at @ptep, which maps @folio? For a lone PTE, starting one costs more. */
static inline bool zap_is_batched(struct vm_area_struct *vma, struct folio *folio, pte_t *ptep,
				  unsigned int max_nr)
{
	pte_t next;

	if (!batching(ZAP) || max_nr == 1)
		return false;

	/* Copied pages between those of a file differ in being dirty, also after a fork. */
	next = ptep_get(ptep + 1);
	if (!pte_present(next) || pte_special(next) || pte_dirty(next) != pte_dirty(ptep_get(ptep)))
		return false;

	/* The caller reports a bad mapcount, and leaves userfaultfd markers. */
	return folio_mapcount(folio) > 0 && (vma_is_anonymous(vma) || !userfaultfd_armed(vma));
}

/**
 * struct zapped - what zap_ptes_batched() has done
 * @nr: The number of PTEs, at least one.
 * @force_flush: The TLB must be flushed before the table is unlocked.
 * @force_break: The gather must be flushed before it takes more.
 */
struct zapped {
	int nr;
	bool force_flush;
	bool force_break;
};

struct zapped zap_ptes_batched(struct mmu_gather *tlb, struct vm_area_struct *vma, pte_t *ptep,
			       unsigned int max_nr, unsigned long addr, int *rss);
void flush_rmaps_batched(struct encoded_page **pages, unsigned int nr, struct vm_area_struct *vma);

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

int mem_cgroup_charge_run(struct folio **folios, unsigned int nr, unsigned int stride,
			  struct mm_struct *mm, gfp_t gfp);
void mem_cgroup_uncharge_run(struct obj_cgroup *objcg, int nid, unsigned int nr_folios,
			     unsigned long nr_pages);
void free_zone_folios(struct folio **folios, unsigned int nr);
void release_dead_folios(struct folio **folios, unsigned int nr);
void release_pages_batched(struct encoded_page **pages, unsigned int nr);

extern unsigned int release_bulk_min_pages;

static inline bool release_is_batched(unsigned int nr)
{
	return batching(RELEASE) && nr >= READ_ONCE(release_bulk_min_pages);
}

unsigned int __prepare_tails(struct page *head, unsigned int order);

/* Prepare tail pages for freeing, from the last. Returns how many pages are left. */
static inline unsigned int prepare_tails(struct page *head, unsigned int order)
{
	return batching(RELEASE) && order > 1 ? __prepare_tails(head, order) : 1U << order;
}

void __shmem_truncate_batched(struct address_space *mapping, pgoff_t start, pgoff_t end);

/* The most pages that the range can hold. @end may be ULONG_MAX. */
static inline unsigned long shmem_pages_in(struct address_space *mapping, pgoff_t start,
					   pgoff_t end)
{
	/* Only a hint. */
	return start < end ? min(data_race(mapping->nrpages), end - start) : 0;
}

/* Fewer pages than this are not worth a second pass. */
#define SHMEM_BATCH_MIN_PAGES	16

/* Remove most folios of a range that the caller is about to truncate. */
static inline void shmem_truncate_batched(struct address_space *mapping, pgoff_t start,
					  pgoff_t end)
{
	if (batching(SHMEM_TRUNCATE) &&
	    shmem_pages_in(mapping, start, end) >= SHMEM_BATCH_MIN_PAGES)
		__shmem_truncate_batched(mapping, start, end);
}

#endif /* __MM_BATCH_H */
