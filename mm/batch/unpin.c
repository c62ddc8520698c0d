// SPDX-License-Identifier: GPL-2.0-only
/*
 * Unpin many pages in batches.
 *
 * When a process with pinned memory exits, the unmap frees none of it. The last
 * references are the pins, which its driver drops later, a page at a time.
 */
#include <linux/export.h>
#include <linux/slab.h>

#include "release.h"
#include "unpin.h"

/* What is freed at once, from an array on the stack. */
#define RANGE_PAGES	128U

/* Fewer are not worth allocating a batch. */
#define MIN_PAGES	512

/* Some milliseconds' work, even if no two pages are neighbours. */
#define MAX_RANGES	16384UL

/**
 * struct unpinned - what is yet to be counted and freed
 * @nid: The node of the last page.
 * @nr_pins: The pins that were dropped there.
 * @nr_dead: The number of @dead.
 * @dead: Folios that had no other reference.
 */
struct unpinned {
	int nid;
	unsigned int nr_pins;
	unsigned int nr_dead;
	struct folio *dead[RANGE_PAGES];
};

static void count_pins(struct unpinned *done)
{
	if (done->nr_pins)
		mod_node_page_state(NODE_DATA(done->nid), NR_FOLL_PIN_RELEASED, done->nr_pins);
	done->nr_pins = 0;
}

/* Unpin a leading part of the pages that is in one folio, and return its size. */
static unsigned long unpin_in_folio(struct page *page, unsigned long nr_pages, bool make_dirty)
{
	struct folio *folio = page_folio(page);

	nr_pages = umin(nr_pages, folio_nr_pages(folio) - folio_page_idx(folio, page));
	unpin_user_page_range_dirty_lock(page, nr_pages, make_dirty);
	return nr_pages;
}

static void unpin_range(struct unpin_range *range, bool make_dirty, struct unpinned *done)
{
	for (struct page *page = range->page, *end = page + range->nr_pages; page < end; ) {
		struct folio *folio = (struct folio *)page;

		if (PageCompound(page) || is_zone_device_page(page) || is_zero_page(page)) {
			page += unpin_in_folio(page, end - page, make_dirty);
			continue;
		}

		if (page_to_nid(page) != done->nid) {
			count_pins(done);
			done->nid = page_to_nid(page);
		}

		/*
		 * If the pin is all that is left of a page, nobody will read it again. Whatever
		 * could map or look it up would hold a reference, so this needs no barrier.
		 */
		if (make_dirty && !folio_test_dirty(folio) &&
		    folio_ref_count(folio) != GUP_PIN_COUNTING_BIAS)
			set_page_dirty_lock(page);

		/* This is a full barrier, so the dirty flag shows before the pin is gone. */
		if (folio_ref_sub_and_test(folio, GUP_PIN_COUNTING_BIAS))
			done->dead[done->nr_dead++] = folio;
		done->nr_pins++;
		page++;
	}
}

/* Drop the pins of these ranges of the batch, in any thread. */
int unpin_ranges(unsigned long start, unsigned long end, void *arg)
{
	struct unpin_batch *batch = arg;
	struct unpinned done;
	unsigned int nr = 0;

	done.nid = NUMA_NO_NODE;
	done.nr_pins = 0;
	done.nr_dead = 0;
	for (struct unpin_range *range = &batch->ranges[start]; start < end; start++, range++) {
		unpin_range(range, batch->make_dirty, &done);
		nr += range->nr_pages;
		if (start + 1 == end || nr + range[1].nr_pages > RANGE_PAGES) {
			count_pins(&done);
			release_dead_folios(done.dead, done.nr_dead);
			done.nr_dead = 0;
			nr = 0;
			cond_resched();
		}
	}

	return 0;
}

static void unpin_batch_flush(struct unpin_batch *batch)
{
	if (!unpin_parallel(batch))
		unpin_ranges(0, batch->nr_ranges, batch);

	batch->nr_pages = 0;
	batch->nr_ranges = 0;
}

/**
 * unpin_batch_begin - start to unpin many pages
 * @nr_pages: How many at most.
 * @make_dirty: As for unpin_user_page_range_dirty_lock().
 *
 * Return: A batch, or NULL if none is worth it or memory is short. Either may be
 * passed to unpin_batch_add() and unpin_batch_end(), which may sleep.
 */
struct unpin_batch *unpin_batch_begin(unsigned long nr_pages, bool make_dirty)
{
	unsigned long max_ranges = min(nr_pages, MAX_RANGES);
	struct unpin_batch *batch;

	if (!batching(UNPIN) || nr_pages < MIN_PAGES)
		return NULL;

	batch = kvmalloc(struct_size(batch, ranges, max_ranges), GFP_NOWAIT);
	if (batch)
		*batch = (typeof(*batch)) { .make_dirty = make_dirty, .max_ranges = max_ranges };

	return batch;
}
EXPORT_SYMBOL_GPL(unpin_batch_begin);

void __unpin_batch_add(struct unpin_batch *batch, struct page *page, unsigned long nr_pages)
{
	for (unsigned long nr; nr_pages; page += nr, nr_pages -= nr) {
		struct unpin_range *last = &batch->ranges[batch->nr_ranges - !!batch->nr_ranges];
		unsigned int offset = page_to_pfn(page) % RANGE_PAGES;

		/* These have no work per page to save. */
		if (PageCompound(page)) {
			nr = unpin_in_folio(page, nr_pages, batch->make_dirty);
			continue;
		}

		/* Aligned, a range never outgrows the array on the stack. */
		nr = min(nr_pages, RANGE_PAGES - offset);
		batch->nr_pages += nr;
		if (batch->nr_ranges && offset && last->page + last->nr_pages == page) {
			last->nr_pages += nr;
			continue;
		}

		batch->ranges[batch->nr_ranges++] = (struct unpin_range) { page, nr };
		if (batch->nr_ranges == batch->max_ranges)
			unpin_batch_flush(batch);
	}
}
EXPORT_SYMBOL_GPL(__unpin_batch_add);

/**
 * unpin_batch_end - unpin what is left in a batch, and free it
 * @batch: What unpin_batch_begin() returned.
 */
void unpin_batch_end(struct unpin_batch *batch)
{
	if (batch) {
		unpin_batch_flush(batch);
		kvfree(batch);
	}
}
EXPORT_SYMBOL_GPL(unpin_batch_end);
