// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copy the page tables of a large fork on several CPUs.
 *
 * As dup_mmap() comes to each private VMA, the caller allocates the child's page
 * tables for it, and leaves them empty. So every allocation, with its placement,
 * its charge and its failure, is the caller's own. It groups the tables into
 * segments of equal work, which may span many VMAs.
 *
 * As soon as there are enough, a job fills the tables with copy_pte_range(). A thread
 * gives a segment up at an entry that needs memory, such as that of a pinned page.
 * The caller then finishes those segments, and last copies the huge PMDs. Only then
 * does it lock the next VMA, in which the parent's other threads may be faulting.
 *
 * Helpers take only page table locks. The caller holds both mmap_locks and the job's
 * VMAs for writing, so no table of the parent comes or goes, except that a huge
 * PMD may be split. It is therefore the child's PMD entry that says whose work a
 * range is: the job's if it has a table, and the last pass's if it is empty.
 *
 * The order in which entries are copied does not matter. A thread of the parent
 * either writes to a page that the child will share, or waits for the fork.
 */
#include <linux/mmu_notifier.h>
#include <linux/padata.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "fork.h"
#include "walk.h"

/* The least work that is worth two threads makes this many segments. */
#define MIN_SEGMENTS	8

/* Copying a huge PMD takes about as long as copying this many small pages. */
#define HUGE_PMD_WORK	16

/**
 * struct fork_vma - a VMA whose entries are yet to be copied
 * @dst: The child's.
 * @src: The parent's.
 * @nr_huge: How many of its PMD entries are not tables.
 */
struct fork_vma {
	struct vm_area_struct *dst;
	struct vm_area_struct *src;
	unsigned long nr_huge;
};

/**
 * struct segment - the unit of the job. No two share a page table.
 * @addr: The first address that is not copied yet.
 * @end: The end of its last entry.
 * @vma: The index of the VMA that @addr is in, or comes before.
 * @nid: The node of its pages, whose struct pages are most of the work. In sparse
 *	memory, that of the parent's first table.
 */
struct segment {
	unsigned long addr;
	unsigned long end;
	unsigned int vma;
	int nid;
};

/**
 * struct fork_copy - what a fork has put off
 * @job: Its units are indices of @segments.
 * @max_threads: The limit for each job.
 * @result: What became of the best job so far.
 * @caller: The task that forks.
 * @dst_mm: The child's mm.
 * @src_mm: The parent's.
 * @segment_size: A segment is full with this many entries.
 * @nr_entries: The entries of all segments, present or not.
 * @work: Those, and as many as the huge PMDs are worth.
 * @full_at: The value of @nr_entries at which the last segment is full.
 * @nr_segments: How many there are.
 * @max_segments: How many there is room for.
 * @segments: Ascending. They follow @vmas in memory.
 * @nr_vmas: How many there are.
 * @vmas: Ascending.
 */
struct fork_copy {
	struct padata_mt_job job;
	unsigned int max_threads;
	enum vm_event_item result;
	struct task_struct *caller;
	struct mm_struct *dst_mm;
	struct mm_struct *src_mm;
	unsigned long segment_size;
	unsigned long nr_entries;
	unsigned long work;
	unsigned long full_at;
	unsigned long nr_segments;
	unsigned long max_segments;
	struct segment *segments;
	unsigned int nr_vmas;
	struct fork_vma vmas[];
};

/* Returns an error only if @may_allocate. Otherwise it leaves the rest in @segment. */
static int copy_segment(struct fork_copy *copy, struct segment *segment, bool may_allocate)
{
	while (segment->addr < segment->end) {
		struct fork_vma *vma = &copy->vmas[segment->vma];
		unsigned long end = min(vma->src->vm_end, segment->end);
		pmd_t *dst_pmd;

		segment->addr = max(segment->addr, vma->src->vm_start);
		while ((dst_pmd = mm_next_pmd(copy->dst_mm, &segment->addr, end))) {
			pmd_t *src_pmd = mm_find_pmd(copy->src_mm, segment->addr);
			unsigned long next = pmd_addr_end(segment->addr, end);

			if (src_pmd && copy_pte_range(vma->dst, vma->src, dst_pmd, src_pmd,
						      segment->addr, next,
						      may_allocate ? NULL : &segment->addr))
				return may_allocate ? -ENOMEM : 0;
			segment->addr = next;
		}
		segment->vma++;
	}

	return 0;
}

