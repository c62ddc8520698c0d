// SPDX-License-Identifier: GPL-2.0-only
/*
 * Take back the pages that were filled ahead of a fault and never written.
 *
 * They must not be why a process is killed or a tmpfs is full. So each page is watched
 * until its streak finds it written. What is left is looked at after a moment, and at
 * once when memory or blocks run out.
 *
 * A run holds no reference, so its pages can be freed and used again meanwhile. That is
 * safe, as a page goes only if it is clean, unpinned and full of zeroes, so that the next
 * fault brings back the same.
 */
#include <linux/fault_ahead.h>
#include <linux/highmem.h>
#include <linux/mmu_notifier.h>
#include <linux/oom.h>
#include <linux/pagemap.h>
#include <linux/rmap.h>
#include <linux/swap.h>
#include <linux/userfaultfd_k.h>

#include "fault.h"
#include "unused.h"

/* A thread that takes longer than this to write a run has little to gain from it. */
#define PATIENCE	(HZ / 4)

/* The run of a streak that goes on is among the last few of its CPU. */
#define MAX_SEARCH	16

/**
 * struct watched_run - pages that may yet be unused
 * @list: In its CPU's watch list.
 * @filled: When, in jiffies.
 * @mapping: What the folios had as theirs. It is only compared.
 * @fault_index: In a file, the page whose fault filled them.
 * @watched: A bit for each page that is not known to be written.
 * @pfns: The pages.
 */
struct watched_run {
	struct list_head list;
	unsigned long filled;
	const struct address_space *mapping;
	pgoff_t fault_index;
	DECLARE_BITMAP(watched, MAX_RUN_PAGES);
	unsigned long pfns[];
};

struct watch_list {
	spinlock_t lock;	/* Guards the list. */
	struct list_head runs;	/* The oldest is first. */
};

static DEFINE_PER_CPU(struct watch_list, watch_lists);

bool has_filled_ahead __read_mostly;

/* Whoever runs out of memory waits for the runs that another is taking back. */
static DEFINE_MUTEX(take_back_lock);
static unsigned long nr_taken_back;

static void take_back_old_runs(struct work_struct *work);
static DECLARE_DELAYED_WORK(take_back_work, take_back_old_runs);

static void take_back_later(void)
{
	if (!delayed_work_pending(&take_back_work))
		queue_delayed_work(system_dfl_wq, &take_back_work, PATIENCE);
}

/* This comes before the run is filled, as one that cannot be watched must not be. */
struct watched_run *watched_run_alloc(unsigned int nr)
{
	struct watched_run *run;

	/* Whoever sees one of the run's entries sees this too. */
	if (unlikely(!READ_ONCE(has_filled_ahead)))
		WRITE_ONCE(has_filled_ahead, true);

	return kmalloc_flex(*run, pfns, nr, GFP_NOWAIT);
}

/* Takes over @run. Returns its name for watch_only(). */
unsigned long watch_run(struct watched_run *run, struct new_folios *new,
			struct vm_area_struct *vma, unsigned long fault_addr)
{
	struct watch_list *watch = raw_cpu_ptr(&watch_lists);

	if (!new->nr) {
		kfree(run);
		return 0;
	}

	run->filled = jiffies;
	run->mapping = vma_is_anonymous(vma) ? (void *)vma->anon_vma + FOLIO_MAPPING_ANON :
					       vma->vm_file->f_mapping;
	run->fault_index = linear_page_index(vma, fault_addr);
	bitmap_zero(run->watched, MAX_RUN_PAGES);
	bitmap_set(run->watched, 0, new->nr);
	for (unsigned int i = 0; i < new->nr; i++)
		run->pfns[i] = folio_pfn(new->folios[i]);

	/* The work is no longer pending when it takes this lock, so it misses no run. */
	scoped_guard(spinlock, &watch->lock)
		list_add_tail(&run->list, &watch->runs);
	take_back_later();
	return folio_pfn(new->folios[0]);
}

/* The run's other pages are written. If it is not found, looking at them only takes time. */
void watch_only(unsigned long name, const unsigned long *unwritten)
{
	struct watch_list *watch = raw_cpu_ptr(&watch_lists);
	unsigned int left = MAX_SEARCH;
	struct watched_run *run;

	guard(spinlock)(&watch->lock);
	list_for_each_entry_reverse(run, &watch->runs, list) {
		if (run->pfns[0] == name) {
			if (!bitmap_and(run->watched, run->watched, unwritten, MAX_RUN_PAGES)) {
				list_del(&run->list);
				kfree(run);
			}
			return;
		}
		if (!--left)
			return;
	}
}

