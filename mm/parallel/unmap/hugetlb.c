// SPDX-License-Identifier: GPL-2.0-only
/*
 * Give hugetlb folios back to the buddy allocator on several CPUs.
 *
 * That is only worth it if init_on_free has to zero them, which happens when
 * the pool shrinks and when a surplus folio loses its last user.
 */
#include <linux/hugetlb.h>
#include <linux/hugetlb_unmap.h>

#include "job.h"

/* Zeroing a page takes about this many times as long as unmapping it. */
#define ZEROING_COST	2

static unsigned long work_in(struct hstate *h, unsigned long nr_folios)
{
	return nr_folios * pages_per_huge_page(h) * ZEROING_COST;
}

/* The units of the job are folios. Returns false if it has done nothing. */
static bool run_job(struct hstate *h, struct padata_mt_job *job)
{
	if (!unmap_job_init(job, work_in(h, job->size), false))
		return false;

	job->kind = "hugetlb_free";
	job->max_chunk = DIV_ROUND_UP(UNMAP_CHUNK_PAGES, work_in(h, 1));
	unmap_job_run(job);
	return true;
}

struct free_list {
	struct hstate *h;
	hugetlb_free_t free;
	spinlock_t lock; /* Guards the list. */
	struct list_head *folios;
};

static int free_chunk(unsigned long start, unsigned long end, void *arg)
{
	struct free_list *list = arg;

	for (; start < end; start++) {
		struct folio *folio;

		spin_lock(&list->lock);
		folio = list_first_entry(list->folios, struct folio, lru);
		list_del(&folio->lru);
		spin_unlock(&list->lock);

		list->free(list->h, folio, false);
		cond_resched();
	}

	return 0;
}

/**
 * hugetlb_free_parallel - free a long list of folios that have left the pool
 * @h: Their hstate.
 * @folios: The list. Afterwards it is either empty or unchanged.
 * @free: Frees one folio, in any thread.
 */
void hugetlb_free_parallel(struct hstate *h, struct list_head *folios, hugetlb_free_t free)
{
	struct free_list list = { .h = h, .free = free, .folios = folios };
	struct padata_mt_job job = { .thread_fn = free_chunk, .fn_arg = &list };

	if (!want_init_on_free())
		return;

	spin_lock_init(&list.lock);
	job.size = list_count_nodes(folios);
	if (unmap_is_large(work_in(h, job.size)))
		run_job(h, &job);
}

static int put_chunk(unsigned long start, unsigned long end, void *arg)
{
	struct page **pages = arg;

	for (; start < end; start++) {
		put_page(pages[start]);
		cond_resched();
	}

	return 0;
}

static int put_node(unsigned long pos, void *arg)
{
	struct page **pages = arg;

	return page_to_nid(pages[pos]);
}

/*
 * A hint. Dropping any reference but the last frees nothing, and so zeroes nothing.
 * A folio that lacks its vmemmap is only queued for a worker.
 */
static bool frees_hugetlb(struct encoded_page *entry, unsigned int order)
{
	struct folio *folio = page_folio(encoded_page_ptr(entry));

	return !encoded_page_flags(entry) && folio_test_hugetlb(folio) &&
	       folio_order(folio) == order && folio_ref_count(folio) == 1 &&
	       !folio_test_hugetlb_vmemmap_optimized(folio);
}

/* Returns false if it has put none of these hugetlb folios, which are of one size. */
static bool put_run(struct page **pages, unsigned int nr)
{
	struct hstate *h = folio_hstate(page_folio(pages[0]));
	/* Only a hint. Folios that are not surplus return to the pool as they are. */
	unsigned long surplus = data_race(h->surplus_huge_pages);
	struct padata_mt_job job = {
		.thread_fn	= put_chunk,
		.node_fn	= put_node,
		.fn_arg		= pages,
		.size		= nr,
	};

	return unmap_is_large(work_in(h, min(job.size, surplus))) && run_job(h, &job);
}

unsigned int __hugetlb_put_parallel(struct encoded_page **pages, unsigned int nr)
{
	for (unsigned int i = 0; i < nr; ) {
		unsigned int len = 0, order = compound_order(encoded_page_ptr(pages[i]));

		while (i + len < nr && frees_hugetlb(pages[i + len], order))
			len++;

		if (!len) {
			i += encoded_page_flags(pages[i]) & ENCODED_PAGE_BIT_NR_PAGES_NEXT ? 2 : 1;
		} else if (put_run((struct page **)pages + i, len)) {
			nr -= len;
			memmove(pages + i, pages + i + len, (nr - i) * sizeof(*pages));
		} else {
			i += len;
		}
	}

	return nr;
}
