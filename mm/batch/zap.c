// SPDX-License-Identifier: GPL-2.0-only
/*
 * Zap a series of PTEs, and update the statistics once for each run of folios
 * that share a node and a memcg.
 *
 * This is a twin of zap_present_folio_ptes(). Calling that for each PTE instead
 * makes a large unmap take at least 7% more instructions.
 */
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/mm_inline.h>
#include <linux/rmap.h>
#include <linux/swap.h>
#include <asm/tlb.h>

#include "zap.h"

/* Interleaved memory changes node with every folio, so each has a run of its own. */
#define NR_RUNS		(IS_ENABLED(CONFIG_NUMA) ? 8 : 1)

/*
 * Nobody asks whether an anonymous entry was dirty or young, so clearing it needs no lock
 * against the hardware, which sets those bits only in a present entry. To x86, that is all
 * that a clear for the full mm means.
 */
#define CLEAR_IS_PLAIN	IS_ENABLED(CONFIG_X86_64)

struct unmapped_run {
	struct folio *folio;
	int nr_pages;
};

/**
 * struct unmapped - pages that the statistics still count as mapped
 * @used: A bit for each run that has begun. Mostly none does, and @run is not touched.
 * @run: For some nodes, a folio and the number of pages that share its statistics.
 *	The gather keeps the folio, and so its memcg, until the table is unlocked.
 */
struct unmapped {
	unsigned long used;
	struct unmapped_run run[NR_RUNS];
};

static __always_inline void unmapped_add(struct unmapped *unmapped, struct folio *folio,
					 int nr_pages)
{
	unsigned int i = folio_nid(folio) % NR_RUNS;
	struct unmapped_run *run = &unmapped->run[i];

	if (unmapped->used & BIT(i)) {
		if (folios_share_stats(folio, run->folio)) {
			run->nr_pages += nr_pages;
			return;
		}
		__folio_mod_stat(run->folio, -run->nr_pages, 0);
	}

	unmapped->used |= BIT(i);
	run->folio = folio;
	run->nr_pages = nr_pages;
}

/* The caller has itself counted the @nr_pages that share the statistics of @first. */
static __always_inline void unmapped_end(struct unmapped *unmapped, struct folio *first,
					 int nr_pages)
{
	unsigned int i;

	if (nr_pages)
		__folio_mod_stat(first, -nr_pages, 0);
	for_each_set_bit(i, &unmapped->used, NR_RUNS)
		__folio_mod_stat(unmapped->run[i].folio, -unmapped->run[i].nr_pages, 0);
}

/* Returns true if that was its last mapping. */
static __always_inline bool unmap_small_folio(struct folio *folio, bool anon)
{
	/*
	 * Whoever maps an exclusive page again does so under the lock of this PTE. The store is no
	 * barrier, but one who sees it early cannot free or move the folio: the gather has its
	 * reference until after the unlock and the TLB flush.
	 */
	if (anon && flags_of(folio) & BIT(PG_anon_exclusive) && !atomic_read(&folio->_mapcount)) {
		atomic_set(&folio->_mapcount, -1);
		return true;
	}

	return atomic_add_negative(-1, &folio->_mapcount);
}

/* folio_remove_rmap_ptes(), less the statistics. Returns what those must lose. */
static __always_inline int remove_rmap(struct folio *folio, struct page *page, unsigned int nr,
				       struct vm_area_struct *vma, bool large, bool anon)
{
	int last;

	if (large) {
		last = folio_remove_rmap_ptes_nostat(folio, page, nr, vma);
		WARN_ON_ONCE(atomic_read(&folio->_large_mapcount) < -1);
		return last;
	}

	__folio_rmap_sanity_checks(folio, page, 1, PGTABLE_LEVEL_PTE);
	last = unmap_small_folio(folio, anon);
	munlock_vma_folio(folio, vma);
	return last;
}

/* Returns true if the rmap has to stay until the TLB is flushed. */
static __always_inline bool clear_file_ptes(struct mmu_gather *tlb, struct vm_area_struct *vma,
					    struct folio *folio, pte_t *ptep, unsigned int nr,
					    unsigned long addr)
{
	pte_t pte = get_and_clear_full_ptes(tlb->mm, addr, ptep, nr, tlb->fullmm);

	arch_check_zapped_pte(vma, pte);

	/* To shmem, being dirty is only the flag. noop_dirty_folio() too tests it unordered. */
	if (pte_dirty(pte) && (!folio_test_swapbacked(folio) || !folio_test_dirty(folio) ||
			       folio_test_reclaim(folio)))
		folio_mark_dirty(folio);
	if (pte_young(pte) && likely(vma_has_recency(vma)))
		folio_mark_accessed(folio);

	return pte_dirty(pte) && tlb_delay_rmap(tlb);
}

