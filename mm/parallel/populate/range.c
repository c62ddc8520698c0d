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
 *
 * A fault that fails ends the call, and nothing beyond it may be populated. So no
 * step is made before some thread has looked at all that lies below it.
 */
#include <linux/hugetlb.h>
#include <linux/mempolicy.h>
#include <linux/mmu_context.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/shmem_fs.h>
#include <linux/userfaultfd_k.h>

#include "../walk.h"
#include "hugetlb.h"
#include "range.h"
#include "steps.h"

/* A sample is a few pages of one step in this many, and there are at most this many. */
#define SAMPLE_STEPS	32UL
#define SAMPLE_PAGES	16

/* Mapping a page that is cached is about an eighth of the work of zeroing one. */
#define CACHED_DISCOUNT	8

/* Helpers stop once so many page tables in a row have failed to get a huge page. */
#define HUGE_FAILURES	2

/**
 * struct populate - a job
 * @steps: Its units are addresses.
 * @vm_flags: Those of the VMA that the caller checked, its protection key too.
 * @gup_flags: As the serial code would use them.
 * @easy_end: The faults below this address have been found easy.
 * @lock_is_lent: The caller holds mmap_lock until the job ends.
 */
struct populate {
	struct populate_steps steps;
	vm_flags_t vm_flags;
	unsigned int gup_flags;
	unsigned long easy_end;
	bool lock_is_lent;
};

/* How much can surely be faulted in. Threads that met a limit would leave holes. */
static unsigned long pages_that_fit(struct vm_area_struct *vma, unsigned long addr,
				    unsigned long step)
{
	struct mempolicy *policy;
	unsigned long nr_pages;

	if (vma_is_anonymous(vma) || vma_only_maps_cache(vma))
		return ULONG_MAX;
	if (!is_vm_hugetlb_page(vma))
		return shmem_pages_that_fit(vma->vm_file->f_mapping->host, PHYS_PFN(step));

	policy = policy_at(vma, addr);
	nr_pages = hugetlb_pages_that_fit(vma->vm_file->f_mapping->host, policy,
					  !(vma->vm_flags & VM_NORESERVE));
	mpol_cond_put(policy);
	return nr_pages;
}

/* The same for the memcg. Page tables take up to one page in 256. */
static unsigned long pages_to_charge(struct populate_steps *steps)
{
	long room = memcg_room(steps->mm);

	return max(room - room / 256 - headroom_needed(PHYS_PFN(steps->size)), 0L);
}

static bool shmem_faults_in_parallel(struct address_space *mapping)
{
	/* It reads from swap despite FOLL_NOWAIT. */
	return shmem_mapping(mapping) && !data_race(SHMEM_I(mapping->host)->swapped) &&
	       shmem_helpers_may_reserve();
}

/* Other faults start I/O, or call drivers, on the account of the task that makes them. */
static bool vma_faults_in_parallel(struct vm_area_struct *vma, unsigned int gup_flags)
{
	if (userfaultfd_armed(vma))
		return false;
	if (vma_only_maps_cache(vma))
		return vma_suits_helpers(vma) && !(gup_flags & (FOLL_WRITE | FOLL_LONGTERM));
	if (is_vm_hugetlb_page(vma))
		return true;

	return vma_suits_helpers(vma) &&
	       (vma_is_anonymous(vma) || shmem_faults_in_parallel(vma->vm_file->f_mapping));
}

/* The largest folio that a fault may take, but no less than POPULATE_STEP_SIZE. */
static unsigned long step_size(struct vm_area_struct *vma, unsigned long addr)
{
	unsigned long orders;

	if (is_vm_hugetlb_page(vma))
		return max(huge_page_size(hstate_vma(vma)), POPULATE_STEP_SIZE);
	if (!IS_ENABLED(CONFIG_TRANSPARENT_HUGEPAGE) || PMD_SIZE <= POPULATE_STEP_SIZE ||
	    vma_only_maps_cache(vma))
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
 * The pages that are missing in a part of one page table. Returns -1 at a guard page,
 * a poisoned page or a swap entry, and if a page must be copied: that flushes the TLB,
 * which from a helper is an IPI for every page.
 */
static long missing_pages(struct vm_area_struct *vma, unsigned long start, unsigned long end,
			  unsigned int gup_flags)
{
	bool cow = (gup_flags & FOLL_WRITE) && !(vma->vm_flags & VM_SHARED);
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
		else if (!pte_present(pte) || (cow && !pte_write(pte)))
			missing = -1;
	}

	pte_unmap(ptes);
	return missing;
}

