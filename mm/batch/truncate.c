// SPDX-License-Identifier: GPL-2.0-only
/*
 * Remove the folios of a shmem file a batch at a time.
 *
 * This is a pass before truncation, and it takes only the easy folios: whole,
 * unmapped, and not locked by anyone else. It never sleeps on a lock and may
 * leave any folio, as the truncation that follows is unchanged and sees to
 * whatever is left, swap and accounting included.
 */
#include <linux/dax.h>
#include <linux/pagemap.h>
#include <linux/shmem_fs.h>
#include <linux/swap.h>
#include <trace/events/filemap.h>

#include "release.h"
#include "truncate.h"

/*
 * While it is locked, a folio stays at its index, and an unmapped one stays so.
 * folio_try_get() is a full barrier before the slot is read again.
 */
static bool lock_if_easy(struct xa_state *xas, struct folio *folio,
			 struct address_space *mapping, pgoff_t start, pgoff_t end)
{
	if (!folio_try_get(folio))
		return false;

	if (folio == xas_reload(xas) && folio_trylock(folio)) {
		if (folio->mapping == mapping && folio->index >= start &&
		    folio_next_index(folio) <= end && !folio_mapped(folio) &&
		    !folio_test_writeback(folio))
			return true;
		folio_unlock(folio);
	}

	folio_put(folio);
	return false;
}

/* Lock the next easy folios and return how many. Moves *@start past all that it saw. */
static unsigned int lock_folios(struct address_space *mapping, pgoff_t *start, pgoff_t end,
				struct folio **folios)
{
	XA_STATE(xas, &mapping->i_pages, *start);
	unsigned int nr = 0, seen = 0;
	struct folio *folio;

	guard(rcu)();

	xas_for_each(&xas, folio, end - 1) {
		if (xas_retry(&xas, folio))
			continue;

		if (!xa_is_value(folio) && lock_if_easy(&xas, folio, mapping, *start, end)) {
			folios[nr++] = folio;
			/* These may have to be zeroed, so take as few as truncation does. */
			seen += folio_test_pmd_mappable(folio);
		}

		if (++seen >= CACHE_BATCH_PAGES) {
			*start = xas.xa_index + 1;
			return nr;
		}
	}

	*start = end;
	return nr;
}

/*
 * Empty a range that is full of locked or frozen folios, with a store for each aligned
 * block. Storing NULL clears the marks too. A lookup that has just found one of the folios
 * gets no reference to it, or waits for its lock and then sees that it has no mapping.
 *
 * The caller keeps the inode off its LRU, so this needs no i_lock.
 */
static void erase_range(struct address_space *mapping, pgoff_t index, pgoff_t end)
{
	mapping->nrpages -= end - index;

	while (index < end) {
		unsigned int order = __ffs(index | rounddown_pow_of_two(end - index));
		XA_STATE_ORDER(xas, &mapping->i_pages, index, order);

		mapping_set_update(&xas, mapping);
		xas_store(&xas, NULL);
		index += 1UL << order;
	}
}

static void erase_folios(struct address_space *mapping, struct folio **folios, unsigned int nr)
{
	unsigned int i = 1;
	pgoff_t start = folios[0]->index, end = folio_next_index(folios[0]);

	/* Mostly they are one range, so look for its end before taking the lock. */
	for (; i < nr && folios[i]->index == end; i++)
		end = folio_next_index(folios[i]);

	xa_lock_irq(&mapping->i_pages);
	for (; i < nr; i++) {
		if (folios[i]->index != end) {
			erase_range(mapping, start, end);
			start = folios[i]->index;
		}
		end = folio_next_index(folios[i]);
	}
	erase_range(mapping, start, end);
	xa_unlock_irq(&mapping->i_pages);
}

/* Locked or frozen folios keep their mapping and their memcg, so this needs no other lock. */
static void unaccount_folios(struct folio **folios, unsigned int nr)
{
	for (unsigned int first = 0, i; first < nr; first = i) {
		bool shmem = folio_test_swapbacked(folios[first]);
		int nr_pages = 0, nr_huge = 0;

		for (i = first; i < nr && folios_share_stats(folios[i], folios[first]); i++) {
			trace_mm_filemap_delete_from_page_cache(folios[i]);
			nr_pages += folio_nr_pages(folios[i]);
			if (folio_test_pmd_mappable(folios[i]))
				nr_huge += folio_nr_pages(folios[i]);
		}

		lruvec_stat_mod_folio(folios[first], NR_FILE_PAGES, -nr_pages);
		if (shmem)
			lruvec_stat_mod_folio(folios[first], NR_SHMEM, -nr_pages);
		if (nr_huge)
			lruvec_stat_mod_folio(folios[first], shmem ? NR_SHMEM_THPS : NR_FILE_THPS,
					      -nr_huge);
	}
}

