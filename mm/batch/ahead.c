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
 * Its entries are clean, so the next fault can tell whether the thread has written
 * all of them. Only then does the streak go on. So each streak wastes at most its last
 * run, whatever the pattern, and unused.c soon takes that back.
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

/* A longer run would leave the CPU's own cache before it is written. */
#define MAX_RUN_PAGES		PHYS_PFN(SZ_512K)
/* Memory can be slow, as when a hypervisor has yet to back it. Runs then shrink to this size. */
#define MAX_RUN_NS		(100 * NSEC_PER_USEC)
#define SLOW_RUN_PAGES		16U

#define NR_STREAKS		8

/**
 * struct streak - the faults of one thread in one place
 * @pid: The thread, or 0.
 * @page: The virtual page of its last fault.
 * @stride: How far on the next is expected, which is just beyond the run. 0 is either way.
 * @length: The pages that it is known to have written, or fewer.
 * @watched: What unused.c calls the run.
 */
struct streak {
	pid_t pid;
	unsigned long page;
	long stride;
	unsigned long length;
	unsigned long watched;
};

static DEFINE_PER_CPU(struct streak, streaks[NR_STREAKS]);
static DEFINE_PER_CPU(unsigned int, nr_streaks_begun);

static bool is_expected(const struct streak *streak, unsigned long page)
{
	long distance = page - streak->page;

	return (streak->stride ? distance == streak->stride : abs(distance) == 1) &&
	       streak->pid == current->pid;
}

/* Returns the slot of the streak that @page continues, or -1 if it begins one. */
static int find_streak(unsigned long page, struct streak *found)
{
	struct streak *slots;

	guard(preempt)();
	slots = this_cpu_ptr(streaks);

	for (int i = 0; i < NR_STREAKS; i++) {
		if (is_expected(slots + i, page)) {
			*found = slots[i];
			return i;
		}
	}

	slots[__this_cpu_inc_return(nr_streaks_begun) % NR_STREAKS] =
		(struct streak) { .pid = current->pid, .page = page, .length = 1 };
	return -1;
}

static void store_streak(int slot, const struct streak *streak)
{
	guard(preempt)();
	*this_cpu_ptr(&streaks[slot]) = *streak;
}

enum entry_kind { ENTRY_EMPTY, ENTRY_READ_ONLY, ENTRY_CLEAN, ENTRY_WRITTEN, ENTRY_OTHER };

static __always_inline enum entry_kind kind_of(pte_t pte)
{
	if (!pte_present(pte))
		return pte_none(pte) ? ENTRY_EMPTY : ENTRY_OTHER;
	if (!pte_write(pte))
		return ENTRY_READ_ONLY;
	return pte_dirty(pte) ? ENTRY_WRITTEN : ENTRY_CLEAN;
}

/* How many of the @nr entries next to that of @addr, which are in its table, are of a kind. */
static __always_inline unsigned int count_beyond(pmd_t *pmd, unsigned long addr, int step,
						 unsigned int nr, enum entry_kind kind)
{
	pte_t *ptep = pmd ? pte_offset_map(pmd, addr) : NULL, *next = ptep;
	unsigned int i = 0;

	if (!ptep)
		return 0;

	while (i < nr && kind_of(ptep_get_lockless(next += step)) == kind)
		i++;
	pte_unmap(ptep);
	return i;
}

static bool run_was_written(struct vm_area_struct *vma, const struct streak *streak, int step)
{
	unsigned long addr = streak->page << PAGE_SHIFT;
	unsigned int nr = abs(streak->stride) - 1;

	/* Only this VMA's page tables are sure to stay. */
	return range_in_vma(vma, addr, addr + PAGE_SIZE) &&
	       count_beyond(mm_find_pmd(vma->vm_mm, addr), addr, step, nr, ENTRY_WRITTEN) == nr;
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

	return batching(FAULT) && arch_has_hw_pte_young() && !mm_has_notifiers(mm) &&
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

/* The pages that the streak has earned, within the page table and the VMA. */
static unsigned int run_length(struct vm_fault *vmf, const struct streak *streak, int step)
{
	struct vm_area_struct *vma = vmf->vma;
	unsigned long addr = vmf->address, room;

	if (step > 0)
		room = pmd_addr_end(addr, vma->vm_end) - addr - PAGE_SIZE;
	else
		room = addr - max(addr & PMD_MASK, vma->vm_start);

	return min3(streak->length / written_for_one(vma), MAX_RUN_PAGES, PHYS_PFN(room));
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

/* Returns how many pages next to the fault's are now writable. */
static unsigned int run_ahead(struct vm_fault *vmf, struct streak *streak, int step,
			      unsigned int nr)
{
	struct fault_range range = {
		.vma = vmf->vma, .pmd = vmf->pmd, .flags = FOLL_WRITE, .ahead = true,
	};
	unsigned int nr_empty = count_beyond(vmf->pmd, vmf->address, step, nr, ENTRY_EMPTY);

	range.nr = nr_empty ?: count_beyond(vmf->pmd, vmf->address, step, nr, ENTRY_READ_ONLY);
	range.addr = vmf->address + (step > 0 ? PAGE_SIZE : -(range.nr * PAGE_SIZE));
	nr = nr_empty ? fill_range(&range, streak) : copy_range_ahead(&range);

	/* What is done is the lower part of the range. */
	return step > 0 || nr == range.nr ? nr : 0;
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
	struct streak streak;
	unsigned int nr;
	int slot, step;
	u64 began;

	slot = fault_is_own_write(vmf) ? find_streak(page, &streak) : -1;
	if (slot < 0)
		return;

	step = page > streak.page ? 1 : -1;
	if (abs(streak.stride) <= 1) {
		streak.length++;
	} else if (run_was_written(vmf->vma, &streak, step)) {
		streak.length += abs(streak.stride);
		forget_run(streak.watched);
	} else {
		streak.length = 1;
	}

	streak.page = page;
	streak.stride = step;
	streak.watched = 0;
	nr = run_length(vmf, &streak, step);

	/* It is for the fault itself to choose between a page table and a huge page. */
	if (nr >= BATCH_MIN_PAGES && !pmd_none(pmdp_get_lockless(vmf->pmd))) {
		began = local_clock();
		nr = may_run_ahead(vmf->vma) ? run_ahead(vmf, &streak, step, nr) : 0;
		streak.stride *= nr + 1;
		if (!nr)
			streak.length = 0;
		else if (local_clock() - began > MAX_RUN_NS)
			streak.length = min(streak.length, max(nr / 2, SLOW_RUN_PAGES) *
							   written_for_one(vmf->vma));
	}

	store_streak(slot, &streak);
}
