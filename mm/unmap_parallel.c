// SPDX-License-Identifier: GPL-2.0-only
/*
 * Zap a large range on several CPUs.
 *
 * One padata job covers the addresses from the first suitable VMA to the last.
 * Chunks meet at PMD boundaries, so no two threads share a PTE table or a huge
 * PMD, and each chunk is the ordinary serial zap of the VMAs inside it.
 *
 * The caller holds mmap_lock, or the lock of the only VMA, and is inside the mmu
 * notifier's range until all helpers are done. That keeps the VMAs and the upper
 * page tables in place for them. They find the VMAs in an array, not in the
 * maple tree, and each has an mmu_gather of its own.
 */
#include <linux/mm.h>
#include <linux/padata.h>
#include <linux/slab.h>
#include <linux/swap.h>
#include <asm/tlb.h>

#include "internal.h"
#include "unmap_parallel.h"
#include "unmap_survey.h"

/* What one thread works with. The caller's also tells the helpers theirs. */
struct unmap_thread {
	const struct unmap_vmas *vmas;
	struct zap_details *details;
	struct mmu_gather *tlb;
	bool fullmm;
};

struct unmap_helper {
	struct unmap_thread thread;
	struct mmu_gather tlb;
};

static int unmap_chunk(unsigned long start, unsigned long end, void *arg)
{
	struct unmap_thread *thread = arg;
	const struct unmap_vmas *vmas = thread->vmas;

	for (unsigned int i = unmap_vmas_find(vmas, start); i < vmas->nr; i++) {
		struct vm_area_struct *vma = vmas->vma[i];

		if (vma->vm_start >= end)
			break;

		__zap_vma_range(thread->tlb, vma, max(start, vma->vm_start),
				min(end, vma->vm_end), thread->details);

		/* Munlocking parks references on this CPU. */
		if (vma_test(vma, VMA_LOCKED_BIT))
			mlock_drain_local();
	}

	tlb_flush_mmu(thread->tlb);
	return 0;
}

static void *unmap_helper_begin(void *arg)
{
	struct unmap_helper *helper = kmalloc_obj(*helper, GFP_NOWAIT);
	struct unmap_thread *caller = arg;

	if (!helper)
		return NULL;

	helper->thread = *caller;
	helper->thread.tlb = &helper->tlb;
	if (caller->fullmm)
		tlb_gather_mmu_fullmm(&helper->tlb, caller->vmas->mm);
	else
		tlb_gather_mmu(&helper->tlb, caller->vmas->mm);

	return &helper->thread;
}

static void unmap_helper_end(void *arg)
{
	struct unmap_helper *helper = container_of(arg, struct unmap_helper, thread);

	tlb_finish_mmu(&helper->tlb);
	kfree(helper);

	/* Marking file folios as accessed parks references on this CPU. */
	lru_add_drain();
}

static unsigned long unmap_skip(unsigned long addr, void *arg)
{
	struct unmap_thread *thread = arg;

	return unmap_next_populated(thread->vmas, addr);
}

static int unmap_node(unsigned long addr, void *arg)
{
	struct unmap_thread *thread = arg;

	return unmap_sample_node(thread->vmas, addr);
}

/* Size the job for the work there is. Returns false if that is too little. */
static bool size_job(struct padata_mt_job *job, const struct unmap_vmas *vmas)
{
	struct unmap_survey survey;

	unmap_survey(&survey, vmas, job->max_threads * unmap_thread_pages());
	if (!unmap_job_size(job, survey.work, survey.scattered > survey.work / 2))
		return false;

	/* The less work there is in each PMD, the more of them make a chunk. */
	job->min_chunk = min(unmap_thread_pages() / 4, UNMAP_CHUNK_PAGES) << PAGE_SHIFT;
	job->max_chunk = min(unmap_thread_pages(), UNMAP_CHUNK_PAGES) << PAGE_SHIFT;
	job->max_chunk *= clamp(survey.nr_pmds * PTRS_PER_PTE / survey.work, 1, 4);
	return true;
}

/**
 * zap_vmas_parallel - zap some VMAs, if they hold enough for several threads
 * @tlb: The caller's gather.
 * @vmas: What to zap. vma_unmaps_in_parallel() is true for each of them.
 * @details: As for __zap_vma_range().
 *
 * Context: Where the caller would otherwise call __zap_vma_range().
 * Return: true if it has zapped all of them, and false if it has zapped none.
 */
bool zap_vmas_parallel(struct mmu_gather *tlb, const struct unmap_vmas *vmas,
		       struct zap_details *details)
{
	struct unmap_thread caller = {
		.vmas		= vmas,
		.details	= details,
		.tlb		= tlb,
		.fullmm		= tlb->fullmm,
	};
	struct padata_mt_job job = {
		.thread_fn	= unmap_chunk,
		.skip_fn	= unmap_skip,
		.node_fn	= unmap_node,
		.helper_begin_fn = unmap_helper_begin,
		.helper_end_fn	= unmap_helper_end,
		.fn_arg		= &caller,
		.start		= vmas->start,
		.size		= vmas->end - vmas->start,
		.align		= PMD_SIZE,
	};

	if (!unmap_job_init(&job) || !size_job(&job, vmas))
		return false;

	unmap_job_run(&job);
	return true;
}

/* Walk the same VMAs as unmap_vmas(), on a copy of its maple state. */
static unsigned int list_vmas(struct unmap_desc *unmap, struct vm_area_struct **list)
{
	struct vm_area_struct *vma = unmap->first;
	struct ma_state mas = *unmap->mas;
	unsigned int nr = 0;

	do {
		if (!vma_unmaps_in_parallel(vma))
			continue;
		if (list)
			list[nr] = vma;
		nr++;
	} while ((vma = mas_find(&mas, unmap->tree_end - 1)));

	return nr;
}

bool __unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
			   struct zap_details *details)
{
	struct unmap_vmas vmas = { .mm = tlb->mm, .nr = list_vmas(unmap, NULL) };
	bool done;

	if (!vmas.nr) {
		count_vm_event(UNMAP_SERIAL_SPARSE);
		return false;
	}

	vmas.vma = kvmalloc_objs(*vmas.vma, vmas.nr, GFP_NOWAIT);
	if (!vmas.vma) {
		count_vm_event(UNMAP_SERIAL_ALONE);
		return false;
	}

	list_vmas(unmap, vmas.vma);
	vmas.start = max(vmas.vma[0]->vm_start, unmap->vma_start);
	vmas.end = min(vmas.vma[vmas.nr - 1]->vm_end, unmap->vma_end);
	done = zap_vmas_parallel(tlb, &vmas, details);

	kvfree(vmas.vma);
	return done;
}
