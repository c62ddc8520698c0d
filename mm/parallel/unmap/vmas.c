// SPDX-License-Identifier: GPL-2.0-only
/*
 * Unmap a large range on several CPUs.
 *
 * One padata job covers the addresses from the first suitable VMA to the last.
 * Chunks meet at PMD boundaries, so no two threads share a PTE table or a huge
 * PMD, and each chunk is a plain __zap_vma_range() of the VMAs inside it.
 *
 * The caller holds mmap_lock, or the lock of the only VMA, and is inside the mmu
 * notifier's range until all helpers are done. That keeps the VMAs and the upper
 * page tables in place for them. They find the VMAs in an array, not in the
 * maple tree, and each has an mmu_gather of its own.
 *
 * A TLB flush interrupts every CPU that runs the process, so a thread lets its
 * gather fill up first, as the serial code does. What the caller's holds in the
 * end, which for huge pages is everything, is for release.c to share out.
 *
 * That lock does not keep the entries of the tables from changing, so whatever
 * is learnt from them, of how much memory there is and where, is only a hint.
 * The OOM reaper and process_mrelease() may be zapping the same tables. Whoever
 * clears an entry under its lock frees the page, as with a serial exit.
 */
#include <linux/mempool.h>
#include <linux/mm.h>
#include <linux/mm_inline.h>
#include <linux/slab.h>
#include <linux/swap.h>
#include <asm/tlb.h>

#include "job.h"
#include "vmas.h"

/* One PTE in this many is read. A prime, so as not to fall in step with data. */
#define SAMPLE_STRIDE		61

/* Bounds what a thread has zapped and not yet freed, and so its last step. */
#define MAX_UNFLUSHED_CHUNKS	32

/* The VMAs in one job of an OOM victim. */
#define GROUP_VMAS		64

/**
 * struct unmap_vmas - the VMAs of an unmap that can be done in parallel
 * @mm: Their mm.
 * @vma: The VMAs, ascending.
 * @nr: How many there are.
 * @start: The first address to unmap.
 * @end: The end of the last.
 */
struct unmap_vmas {
	struct mm_struct *mm;
	struct vm_area_struct **vma;
	unsigned int nr;
	unsigned long start;
	unsigned long end;
};

/**
 * struct unmap_survey - an estimate of what an unmap has to do
 * @work: The work, in small pages that would take as long.
 * @huge: How much of it is anonymous memory that PMDs map.
 * @scattered: How much of it is anonymous pages without a physical neighbour.
 * @nr_pmds: The populated PMD entries that it is spread over.
 */
struct unmap_survey {
	unsigned long work;
	unsigned long huge;
	unsigned long scattered;
	unsigned long nr_pmds;
};

static void survey_pmd(struct unmap_survey *survey, struct vm_area_struct *vma,
		       pmd_t *pmd, unsigned long addr, unsigned long end)
{
	unsigned long nr = PHYS_PFN(end - addr);
	pmd_t pmdval = pmdp_get_lockless(pmd);
	pte_t *ptes;

	survey->nr_pmds++;
	if (pmd_trans_huge(pmdval)) {
		if (is_huge_zero_pmd(pmdval) || !vma_is_anonymous(vma))
			return;
		survey->work += folio_free_work(nr);
		survey->huge += folio_free_work(nr);
		return;
	}

	ptes = pte_offset_map(pmd, addr);
	if (!ptes)
		return;

	for (unsigned long first = 0; first < nr; first += SAMPLE_STRIDE) {
		unsigned long span = min(nr - first, SAMPLE_STRIDE), i = first + span / 2;
		pte_t pte = ptep_get_lockless(ptes + i), before;

		if (!is_small_page(pte))
			continue;

		survey->work += span;
		/* Unmapping a file's pages does not free them. */
		if (!vma_is_anonymous(vma))
			continue;

		before = i ? ptep_get_lockless(ptes + i - 1) : pte;
		if (!is_small_page(before) || abs_diff(pte_pfn(pte), pte_pfn(before)) > 1)
			survey->scattered += span;
	}

	pte_unmap(ptes);
}

