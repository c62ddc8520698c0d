// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fault in a large part of one VMA on several CPUs.
 *
 * Threads work in small steps, each under mmap_lock, which they only ever try.
 * Anything unusual stops the job, and the serial code goes on from the lowest
 * address that is left. So it alone reports errors, sleeps for I/O, and meets
 * limits and the OOM killer. A cgroup that is merely full of page cache is usual,
 * and the caller reclaims that between its steps.
 *
 * That is also what keeps a helper that has lost its CPU from holding mmap_lock
 * against the process. Once a writer waits, the caller's next try fails. It then
 * joins the helpers, which lends them its priority and its CPU.
 */
#include <linux/export.h>
#include <linux/mman.h>
#include <linux/mmu_context.h>
#include <linux/prefault.h>
#include <linux/quotaops.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/shmem_fs.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/userfaultfd_k.h>

#include "internal.h"

/* A writer waits for one step. A chunk is a few milliseconds' work. */
#define STEP_SIZE	SZ_2M
#define CHUNK_SIZE	SZ_8M

/* A sample is a few pages of one step in this many, and there are at most this many. */
#define SAMPLE_STEPS	32UL
#define SAMPLE_PAGES	16

/**
 * struct populate - a job
 * @ctx: Whose faults these are.
 * @mm: Its address space.
 * @vm_flags: Those of the VMA that the caller checked, its protection key too.
 * @gup_flags: As the serial code would use them.
 * @step: The size and the alignment of a step. No folio is larger.
 * @room: The pages that all threads can take before they look again.
 * @ahead: The pages that the caller reclaims beyond that, for their next chunks.
 * @to_take: An estimate of the pages that are yet to be allocated.
 * @alone_until: The address at which the caller gives up, until a helper starts.
 * @stopped_at: The lowest address at which a thread gave up, or ULONG_MAX.
 * @why: The reason that one of those threads had.
 */
struct populate {
	struct populate_context ctx;
	struct mm_struct *mm;
	vm_flags_t vm_flags;
	unsigned int gup_flags;
	unsigned long step;
	unsigned long room;
	long ahead;
	atomic_long_t to_take;
	unsigned long alone_until;
	unsigned long stopped_at;
	enum vm_event_item why;
};

struct populate_thread {
	struct populate *pop;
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
static unsigned long pages_that_fit(struct vm_area_struct *vma, unsigned long step)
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
	taken = percpu_counter_sum_positive(&sbinfo->used_blocks) + 2 * PHYS_PFN(step);
	return limit > taken ? limit - taken : 0;
}

/* Other faults start I/O, or call drivers, on the account of the task that makes them. */
static bool vma_faults_in_parallel(struct vm_area_struct *vma)
{
	return vma_unmaps_in_parallel(vma) && !userfaultfd_armed(vma) &&
	       (vma_is_anonymous(vma) || shmem_faults_in_parallel(vma->vm_file->f_mapping));
}

/* The largest folio that a fault may take, but no less than STEP_SIZE. */
static unsigned long step_size(struct vm_area_struct *vma, unsigned long addr)
{
	unsigned long orders;

	if (!IS_ENABLED(CONFIG_TRANSPARENT_HUGEPAGE) || PMD_SIZE <= STEP_SIZE)
		return STEP_SIZE;

	if (vma_is_anonymous(vma))
		orders = thp_vma_allowable_orders(vma, vma->vm_flags, TVA_PAGEFAULT,
						  THP_ORDERS_ALL_ANON);
	else
		orders = shmem_allowable_huge_orders(vma->vm_file->f_mapping->host, vma,
						     linear_page_index(vma, addr), 0, false);

	return max(PAGE_SIZE << highest_order(orders | 1), STEP_SIZE);
}

static unsigned long step_end(struct populate *pop, unsigned long addr, unsigned long end)
{
	return min(round_down(addr, pop->step) + pop->step, end);
}

/*
 * The pages that are missing in a part of one page table. Returns -1 if one must
 * be copied: that flushes the TLB, which from a helper is an IPI for every page.
 */
