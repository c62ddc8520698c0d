// SPDX-License-Identifier: GPL-2.0-only
/*
 * Unpin many pages in batches, and on several CPUs.
 *
 * When a process with pinned memory exits, the unmap frees none of it. The last
 * references are the pins, which its driver drops later, a page at a time.
 */
#include <linux/export.h>
#include <linux/slab.h>
#include <linux/unpin_batch.h>

#include "internal.h"

/* What a thread frees at once, from an array on its stack. */
#define RANGE_PAGES	128U

/* Enough for a job even if no two pages are neighbours. */
#define MAX_RANGES	(2 * UNMAP_CHUNK_PAGES)

struct unpin_range {
	struct page *page;
	unsigned int nr_pages;
};

struct unpin_batch {
	bool make_dirty;
	unsigned long nr_pages;
	unsigned long nr_ranges;
	struct unpin_range ranges[MAX_RANGES];
};

/**
 * struct unpinned - what a thread has yet to count and to free
 * @nid: The node of the last page.
 * @nr_pins: The pins that it has dropped there.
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

	nr_pages = min(nr_pages, folio_nr_pages(folio) - folio_page_idx(folio, page));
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

static int unpin_chunk(unsigned long start, unsigned long end, void *arg)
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

static int unpin_node(unsigned long pos, void *arg)
{
	struct unpin_batch *batch = arg;

	return page_to_nid(batch->ranges[pos].page);
}

static void unpin_batch_flush(struct unpin_batch *batch)
{
	bool scattered = batch->nr_pages < 2 * batch->nr_ranges;
	struct padata_mt_job job = {
		.kind		= "unpin",
		.thread_fn	= unpin_chunk,
		.node_fn	= unpin_node,
		.fn_arg		= batch,
		.size		= batch->nr_ranges,
	};

	if (unmap_is_large(batch->nr_pages) && job.size && unmap_job_init(&job) &&
	    unmap_job_size(&job, batch->nr_pages, scattered)) {
		job.max_chunk = job.size * UNMAP_CHUNK_PAGES / batch->nr_pages;
		unmap_job_run(&job);
	} else {
		unpin_chunk(0, batch->nr_ranges, batch);
	}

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
	struct unpin_batch *batch;

	if (!batching(UNPIN) || !unmap_is_large(nr_pages))
		return NULL;

	batch = kvmalloc_obj(*batch, GFP_NOWAIT);
	if (batch) {
		batch->make_dirty = make_dirty;
		batch->nr_pages = 0;
		batch->nr_ranges = 0;
	}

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

		/* Aligned, a range never outgrows a thread's array. */
		nr = min(nr_pages, RANGE_PAGES - offset);
		batch->nr_pages += nr;
		if (batch->nr_ranges && offset && last->page + last->nr_pages == page) {
			last->nr_pages += nr;
			continue;
		}

		batch->ranges[batch->nr_ranges++] = (struct unpin_range) { page, nr };
		if (batch->nr_ranges == MAX_RANGES)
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
