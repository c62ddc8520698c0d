// SPDX-License-Identifier: GPL-2.0-only
/*
 * Free the page cache of a large file on several CPUs.
 *
 * Unmapping memfd, tmpfs or SysV memory frees nothing. Truncation does, when the
 * last reference to the file goes. Each chunk is the batched pass before it,
 * or that before the eviction of another file's pages.
 */
#include <linux/hash.h>
#include <linux/pagemap.h>

#include "../../batch/truncate.h"
#include "../unmap/job.h"

/* Batching saves as much on these as it costs to start helpers in vain. */
#define MIN_PAGES	256

struct cache_job {
	struct address_space *mapping;
	cache_pass_t *pass;
	atomic_long_t count;
};

static int remove_chunk(unsigned long start, unsigned long end, void *arg)
{
	struct cache_job *cj = arg;

	atomic_long_add(cj->pass(cj->mapping, start, end), &cj->count);
	return 0;
}

static unsigned long skip_hole(unsigned long index, void *arg)
{
	struct cache_job *cj = arg;

	return xa_find(&cj->mapping->i_pages, &index, ULONG_MAX, XA_PRESENT) ? index : ULONG_MAX;
}

/* The file's size says nothing about a hole that is punched in it. */
static bool holds_enough(struct address_space *mapping, pgoff_t start, pgoff_t end)
{
	XA_STATE(xas, &mapping->i_pages, start);
	unsigned long nr_pages = 0;
	void *entry;

	guard(rcu)();

	xas_for_each(&xas, entry, end - 1) {
		if (xas_retry(&xas, entry))
			continue;

		nr_pages += 1UL << xas_get_order(&xas);
		if (nr_pages >= MIN_PAGES)
			return true;
	}

	return false;
}

static int sample_node(unsigned long index, void *arg)
{
	struct cache_job *cj = arg;
	struct folio *folio;
	int nid;

	/* Were it always the first, interleaved memory would seem to be on one node. */
	folio = filemap_get_folio(cj->mapping, index + hash_long(index, 8));
	if (IS_ERR(folio))
		return NUMA_NO_NODE;

	nid = folio_nid(folio);
	folio_put(folio);
	return nid;
}

/* @end may be ULONG_MAX. */
unsigned long run_cache_pass(struct address_space *mapping, pgoff_t start, pgoff_t end,
			     cache_pass_t *pass)
{
	unsigned long nr_pages = most_pages_in(mapping, start, end);
	struct cache_job cj = { .mapping = mapping, .pass = pass };
	struct padata_mt_job job = {
		.kind		= "truncate",
		.thread_fn	= remove_chunk,
		.skip_fn	= skip_hole,
		.node_fn	= sample_node,
		.fn_arg		= &cj,
		.start		= start,
		.size		= end - start,
		/* No huge folio straddles two chunks. */
		.align		= PMD_SIZE / PAGE_SIZE,
	};

	if (!unmap_is_large(nr_pages) || !holds_enough(mapping, start, end) ||
	    !unmap_job_init(&job, nr_pages, false))
		return pass(mapping, start, end);

	/* The size of the range says nothing about the work in it. */
	job.max_chunk = clamp(nr_pages / job.max_threads / 4, 1, UNMAP_CHUNK_PAGES);
	unmap_job_run(&job);
	return atomic_long_read(&cj.count);
}
