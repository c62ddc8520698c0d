// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fault in a large part of one VMA on several CPUs.
 *
 * Each step is made under mmap_lock, which threads only ever try. That is what
 * keeps a helper that has lost its CPU from holding the lock against the process.
 * Once a writer waits, the caller's next try fails. It then joins the helpers,
 * which lends them its priority and its CPU.
 *
 * A caller that may not drop the lock lends it instead. Its helpers never take it,
 * so a writer that waits holds up none of them.
 */
#include <linux/hugetlb.h>
#include <linux/mempolicy.h>
#include <linux/mmu_context.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/shmem_fs.h>
#include <linux/userfaultfd_k.h>

#include "internal.h"

/* A sample is a few pages of one step in this many, and there are at most this many. */
#define SAMPLE_STEPS	32UL
#define SAMPLE_PAGES	16

/**
 * struct populate - a job
 * @steps: Its units are addresses.
 * @vm_flags: Those of the VMA that the caller checked, its protection key too.
 * @gup_flags: As the serial code would use them.
 * @lock_is_lent: The caller holds mmap_lock until the job ends.
 */
struct populate {
	struct populate_steps steps;
	vm_flags_t vm_flags;
	unsigned int gup_flags;
	bool lock_is_lent;
};

static struct mempolicy *policy_at(struct vm_area_struct *vma, unsigned long addr)
{
	pgoff_t ilx;

	return get_vma_policy(vma, addr, 0, &ilx);
}

/* How much can surely be faulted in. Threads that met a limit would leave holes. */
static unsigned long pages_that_fit(struct vm_area_struct *vma, unsigned long addr,
				    unsigned long step)
{
	struct mempolicy *policy;
	unsigned long nr_pages;

	if (vma_is_anonymous(vma))
		return ULONG_MAX;
	if (!is_vm_hugetlb_page(vma))
		return shmem_pages_that_fit(vma->vm_file->f_mapping->host, PHYS_PFN(step));

	policy = policy_at(vma, addr);
	nr_pages = hugetlb_pages_that_fit(vma->vm_file->f_mapping->host, policy,
					  !(vma->vm_flags & VM_NORESERVE));
	mpol_cond_put(policy);
	return nr_pages;
}

static bool shmem_faults_in_parallel(struct address_space *mapping)
{
	/* It reads from swap despite FOLL_NOWAIT. */
	return shmem_mapping(mapping) && !data_race(SHMEM_I(mapping->host)->swapped) &&
	       shmem_helpers_may_reserve();
}

/* Other faults start I/O, or call drivers, on the account of the task that makes them. */
static bool vma_faults_in_parallel(struct vm_area_struct *vma)
{
	if (userfaultfd_armed(vma))
		return false;
	if (is_vm_hugetlb_page(vma))
		return true;

	return vma_unmaps_in_parallel(vma) &&
	       (vma_is_anonymous(vma) || shmem_faults_in_parallel(vma->vm_file->f_mapping));
}

/* The largest folio that a fault may take, but no less than POPULATE_STEP_SIZE. */
static unsigned long step_size(struct vm_area_struct *vma, unsigned long addr)
{
	unsigned long orders;

	if (is_vm_hugetlb_page(vma))
		return max(huge_page_size(hstate_vma(vma)), POPULATE_STEP_SIZE);
	if (!IS_ENABLED(CONFIG_TRANSPARENT_HUGEPAGE) || PMD_SIZE <= POPULATE_STEP_SIZE)
		return POPULATE_STEP_SIZE;

	if (vma_is_anonymous(vma))
		orders = thp_vma_allowable_orders(vma, vma->vm_flags, TVA_PAGEFAULT,
						  THP_ORDERS_ALL_ANON);
	else
		orders = shmem_allowable_huge_orders(vma->vm_file->f_mapping->host, vma,
						     linear_page_index(vma, addr), 0, false);

	return max(PAGE_SIZE << highest_order(orders | 1), POPULATE_STEP_SIZE);
}

/*
 * The pages that are missing in a part of one page table. Returns -1 if one must
 * be copied: that flushes the TLB, which from a helper is an IPI for every page.
 */