static int copy_segments(unsigned long start, unsigned long end, void *arg)
{
	struct fork_copy *copy = arg;

	for (unsigned long i = start; i < end; i++) {
		if (fatal_signal_pending(copy->caller))
			return -EINTR;
		copy_segment(copy, &copy->segments[i], false);
	}

	return 0;
}

static int segment_node(unsigned long index, void *arg)
{
	struct fork_copy *copy = arg;

	return copy->segments[index].nid;
}

struct fork_copy *__fork_copy_begin(struct mm_struct *dst_mm, struct mm_struct *src_mm)
{
	unsigned long segment_size = max(2 * mm_job_thread_work(MM_JOB_FORK) / MIN_SEGMENTS, 1UL);
	unsigned long max_segments;
	struct padata_mt_job job = {
		.kind		= "fork",
		.thread_fn	= copy_segments,
		.node_fn	= segment_node,
		.max_chunk	= MIN_SEGMENTS,
		/* Each other thread of the process stops at its next fault. */
		.strong		= true,
	};
	struct fork_copy *copy;

	if (!mm_job_init(&job, MM_JOB_FORK, ULONG_MAX) || !padata_may_get_helpers(&job)) {
		mm_job_count(&job, MM_JOB_FORK);
		return NULL;
	}

	max_segments = mm_pgtables_bytes(src_mm) / sizeof(pte_t) /
		       max(segment_size, PTRS_PER_PTE) + 1;
	copy = kvmalloc(struct_size(copy, vmas, src_mm->map_count) +
			max_segments * sizeof(struct segment), GFP_NOWAIT);
	if (!copy) {
		mm_job_count(&job, MM_JOB_FORK);
		return NULL;
	}

	*copy = (struct fork_copy) {
		.job		= job,
		.max_threads	= job.max_threads,
		.result		= FORK_SERIAL_SPARSE,
		.caller		= current,
		.dst_mm		= dst_mm,
		.src_mm		= src_mm,
		.segment_size	= segment_size,
		.max_segments	= max_segments,
		.segments	= (struct segment *)(copy->vmas + src_mm->map_count),
	};
	return copy;
}

typedef int pmd_fn(struct fork_copy *copy, struct fork_vma *vma, pmd_t *dst_pmd, pmd_t *src_pmd,
		   unsigned long addr, unsigned long end);

/* In the caller, for each populated PMD entry of the parent. */
static __always_inline int walk_pmds(struct fork_copy *copy, struct fork_vma *vma, pmd_fn *fn)
{
	unsigned long addr = vma->src->vm_start, end = vma->src->vm_end;
	pmd_t *src_pmd;

	while ((src_pmd = mm_next_pmd(copy->src_mm, &addr, end))) {
		unsigned long next, stop = pud_addr_end(addr, end);
		pmd_t *dst_pmd = mm_find_pmd(copy->dst_mm, addr) ?: walk_to_pmd(copy->dst_mm, addr);

		if (!dst_pmd)
			return -ENOMEM;

		for (; addr < stop; addr = next, src_pmd++, dst_pmd++) {
			next = pmd_addr_end(addr, stop);
			if (!pmd_none(pmdp_get_lockless(src_pmd)) &&
			    fn(copy, vma, dst_pmd, src_pmd, addr, next))
				return -ENOMEM;
		}
		cond_resched();
	}

	return 0;
}

static int add_table(struct fork_copy *copy, struct fork_vma *vma, pmd_t *dst_pmd, pmd_t *src_pmd,
		     unsigned long addr, unsigned long end)
{
	pmd_t pmd = pmdp_get_lockless(src_pmd);

	if (!pmd_present(pmd) || pmd_leaf(pmd) || pmd_bad(pmd)) {
		vma->nr_huge++;
		return 0;
	}

	if (pte_alloc(copy->dst_mm, dst_pmd))
		return -ENOMEM;

	if (!copy->nr_segments ||
	    (copy->nr_entries >= copy->full_at && copy->nr_segments < copy->max_segments &&
	     copy->segments[copy->nr_segments - 1].end <= (addr & PMD_MASK))) {
		int nid = vma_sample_node(vma->src, addr);

		copy->segments[copy->nr_segments++] = (struct segment) {
			.addr	= addr,
			.vma	= vma - copy->vmas,
			.nid	= nid == NUMA_NO_NODE ? page_to_nid(pmd_page(pmd)) : nid,
		};
		copy->full_at = copy->nr_entries + copy->segment_size;
	}

	copy->segments[copy->nr_segments - 1].end = end;
	copy->nr_entries += PHYS_PFN(end - addr);
	return 0;
}

