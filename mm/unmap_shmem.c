// SPDX-License-Identifier: GPL-2.0-only
/*
 * Free the memory of a large shmem file on several CPUs.
 *
 * Unmapping memfd, tmpfs or SysV memory frees nothing. Truncation does, when the
 * last reference to the file goes. This is a pass before that truncation, and it
 * takes only the easy folios: whole, unmapped, and not locked by anyone else. It
 * never sleeps on a lock and may leave any folio, as the truncation that follows
 * is unchanged and sees to whatever is left, swap and accounting included.
 */
#include <linux/folio_batch.h>
#include <linux/hash.h>
#include <linux/memcontrol.h>
#include <linux/padata.h>
#include <linux/pagemap.h>
#include <linux/slab.h>
#include <linux/swap.h>
#include <trace/events/filemap.h>

#include "folio_stats.h"
#include "internal.h"
#include "unmap_shmem.h"

/* As many as an mmu_gather releases at once. */
#define FOLIOS_PER_RELEASE	512

static void unaccount_folios(struct folio **folios, int nr)
{
	for (int first = 0, i = 1; first < nr; i++) {
		if (i < nr && folios_share_stats(folios[i], folios[first]))
			continue;

		lruvec_stat_mod_folio(folios[first], NR_FILE_PAGES, first - i);
		lruvec_stat_mod_folio(folios[first], NR_SHMEM, first - i);
		first = i;
	}
}

/*
 * Truncate the folios from find_lock_entries(), and unlock them. Afterwards the
 * batch holds only the small ones that were removed, each with one reference.
 */
static void remove_batch(struct address_space *mapping, struct folio_batch *fbatch)
{
	unsigned int nr = 0;

	for (unsigned int i = 0; i < fbatch->nr; i++) {
		struct folio *folio = fbatch->folios[i];

		if (xa_is_value(folio))
			continue;

		/* While it is locked, an unmapped folio stays so. */
		if (likely(!folio_test_large(folio) && !folio_mapped(folio))) {
			trace_mm_filemap_delete_from_page_cache(folio);
			folio_cancel_dirty(folio);
			fbatch->folios[nr++] = folio;
			continue;
		}

		if (!folio_mapped(folio))
			truncate_inode_folio(mapping, folio);
		folio_unlock(folio);
		folio_put(folio);
	}

	fbatch->nr = nr;
	if (!nr)
		return;

	unaccount_folios(fbatch->folios, nr);

	/* The caller keeps the inode off its LRU, so that needs no i_lock. */
	xa_lock_irq(&mapping->i_pages);
	page_cache_delete_batch(mapping, fbatch);
	xa_unlock_irq(&mapping->i_pages);

	for (unsigned int i = 0; i < nr; i++) {
		folio_unlock(fbatch->folios[i]);
		/* The page cache's reference, which is not the last. */
		folio_ref_dec(fbatch->folios[i]);
	}
}

static int remove_chunk(unsigned long index, unsigned long end, void *arg)
{
	struct encoded_page **removed = kmalloc_objs(*removed, FOLIOS_PER_RELEASE, GFP_NOWAIT);
	struct address_space *mapping = arg;
	pgoff_t indices[FOLIO_BATCH_SIZE];
	struct folio_batch fbatch;
	unsigned int nr = 0;

	if (!removed)
		return 0;

	folio_batch_init(&fbatch);
	while (index < end && find_lock_entries(mapping, &index, end - 1, &fbatch, indices)) {
		remove_batch(mapping, &fbatch);
		for (unsigned int i = 0; i < fbatch.nr; i++)
			removed[nr++] = encode_page(&fbatch.folios[i]->page, 0);
		folio_batch_reinit(&fbatch);

		if (nr > FOLIOS_PER_RELEASE - FOLIO_BATCH_SIZE) {
			release_pages_bulk(removed, nr);
			nr = 0;
		}
		cond_resched_tasks_rcu_qs();
	}

	release_pages_bulk(removed, nr);
	kfree(removed);
	return 0;
}

static unsigned long skip_hole(unsigned long index, void *arg)
{
	struct address_space *mapping = arg;

	return xa_find(&mapping->i_pages, &index, ULONG_MAX, XA_PRESENT) ? index : ULONG_MAX;
}

static int sample_node(unsigned long index, void *arg)
{
	/* Were it always the first, interleaved memory would seem to be on one node. */
	struct folio *folio = filemap_get_folio(arg, index + hash_long(index, 8));
	int nid;

	if (IS_ERR(folio))
		return NUMA_NO_NODE;

	nid = folio_nid(folio);
	folio_put(folio);
	return nid;
}

/* @end may be ULONG_MAX. @nr_pages is the most that the range can hold. */
void __shmem_remove_bulk(struct address_space *mapping, pgoff_t start, pgoff_t end,
			 unsigned long nr_pages)
{
	struct padata_mt_job job = {
		.thread_fn	= remove_chunk,
		.skip_fn	= skip_hole,
		.node_fn	= sample_node,
		.fn_arg		= mapping,
		.start		= start,
		.size		= end - start,
		/* No huge folio straddles two chunks. */
		.align		= PMD_SIZE / PAGE_SIZE,
	};

	if (skip_hole(start, mapping) >= end)
		return;

	/* As truncation would, if it still found folios. */
	lru_add_drain();

	if (unmap_job_init(&job) && unmap_job_size(&job, nr_pages, false)) {
		/* The size of the range says nothing about the work in it. */
		job.max_chunk = clamp(nr_pages / job.max_threads / 4, 1, UNMAP_CHUNK_PAGES);
		unmap_job_run(&job);
	} else {
		remove_chunk(start, end, mapping);
	}
}
