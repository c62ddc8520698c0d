// SPDX-License-Identifier: GPL-2.0-only
/*
 * Remove the folios of a shmem file a batch at a time.
 *
 * This is a pass before truncation, and it takes only the easy folios: whole,
 * unmapped, and not locked by anyone else. It never sleeps on a lock and may
 * leave any folio, as the truncation that follows is unchanged and sees to
 * whatever is left, swap and accounting included.
 */
#include <linux/pagemap.h>
#include <linux/swap.h>
#include <trace/events/filemap.h>

#include "release.h"
#include "truncate.h"

/* The small folios of one node of the XArray. */
#define BATCH_SIZE	64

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

		if (++seen >= BATCH_SIZE) {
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
		int nr_pages = 0, nr_huge = 0;

		for (i = first; i < nr && folios_share_stats(folios[i], folios[first]); i++) {
			trace_mm_filemap_delete_from_page_cache(folios[i]);
			nr_pages += folio_nr_pages(folios[i]);
			if (folio_test_pmd_mappable(folios[i]))
				nr_huge += folio_nr_pages(folios[i]);
		}

		lruvec_stat_mod_folio(folios[first], NR_FILE_PAGES, -nr_pages);
		lruvec_stat_mod_folio(folios[first], NR_SHMEM, -nr_pages);
		if (nr_huge)
			lruvec_stat_mod_folio(folios[first], NR_SHMEM_THPS, -nr_huge);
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
 * Take the page cache's reference if it is the only one, as reclaim does. Nobody can lock
 * or map the folio after that, but a fault may still hold the lock of one that it has mapped.
 */
static bool freeze_if_unused(struct folio *folio)
{
	if (!folio_ref_freeze(folio, 1))
		return false;
	if (!folio_test_locked(folio))
		return true;

	folio_ref_unfreeze(folio, 1);
	return false;
}

/* Freeze and erase the small folios from *@start on, for as long as nobody uses them. */
static unsigned int erase_unused(struct address_space *mapping, pgoff_t *start, pgoff_t end,
				 struct folio **folios)
{
	XA_STATE(xas, &mapping->i_pages, *start);
	unsigned int nr = 0, nr_frozen = 0;
	struct folio *folio;

	/* These loads overlap, which they would not between locked instructions. */
	for (folio = xas_load(&xas); folio && !xa_is_value(folio) && !folio_test_large(folio);
	     folio = xas_next(&xas)) {
		folios[nr++] = folio;
		if (*start + nr == end || (*start + nr) % BATCH_SIZE == 0)
			break;
	}

	while (nr_frozen < nr && freeze_if_unused(folios[nr_frozen]))
		nr_frozen++;

	erase_range(mapping, *start, *start + nr_frozen);
	*start += nr_frozen;
	return nr_frozen;
}

/*
 * This takes one locked instruction for a folio, where remove_locked() takes five. But it is
 * under the XArray's lock, so a thread that finds that taken had better go the other way.
 * Returns true if it has got to the end of a node.
 */
static bool remove_unused(struct address_space *mapping, pgoff_t *start, pgoff_t end,
			  struct folio **folios)
{
	unsigned int nr;

	if (!spin_trylock_irq(&mapping->i_pages.xa_lock))
		return false;
	nr = erase_unused(mapping, start, end, folios);
	xa_unlock_irq(&mapping->i_pages);

	unaccount_folios(folios, nr);
	for (unsigned int i = 0; i < nr; i++)
		folios[i]->mapping = NULL;
	release_dead_folios(folios, nr);
	return nr && *start % BATCH_SIZE == 0;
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

void __shmem_truncate_batched(struct address_space *mapping, pgoff_t start, pgoff_t end)
{
	struct folio *folios[BATCH_SIZE];

	/* As truncation would, if it still found folios. */
	lru_add_drain();

	while (start < end) {
		if (!remove_unused(mapping, &start, end, folios) && start < end)
			remove_locked(mapping, &start, end, folios);
		cond_resched_tasks_rcu_qs();
	}
}