static bool mostly_huge(const struct unmap_survey *survey)
{
	return survey->huge > survey->work / 2;
}

/* Estimate the work that could be done in parallel, stopping at @enough. */
static void survey_vmas(struct unmap_survey *survey, const struct unmap_vmas *vmas,
			unsigned long enough)
{
	*survey = (struct unmap_survey) {};

	for (unsigned int i = 0; i < vmas->nr; i++) {
		struct vm_area_struct *vma = vmas->vma[i];
		unsigned long addr = max(vma->vm_start, vmas->start);
		unsigned long end = min(vma->vm_end, vmas->end);
		pmd_t *pmd;

		while ((pmd = mm_next_pmd(vma->vm_mm, &addr, end))) {
			unsigned long next = pmd_addr_end(addr, end);

			survey_pmd(survey, vma, pmd, addr, next);
			if (survey->work >= enough && !mostly_huge(survey))
				return;

			addr = next;
			cond_resched();
		}
	}
}

/* The index of the first VMA that ends after @addr, or ->nr. */
static unsigned int vma_index(const struct unmap_vmas *vmas, unsigned long addr)
{
	unsigned int low = 0, high = vmas->nr;

	while (low < high) {
		unsigned int mid = low + (high - low) / 2;

		if (vmas->vma[mid]->vm_end > addr)
			high = mid;
		else
			low = mid + 1;
	}

	return low;
}

/* What one thread works with. The caller's also tells the helpers theirs. */
struct unmap_thread {
	const struct unmap_vmas *vmas;
	struct zap_details *details;
	struct mmu_gather *tlb;
	bool fullmm;
	bool urgent;
	unsigned int unflushed;
};

struct unmap_helper {
	struct unmap_thread thread;
	struct mmu_gather tlb;
	struct mmu_gather_batch batch;	/* Only if it is urgent. */
};

/* A reserved helper is a page, most of which is the only batch of its gather. */
#define RESERVED_ENTRIES	((PAGE_SIZE - sizeof(struct unmap_helper)) / sizeof(void *))

static mempool_t reserved_helpers;

static int __init reserve_for_oom_victims(void)
{
	unsigned int nr = unmap_urgent_helpers();

	return mempool_init_kmalloc_pool(&reserved_helpers, nr, PAGE_SIZE) ?:
	       padata_reserve_helpers(nr);
}
subsys_initcall(reserve_for_oom_victims);

static bool gather_is_half_full(struct mmu_gather *tlb)
{
	unsigned long nr = 0;

	for (struct mmu_gather_batch *batch = &tlb->local; batch; batch = batch->next)
		nr += batch->nr;
	return nr >= MAX_GATHER_BATCH * MAX_GATHER_BATCH_COUNT / 2;
}

static int unmap_chunk(unsigned long start, unsigned long end, void *arg)
{
	struct unmap_thread *thread = arg;
	const struct unmap_vmas *vmas = thread->vmas;

	for (unsigned int i = vma_index(vmas, start); i < vmas->nr; i++) {
		struct vm_area_struct *vma = vmas->vma[i];

		if (vma->vm_start >= end)
			break;

		__zap_vma_range(thread->tlb, vma, max(start, vma->vm_start),
				min(end, vma->vm_end), thread->details);

		/* Munlocking parks references on this CPU. */
		if (vma->vm_flags & VM_LOCKED)
			mlock_drain_local();
	}

	/* In an exit no CPU is interrupted, and beside zeroing a flush is nothing. */
	if (thread->fullmm || freeing_writes_pages() || gather_is_half_full(thread->tlb) ||
	    ++thread->unflushed == MAX_UNFLUSHED_CHUNKS) {
		tlb_flush_mmu(thread->tlb);
		thread->unflushed = 0;
	}

	return 0;
}

