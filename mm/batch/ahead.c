// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fill or copy the pages that a thread is about to write.
 *
 * Theory of operation
 *
 * A streak is a series of write faults of one thread on neighbouring pages, upwards
 * or downwards. Each fault of a streak first deals with a run of the pages beyond its
 * own, as populating would, and then goes on as ever. The run is a small share of
 * what the streak has written so far.
 *
 * Its entries are clean, so the next fault can tell which of them the thread has
 * written. Each page that it has left out costs the streak as much as it took to earn
 * one. So whatever the pattern, no more than that share is ever wasted, and unused.c
 * soon takes it back.
 *
 * Streaks are only hints. They are kept for each CPU, so a thread that moves starts afresh.
 */
#include <linux/fault_ahead.h>
#include <linux/mman.h>
#include <linux/mmu_notifier.h>
#include <linux/sched/clock.h>
#include <linux/sched/rt.h>
#include <linux/sched/signal.h>
#include <linux/shmem_fs.h>

#include "ahead.h"
#include "copy.h"
#include "fault.h"
#include "unused.h"

/* The pages that a streak must have written for each that it gets ahead. */
#define WRITTEN_FOR_ONE		16
/* The same where the run may belong to a thread on another node. */
#define WRITTEN_FOR_ONE_NUMA	100

/* Memory can be slow, as when a hypervisor has yet to back it. Runs then shrink to this size. */
#define MAX_RUN_NS		(100 * NSEC_PER_USEC)
#define SLOW_RUN_PAGES		16U

/* An allocator leaves the odd page for later, and memcpy() writes its last bytes early. */
#define MAX_GAP			8

#define NR_STREAKS		8

/**
 * struct streak - the faults of one thread in one place
 * @pid: The thread, or 0.
 * @step: 1 if it goes upwards, -1 if downwards, and 0 after one fault.
 * @page: The virtual page of its last fault.
 * @nr_ahead: The length of the run beyond @page.
 * @credit: The pages that it is known to have written, less the price of those left out.
 * @watched: What unused.c calls the run.
 */
struct streak {
	pid_t pid;
	int step;
	unsigned long page;
	unsigned int nr_ahead;
	long credit;
	unsigned long watched;
};

/**
 * struct streaks - those of one CPU
 * @latest: The slot that was used last.
 * @oldest: The slot that the next new streak gets.
 * @slots: The streaks.
 */
struct streaks {
	unsigned int latest;
	unsigned int oldest;
	struct streak slots[NR_STREAKS];
};

static DEFINE_PER_CPU(struct streaks, cpu_streaks);

/* The pages between the end of the run and @page, or a huge number if that is not beyond it. */
static unsigned long gap_before(const struct streak *streak, unsigned long page)
{
	long distance = page - streak->page;

	return (streak->step ? distance * streak->step : abs(distance)) - streak->nr_ahead - 1;
}

/* Returns the slot of the streak that @page continues, or -1 if it begins one. */
static int find_streak(unsigned long page, struct streak *copy)
{
	const unsigned long reach = MAX_RUN_PAGES + MAX_GAP + 1;
	struct streaks *streaks;

	guard(preempt)();
	streaks = this_cpu_ptr(&cpu_streaks);

	for (int slot = 0; slot < NR_STREAKS; slot++) {
		struct streak *streak = streaks->slots + slot;

		if (page - streak->page + reach <= 2 * reach && streak->pid == current->pid &&
		    gap_before(streak, page) <= MAX_GAP) {
			*copy = *streak;
			return slot;
		}
	}

	streaks->latest = streaks->oldest++ % NR_STREAKS;
	streaks->slots[streaks->latest] = (struct streak) { .pid = current->pid, .page = page };
	return -1;
}

static void store_streak(int slot, const struct streak *copy)
{
	struct streaks *streaks;

	guard(preempt)();
	streaks = this_cpu_ptr(&cpu_streaks);
	streaks->slots[slot] = *copy;
	streaks->latest = slot;
}

/* Most streaks end before they earn anything, so those must cost little. */
static bool lengthen_short_streak(unsigned long page)
{
	struct streaks *streaks;
	struct streak *streak;

	guard(preempt)();
	streaks = this_cpu_ptr(&cpu_streaks);
	streak = streaks->slots + streaks->latest;
	if (page != streak->page + streak->step || !streak->step || streak->nr_ahead ||
	    streak->credit >= BATCH_MIN_PAGES * WRITTEN_FOR_ONE || streak->pid != current->pid)
		return false;

	streak->page = page;
	streak->credit++;
	return true;
}