static long missing_pages(struct populate *pop, struct vm_area_struct *vma, unsigned long start,
			  unsigned long end)
{
	bool cow = (pop->gup_flags & FOLL_WRITE) && !(pop->vm_flags & VM_SHARED);
	long nr = PHYS_PFN(end - start), missing = 0;
	pmd_t *pmd, pmdval;
	pte_t *ptes;

	if (is_vm_hugetlb_page(vma))
		return hugetlb_missing_pages(vma, start, end, cow);

	pmd = mm_find_pmd(vma->vm_mm, start);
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
static unsigned long estimate_work(struct populate *pop, struct vm_area_struct *vma,
				   unsigned long start, unsigned long end)
{
	unsigned long step = pop->steps.size;
	unsigned long nr = clamp((end - start) / step / SAMPLE_STEPS, 1, SAMPLE_STEPS);
	unsigned long span = PHYS_PFN(end - start) / nr, work = 0;

	for (; nr; nr--, end -= PFN_PHYS(span)) {
		unsigned long from = max(round_down(end - 1, min(step, PMD_SIZE)), start);
		long missing;

		from = end - min(end - from, SAMPLE_PAGES * PAGE_SIZE);
		missing = missing_pages(pop, vma, from, end);
		if (missing > 0)
			work += span * missing / PHYS_PFN(end - from);
	}

	return work;
}

/* How many of @work faults allocate. The others map the zero page, a file's or a pool's. */
static unsigned long pages_to_take(struct populate *pop, struct vm_area_struct *vma,
				   unsigned long work)
{
	bool write = pop->gup_flags & FOLL_WRITE;
	struct inode *inode;
	long holes;

	if (is_vm_hugetlb_page(vma))
		return 0;
	if (vma_is_anonymous(vma))
		return write ? work : 0;
	if (write && !(pop->vm_flags & VM_SHARED))
		return work;

	inode = vma->vm_file->f_mapping->host;
	/* Only a hint, for the amount to reclaim. */
	holes = PFN_UP(i_size_read(inode)) - data_race(inode->i_mapping->nrpages);
	return min_t(unsigned long, work, max(holes, 0L));
}

static bool fault_in(struct populate *pop, unsigned long start, unsigned long end)
{
	unsigned int flags = pop->gup_flags & (FOLL_WRITE | FOLL_FORCE | FOLL_TOUCH);
	unsigned long maj_flt = current->maj_flt;
	long nr_pages = PHYS_PFN(end - start), nr_done;
	int locked = 1;

	nr_done = __get_user_pages(pop->steps.mm, start, nr_pages,
				   flags | FOLL_REMOTE | FOLL_NOWAIT, NULL, &locked);

	/* Synchronous swap never waits, so only the major faults give it away. */
	if (nr_done != nr_pages || current->maj_flt != maj_flt)
		return populate_give_up(&pop->steps, POPULATE_SERIAL_FAULT);
	return true;
}

static bool do_step(struct populate *pop, unsigned long start, unsigned long end)
{
	struct vm_area_struct *vma = vma_lookup(pop->steps.mm, start);
	long missing;

	if (!vma || vma->vm_end < end || vma->vm_flags != pop->vm_flags ||
	    !vma_faults_in_parallel(vma))
		return populate_give_up(&pop->steps, POPULATE_SERIAL_CHANGED);

	if (!populate_step_may_run(&pop->steps, policy_at(vma, start)))
		return false;

	missing = missing_pages(pop, vma, start, pmd_addr_end(start, end));
	if (missing < 0)
		return populate_give_up(&pop->steps, POPULATE_SERIAL_FAULT);

	atomic_long_sub(missing, &pop->steps.to_take);

	/* A pin visits every page again, so do not walk what looks present. */
	return (!missing && pop->gup_flags & FOLL_LONGTERM) || fault_in(pop, start, end);
}

static bool do_step_under_lent_lock(struct populate *pop, unsigned long start, unsigned long end)
{
	bool done;

	if (!padata_mt_in_helper())
		return do_step(pop, start, end);

	/* For the assertions of the fault path. As a try, it orders no lock before it. */
	rwsem_acquire_read(&pop->steps.mm->mmap_lock.dep_map, 0, 1, _THIS_IP_);
	done = do_step(pop, start, end);
	rwsem_release(&pop->steps.mm->mmap_lock.dep_map, _THIS_IP_);
	return done;
}

static bool try_step(struct populate_steps *steps, unsigned long start, unsigned long end)
{
	struct populate *pop = container_of(steps, struct populate, steps);
	bool done;

	if (pop->lock_is_lent)
		return do_step_under_lent_lock(pop, start, end);
	if (!mmap_read_trylock(pop->steps.mm))
		return populate_give_up(steps, POPULATE_SERIAL_CHANGED);

	done = do_step(pop, start, end);
	mmap_read_unlock(pop->steps.mm);
	return done;
}

/* Fit *@end and the job to the range. Returns POPULATE_PARALLEL, or why there is no job. */
static enum vm_event_item begin_job(struct populate *pop, unsigned long start, unsigned long *end)
{
	struct vm_area_struct *vma = vma_lookup(pop->steps.mm, start);
	enum vm_event_item result = populate_may_split();
	struct populate_steps *steps = &pop->steps;
	unsigned long nr_pages;
	bool limited;

	if (result != POPULATE_PARALLEL)
		return result;

	/* The steps are remote accesses, to which protection keys do not apply. */
	if (!vma || !vma_faults_in_parallel(vma) ||
	    !arch_vma_access_permitted(vma, pop->gup_flags & FOLL_WRITE, false, false))
		return POPULATE_SERIAL_MAPPING;

	pop->vm_flags = vma->vm_flags;
	steps->size = step_size(vma, start);
	*end = min(*end, vma->vm_end);

	/* The zeroing of a larger folio is a job of its own. */
	if (steps->size > POPULATE_CHUNK_SIZE)
		return POPULATE_SERIAL_MAPPING;

	nr_pages = pages_that_fit(vma, start, steps->size);
	limited = nr_pages < PHYS_PFN(*end - start);
	if (limited)
		*end = start + PFN_PHYS(nr_pages);

	nr_pages = start == *end ? 0 : estimate_work(pop, vma, start, *end);
	if (!populate_job_init(&steps->job, nr_pages))
		return limited ? POPULATE_SERIAL_LIMIT : POPULATE_SERIAL_SPARSE;

	nr_pages = pages_to_take(pop, vma, nr_pages);
	return populate_steps_begin(steps, policy_at(vma, start), nr_pages);
}

/* With no @locked, mmap_lock stays held. */
long __populate_parallel(struct mm_struct *mm, unsigned long start, unsigned long end,
			 unsigned int gup_flags, int *locked)
{
	struct populate pop = {
		.steps.job.kind	= gup_flags & FOLL_LONGTERM ? "pin" : "populate",
		.steps.fn	= try_step,
		.steps.shift	= PAGE_SHIFT,
		.steps.mm	= mm,
		.gup_flags	= gup_flags,
		.lock_is_lent	= !locked,
	};
	enum vm_event_item result = begin_job(&pop, start, &end);
	struct populate_steps *steps = &pop.steps;
	unsigned long second, reached = start;

	if (result != POPULATE_PARALLEL) {
		count_vm_event(result);
		return 0;
	}

	/* Before a pin this is a second walk, which only a helper makes up for. */
	if (gup_flags & FOLL_LONGTERM)
		steps->alone_until = start + (end - start) / 4;

	/* A first step under the caller's lock makes progress, however many writers come. */
	second = populate_step_end(steps, start, end);
	if (do_step(&pop, start, second)) {
		if (locked) {
			mmap_read_unlock(mm);
			*locked = 0;
		}
		reached = populate_steps_run(steps, second, end);
	}
	populate_steps_end(steps);

	/* If no helper came, leave the rest of the VMA to the pin. */
	return reached < steps->alone_until ? PHYS_PFN(reached - start) : 0;
}
