// SPDX-License-Identifier: GPL-2.0-only
/*
 * Release up to hundreds of pages from an mmu_gather at once.
 *
 * This does what free_pages_and_swap_cache() does, but takes the folios of each
 * zone through each step together: LRU, memcg, allocator. The shared locks and
 * counters are then touched once for a run instead of once a folio.
 */
#include <linux/debugfs.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/mm_inline.h>
#include <linux/swap.h>

#include "release.h"

/* The fewest entries that are worth this path. */
unsigned int release_bulk_min_pages __read_mostly = 4;

/* Keeps interrupts off for less time than folios_put_refs() does. */
#define FOLIOS_PER_HOLD		128

/* What is sorted out at a time, on the stack, if the folios are of several zones. */
#define FOLIOS_PER_SORT		64

/* Beside its lruvec and its zone, these decide a folio's list and the counters it is in. */
#define LRU_LIST_FLAGS		(BIT(PG_lru) | BIT(PG_active) | BIT(PG_unevictable) |	\
				 BIT(PG_swapbacked) | LRU_GEN_MASK)

/*
 * Delete the first folio and those after it that are on the same list, and
 * return how many.
 *
 * Plain stores do for their flags. A PFN walker takes a reference before it
 * isolates, locks or marks a folio, and MGLRU changes a generation only under the
 * lruvec lock or that of an entry that maps the folio. Dropping the last reference
 * was a full barrier, so all earlier changes show here. Only memory_failure() sets
 * a flag regardless, and it races with __folio_clear_lru_flags() in the same way.
 */
static unsigned int lruvec_del_run(struct lruvec *lruvec, struct folio **folios,
				   unsigned int max_nr)
{
	struct folio *first = folios[0];
	unsigned long list = flags_of(first) & LRU_LIST_FLAGS, memcg = folio_memcg_data(first);
	bool listed = !folio_test_unevictable(first);
	unsigned long clear;
	long nr_pages = 0;
	unsigned int nr;

	lruvec_del_folio(lruvec, first);
	__folio_clear_lru_flags(first);
	clear = list & ~flags_of(first);

	for (nr = 1; nr < max_nr; nr++) {
		struct folio *folio = folios[nr];

		if ((flags_of(folio) & LRU_LIST_FLAGS) != list || folio_memcg_data(folio) != memcg)
			break;

		nr_pages += folio_nr_pages(folio);
		*flags_word(&folio->page) &= ~clear;
		if (listed)
			list_del(&folio->lru);
	}

	/* The counters go by the flags that the run had. */
	if (nr_pages) {
		*flags_word(&first->page) |= clear;
		lruvec_count_pages(lruvec, first, -nr_pages);
		*flags_word(&first->page) &= ~clear;
	}

	return nr;
}

static void lru_del_folios(struct folio **folios, unsigned int nr)
{
	struct lruvec *lruvec = NULL;
	unsigned long flags;

	for (unsigned int i = 0; i < nr; ) {
		if (folio_test_lru(folios[i])) {
			folio_lruvec_relock_irqsave(folios[i], &lruvec, &flags);
			i += lruvec_del_run(lruvec, folios + i, nr - i);
		} else {
			i++;
		}
	}

	if (lruvec)
		lruvec_unlock_irqrestore(lruvec, flags);
}

static void uncharge_folios(struct folio **folios, unsigned int nr)
{
#ifdef CONFIG_MEMCG
	for (unsigned int first = 0, i; first < nr; first = i) {
		unsigned long data = folios[first]->memcg_data, nr_pages = 0;

		i = first + 1;
		if (!data)
			continue;

		if (!folio_memcg_kmem(folios[first])) {
			for (; i < nr && folios[i]->memcg_data == data; i++) {
				nr_pages += folio_nr_pages(folios[i]);
				folios[i]->memcg_data = 0;
			}
		}
		mem_cgroup_uncharge_run(folios[first], i - first - 1, nr_pages);
	}
#endif
}

static void release_zone_folios(struct folio **folios, unsigned int nr)
{
	/* Until they are off their lists, reclaim skips them as folio_try_get() fails. */
	for (unsigned int i = 0; i < nr; i += FOLIOS_PER_HOLD)
		lru_del_folios(folios + i, min(nr - i, FOLIOS_PER_HOLD));

	uncharge_folios(folios, nr);
	free_zone_folios(folios, nr);
}