static long missing_pages(struct populate *pop, unsigned long start, unsigned long end)
{
	bool cow = (pop->gup_flags & FOLL_WRITE) && !(pop->vm_flags & VM_SHARED);
	pmd_t *pmd = mm_find_pmd(pop->mm, start), pmdval;
	long nr = PHYS_PFN(end - start), missing = 0;
	pte_t *ptes;

	if (!pmd)
		return nr;

	pmdval = pmdp_get_lockless(pmd);
	if (pmd_trans_huge(pmdval))
		return cow && !pmd_write(pmdval) ? -1 : 0;

	ptes = pte_offset_map(pmd, start);
	if (!ptes)
		return nr;

	for (long i = 0; i < nr && missing >= 0; i++) {
		pte_t pte = ptep_get_lockless(ptes + i);

		if (pte_none(pte))
			missing++;
		else if (cow && pte_present(pte) && !pte_write(pte))
			missing = -1;
	}

	pte_unmap(ptes);
	return missing;
}

/* An estimate of the faults to make. Walking what is there is not worth a helper. */
static unsigned long estimate_work(struct populate *pop, unsigned long start, unsigned long end)
{
	unsigned long nr = clamp((end - start) / pop->step / SAMPLE_STEPS, 1, SAMPLE_STEPS);
	unsigned long span = PHYS_PFN(end - start) / nr, work = 0;

	for (; nr; nr--, end -= PFN_PHYS(span)) {
		unsigned long from = max(round_down(end - 1, min(pop->step, PMD_SIZE)), start);
		long missing;

		from = end - min(end - from, SAMPLE_PAGES * PAGE_SIZE);
		missing = missing_pages(pop, from, end);
		if (missing > 0)
			work += span * missing / PHYS_PFN(end - from);
	}

	return work;
}

/* How many of @work faults allocate. The others map the zero page, or a file's own. */
static unsigned long pages_to_take(struct populate *pop, struct vm_area_struct *vma,
				   unsigned long work)
{
	bool write = pop->gup_flags & FOLL_WRITE;
	struct inode *inode;
	long holes;

	if (vma_is_anonymous(vma))
		return write ? work : 0;
	if (write && !(pop->vm_flags & VM_SHARED))
		return work;

	inode = vma->vm_file->f_mapping->host;
	/* Only a hint, for the amount to reclaim. */
	holes = PFN_UP(i_size_read(inode)) - data_race(inode->i_mapping->nrpages);
	return min_t(unsigned long, work, max(holes, 0L));
}

/* Returns false. */
static bool give_up(struct populate *pop, enum vm_event_item why)
{
	WRITE_ONCE(pop->why, why);
	return false;
}

static bool fault_in(struct populate *pop, unsigned long start, unsigned long end,
		     unsigned int flags)
{
	unsigned long maj_flt = current->maj_flt;
	long nr_pages = PHYS_PFN(end - start);

	/* Synchronous swap never waits, so only the major faults give it away. */
	flags |= pop->gup_flags & (FOLL_WRITE | FOLL_FORCE);
	if (get_user_pages_remote(pop->mm, start, nr_pages, flags, NULL, NULL) != nr_pages ||
	    current->maj_flt != maj_flt)
		return give_up(pop, POPULATE_SERIAL_FAULT);
	return true;
}

static bool do_step(struct populate *pop, unsigned long start, unsigned long end)
{
	struct vm_area_struct *vma = vma_lookup(pop->mm, start);
	unsigned int pflags;
	long missing;
	bool done;

	if (!vma || vma->vm_end < end || vma->vm_flags != pop->vm_flags ||
	    !vma_faults_in_parallel(vma) || fatal_signal_pending(pop->ctx.task) ||
	    !populate_context_is_current(&pop->ctx))
		return give_up(pop, POPULATE_SERIAL_CHANGED);

	if (!populate_context_has_room(&pop->ctx, vma, start, pop->room))
		return give_up(pop, POPULATE_SERIAL_LIMIT);

	missing = missing_pages(pop, start, pmd_addr_end(start, end));
	if (missing < 0)
		return give_up(pop, POPULATE_SERIAL_FAULT);

	atomic_long_sub(missing, &pop->to_take);
	if (!(pop->gup_flags & FOLL_LONGTERM))
		return fault_in(pop, start, end, FOLL_NOWAIT);

	/* The pin visits every page again, so do not walk what looks present. */
	if (!missing)
		return true;

	pflags = memalloc_pin_save();
	done = fault_in(pop, start, end, FOLL_NOWAIT);
	memalloc_pin_restore(pflags);
	return done;
}