/* For what was no table when the caller first looked. */
static int copy_huge(struct fork_copy *copy, struct fork_vma *vma, pmd_t *dst_pmd, pmd_t *src_pmd,
		     unsigned long addr, unsigned long end)
{
	if (!pmd_none(pmdp_get_lockless(dst_pmd)))
		return 0;

	return copy_p4d_range(vma->dst, vma->src, pgd_offset(copy->dst_mm, addr),
			      pgd_offset(copy->src_mm, addr), addr, end);
}

static int run_job(struct fork_copy *copy)
{
	struct padata_mt_job *job = &copy->job;
	int err;

	job->fn_arg = copy;
	job->size = copy->nr_segments;
	mm_job_init(job, MM_JOB_FORK, copy->nr_entries);
	err = padata_do_multithreaded(job);

	if (job->max_threads > 1 && copy->result != FORK_PARALLEL)
		copy->result = job->nr_threads > 1 ? FORK_PARALLEL : FORK_SERIAL_ALONE;
	return err;
}

static int copy_entries(struct fork_copy *copy)
{
	int err = run_job(copy);

	for (unsigned long i = 0; i < copy->nr_segments && !err; i++)
		err = copy_segment(copy, &copy->segments[i], true);

	/* Only now, as a huge PMD of the child can be split into what looks like a segment's. */
	for (struct fork_vma *vma = copy->vmas; vma < copy->vmas + copy->nr_vmas && !err; vma++)
		if (vma->nr_huge)
			err = walk_pmds(copy, vma, copy_huge);

	return err;
}

/* One range for them all would also cost a guest or a device the mappings between them. */
static void notify(struct fork_copy *copy, bool start)
{
	for (unsigned int i = 0; i < copy->nr_vmas && mm_has_notifiers(copy->src_mm); i++) {
		struct vm_area_struct *vma = copy->vmas[i].src;
		struct mmu_notifier_range range;

		mmu_notifier_range_init(&range, MMU_NOTIFY_PROTECTION_PAGE,
					MMU_NOTIFIER_RANGE_BLOCKABLE, copy->src_mm,
					vma->vm_start, vma->vm_end);
		if (start)
			mmu_notifier_invalidate_range_start(&range);
		else
			mmu_notifier_invalidate_range_end(&range);
	}
}

/* If it fails, the child has some of its entries, as after any failure. */
static int copy_gathered(struct fork_copy *copy)
{
	int err;

	mmap_assert_write_locked(copy->src_mm);

	notify(copy, true);
	raw_write_seqcount_begin(&copy->src_mm->write_protect_seq);
	err = copy_entries(copy);
	raw_write_seqcount_end(&copy->src_mm->write_protect_seq);
	notify(copy, false);

	copy->nr_vmas = 0;
	copy->nr_segments = 0;
	copy->nr_entries = 0;
	copy->work = 0;
	return err;
}

/*
 * Whatever is put off keeps the later VMAs locked for longer. So that is no more than
 * the threads of the last job copy in the time that one takes for the floor of a job.
 */
static bool has_enough(struct fork_copy *copy)
{
	return copy->work >= clamp(2 * copy->job.nr_threads, 2, copy->max_threads) *
			     mm_job_thread_work(MM_JOB_FORK);
}

/* In place of copy_page_range(). It may leave the entries to a later call. */
int fork_copy_add(struct fork_copy *copy, struct vm_area_struct *dst, struct vm_area_struct *src)
{
	struct fork_vma *vma = &copy->vmas[copy->nr_vmas];
	unsigned long nr_entries = copy->nr_entries;

	if (!src->anon_vma || !vma_is_cow_mapping(src) || !vma_suits_helpers(src))
		return copy_page_range(dst, src);

	*vma = (struct fork_vma) { .dst = dst, .src = src };
	if (walk_pmds(copy, vma, add_table))
		return -ENOMEM;
	if (copy->nr_entries == nr_entries)
		return copy_page_range(dst, src);

	copy->nr_vmas++;
	copy->work += copy->nr_entries - nr_entries + vma->nr_huge * HUGE_PMD_WORK;
	return has_enough(copy) ? copy_gathered(copy) : 0;
}

/* After the last VMA. */
int fork_copy_finish(struct fork_copy *copy)
{
	int err = copy_gathered(copy);

	count_vm_event(copy->result);
	return err;
}
