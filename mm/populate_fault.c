// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fault in a large part of one VMA on several CPUs.
 *
 * Threads work in small steps, each under mmap_lock, which they only ever try.
 * Anything unusual stops the job, and the serial code goes on from the lowest
 * address that is left. So it alone reports errors, sleeps for I/O, and meets
 * limits and the OOM killer.
 *
 * That is also what keeps a helper that has lost its CPU from holding mmap_lock
 * against the process. Once a writer waits, the caller's next try fails. It then
 * joins the helpers, which lends them its priority and its CPU.
 */
#include <linux/mm.h>
#include <linux/mman.h>
#include <linux/mmu_context.h>
#include <linux/padata.h>
#include <linux/quotaops.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/shmem_fs.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/userfaultfd_k.h>

#include "internal.h"
#include "populate.h"
#include "populate_context.h"
#include "unmap_parallel.h"

/* A writer waits for one step. A chunk is a few milliseconds' work. */
#define STEP_SIZE	SZ_2M
#define CHUNK_SIZE	SZ_8M

/**
 * struct prefault - a job
 * @ctx: Whose faults these are.
 * @mm: Its address space.
 * @vm_flags: Those of the VMA that the caller checked, its protection key too.
 * @gup_flags: As the serial code would use them.
 * @room: The pages that all threads can take before they look again.
 * @stopped_at: The lowest address at which a thread gave up, or ULONG_MAX.
 */
struct prefault {
	struct populate_context ctx;
	struct mm_struct *mm;
	vm_flags_t vm_flags;
	unsigned int gup_flags;
	unsigned long room;
	unsigned long stopped_at;
};

struct prefault_thread {
	struct prefault *pf;
	struct populate_saved saved;
};

static bool shmem_faults_in_parallel(struct address_space *mapping)
{
	/* It reads from swap despite FOLL_NOWAIT, and takes its reserve from current->mm. */
	return shmem_mapping(mapping) && !data_race(SHMEM_I(mapping->host)->swapped) &&
	       READ_ONCE(sysctl_overcommit_memory) != OVERCOMMIT_NEVER;
}

/*
 * How much can surely be faulted in. Threads that met the limit of a tmpfs would
 * leave holes, where the serial code fills the range from its start.
 */
static unsigned long pages_that_fit(struct vm_area_struct *vma)
{
	struct shmem_sb_info *sbinfo;
	struct super_block *sb;
	unsigned long limit, taken;

	if (vma_is_anonymous(vma))
		return ULONG_MAX;

	sb = vma->vm_file->f_mapping->host->i_sb;
	sbinfo = sb->s_fs_info;
	if (sb_any_quota_loaded(sb))
		return 0;

	/* A remount can change it, which the serial code does not lock out either. */
	limit = data_race(sbinfo->max_blocks);
	if (!limit)
		return ULONG_MAX;

	/* A huge folio can reach out of either end. */
	taken = percpu_counter_sum_positive(&sbinfo->used_blocks) + 2 * PHYS_PFN(PMD_SIZE);
	return limit > taken ? limit - taken : 0;
}

/* Other faults start I/O, or call drivers, on the account of the task that makes them. */
static bool vma_faults_in_parallel(struct vm_area_struct *vma)
{
	return vma_unmaps_in_parallel(vma) && !userfaultfd_armed(vma) &&
	       (vma_is_anonymous(vma) || shmem_faults_in_parallel(vma->vm_file->f_mapping));
}

static bool fault_in(struct prefault *pf, unsigned long start, unsigned long end,
		     unsigned int flags)
{
	unsigned long maj_flt = current->maj_flt;
	long nr_pages = PHYS_PFN(end - start);

	/* Synchronous swap never waits, so only the major faults give it away. */
	flags |= pf->gup_flags & (FOLL_WRITE | FOLL_FORCE);
	return get_user_pages_remote(pf->mm, start, nr_pages, flags, NULL, NULL) == nr_pages &&
	       current->maj_flt == maj_flt;
}