static void *unmap_helper_begin(void *arg)
{
	struct unmap_thread *caller = arg;
	struct unmap_helper *helper;

	if (caller->urgent)
		helper = mempool_alloc_preallocated(&reserved_helpers);
	else
		helper = kmalloc_obj(*helper, GFP_NOWAIT);
	if (!helper)
		return NULL;

	helper->thread = (struct unmap_thread) {
		.vmas		= caller->vmas,
		.details	= caller->details,
		.tlb		= &helper->tlb,
		.fullmm		= caller->fullmm,
		.urgent		= caller->urgent,
	};
	if (caller->fullmm)
		tlb_gather_mmu_fullmm(&helper->tlb, caller->vmas->mm);
	else
		tlb_gather_mmu(&helper->tlb, caller->vmas->mm);

	/* The caller's gather is no rival of this one, and deals with real ones when it ends. */
	helper->tlb.has_parent = 1;

	if (caller->urgent) {
		helper->batch = (struct mmu_gather_batch) { .max = RESERVED_ENTRIES };
		helper->tlb.local.next = &helper->batch;
		helper->tlb.batch_count = MAX_GATHER_BATCH_COUNT;
	}

	return &helper->thread;
}

static void unmap_helper_end(void *arg)
{
	struct unmap_helper *helper = container_of(arg, struct unmap_helper, thread);

	if (helper->thread.urgent) {
		/* Its batch is not for the gather to free. */
		tlb_flush_mmu(&helper->tlb);
		helper->tlb.local.next = NULL;
		tlb_finish_mmu(&helper->tlb);
		mempool_free(helper, &reserved_helpers);
	} else {
		tlb_finish_mmu(&helper->tlb);
		kfree(helper);
	}

	/* Marking file folios as accessed parks references on this CPU. */
	lru_add_drain();
}

/* The first address from @addr on that has a page table, or ULONG_MAX. */
static unsigned long unmap_skip(unsigned long addr, void *arg)
{
	const struct unmap_vmas *vmas = ((struct unmap_thread *)arg)->vmas;

	for (unsigned int i = vma_index(vmas, addr); i < vmas->nr; i++) {
		struct vm_area_struct *vma = vmas->vma[i];

		addr = max(addr, vma->vm_start);
		if (mm_next_pmd(vmas->mm, &addr, min(vma->vm_end, vmas->end)))
			return addr;
	}

	return ULONG_MAX;
}

/* @addr is in one of the VMAs, or before it. */
static int unmap_node(unsigned long addr, void *arg)
{
	const struct unmap_vmas *vmas = ((struct unmap_thread *)arg)->vmas;

	return vma_sample_node(vmas->vma[vma_index(vmas, addr)], addr);
}

/* Size the job for the work there is. Returns false if the caller is to zap it alone. */
static bool size_job(struct padata_mt_job *job, const struct unmap_vmas *vmas,
		     struct mmu_gather *tlb)
{
	unsigned long thread_work = mm_job_thread_work(MM_JOB_UNMAP);
	struct unmap_survey survey;

	survey_vmas(&survey, vmas, job->max_threads * thread_work);
	if (!unmap_job_init(job, survey.work, survey.scattered > survey.work / 2))
		return false;

	if (!tlb->fullmm && mostly_huge(&survey)) {
		tlb->may_split = 1;
		tlb->count_split = 1;
		return false;
	}

	/* The less work there is in each PMD, the more of them make a chunk. */
	job->min_chunk = min(thread_work / 4, UNMAP_CHUNK_PAGES) << PAGE_SHIFT;
	job->max_chunk = min(thread_work, UNMAP_CHUNK_PAGES) << PAGE_SHIFT;
	job->max_chunk *= clamp(survey.nr_pmds * PTRS_PER_PTE / survey.work, 1, 4);
	return true;
}