static bool may_be_unused(struct folio *folio)
{
	return !folio_test_large(folio) && folio_test_swapbacked(folio) &&
	       !folio_test_swapcache(folio) && !folio_test_dirty(folio);
}

/*
 * MADV_POPULATE_READ promises an entry, and a userfaultfd protects no empty one, so an anonymous
 * page gets a mark that outlasts ageing. A clean page of shmem must stay easy to reclaim.
 */
void __keep_for_reading(struct vm_area_struct *vma, unsigned long addr, pte_t *ptep,
			struct folio *folio)
{
	pte_t pte;

	if (!may_be_unused(folio))
		return;

	if (folio_test_anon(folio)) {
		folio_set_dirty(folio);
	} else {
		pte = ptep_modify_prot_start(vma, addr, ptep);
		ptep_modify_prot_commit(vma, addr, ptep, pte, pte_mkyoung(pte));
	}
}

/* The caller has a reference, and has made sure that nobody can begin to write. */
static bool is_blank(struct folio *folio)
{
	bool blank;
	void *data;

	/* GUP-fast takes its reference and then looks at the entry again. */
	smp_mb();
	if (folio_ref_count(folio) != folio_expected_ref_count(folio) + 1)
		return false;

	/* Whoever had a reference wrote before they dropped it. */
	smp_rmb();
	if (folio_test_dirty(folio) || folio_test_hwpoison(folio))
		return false;

	data = kmap_local_folio(folio, 0);
	blank = !memchr_inv(data, 0, PAGE_SIZE);
	kunmap_local(data);
	return blank;
}

/* Reading allocates shared memory, but no anonymous memory. */
static bool shows_use(struct folio *folio, pte_t pte)
{
	return !pte_present(pte) || pte_dirty(pte) || (pte_young(pte) && !folio_test_anon(folio));
}

static bool clear_entry_if_unused(struct folio *folio, struct page_vma_mapped_walk *pvmw)
{
	struct mm_struct *mm = pvmw->vma->vm_mm;
	pte_t pte;

	if (shows_use(folio, ptep_get(pvmw->pte)))
		return false;

	pte = ptep_clear_flush(pvmw->vma, pvmw->address, pvmw->pte);
	if (shows_use(folio, pte) || !is_blank(folio)) {
		set_ptes(mm, pvmw->address, pvmw->pte, pte, 1);
		return false;
	}

	/* As the read would have left it. A userfaultfd can tell this from an empty entry. */
	if (pte_young(pte)) {
		pte = pte_mkspecial(mk_pte(ZERO_PAGE(pvmw->address), pvmw->vma->vm_page_prot));
		set_ptes(mm, pvmw->address, pvmw->pte, pte, 1);
	}

	dec_mm_counter(mm, mm_counter(folio));
	folio_remove_rmap_pte(folio, &folio->page, pvmw->vma);
	folio_put(folio);
	return true;
}

/* In a private mapping of a file, the next fault would bring the file's page, not zeroes. */
static bool may_unmap(struct folio *folio, struct vm_area_struct *vma)
{
	return !(vma->vm_flags & VM_LOCKED) && !userfaultfd_armed(vma) &&
	       folio_test_anon(folio) == vma_is_anonymous(vma);
}

static bool unmap_if_unused(struct folio *folio, struct vm_area_struct *vma, unsigned long addr,
			    void *arg)
{
	DEFINE_FOLIO_VMA_WALK(pvmw, folio, vma, addr, 0);
	struct mmu_notifier_range range;
	bool unused = true;

	mmu_notifier_range_init(&range, MMU_NOTIFY_CLEAR, 0, vma->vm_mm, addr, addr + PAGE_SIZE);
	mmu_notifier_invalidate_range_start(&range);
	while (page_vma_mapped_walk(&pvmw))
		unused = may_unmap(folio, vma) && clear_entry_if_unused(folio, &pvmw);
	mmu_notifier_invalidate_range_end(&range);

	return unused && folio_mapped(folio);
}

/* The page whose fault filled the run may have gone, but then the rest of the run is there. */
static struct folio *lock_another(struct watched_run *run, struct folio *folio)
{
	pgoff_t others[] = { run->fault_index, folio->index + 1, folio->index - 1 };

	for (int i = 0; i < ARRAY_SIZE(others); i++) {
		struct folio *other = __filemap_get_folio(folio->mapping, others[i],
							  FGP_LOCK | FGP_NOWAIT, 0);

		if (!IS_ERR(other))
			return other;
	}
	return NULL;
}