static bool do_step(struct prefault *pf, unsigned long start, unsigned long end)
{
	struct vm_area_struct *vma = vma_lookup(pf->mm, start);
	unsigned int pflags;
	bool done;

	if (!vma || vma->vm_end < end || vma->vm_flags != pf->vm_flags ||
	    !vma_faults_in_parallel(vma) || fatal_signal_pending(pf->ctx.task) ||
	    !populate_context_is_current(&pf->ctx) ||
	    !populate_context_has_room(&pf->ctx, vma, start, pf->room))
		return false;

	if (!(pf->gup_flags & FOLL_LONGTERM))
		return fault_in(pf, start, end, FOLL_NOWAIT);

	/* The pin visits every page again, so do not walk what looks present. */
	if (fault_in(pf, end - PAGE_SIZE, end, FOLL_NOFAULT))
		return true;

	pflags = memalloc_pin_save();
	done = fault_in(pf, start, end, FOLL_NOWAIT);
	memalloc_pin_restore(pflags);
	return done;
}

static unsigned long step_end(unsigned long addr, unsigned long end)
{
	return addr + min(STEP_SIZE - addr % STEP_SIZE, end - addr);
}

static bool try_step(struct prefault *pf, unsigned long start, unsigned long end)
{
	bool done;

	if (READ_ONCE(pf->stopped_at) != ULONG_MAX || !mmap_read_trylock(pf->mm))
		return false;

	done = do_step(pf, start, end);
	mmap_read_unlock(pf->mm);
	return done;
}

static int prefault_chunk(unsigned long addr, unsigned long end, void *arg)
{
	struct prefault_thread *thread = arg;
	struct prefault *pf = thread->pf;
	unsigned long lowest = ULONG_MAX;

	while (try_step(pf, addr, step_end(addr, end))) {
		addr = step_end(addr, end);
		if (addr == end)
			return 0;
	}

	while (addr < lowest && !try_cmpxchg(&pf->stopped_at, &lowest, addr))
		;
	return -EAGAIN;
}

static void *prefault_helper_begin(void *arg)
{
	struct prefault_thread *caller = arg, *helper = kmalloc_obj(*helper, GFP_NOWAIT);

	if (!helper || !populate_context_enter(&caller->pf->ctx, &helper->saved)) {
		kfree(helper);
		return NULL;
	}

	helper->pf = caller->pf;
	return helper;
}

static void prefault_helper_end(void *arg)
{
	struct prefault_thread *helper = arg;

	populate_context_leave(&helper->pf->ctx, &helper->saved);
	kfree(helper);
	lru_add_drain();
}

long __prefault_parallel(struct mm_struct *mm, unsigned long start, unsigned long end,
			 unsigned int gup_flags, int *locked)
{
	struct vm_area_struct *vma = vma_lookup(mm, start);
	struct prefault pf = { .mm = mm, .gup_flags = gup_flags, .stopped_at = ULONG_MAX };
	struct prefault_thread caller = { .pf = &pf };
	struct padata_mt_job job = {
		.thread_fn	= prefault_chunk,
		.helper_begin_fn = prefault_helper_begin,
		.helper_end_fn	= prefault_helper_end,
		.fn_arg		= &caller,
		.align		= PMD_SIZE,
		.max_chunk	= CHUNK_SIZE,
		.local		= true,
	};
	unsigned long nr_pages;

	/* The reclaim of a helper might wait for the I/O that such a task serves. */
	if (current->flags & (PF_MEMALLOC | PF_MEMALLOC_NOIO | PF_MEMALLOC_NOFS))
		return 0;

	/* The steps are remote accesses, to which protection keys do not apply. */
	if (mm != current->mm || !vma || !vma_faults_in_parallel(vma) ||
	    !arch_vma_access_permitted(vma, gup_flags & FOLL_WRITE, false, false))
		return 0;

	nr_pages = min((min(end, vma->vm_end) - start) >> PAGE_SHIFT, pages_that_fit(vma));
	if (!populate_job_init(&job, nr_pages) || !populate_context_get(&pf.ctx))
		return 0;

	end = start + (nr_pages << PAGE_SHIFT);
	pf.vm_flags = vma->vm_flags;
	pf.room = 2 * job.max_threads * PHYS_PFN(PMD_SIZE);
	job.start = step_end(start, end);
	job.size = end - job.start;

	/* A first step under the caller's lock makes progress, however many writers come. */
	if (do_step(&pf, start, job.start)) {
		mmap_read_unlock(mm);
		*locked = 0;
		padata_do_multithreaded(&job);
	} else {
		pf.stopped_at = start;
	}

	populate_context_put(&pf.ctx);

	/* Chunks are claimed in ascending order, so all below this is done. */
	return PHYS_PFN(min(pf.stopped_at, end) - start);
}