/* Unlock the folios, and drop our reference and those of the page cache. */
static void put_folios(struct folio **folios, unsigned int nr)
{
	unsigned int nr_dead = 0;

	for (unsigned int i = 0; i < nr; i++) {
		struct folio *folio = folios[i];

		folio_clear_dirty(folio);
		/*
		 * This is outside the XArray's lock, and folio_unlock() publishes it. Until
		 * then the caller keeps the inode, for those who look without either lock.
		 */
		folio->mapping = NULL;
		folio_unlock(folio);
		if (folio_ref_sub_and_test(folio, folio_nr_pages(folio) + 1)) {
			folio_unqueue_deferred_split(folio);
			folios[nr_dead++] = folio;
		}
	}

	release_dead_folios(folios, nr_dead);
}

/*
 * Take the page cache's references if they are the only ones, as reclaim does. Nobody can lock,
 * dirty or map the folio after that, but a fault may still hold the lock of one that it has mapped.
 */
static bool freeze_if_unused(struct folio *folio, unsigned long busy)
{
	int refs = folio_nr_pages(folio);

	if (!folio_ref_freeze(folio, refs))
		return false;
	if (!(flags_of(folio) & busy))
		return true;

	folio_ref_unfreeze(folio, refs);
	return false;
}

/* Find neighbouring folios from @start on. A small first one keeps to its node. */
static unsigned int find_neighbours(struct address_space *mapping, pgoff_t start, pgoff_t end,
				    unsigned long busy, struct folio **folios)
{
	pgoff_t last = min(end - 1, start | (PMD_SIZE / PAGE_SIZE - 1));
	XA_STATE(xas, &mapping->i_pages, start);
	struct folio *folio = xas_load(&xas);
	unsigned int nr = 0;

	/*
	 * These loads overlap, which they would not between locked instructions. A folio under
	 * I/O must not be frozen even for a moment, as that may take a reference when it ends.
	 */
	for (; folio && !xa_is_value(folio) && !(flags_of(folio) & busy); folio = xas_next(&xas)) {
		if (folio_test_large(folio)) {
			if (folio->index != xas.xa_index || folio_next_index(folio) > end)
				break;
			xas_advance(&xas, folio_next_index(folio) - 1);
		} else if (!nr) {
			last = min(last, start | (CACHE_BATCH_PAGES - 1));
		}

		folios[nr++] = folio;
		if (xas.xa_index >= last || nr == CACHE_BATCH_PAGES)
			break;
	}

	return nr;
}

/**
 * remove_unused_and_unlock - free the folios from an index on, for as long as nobody uses them
 * @mapping: The file. The caller has taken the lock of its XArray, with interrupts off.
 * @start: The index.
 * @end: The index after the range.
 * @busy: The page flags that a folio must not have. PG_locked is one.
 * @folios: Room for CACHE_BATCH_PAGES.
 *
 * This takes one locked instruction for a folio, where locking it would take five.
 *
 * Return: The index that it has got to.
 */
pgoff_t remove_unused_and_unlock(struct address_space *mapping, pgoff_t start, pgoff_t end,
				 unsigned long busy, struct folio **folios)
{
	unsigned int nr = 0, nr_found = find_neighbours(mapping, start, end, busy, folios);

	while (nr < nr_found && freeze_if_unused(folios[nr], busy))
		nr++;

	end = nr ? folio_next_index(folios[nr - 1]) : start;
	erase_range(mapping, start, end);
	xa_unlock_irq(&mapping->i_pages);

	unaccount_folios(folios, nr);
	for (unsigned int i = 0; i < nr; i++)
		folios[i]->mapping = NULL;
	release_dead_folios(folios, nr);
	return end;
}

/*
 * A thread that finds the XArray's lock taken had better go the other way, and so had large
 * folios, of which that takes more at once. Returns true if it has got to the end of a node.
 */
static bool remove_unused(struct address_space *mapping, pgoff_t *start, pgoff_t end,
			  struct folio **folios)
{
	pgoff_t first = *start;

	if (!spin_trylock_irq(&mapping->i_pages.xa_lock))
		return false;

	*start = remove_unused_and_unlock(mapping, first, end, BIT(PG_locked) | BIT(PG_head),
					  folios);
	return *start > first && *start % CACHE_BATCH_PAGES == 0;
}

static void remove_locked(struct address_space *mapping, pgoff_t *start, pgoff_t end,
			  struct folio **folios)
{
	unsigned int nr = lock_folios(mapping, start, end, folios);

	if (nr) {
		unaccount_folios(folios, nr);
		erase_folios(mapping, folios, nr);
		put_folios(folios, nr);
	}
}

static unsigned long truncate_range(struct address_space *mapping, pgoff_t start, pgoff_t end)
{
	struct folio *folios[CACHE_BATCH_PAGES];

	while (start < end) {
		if (!remove_unused(mapping, &start, end, folios) && start < end)
			remove_locked(mapping, &start, end, folios);
		cond_resched_tasks_rcu_qs();
	}

	return 0;
}

void __shmem_truncate_batched(struct address_space *mapping, pgoff_t start, pgoff_t end)
{
	/* As truncation would, if it still found folios. Helpers cannot do it for this CPU. */
	lru_add_drain();
	run_cache_pass(mapping, start, end, truncate_range);
}