/* How many pages of a range are missing, if all of it is like its last few. */
static unsigned long sample_missing(struct vm_area_struct *vma, unsigned long start,
				    unsigned long end, unsigned int gup_flags)
{
	unsigned long from = max(round_down(end - 1, min(POPULATE_STEP_SIZE, PMD_SIZE)), start);
	long missing;

	from = end - min(end - from, SAMPLE_PAGES * PAGE_SIZE);
	missing = missing_pages(vma, from, end, gup_flags);
	return missing > 0 ? PHYS_PFN(end - start) * missing / PHYS_PFN(end - from) : 0;
}

/* The work in @nr pages of a cached file, if all are like the one at @addr. */
static unsigned long cached_work(struct vm_area_struct *vma, unsigned long addr, unsigned long nr)
{
	struct address_space *mapping = vma->vm_file->f_mapping;
	pgoff_t index = linear_page_index(vma, addr);
	void *entry = xa_load(&mapping->i_pages, index);

	/* What is huge may take just one entry. */
	if (!entry || xa_is_value(entry) || xa_get_order(&mapping->i_pages, index) >= PMD_ORDER)
		return 0;
	return nr / CACHED_DISCOUNT;
}

/* An estimate of the faults to make. Walking what is there is not worth a helper. */
static unsigned long estimate_work(struct populate *pop, struct vm_area_struct *vma,
				   unsigned long start, unsigned long end)
{
	unsigned long nr = clamp((end - start) / pop->steps.size / SAMPLE_STEPS, 1, SAMPLE_STEPS);
	unsigned long span = PFN_PHYS(PHYS_PFN(end - start) / nr), work = 0;

	for (; nr; nr--, end -= span) {
		unsigned long missing = sample_missing(vma, end - span, end, pop->gup_flags);

		if (vma_only_maps_cache(vma))
			missing = cached_work(vma, end - PAGE_SIZE, missing);
		work += missing;
	}

	return work;
}

/* Under RCU alone. Only a large folio needs a reference, and for that it is cheap. */
static bool is_poisoned(struct folio *folio)
{
	bool poisoned = PageHWPoison(&folio->page);

	if (PageHead(&folio->page) && folio_try_get(folio)) {
		poisoned = folio_contain_hwpoisoned_page(folio);
		folio_put(folio);
	}

	return poisoned;
}

/* Is this part of a file within its size, not poisoned, and not to be read from anywhere? */
static bool file_is_easy(struct vm_area_struct *vma, pgoff_t first, pgoff_t last)
{
	struct address_space *mapping = vma->vm_file->f_mapping;
	XA_STATE(xas, &mapping->i_pages, first);
	struct folio *folio;

	guard(rcu)();

	xas_for_each(&xas, folio, last) {
		if (xas_retry(&xas, folio))
			continue;
		if (xa_is_value(folio) || is_poisoned(folio))
			return false;
		if (xas.xa_index == first)
			first = ALIGN(first + 1,
				      PageHead(&folio->page) ? BIT(xas_get_order(&xas)) : 1);
	}

	/* That is now the first hole. */
	if (first <= last && vma_only_maps_cache(vma))
		return false;

	return last < inode_size_in_pages(mapping->host);
}

/* Do the faults of a range need nothing but new pages? */
static bool faults_are_easy(struct vm_area_struct *vma, unsigned long start, unsigned long end,
			    unsigned int gup_flags)
{
	for (unsigned long next; start < end; start = next) {
		next = pmd_addr_end(start, end);
		if (missing_pages(vma, start, next, gup_flags) < 0)
			return false;
		if (!vma_is_anonymous(vma) &&
		    !file_is_easy(vma, linear_page_index(vma, start),
				  linear_page_index(vma, next - 1)))
			return false;
		cond_resched();
	}

	return true;
}

/* Will the serial code get through this part of a VMA, unless memory runs out? */
bool populate_cannot_fail(struct vm_area_struct *vma, unsigned long start, unsigned long end,
			  unsigned int gup_flags)
{
	return vma_faults_in_parallel(vma, gup_flags) &&
	       arch_vma_access_permitted(vma, gup_flags & FOLL_WRITE, false, false) &&
	       pages_that_fit(vma, start, step_size(vma, start)) >= PHYS_PFN(end - start) &&
	       faults_are_easy(vma, start, end, gup_flags);
}