/* The inode is sure to stay only while a folio of it is locked, so another one has to be. */
static bool remove_from_file(struct watched_run *run, struct folio *folio)
{
	struct address_space *mapping = folio->mapping;
	struct folio *other = lock_another(run, folio);
	bool removed = is_blank(folio) && remove_mapping(mapping, folio);

	/* Otherwise shmem finds out later, as it does when reclaim drops a clean page. */
	if (other) {
		shmem_recalc_inode(mapping->host, 0, 0);
		folio_unlock(other);
		folio_put(other);
	}
	return removed;
}

static bool may_be_of_run(struct watched_run *run, struct folio *folio)
{
	return READ_ONCE(folio->mapping) == run->mapping;
}

static bool take_back_folio(struct watched_run *run, struct folio *folio)
{
	struct rmap_walk_control rwc = {
		.rmap_one = unmap_if_unused,
		.anon_lock = folio_lock_anon_vma_read,
	};

	/* The address of the mapping may by now be that of another file. */
	if (!may_be_of_run(run, folio) || !may_be_unused(folio) || !folio_test_uptodate(folio))
		return false;

	if (folio_test_anon(folio) && !folio_mapped(folio))
		return false;

	if (folio_mapped(folio))
		rmap_walk(folio, &rwc);
	if (folio_test_anon(folio))
		return !folio_mapped(folio);
	if (IS_ENABLED(CONFIG_SHMEM) && !folio_mapped(folio) && remove_from_file(run, folio))
		return true;

	/* As its own fault would have left it. Whoever has pinned it may not do that. */
	folio_mark_dirty(folio);
	return false;
}

static unsigned long take_back_run(struct watched_run *run)
{
	unsigned long i, nr = 0;

	for_each_set_bit(i, run->watched, MAX_RUN_PAGES) {
		struct page *page = pfn_to_online_page(run->pfns[i]);
		struct folio *folio = page ? page_folio(page) : NULL;

		if (!folio || !may_be_of_run(run, folio) || !folio_try_get(folio))
			continue;

		/* Until a new folio is on the LRU, its flags are set with plain stores. */
		if (page_folio(page) == folio && folio_test_lru(folio) && folio_trylock(folio)) {
			nr += take_back_folio(run, folio);
			folio_unlock(folio);
		}
		folio_put(folio);
	}

	count_vm_events(BATCH_TAKEN_BACK, nr);
	return nr;
}

static struct watched_run *next_run(struct watch_list *watch, unsigned long filled_by)
{
	struct watched_run *run;

	guard(spinlock)(&watch->lock);

	run = list_first_entry_or_null(&watch->runs, struct watched_run, list);
	if (run && time_before_eq(run->filled, filled_by)) {
		list_del(&run->list);
		return run;
	}

	if (run)
		take_back_later();
	return NULL;
}

static unsigned long take_back_runs(unsigned long filled_by)
{
	unsigned long before = READ_ONCE(nr_taken_back);
	struct watched_run *run;
	int cpu;

	guard(mutex)(&take_back_lock);

	for_each_possible_cpu(cpu) {
		while ((run = next_run(per_cpu_ptr(&watch_lists, cpu), filled_by))) {
			WRITE_ONCE(nr_taken_back, nr_taken_back + take_back_run(run));
			kfree(run);
			cond_resched();
		}
	}
	return nr_taken_back - before;
}

static void take_back_old_runs(struct work_struct *work)
{
	take_back_runs(jiffies - PATIENCE);
}

/**
 * take_back_unused_pages - free what was filled ahead of faults and has not been written
 *
 * Context: Wherever direct reclaim may run.
 *
 * Return: The number of pages that were freed meanwhile, also by others.
 */
unsigned long take_back_unused_pages(void)
{
	/* While a run is watched, the work is pending or running. */
	return work_busy(&take_back_work.work) ? take_back_runs(jiffies) : 0;
}

static int take_back_before_oom(struct notifier_block *block, unsigned long unused, void *freed)
{
	*(unsigned long *)freed += take_back_unused_pages();
	return NOTIFY_OK;
}

static struct notifier_block oom_notifier = { .notifier_call = take_back_before_oom };

static int __init unused_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		spin_lock_init(&per_cpu(watch_lists, cpu).lock);
		INIT_LIST_HEAD(&per_cpu(watch_lists, cpu).runs);
	}
	return register_oom_notifier(&oom_notifier);
}
early_initcall(unused_init);