/* If not, __tlb_remove_folio_pages() has no reason to flush early. */
static __always_inline bool ref_count_is_high(struct folio *folio)
{
	return (unsigned int)folio_ref_count(folio) >= INT_MAX / 2;
}

/* __tlb_remove_folio_pages(), without the call while the batch has room. */
static __always_inline bool gather_pages(struct mmu_gather *tlb, struct folio *folio,
					 struct page *page, unsigned int nr, bool delay_rmap)
{
	int flags = delay_rmap ? ENCODED_PAGE_BIT_DELAY_RMAP : 0;
	struct mmu_gather_batch *batch = tlb->active;

	if (batch->nr + 3 >= batch->max || ref_count_is_high(folio))
		return __tlb_remove_folio_pages(tlb, page, nr, delay_rmap);

	if (nr == 1) {
		batch->encoded_pages[batch->nr++] = encode_page(page, flags);
	} else {
		flags |= ENCODED_PAGE_BIT_NR_PAGES_NEXT;
		batch->encoded_pages[batch->nr++] = encode_page(page, flags);
		batch->encoded_pages[batch->nr++] = encode_nr_pages(nr);
	}
	return false;
}

/*
 * The most common run needs few decisions: small folios that share the statistics
 * of @like, in a VMA that is not locked. Returns how many it has zapped.
 */
static __always_inline unsigned int zap_alike(struct mmu_gather *tlb, struct vm_area_struct *vma,
					      struct folio *like, pte_t *ptep, unsigned int max_nr,
					      unsigned long addr, int *nr_unmapped,
					      bool *force_flush, const bool anon)
{
	const unsigned long mask = BIT(PG_head) | (anon ? 0 : BIT(PG_swapbacked));
	const unsigned long flags = flags_of(like) & mask & ~BIT(PG_head);
	const unsigned long memcg = folio_memcg_data(like);
	struct mmu_gather_batch *batch = tlb->active;
	struct encoded_page **entry = batch->encoded_pages + batch->nr;
	const unsigned long room = min(batch->max - batch->nr - 2, max_nr);
	const int nid = folio_nid(like), full = tlb->fullmm;
	unsigned long nr, still_mapped = 0;

	for (nr = 0; nr < room; nr++) {
		unsigned long at = addr + nr * PAGE_SIZE, delay = 0;
		pte_t pte = ptep_get(ptep + nr);
		struct page *page = pte_present(pte) ? plain_page(vma, at, pte) : NULL;
		struct folio *folio = (struct folio *)page;

		if (!page || points_to_head(page) || (flags_of(folio) & mask) != flags ||
		    folio_nid(folio) != nid || folio_test_anon(folio) != anon ||
		    folio_memcg_data(folio) != memcg || ref_count_is_high(folio) ||
		    atomic_read(&folio->_mapcount) < 0)
			break;

		/* Dirtying a folio can be a call into its filesystem. */
		if (!anon && need_resched())
			break;

		if (anon) {
			clear_full_ptes(tlb->mm, at, ptep + nr, 1, full || CLEAR_IS_PLAIN);
			arch_check_zapped_pte(vma, pte);
			if (!unmap_small_folio(folio, true)) {
				still_mapped++;
				/*
				 * Nothing uses the TLB entries of an mm that has exited. The put
				 * is a full barrier, so whoever reuses the page finds it unmapped.
				 */
				if (full) {
					folio_put(folio);
					continue;
				}
			}
		} else if (clear_file_ptes(tlb, vma, folio, ptep + nr, 1, at)) {
			delay = ENCODED_PAGE_BIT_DELAY_RMAP;
			*force_flush = true;
		} else {
			*nr_unmapped += unmap_small_folio(folio, false);
		}
		*entry++ = encode_page(page, delay);
	}

	if (anon)
		*nr_unmapped += nr - still_mapped;
	/* The gather flushes nothing within the loop, so it can learn of the range this late. */
	if (nr)
		tlb_remove_tlb_entries(tlb, ptep, nr, addr);
	batch->nr = entry - batch->encoded_pages;
	return nr;
}

