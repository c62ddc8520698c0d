// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preallocate a hugetlbfs file in batches, and zero each on several CPUs.
 *
 * The caller allocates, so policy and charging are its own. As in the serial
 * loop, the fault mutex of an index is held from the lookup until a zeroed folio
 * is in the page cache. A batch waits only for its first mutex, and ends early
 * if another is taken, or if the next folio might have to be waited for.
 */
#include <linux/hugetlb.h>
#include <linux/hugetlb_fallocate.h>
#include <linux/mm_job.h>
#include <linux/padata.h>
#include <linux/sched/signal.h>

#include "../../headroom.h"

/* Bounds the wait of other files' faults, and is within lockdep's depth. */
#define MAX_BATCH	32UL

/* Batches in a row that get no help, after which they are not worth that wait. */
#define MAX_ALONE	4

struct batch {
	struct vm_area_struct *vma;
	struct hstate *h;
	pgoff_t first;
	unsigned int nr_folios;
	unsigned int nr_locks;
	struct folio *folios[MAX_BATCH];
	struct mutex *locks[MAX_BATCH];	/* Those of the folios, each held once. */
};

static bool lock_index(struct batch *batch, pgoff_t index)
{
	u32 hash = hugetlb_fault_mutex_hash(batch->vma->vm_file->f_mapping, index);
	struct mutex *lock = &hugetlb_fault_mutex_table[hash];

	for (unsigned int i = 0; i < batch->nr_locks; i++)
		if (batch->locks[i] == lock)
			return true;

	if (!batch->nr_locks)
		mutex_lock(lock);
	else if (!mutex_trylock(lock))
		return false;

	batch->locks[batch->nr_locks++] = lock;
	return true;
}

/* Could one more folio mean reclaim or throttling? That is too long to hold many mutexes. */
static bool might_stall(struct batch *batch, unsigned long surplus)
{
	struct hstate *h = batch->h;

	/* Its counters are only hints here. */
	if (data_race(!h->free_huge_pages || h->surplus_huge_pages > surplus))
		return true;

	/* The folios are charged only with memory_hugetlb_accounting. */
	return folio_memcg_charged(batch->folios[0]) &&
	       memcg_room(NULL) < headroom_needed(pages_per_huge_page(h));
}

/* Returns 0, -EEXIST if it ended at a folio that is there already, or an error. */
static int allocate(struct batch *batch, unsigned int max_nr)
{
	/* Only a hint, for might_stall(). */
	unsigned long surplus = data_race(batch->h->surplus_huge_pages);

	for (unsigned int i = 0; i < max_nr; i++) {
		struct folio *folio;

		if (i && (signal_pending(current) || might_stall(batch, surplus)))
			break;
		if (!lock_index(batch, batch->first + i))
			break;

		folio = hugetlbfs_falloc_get(batch->vma, batch->first + i);
		if (IS_ERR(folio))
			return PTR_ERR(folio);
		batch->folios[batch->nr_folios++] = folio;
	}

	return 0;
}

static int zero_chunk(unsigned long start, unsigned long end, void *arg)
{
	struct batch *batch = arg;

	for (; start < end; start++)
		folio_zero_user(batch->folios[start],
				(batch->first + start) * huge_page_size(batch->h));
	return 0;
}

static int zero_node(unsigned long pos, void *arg)
{
	struct batch *batch = arg;

	return folio_nid(batch->folios[pos]);
}

/* Returns how many folios it added before the first that it could not. */
static unsigned int add_and_unlock(struct batch *batch)
{
	unsigned int nr_added = 0;

	for (unsigned int i = 0; i < batch->nr_folios; i++) {
		if (!hugetlbfs_falloc_add(batch->vma, batch->first + i, batch->folios[i]) &&
		    nr_added == i)
			nr_added++;
	}

	while (batch->nr_locks)
		mutex_unlock(batch->locks[--batch->nr_locks]);
	return nr_added;
}

/**
 * hugetlb_fallocate_parallel - do as much of a large fallocate() as goes smoothly
 * @vma: Its pseudo VMA. The inode is locked.
 * @index: The first huge page. Moved to where the serial loop must go on.
 * @end: The one after the last.
 *
 * Return: 0, or the error of alloc_hugetlb_folio().
 */
int hugetlb_fallocate_parallel(struct vm_area_struct *vma, pgoff_t *index, pgoff_t end)
{
	struct hstate *h = hstate_file(vma->vm_file);
	struct padata_mt_job job = {
		.kind = "fallocate", .thread_fn = zero_chunk, .node_fn = zero_node,
	};
	unsigned long nr_pages = pages_per_huge_page(h);
	unsigned int alone = 0;

	/* folio_zero_user() makes a job of each folio that is large enough. */
	if (populate_is_large(nr_pages) || !populate_is_large((end - *index) * nr_pages) ||
	    mm_twin_is_stale(MM_TWIN_PARALLEL_FALLOCATE))
		return 0;

	while (mm_job_init(&job, MM_JOB_POPULATE, min(end - *index, MAX_BATCH) * nr_pages) &&
	       alone < MAX_ALONE && !signal_pending(current) && padata_may_get_helpers(&job)) {
		struct batch batch = { .vma = vma, .h = h, .first = *index };
		int err = allocate(&batch, min(end - *index, MAX_BATCH));
		unsigned int nr_added;

		job.fn_arg = &batch;
		job.size = batch.nr_folios;
		padata_do_multithreaded(&job);
		if (job.size)
			alone = job.nr_threads > 1 ? 0 : alone + 1;

		nr_added = add_and_unlock(&batch);
		*index += nr_added;
		if (nr_added < batch.nr_folios)
			break;
		if (err == -EEXIST)
			++*index;
		else if (err)
			return err;
		cond_resched();
	}

	return 0;
}
