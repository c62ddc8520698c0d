// SPDX-License-Identifier: GPL-2.0-only
/*
 * Remove the clean folios of a cached file a batch at a time.
 *
 * This is a pass before truncation or invalidation. It takes only folios that both
 * would take, and of which the file system need not hear: clean, unmapped, unlocked,
 * and with nothing attached. The loop that follows is unchanged and sees to the rest.
 */
#include <linux/backing-dev.h>
#include <linux/dax.h>
#include <linux/pagemap.h>
#include <linux/writeback.h>

#include "evict.h"

#define BUSY_FLAGS	(BIT(PG_locked) | BIT(PG_dirty) | BIT(PG_writeback) | PAGE_FLAGS_PRIVATE)

/*
 * Move *@start to the next entry, and say whether that looks like a folio to take. *@next is
 * where to go on if it is not: a file system mostly treats neighbouring folios alike.
 */
static bool next_looks_unused(struct address_space *mapping, pgoff_t *start, pgoff_t *next,
			      pgoff_t end)
{
	XA_STATE(xas, &mapping->i_pages, *start);
	unsigned long nr_pages;
	struct folio *folio;

	guard(rcu)();

	do {
		folio = xas_find(&xas, end - 1);
	} while (xas_retry(&xas, folio));

	*next = end;
	if (!folio)
		return false;

	nr_pages = 1UL << xas_get_order(&xas);
	*start = xas.xa_index;
	*next = ALIGN(*start + 1, max(nr_pages, CACHE_BATCH_PAGES));
	return !xa_is_value(folio) && !(flags_of(folio) & BUSY_FLAGS) &&
	       folio_ref_count(folio) == nr_pages;
}

static unsigned long evict_range(struct address_space *mapping, pgoff_t start, pgoff_t end)
{
	struct folio *folios[CACHE_BATCH_PAGES];
	unsigned long nr_pages = 0;
	pgoff_t next;

	for (; start < end; start = next) {
		if (next_looks_unused(mapping, &start, &next, end)) {
			pgoff_t reached;

			xa_lock_irq(&mapping->i_pages);
			reached = remove_unused_and_unlock(mapping, start, end, BUSY_FLAGS, folios);
			nr_pages += reached - start;
			if (reached > start)
				next = reached;
		}
		cond_resched();
	}

	count_vm_events(BATCH_EVICTED, nr_pages);
	return nr_pages;
}

/* These want to hear of every folio, or count them in ways of their own. */
static bool is_special(struct address_space *mapping)
{
	return mapping_release_always(mapping) || mapping->a_ops->free_folio ||
	       test_bit(AS_KERNEL_FILE, &mapping->flags) || dax_mapping(mapping) ||
	       !mapping_can_writeback(mapping);
}

unsigned long __evict_batched(struct address_space *mapping, pgoff_t start, pgoff_t end)
{
	unsigned long nr_pages;

	if (is_special(mapping))
		return 0;

	nr_pages = run_cache_pass(mapping, start, end, evict_range);
	if (nr_pages) {
		guard(spinlock)(&mapping->host->i_lock);
		if (mapping_shrinkable(mapping))
			inode_lru_list_add(mapping->host);
	}

	return nr_pages;
}
