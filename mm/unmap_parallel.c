// SPDX-License-Identifier: GPL-2.0-only
/*
 * Zap the VMAs of a large munmap() or exit on several CPUs.
 *
 * One padata job covers the addresses from the first suitable VMA to the last.
 * Chunks meet at PMD boundaries, so no two threads share a PTE table or a huge
 * PMD, and each chunk is the ordinary serial zap of the VMAs inside it.
 *
 * The caller holds mmap_lock and is inside the mmu notifier's range until all
 * helpers are done. That keeps the VMAs and the upper page tables in place for
 * them. They find the VMAs in an array, not in the maple tree, and each has an
 * mmu_gather of its own.
 */
#include <linux/debugfs.h>
#include <linux/mm.h>
#include <linux/oom.h>
#include <linux/padata.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/sysctl.h>
#include <asm/tlb.h>

#include "internal.h"
#include "unmap_owner.h"
#include "unmap_parallel.h"
#include "unmap_survey.h"

/*
 * More threads on a node would only spin. An eighth of the work is under the
 * lruvec lock or, if the pages are scattered, a quarter under the zone lock.
 */
#define AUTO_NODE_THREADS		8U
#define AUTO_NODE_THREADS_SCATTERED	4U

/*
 * A chunk ends with a TLB flush. This makes those about as frequent as they are
 * when a single mmu_gather fills up.
 */
#define MAX_CHUNK_PAGES		8192UL

/* The work that is worth two threads. Each further half is worth one more. */
unsigned long unmap_min_pages __read_mostly = 2 * MAX_CHUNK_PAGES;

static unsigned int sysctl_unmap_threads __read_mostly;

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
static bool size_job(struct padata_mt_job *job, struct unmap_desc *unmap)
{
	unsigned long thread_pages = max(READ_ONCE(unmap_min_pages) / 2, 1UL);
	struct unmap_survey survey;

	unmap_survey(&survey, unmap, job->max_threads * thread_pages);
	job->max_threads = min_t(unsigned long, job->max_threads, survey.work / thread_pages);
	if (job->max_threads < 2)
		return false;

	if (job->max_node_threads && survey.scattered > survey.work / 2)
		job->max_node_threads = AUTO_NODE_THREADS_SCATTERED;

	/* The less work there is in each PMD, the more of them make a chunk. */
	job->min_chunk = min(thread_pages / 4, MAX_CHUNK_PAGES) << PAGE_SHIFT;
	job->max_chunk = MAX_CHUNK_PAGES << PAGE_SHIFT;
	job->max_chunk *= clamp(survey.nr_pmds * PTRS_PER_PTE / survey.work, 1, 4);
	return true;
}

bool __unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
			   struct zap_details *details)
{
	unsigned int max_threads = READ_ONCE(sysctl_unmap_threads);
	struct unmap_vmas vmas;
	struct unmap_thread caller = {
		.vmas		= &vmas,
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
		.align		= PMD_SIZE,
		.max_threads	= max_threads,
	};

	if (max_threads == 1 || num_online_cpus() == 1) {
		count_vm_event(UNMAP_SERIAL_OFF);
		return false;
	}

	if (!max_threads) {
		job.max_node_threads = AUTO_NODE_THREADS;
		job.max_threads = min(AUTO_NODE_THREADS * num_online_nodes(), num_online_cpus());
	}

	if (tlb->fullmm)
		unmap_owner_get(tlb->mm, &job.owner, &job.cpus);

	/* The whole system may be waiting for this memory. */
	if (tsk_is_oom_victim(job.owner ?: current)) {
		count_vm_event(UNMAP_SERIAL_OOM);
		return false;
	}

	if (!size_job(&job, unmap)) {
		count_vm_event(UNMAP_SERIAL_SPARSE);
		return false;
	}

	if (!unmap_vmas_collect(&vmas, unmap)) {
		count_vm_event(UNMAP_SERIAL_ALONE);
		return false;
	}

	job.start = vmas.start;
	job.size = vmas.end - vmas.start;
	padata_do_multithreaded(&job);
	count_vm_event(job.nr_threads > 1 ? UNMAP_PARALLEL : UNMAP_SERIAL_ALONE);

	kvfree(vmas.vma);
	return true;
}

static const struct ctl_table unmap_sysctls[] = {
	{
		.procname	= "unmap_threads",
		.data		= &sysctl_unmap_threads,
		.maxlen		= sizeof(sysctl_unmap_threads),
		.mode		= 0644,
		.proc_handler	= padata_mt_proc_threads,
	},
};

static int __init unmap_parallel_init(void)
{
	register_sysctl_init("vm", unmap_sysctls);

	/* To make tests that use little memory take this path. */
	debugfs_create_ulong("unmap_min_pages", 0600, NULL, &unmap_min_pages);
	return 0;
}
subsys_initcall(unmap_parallel_init);