static bool try_step(struct populate *pop, unsigned long start, unsigned long end)
{
	bool done;

	if (READ_ONCE(pop->stopped_at) != ULONG_MAX || start >= READ_ONCE(pop->alone_until))
		return false;
	if (!mmap_read_trylock(pop->mm))
		return give_up(pop, POPULATE_SERIAL_CHANGED);

	done = do_step(pop, start, end);
	mmap_read_unlock(pop->mm);
	return done;
}

/* Helpers stop short of the cgroup's limits, so the caller keeps those at a distance. */
static void make_room(struct populate *pop)
{
	long nr_pages;

	if (current != pop->ctx.task)
		return;

	nr_pages = min(pop->ahead, atomic_long_read(&pop->to_take));
	if (nr_pages > 0 && !populate_context_make_room(&pop->ctx, pop->room + nr_pages))
		pop->ahead = 0;
}

static int populate_chunk(unsigned long addr, unsigned long end, void *arg)
{
	struct populate_thread *thread = arg;
	struct populate *pop = thread->pop;
	unsigned long lowest = ULONG_MAX;

	while (try_step(pop, addr, step_end(pop, addr, end))) {
		make_room(pop);
		addr = step_end(pop, addr, end);
		if (addr == end)
			return 0;
	}

	while (addr < lowest && !try_cmpxchg(&pop->stopped_at, &lowest, addr))
		;
	return -EAGAIN;
}

static void *populate_helper_begin(void *arg)
{
	struct populate_thread *caller = arg, *helper = kmalloc_obj(*helper, GFP_NOWAIT);

	if (!helper || !populate_context_enter(&caller->pop->ctx, &helper->saved)) {
		kfree(helper);
		return NULL;
	}

	helper->pop = caller->pop;
	WRITE_ONCE(helper->pop->alone_until, ULONG_MAX);
	return helper;
}

static void populate_helper_end(void *arg)
{
	struct populate_thread *helper = arg;

	populate_context_leave(&helper->pop->ctx, &helper->saved);
	kfree(helper);
	lru_add_drain();
}

/* Fit *@end and the job to the range. Returns POPULATE_PARALLEL, or why there is no job. */
static enum vm_event_item size_job(struct populate *pop, struct padata_mt_job *job,
				   unsigned long start, unsigned long *end)
{
	struct vm_area_struct *vma = vma_lookup(pop->mm, start);
	unsigned long nr_pages;
	bool limited;

	if (populate_is_off())
		return POPULATE_SERIAL_OFF;

	/* The reclaim of a helper might wait for the I/O that such a task serves. */
	if (current->flags & (PF_MEMALLOC | PF_MEMALLOC_NOIO | PF_MEMALLOC_NOFS) ||
	    pop->mm != current->mm)
		return POPULATE_SERIAL_TASK;

	/* The steps are remote accesses, to which protection keys do not apply. */
	if (!vma || !vma_faults_in_parallel(vma) ||
	    !arch_vma_access_permitted(vma, pop->gup_flags & FOLL_WRITE, false, false))
		return POPULATE_SERIAL_MAPPING;

	pop->vm_flags = vma->vm_flags;
	pop->step = step_size(vma, start);
	*end = min(*end, vma->vm_end);

	/* The zeroing of a larger folio is a job of its own. */
	if (pop->step > CHUNK_SIZE)
		return POPULATE_SERIAL_MAPPING;

	nr_pages = pages_that_fit(vma, pop->step);
	limited = nr_pages < PHYS_PFN(*end - start);
	if (limited)
		*end = start + PFN_PHYS(nr_pages);

	nr_pages = start == *end ? 0 : estimate_work(pop, start, *end);
	if (!populate_job_init(job, nr_pages))
		return limited ? POPULATE_SERIAL_LIMIT : POPULATE_SERIAL_SPARSE;

	atomic_long_set(&pop->to_take, pages_to_take(pop, vma, nr_pages));
	return padata_may_get_helpers(job) ? POPULATE_PARALLEL : POPULATE_SERIAL_ALONE;
}