/* The pages next to @addr, in that direction, that are in its page table and its VMA. */
static unsigned long room_beyond(struct vm_area_struct *vma, unsigned long addr, int step)
{
	return PHYS_PFN(step > 0 ? pmd_addr_end(addr, vma->vm_end) - addr - PAGE_SIZE :
				   addr - max(addr & PMD_MASK, vma->vm_start));
}

/* The lowest address of @nr of those. */
static unsigned long start_beyond(unsigned long addr, int step, unsigned int nr)
{
	return step > 0 ? addr + PAGE_SIZE : addr - nr * PAGE_SIZE;
}

/* Of the @nr entries from @addr on. Returns how many there are, and sets a bit for each. */
static unsigned int find_unwritten(struct mm_struct *mm, unsigned long addr, unsigned int nr,
				   unsigned long *bits)
{
	pmd_t *pmd = nr ? mm_find_pmd(mm, addr) : NULL;
	pte_t *ptes = pmd ? pte_offset_map(pmd, addr) : NULL;
	unsigned int found = 0;

	for (unsigned int i = 0; i < nr; i++) {
		pte_t pte = ptes ? ptep_get_lockless(ptes + i) : __pte(0);

		if (unlikely(!pte_present(pte) || !pte_dirty(pte) || !pte_write(pte))) {
			__set_bit(i, bits);
			found++;
		}
	}

	if (ptes)
		pte_unmap(ptes);
	return found;
}

static bool may_fill_shmem(struct vm_area_struct *vma)
{
	/* Strict overcommit would count the run against other processes. */
	return batching(SHMEM_ALLOC) && vma->vm_flags & VM_SHARED &&
	       (vma_is_shmem(vma) || (vma_is_sysv_shm(vma) && shmem_file(vma->vm_file))) &&
	       !test_bit(AS_USERFAULTFD, &vma->vm_file->f_mapping->flags) &&
	       READ_ONCE(sysctl_overcommit_memory) != OVERCOMMIT_NEVER;
}

/*
 * Without a dirty bit that the hardware sets, nothing is saved. A secondary MMU does not
 * set it either, and a virtual machine's pages must stay gone once it has given them back.
 */
static bool may_run_ahead(struct vm_area_struct *vma)
{
	struct mm_struct *mm = vma->vm_mm;

	return arch_has_hw_pte_young() && !mm_has_notifiers(mm) &&
	       !(vma->vm_flags & (VM_NOHUGEPAGE | VM_RAND_READ | VM_LOCKED)) &&
	       !mm_flags_test(MMF_DISABLE_THP_COMPLETELY, mm) &&
	       !mm_flags_test(MMF_DISABLE_THP_EXCEPT_ADVISED, mm) &&
	       !writes_are_tracked(vma) && !rt_or_dl_task(current) &&
	       (vma_is_anonymous(vma) ? !!vma->anon_vma : may_fill_shmem(vma));
}

static unsigned long written_for_one(struct vm_area_struct *vma)
{
	/* A thread that has only just started has written nothing yet. */
	bool shared = vma->vm_flags & VM_SHARED || data_race(get_nr_threads(current)) > 1;

	return shared && nr_online_nodes > 1 ? WRITTEN_FOR_ONE_NUMA : WRITTEN_FOR_ONE;
}

/* Add what the thread has written since the last fault, and take off what it has left out. */
static void settle_credit(struct vm_fault *vmf, struct streak *streak, unsigned int gap)
{
	unsigned long last = streak->page << PAGE_SHIFT, price = written_for_one(vmf->vma);
	unsigned long run = start_beyond(last, streak->step, streak->nr_ahead);
	DECLARE_BITMAP(unwritten, MAX_RUN_PAGES) = {};
	struct vm_area_struct *vma = vmf->vma;
	unsigned int nr;

	/* Only this VMA's page tables are sure to stay, and it may have replaced the run's. */
	if (!range_in_vma(vma, last, last + PAGE_SIZE) ||
	    (streak->nr_ahead && !may_run_ahead(vma))) {
		streak->credit = 0;
		return;
	}

	nr = find_unwritten(vma->vm_mm, run, streak->nr_ahead, unwritten);
	streak->credit += 1 + streak->nr_ahead - nr;
	if (streak->watched)
		watch_only(streak->watched, unwritten);

	/* It has just begun, and has next to nothing to lose. */
	if (streak->credit < BATCH_MIN_PAGES && !streak->nr_ahead)
		return;

	/* What is written in the gap may have earned another streak its credit. */
	gap = umin(gap, room_beyond(vma, vmf->address, -streak->step));
	nr += find_unwritten(vma->vm_mm, start_beyond(vmf->address, -streak->step, gap), gap,
			     unwritten);

	/* With more, a long streak would be slow to notice that its use has become sparse. */
	streak->credit = clamp(streak->credit - (long)(nr * price), 0L,
			       (long)(2 * MAX_RUN_PAGES * price));
}

