// SPDX-License-Identifier: GPL-2.0-only
/*
 * Release the pages of an mmu_gather on several CPUs, after its TLB flush.
 *
 * Nearly all the work on a large folio is in freeing it. So one thread can zap
 * them all, and flush as seldom as it would without helpers.
 *
 * The units of the job are the gather's entries, counted through its batches.
 */
#include <linux/swap.h>
#include <asm/tlb.h>

#include "job.h"
#include "release.h"

/* What a thread releases at once, from a copy on its stack. */
#define STEP_ENTRIES	32

/* As in mm/mmu_gather.c, for when each page is zeroed or poisoned. */
#define STEP_PAGES	512

static bool has_count(struct encoded_page *entry)
{
	return encoded_page_flags(entry) & ENCODED_PAGE_BIT_NR_PAGES_NEXT;
}

/* A count goes with the page before it, whichever side of @start or @end it is on. */
static void release_entries(struct encoded_page **entries, unsigned long start, unsigned long end)
{
	struct encoded_page *step[STEP_ENTRIES + 1];

	if (start && has_count(entries[start - 1]))
		start++;

	while (start < end) {
		unsigned long nr_pages = 0;
		unsigned int nr;

		for (nr = 0; nr < min(end - start, STEP_ENTRIES); nr++) {
			if (nr_pages >= STEP_PAGES && freeing_writes_pages())
				break;
			if (has_count(entries[start + nr]))
				nr_pages += encoded_nr_pages(entries[start + ++nr]);
		}

		memcpy(step, entries + start, nr * sizeof(*step));
		free_pages_and_swap_cache(step, nr);

		start += nr;
		cond_resched();
	}
}

static int release_chunk(unsigned long start, unsigned long end, void *arg)
{
	for (struct mmu_gather_batch *batch = arg; end; batch = batch->next) {
		if (start < batch->nr)
			release_entries(batch->encoded_pages, start, min(end, batch->nr));

		start -= min(start, batch->nr);
		end -= min(end, batch->nr);
	}

	return 0;
}

static int release_node(unsigned long pos, void *arg)
{
	struct mmu_gather_batch *batch = arg;

	for (; pos >= batch->nr; batch = batch->next)
		pos -= batch->nr;
	if (pos && has_count(batch->encoded_pages[pos - 1]))
		pos--;

	return page_to_nid(encoded_page_ptr(batch->encoded_pages[pos]));
}

/* An estimate, in small pages. It is 0 if a driver may expect the unmapping task. */
static unsigned long release_work(struct mmu_gather_batch *batch)
{
	unsigned long work = 0;

	for (; batch; batch = batch->next) {
		for (unsigned int i = 0; i < batch->nr; i++) {
			struct folio *folio = page_folio(encoded_page_ptr(batch->encoded_pages[i]));
			unsigned int refs = 1;

			if (has_count(batch->encoded_pages[i]))
				refs = encoded_nr_pages(batch->encoded_pages[++i]);

			if (folio_is_zone_device(folio))
				return 0;
			if (folio_ref_count(folio) == refs && !folio_test_hugetlb(folio))
				work += folio_free_work(folio_nr_pages(folio));
		}
	}

	return work;
}

void release_parallel(struct mmu_gather *tlb)
{
	struct padata_mt_job job = {
		.kind		= "release",
		.thread_fn	= release_chunk,
		.node_fn	= release_node,
		.fn_arg		= &tlb->local,
	};
	unsigned long work = release_work(&tlb->local);
	bool count = tlb->count_split;
	struct mmu_gather_batch *batch;

	for (batch = &tlb->local; batch; batch = batch->next)
		job.size += batch->nr;
	if (!job.size || (!count && work < 2 * UNMAP_CHUNK_PAGES))
		return;

	tlb->count_split = 0;
	if (!unmap_job_init(&job, work, false))
		return;

	job.max_chunk = DIV_ROUND_UP(job.size * UNMAP_CHUNK_PAGES, work);
	if (count)
		unmap_job_run(&job);
	else
		padata_do_multithreaded(&job);

	for (batch = &tlb->local; batch; batch = batch->next)
		batch->nr = 0;
}