/* Each part is looked at about once, by whichever thread first gets beyond it. */
static bool is_easy_below(struct populate *pop, struct vm_area_struct *vma, unsigned long end)
{
	unsigned long start = READ_ONCE(pop->easy_end);

	if (start < vma->vm_start || !faults_are_easy(vma, start, end, pop->gup_flags))
		return false;

	while (start < end && !try_cmpxchg(&pop->easy_end, &start, end))
		;
	return true;
}

/*
 * A zone that fails to be compacted is left alone for a while. Threads that try at once
 * defeat that, so the job stops if the huge pages before @addr have not come.
 */
static bool compacts_in_vain(struct vm_area_struct *vma, unsigned long addr)
{
#ifdef CONFIG_TRANSPARENT_HUGEPAGE
	if (vma_only_maps_cache(vma) || is_vm_hugetlb_page(vma) ||
	    !gfpflags_allow_blocking(vma_thp_gfp_mask(vma)) ||
	    !thp_vma_allowable_order(vma, vma->vm_flags, TVA_PAGEFAULT, PMD_ORDER))
		return false;

	for (int nr = 0; nr < HUGE_FAILURES; nr++) {
		pmd_t *pmd, entry;

		addr -= PMD_SIZE;
		if (!thp_vma_suitable_order(vma, addr, PMD_ORDER))
			return false;

		pmd = mm_find_pmd(vma->vm_mm, addr);
		entry = pmd ? pmdp_get_lockless(pmd) : __pmd(0);
		if (!pmd_present(entry) || pmd_trans_huge(entry))
			return false;
	}

	return true;
#else
	return false;
#endif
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

	if (!vma || vma->vm_end < end || vma->vm_flags != pop->vm_flags ||
	    !vma_faults_in_parallel(vma, pop->gup_flags) || step_size(vma, start) > pop->steps.size)
		return populate_give_up(&pop->steps, POPULATE_SERIAL_CHANGED);

	if (!populate_step_may_run(&pop->steps, policy_at(vma, start)))
		return false;

	/* The VMA may also be of another file by now, which has limits of its own. */
	if (pages_that_fit(vma, start, pop->steps.size) < PHYS_PFN(end - start))
		return populate_give_up(&pop->steps, POPULATE_SERIAL_LIMIT);

	if (compacts_in_vain(vma, start) || !is_easy_below(pop, vma, end))
		return populate_give_up(&pop->steps, POPULATE_SERIAL_FAULT);

	/* A pin visits every page again, so do not walk what looks present. */
	if (pop->gup_flags & FOLL_LONGTERM &&
	    !sample_missing(vma, start, end, pop->gup_flags))
		return true;

	return fault_in(pop, start, end);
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
	if (!vma || !vma_faults_in_parallel(vma, pop->gup_flags) ||
	    !arch_vma_access_permitted(vma, pop->gup_flags & FOLL_WRITE, false, false))
		return POPULATE_SERIAL_MAPPING;

	pop->vm_flags = vma->vm_flags;
	steps->size = step_size(vma, start);
	*end = min(*end, vma->vm_end);

	/* The zeroing of a larger folio is a job of its own. */
	if (steps->size > POPULATE_CHUNK_SIZE)
		return POPULATE_SERIAL_MAPPING;

	nr_pages = min(pages_that_fit(vma, start, steps->size), pages_to_charge(steps));
	limited = nr_pages < PHYS_PFN(*end - start);
	if (limited)
		*end = start + PFN_PHYS(nr_pages);

	nr_pages = start == *end ? 0 : estimate_work(pop, vma, start, *end);
	if (!mm_job_init(&steps->job, MM_JOB_POPULATE, nr_pages))
		return limited ? POPULATE_SERIAL_LIMIT : POPULATE_SERIAL_SPARSE;

	return populate_steps_begin(steps, policy_at(vma, start));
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
		.easy_end	= start,
		.lock_is_lent	= !locked,
	};
	enum vm_event_item result = begin_job(&pop, start, &end);
	struct populate_steps *steps = &pop.steps;
	unsigned long second, reached = start;

	if (result != POPULATE_PARALLEL) {
		populate_count_refusal(result);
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