/* How many of the @nr entries next to the fault's are like the first. They may be empty. */
static unsigned int count_alike(struct vm_fault *vmf, int step, unsigned int nr, bool *empty)
{
	pte_t *ptep = pte_offset_map(vmf->pmd, vmf->address), *next = ptep;
	unsigned int i;

	if (!ptep)
		return 0;

	*empty = pte_none(ptep_get_lockless(ptep + step));
	for (i = 0; i < nr; i++) {
		pte_t pte = ptep_get_lockless(next += step);

		if (*empty ? !pte_none(pte) : !pte_present(pte) || pte_write(pte))
			break;
	}

	pte_unmap(ptep);
	return i;
}

static unsigned int fill_range(struct fault_range *range, struct streak *streak)
{
	struct watched_run *watched = watched_run_alloc(range->nr);
	struct new_folios *new = watched ? fault_in_range(range) : NULL;

	if (!new) {
		kfree(watched);
		return 0;
	}

	streak->watched = watch_run(watched, new, range->vma, streak->page << PAGE_SHIFT);
	return new_folios_done(new, BATCH_FILLED_AHEAD);
}

/* Deal with up to @nr pages next to the fault's. Returns false if that was refused. */
static bool run_ahead(struct vm_fault *vmf, struct streak *streak, unsigned int nr)
{
	struct fault_range range = {
		.vma = vmf->vma, .pmd = vmf->pmd, .flags = FOLL_WRITE, .ahead = true,
	};
	bool empty;

	if (!may_run_ahead(vmf->vma))
		return false;

	range.nr = count_alike(vmf, streak->step, nr, &empty);
	if (range.nr < BATCH_MIN_PAGES)
		return true;

	range.addr = start_beyond(vmf->address, streak->step, range.nr);
	nr = empty ? fill_range(&range, streak) : copy_range_ahead(&range);

	/* What is done is the lower part of the range. */
	if (!nr || (streak->step < 0 && nr < range.nr))
		return false;

	streak->nr_ahead = nr;
	return true;
}

static void spend_credit(struct vm_fault *vmf, struct streak *streak)
{
	unsigned long price = written_for_one(vmf->vma);
	unsigned long nr = min3(streak->credit / price, MAX_RUN_PAGES,
				room_beyond(vmf->vma, vmf->address, streak->step));
	u64 began;

	if (nr < BATCH_MIN_PAGES)
		return;

	/* The next try is only when it has earned a run again. */
	began = local_clock();
	if (!run_ahead(vmf, streak, nr))
		streak->credit = 0;
	else if (local_clock() - began > MAX_RUN_NS)
		streak->credit = umin(streak->credit,
				      max(streak->nr_ahead / 2, SLOW_RUN_PAGES) * price);
}

/* This may sleep and move, so it works on a copy of the streak. */
static noinline void continue_streak(struct vm_fault *vmf, unsigned long page)
{
	struct streak streak __uninitialized;
	int slot = find_streak(page, &streak);

	if (slot < 0)
		return;

	streak.step = page > streak.page ? 1 : -1;
	if (page == streak.page + streak.step)
		streak.credit++;
	else
		settle_credit(vmf, &streak, gap_before(&streak, page));

	streak.page = page;
	streak.nr_ahead = 0;
	streak.watched = 0;

	/* It is for the fault itself to choose between a page table and a huge page. */
	if (!pmd_none(pmdp_get_lockless(vmf->pmd)))
		spend_credit(vmf, &streak);
	store_streak(slot, &streak);
}

/**
 * fault_ahead - note a fault, and do the work of the next ones if it is in a streak
 * @vmf: A fault that has yet to fill or copy its own page. No page table is mapped.
 *
 * This never reclaims, and leaves it to a later fault to report any error.
 */
void fault_ahead(struct vm_fault *vmf)
{
	unsigned long page = vmf->address >> PAGE_SHIFT;

	if (fault_is_own_write(vmf) && !lengthen_short_streak(page))
		continue_streak(vmf, page);
}