/* Returns true if it has unmapped all of @vmas, and false if it has unmapped none. */
static bool unmap_in_job(struct mmu_gather *tlb, const struct unmap_vmas *vmas,
			 struct zap_details *details)
{
	struct unmap_thread caller = {
		.vmas		= vmas,
		.details	= details,
		.tlb		= tlb,
		.fullmm		= tlb->fullmm,
	};
	struct padata_mt_job job = {
		.kind		= tlb->fullmm ? "exit" : "unmap",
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

	if (!unmap_job_init(&job, ULONG_MAX, false) || !size_job(&job, vmas, tlb))
		return false;

	caller.urgent = job.urgent;

	/* No flush in a chunk may start another job. */
	tlb->may_split = 0;
	unmap_job_run(&job);
	tlb->may_split = job.nr_threads > 1;
	tlb->count_split = 0;
	return true;
}

bool __unmap_vma_parallel(struct mmu_gather *tlb, struct vm_area_struct *vma,
			  unsigned long start, unsigned long end, struct zap_details *details)
{
	struct unmap_vmas vmas = {
		.mm = vma->vm_mm, .vma = &vma, .nr = 1, .start = start, .end = end,
	};

	return unmap_in_job(tlb, &vmas, details);
}

/* Walk the same VMAs as unmap_vmas(), on a copy of its maple state. */
static struct vm_area_struct *next_vma(struct ma_state *mas, struct unmap_desc *unmap)
{
	return mas_find(mas, unmap->tree_end - 1);
}

static unsigned int list_vmas(struct unmap_desc *unmap, struct vm_area_struct **list)
{
	struct vm_area_struct *vma = unmap->first;
	struct ma_state mas = *unmap->mas;
	unsigned int nr = 0;

	do {
		if (!vma_suits_helpers(vma))
			continue;
		if (list)
			list[nr] = vma;
		nr++;
	} while ((vma = next_vma(&mas, unmap)));

	return nr;
}

static void set_bounds(struct unmap_vmas *vmas, const struct unmap_desc *unmap)
{
	vmas->start = max(vmas->vma[0]->vm_start, unmap->vma_start);
	vmas->end = min(vmas->vma[vmas->nr - 1]->vm_end, unmap->vma_end);
}

static void unmap_group(struct mmu_gather *tlb, const struct unmap_vmas *vmas,
			struct zap_details *details)
{
	unsigned long nr_pages = 0;

	for (unsigned int i = 0; i < vmas->nr; i++)
		nr_pages += vma_pages(vmas->vma[i]);
	if (unmap_is_large(nr_pages) && unmap_in_job(tlb, vmas, details))
		return;

	for (unsigned int i = 0; i < vmas->nr; i++)
		__zap_vma_range(tlb, vmas->vma[i], max(vmas->vma[i]->vm_start, vmas->start),
				min(vmas->vma[i]->vm_end, vmas->end), details);
}

/* Without an array for all the VMAs, make a job of each group that fits the stack. */
static noinline_for_stack void unmap_in_groups(struct mmu_gather *tlb, struct unmap_desc *unmap,
					       struct zap_details *details)
{
	struct vm_area_struct *group[GROUP_VMAS], *vma = unmap->first;
	struct unmap_vmas vmas = { .mm = tlb->mm, .vma = group };
	struct ma_state mas = *unmap->mas;

	while (vma) {
		if (vma_suits_helpers(vma))
			group[vmas.nr++] = vma;

		vma = next_vma(&mas, unmap);
		if (vmas.nr == GROUP_VMAS || (vmas.nr && !vma)) {
			set_bounds(&vmas, unmap);
			unmap_group(tlb, &vmas, details);
			vmas.nr = 0;
		}
	}
}

bool __unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
			   struct zap_details *details)
{
	struct unmap_vmas vmas = { .mm = tlb->mm };
	bool done;

	if (unmap_is_urgent()) {
		unmap_in_groups(tlb, unmap, details);
		return true;
	}

	vmas.nr = list_vmas(unmap, NULL);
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
	set_bounds(&vmas, unmap);
	done = unmap_in_job(tlb, &vmas, details);

	kvfree(vmas.vma);
	return done;
}