/* Release the folios of the first one's zone. Returns how many others moved to the front. */
static noinline_for_stack unsigned int release_first_zone(struct folio **folios, unsigned int nr)
{
	int zone_id = page_zone_id(&folios[0]->page);
	unsigned int nr_sorted = 0, nr_others = 0;
	struct folio *sorted[FOLIOS_PER_SORT];

	for (unsigned int i = 0; i < nr; i++) {
		if (page_zone_id(&folios[i]->page) != zone_id) {
			folios[nr_others++] = folios[i];
			continue;
		}

		sorted[nr_sorted++] = folios[i];
		if (nr_sorted == FOLIOS_PER_SORT) {
			release_zone_folios(sorted, nr_sorted);
			nr_sorted = 0;
		}
	}

	if (nr_sorted)
		release_zone_folios(sorted, nr_sorted);
	return nr_others;
}

/**
 * release_dead_folios - free folios that have lost their last reference
 * @folios: The folios, none of them hugetlb, ZONE_DEVICE or queued for a deferred
 *	split. The array is overwritten.
 * @nr: The number of folios.
 */
void release_dead_folios(struct folio **folios, unsigned int nr)
{
	while (nr) {
		int zone_id = page_zone_id(&folios[0]->page);
		unsigned int same = 1;

		while (same < nr && page_zone_id(&folios[same]->page) == zone_id)
			same++;

		if (same == nr)
			return release_zone_folios(folios, nr);
		nr = release_first_zone(folios, nr);
	}
}

/* Returns true if the folio is dead, and for release_dead_folios(). */
static bool put_unusual_folio(struct folio *folio, unsigned int refs)
{
	if (is_huge_zero_folio(folio) || !folio_ref_sub_and_test(folio, refs))
		return false;

	if (folio_is_zone_device(folio) || folio_test_hugetlb(folio)) {
		__folio_put(folio);
		return false;
	}

	folio_unqueue_deferred_split(folio);
	return true;
}

/**
 * release_pages_batched - drop the references of a gather's pages
 * @pages: The entries, which are overwritten.
 * @nr: The number of entries.
 */
void release_pages_batched(struct encoded_page **pages, unsigned int nr)
{
	/* Never overtakes the entry being read. */
	struct folio **dead = (struct folio **)pages;
	unsigned int nr_dead = 0;

	for (unsigned int i = 0; i < nr; i++) {
		struct folio *folio = page_folio(encoded_page_ptr(pages[i]));
		unsigned int refs = 1;

		if (folio_test_swapcache(folio))
			free_swap_cache(folio);

		if (likely(!folio_test_large(folio) && !folio_is_zone_device(folio))) {
			if (folio_put_testzero(folio))
				dead[nr_dead++] = folio;
			continue;
		}

		if (encoded_page_flags(pages[i]) & ENCODED_PAGE_BIT_NR_PAGES_NEXT)
			refs = encoded_nr_pages(pages[++i]);
		if (put_unusual_folio(folio, refs))
			dead[nr_dead++] = folio;
	}

	release_dead_folios(dead, nr_dead);
}

/*
 * An exclusive anonymous folio that is unmapped, and only the caller still
 * holds, cannot be mapped again. It does not matter which list it dies on.
 * A pending mlock or an isolation would hold a reference, so the flag needs no
 * lruvec lock. Returns false if the folio is not like that.
 */
bool munlock_dying_folio(struct folio *folio)
{
	if (folio_ref_count(folio) != 1 || folio_test_large(folio) || folio_mapped(folio) ||
	    !folio_test_anon(folio) || !PageAnonExclusive(&folio->page))
		return false;

	if (folio_test_clear_mlocked(folio)) {
		zone_stat_sub_folio(folio, NR_MLOCK);
		count_vm_event(UNEVICTABLE_PGMUNLOCKED);
		count_vm_events(UNEVICTABLE_PGRESCUED, folio_test_unevictable(folio));
	}
	return true;
}

static int __init release_batch_init(void)
{
	/* To measure what this path is worth. */
	debugfs_create_u32("release_bulk_min_pages", 0600, NULL, &release_bulk_min_pages);
	return 0;
}
late_initcall(release_batch_init);