static __always_inline struct zapped zap_run(struct mmu_gather *tlb, struct vm_area_struct *vma,
					     struct page *page, pte_t *ptep, unsigned int max_nr,
					     unsigned long addr, int *rss, const bool anon)
{
	struct folio *folio = page_folio(page), *first = folio;
	pte_t *const start = ptep, *const end = ptep + max_nr;
	bool alike = !(vma->vm_flags & VM_LOCKED);
	pte_t pte = ptep_get(ptep);
	struct unmapped unmapped __uninitialized;
	struct zapped zapped = {};
	int nr_unmapped = 0;

	unmapped.used = 0;
	for (;;) {
		bool large = folio_test_large(folio), delay_rmap = false;
		unsigned int nr = 1;

		if (large)
			nr = folio_pte_batch(folio, ptep, pte, end - ptep);

		if (anon) {
			clear_full_ptes(tlb->mm, addr, ptep, nr, tlb->fullmm);
			arch_check_zapped_pte(vma, pte);
			rss[MM_ANONPAGES] -= nr;
		} else {
			delay_rmap = clear_file_ptes(tlb, vma, folio, ptep, nr, addr);
			rss[mm_counter_file(folio)] -= nr;
		}
		tlb_remove_tlb_entries(tlb, ptep, nr, addr);

		if (delay_rmap)
			zapped.force_flush = true;
		else if (likely(folios_share_stats(folio, first)))
			nr_unmapped += remove_rmap(folio, page, nr, vma, large, anon);
		else
			unmapped_add(&unmapped, folio,
				     remove_rmap(folio, page, nr, vma, large, anon));

		ptep += nr;
		addr += nr * PAGE_SIZE;
		if (unlikely(gather_pages(tlb, folio, page, nr, delay_rmap))) {
			zapped.force_flush = true;
			zapped.force_break = true;
			break;
		}

		if (alike && !large) {
			nr = zap_alike(tlb, vma, first, ptep, end - ptep, addr, &nr_unmapped,
				       &zapped.force_flush, anon);
			rss[anon ? MM_ANONPAGES : mm_counter_file(first)] -= nr;
			ptep += nr;
			addr += nr * PAGE_SIZE;
			/* Do not keep trying in sparse or interleaved memory. */
			alike = nr > 1;
		}

		for (; ptep != end; ptep++, addr += PAGE_SIZE) {
			pte = ptep_get(ptep);
			if (!pte_none(pte))
				break;
		}
		if (ptep == end || !pte_present(pte) || need_resched())
			break;

		page = plain_page(vma, addr, pte);
		if (!page)
			break;

		folio = page_folio(page);
		if (folio_test_anon(folio) != anon || folio_mapcount(folio) <= 0)
			break;
	}

	unmapped_end(&unmapped, first, nr_unmapped);
	zapped.nr = ptep - start;
	count_vm_events(BATCH_UNMAPPED, zapped.nr);
	return zapped;
}

/**
 * zap_ptes_batched - zap PTEs for as long as they are none or map folios
 * @tlb: The gather, which takes over the references.
 * @vma: The VMA.
 * @ptep: The first PTE, for which zap_is_batched() is true. Its page table is locked.
 * @max_nr: The most PTEs to process.
 * @addr: The address of the first.
 * @rss: The caller's pending changes to the mm's counters.
 *
 * Stops where anonymous and file folios meet, as the caller may want only one kind.
 *
 * Return: What it has done. By value, so that the caller's flags stay in registers.
 */
struct zapped zap_ptes_batched(struct mmu_gather *tlb, struct vm_area_struct *vma, pte_t *ptep,
			       unsigned int max_nr, unsigned long addr, int *rss)
{
	struct page *page = pte_page(ptep_get(ptep));

	prefetch_scattered(ptep, addr, max_nr);
	if (PageAnon(page))
		return zap_run(tlb, vma, page, ptep, max_nr, addr, rss, true);

	return zap_run(tlb, vma, page, ptep, max_nr, addr, rss, false);
}

/* Remove the rmaps that waited for the TLB flush. Only those of files do. */
void flush_rmaps_batched(struct encoded_page **pages, unsigned int nr, struct vm_area_struct *vma)
{
	struct unmapped unmapped __uninitialized;
	struct folio *first = NULL;
	int nr_unmapped = 0;

	unmapped.used = 0;
	for (unsigned int i = 0; i < nr; i++) {
		unsigned long flags = encoded_page_flags(pages[i]);
		struct page *page = encoded_page_ptr(pages[i]);
		unsigned int nr_pages = 1;
		struct folio *folio;

		if (!(flags & ENCODED_PAGE_BIT_DELAY_RMAP))
			continue;
		if (flags & ENCODED_PAGE_BIT_NR_PAGES_NEXT)
			nr_pages = encoded_nr_pages(pages[++i]);

		folio = page_folio(page);
		first = first ?: folio;
		nr_pages = remove_rmap(folio, page, nr_pages, vma, folio_test_large(folio), false);
		if (likely(folios_share_stats(folio, first)))
			nr_unmapped += nr_pages;
		else
			unmapped_add(&unmapped, folio, nr_pages);
	}

	unmapped_end(&unmapped, first, nr_unmapped);
}