long __populate_parallel(struct mm_struct *mm, unsigned long start, unsigned long end,
			 unsigned int gup_flags, int *locked)
{
	struct populate pop = {
		.mm		= mm,
		.gup_flags	= gup_flags,
		.stopped_at	= ULONG_MAX,
		.why		= POPULATE_SERIAL_ALONE,
	};
	struct populate_thread caller = { .pop = &pop };
	struct padata_mt_job job = {
		.kind		= gup_flags & FOLL_LONGTERM ? "pin" : "populate",
		.thread_fn	= populate_chunk,
		.helper_begin_fn = populate_helper_begin,
		.helper_end_fn	= populate_helper_end,
		.fn_arg		= &caller,
		.max_chunk	= CHUNK_SIZE,
		.local		= true,
	};
	enum vm_event_item result = size_job(&pop, &job, start, &end);

	if (result == POPULATE_PARALLEL && !populate_context_get(&pop.ctx))
		result = POPULATE_SERIAL_ALONE;
	if (result != POPULATE_PARALLEL) {
		count_vm_event(result);
		return 0;
	}

	/* Before a pin this is a second walk, which only a helper makes up for. */
	pop.alone_until = gup_flags & FOLL_LONGTERM ? start + (end - start) / 4 : ULONG_MAX;
	pop.room = 2 * job.max_threads * PHYS_PFN(pop.step);
	pop.ahead = job.max_threads * PHYS_PFN(CHUNK_SIZE);
	job.align = pop.step;
	job.start = step_end(&pop, start, end);
	job.size = end - job.start;

	make_room(&pop);

	/* A first step under the caller's lock makes progress, however many writers come. */
	if (do_step(&pop, start, job.start)) {
		mmap_read_unlock(mm);
		*locked = 0;
		padata_do_multithreaded(&job);
	} else {
		pop.stopped_at = start;
	}

	populate_context_put(&pop.ctx);
	count_vm_event(job.nr_threads > 1 ? POPULATE_PARALLEL : pop.why);

	/* No helper came, so leave the rest of the VMA to the pin. */
	if (pop.alone_until != ULONG_MAX && pop.stopped_at >= pop.alone_until)
		return 0;

	/* Chunks are claimed in ascending order, so all below this is done. */
	return PHYS_PFN(min(pop.stopped_at, end) - start);
}

/* Returns where to go on, which is @end after a hole or a fatal signal. */
static unsigned long populate_some(unsigned long start, unsigned long end, unsigned int flags)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	int locked = 1;

	if (mmap_read_lock_killable(mm))
		return end;

	vma = vma_lookup(mm, start);
	if (vma) {
		unsigned long vma_end = vma->vm_end;
		long nr_done = populate_parallel(mm, start, end, flags, &locked);

		start = nr_done ? start + nr_done * PAGE_SIZE : vma_end;
	} else {
		start = end;
	}

	if (locked)
		mmap_read_unlock(mm);
	cond_resched();
	return start;
}

/**
 * prefault_for_pin - prepare a range of the current process for a long-term pin
 * @start: Its address.
 * @nr_pages: Its size. The caller has checked that RLIMIT_MEMLOCK allows it.
 * @write: Whether the pin will be FOLL_WRITE.
 *
 * Most of the time of a large pin goes into faulting in its pages, which this
 * does on several CPUs. It may do nothing, and leaves errors to the pin.
 *
 * Context: May sleep. Takes mmap_lock.
 */
void prefault_for_pin(unsigned long start, unsigned long nr_pages, bool write)
{
	unsigned int flags = FOLL_LONGTERM | (write ? FOLL_WRITE : 0);
	unsigned long end;

	if (!populate_is_large(nr_pages) || !current->mm)
		return;

	start = untagged_addr(start) & PAGE_MASK;
	end = start + nr_pages * PAGE_SIZE;
	while (start < end)
		start = populate_some(start, end, flags);
	lru_add_drain();
}
EXPORT_SYMBOL_GPL(prefault_for_pin);
