/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What all batching shares. Batching makes each page of a run cheap on one CPU, and
 * knows of no other. See Documentation/mm/batching.rst.
 *
 * Where it can, it takes the first folio of a run through the usual function, and
 * makes the others like that one.
 */
#ifndef __MM_BATCH_BATCH_H
#define __MM_BATCH_BATCH_H

#include <linux/jump_label.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/mm_inline.h>
#include <linux/mm_parallel.h>
#include <linux/prefetch.h>

#include "../internal.h"

DECLARE_STATIC_KEY_TRUE(batch_pages_key);
DECLARE_STATIC_KEY_TRUE(fault_ahead_key);
DECLARE_STATIC_KEY_TRUE(reuse_around_key);

/*
 * Is this fast path built, and vm.batch_pages on? That can change at any time.
 *
 * Kbuild rebuilds a file only for the options that it finds spelled out: CONFIG_BATCHED_ZAP,
 * CONFIG_BATCHED_RELEASE, CONFIG_BATCHED_SHMEM_TRUNCATE, CONFIG_BATCHED_UNPIN,
 * CONFIG_BATCHED_FAULT, CONFIG_BATCHED_SHMEM_ALLOC, CONFIG_BATCHED_FORK,
 * CONFIG_BATCHED_FAULT_AHEAD, CONFIG_BATCHED_REUSE, CONFIG_BATCHED_FILL, CONFIG_BATCHED_MAP,
 * CONFIG_BATCHED_EVICT and CONFIG_BATCHED_MEMMAP_INIT.
 */
#define batching(what) \
	(IS_ENABLED(CONFIG_BATCHED_##what) && static_branch_likely(&batch_pages_key) && \
	 !mm_twin_is_stale(MM_TWIN_BATCHED_##what))

/* Fewer struct pages are not worth a pass that fetches them, and more overflow the cache. */
#define PREFETCH_MIN_PAGES	16
#define PREFETCH_MAX_PAGES	512U

static inline unsigned long folio_memcg_data(const struct folio *folio)
{
#ifdef CONFIG_MEMCG
	return folio->memcg_data;
#else
	return 0;
#endif
}

/* Unlike folio_flags(), this is for tail pages too. */
static __always_inline unsigned long *flags_word(const struct page *page)
{
	return (unsigned long *)&page->flags;
}

static __always_inline unsigned long flags_of(struct folio *folio)
{
	/* As with test_bit(), others may be changing other bits, such as PG_locked. */
	return data_race(*flags_word(&folio->page));
}

/* PageTail(), for a caller that refuses PG_head too, and with it every fake head. */
static __always_inline bool points_to_head(const struct page *page)
{
	return READ_ONCE(page->compound_info) & 1;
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
#ifdef CONFIG_LRU_GEN
	if (folio_lru_gen(folio) >= 0)
		return __lru_gen_update_size(lruvec, folio, -1, folio_lru_gen(folio), nr);
#endif
	update_lru_size(lruvec, folio_lru_list(folio), folio_zonenum(folio), nr);
}

#ifdef CONFIG_MMU

void __folio_mod_stat(struct folio *folio, int nr, int nr_pmdmapped);

/* What vm_normal_page() returns, or NULL if that would take more than a look. */
static __always_inline struct page *plain_page(struct vm_area_struct *vma, unsigned long addr,
					       pte_t pte)
{
	if (!IS_ENABLED(CONFIG_ARCH_HAS_PTE_SPECIAL))
		return vm_normal_page(vma, addr, pte);

	return pte_special(pte) || pte_pfn(pte) > highest_memmap_pfn ? NULL : pte_page(pte);
}

/*
 * The struct pages of scattered memory miss the cache, and locked instructions keep those
 * misses from overlapping. So ask for them all at the start of a page table, unless its
 * pages look like neighbours. Where dirty and clean entries mix, runs are too short to gain.
 */
static inline void prefetch_scattered(pte_t *ptep, unsigned long addr, unsigned int nr)
{
	bool dirty = pte_dirty(ptep_get(ptep));

	if (!IS_ENABLED(CONFIG_SPARSEMEM_VMEMMAP) || addr & ~PMD_MASK || nr < PREFETCH_MIN_PAGES ||
	    abs_diff(pte_pfn(ptep_get(ptep + nr / 2)), pte_pfn(ptep_get(ptep + nr / 2 + 1))) <= 1)
		return;

	for (pte_t *end = ptep + min(nr, PREFETCH_MAX_PAGES); ptep < end; ptep++) {
		pte_t pte = ptep_get(ptep);

		if (!pte_present(pte) || !!pte_dirty(pte) != dirty)
			break;
		prefetchw(pte_page(pte));
	}
}

#endif /* CONFIG_MMU */

#endif /* __MM_BATCH_BATCH_H */
