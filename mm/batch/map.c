// SPDX-License-Identifier: GPL-2.0-only
/*
 * Map a run of small folios that are in the page cache, for reading.
 *
 * Each folio is tested and mapped as filemap_map_pages() would. But the run is read
 * straight from the nodes of the XArray, and is counted once. It ends at anything
 * unusual, which is left to the caller.
 *
 * A thread that reads in order also gets some of the windows that its next faults would map.
 * The first entry of each is old, so the page table shows which of them it has come to.
 */
#include <linux/mmu_notifier.h>
#include <linux/pagemap.h>
#include <linux/swap.h>

#include "ahead.h"
#include "fault.h"
#include "map.h"

/* Far below the count at which a fault may be refused one more reference. */
#define MAX_REFS	SZ_1M

#define WINDOW_PAGES	PHYS_PFN(FAULT_AROUND_SIZE)

/* The windows that must have been read for each that is mapped ahead. */
#define READ_FOR_ONE	16

/**
 * struct cached_run - entries that are being set, under RCU and the lock of their table
 * @vma: Their VMA.
 * @addr: The address of the next.
 * @ptep: That entry.
 * @index: Its place in the file.
 * @ahead: They stand for faults that may never come.
 * @touch: Their folios are to be marked as accessed.
 */
struct cached_run {
	struct vm_area_struct *vma;
	unsigned long addr;
	pte_t *ptep;
	pgoff_t index;
	bool ahead;
	bool touch;
};

static __always_inline bool is_ready(struct folio *folio, unsigned long unless)
{
	const unsigned long unwanted = BIT(PG_readahead) | __PG_HWPOISON | unless;

	return (flags_of(folio) & (unwanted | BIT(PG_uptodate))) == BIT(PG_uptodate);
}

static __always_inline bool is_small_and_ready(struct folio *folio, unsigned long busy)
{
	return is_ready(folio, BIT(PG_head) | busy);
}

static __always_inline bool is_folio(void *entry)
{
	return entry && !xa_pointer_tag(entry);
}

/* Until its slot has been read again, the folio may be anybody's. */
static __always_inline bool lock_if_ready(struct folio *folio, void __rcu **slot,
					  struct address_space *mapping, pgoff_t index)
{
	if (!folio_try_get(folio))
		return false;

	if (folio == rcu_access_pointer(*slot) && folio_ref_count(folio) < MAX_REFS &&
	    folio_trylock(folio)) {
		if (is_small_and_ready(folio, 0) && folio->mapping == mapping &&
		    folio->index == index)
			return true;
		folio_unlock(folio);
	}

	folio_put(folio);
	return false;
}

/* As folio_add_file_rmap_pte(). Nobody maps a folio that is @frozen, nor can begin to. */
static __always_inline void add_rmaps(struct folio **folios, unsigned int nr, bool frozen)
{
	for (unsigned int i = 0; i < nr; ) {
		struct folio *first = folios[i];
		int nr_new = 0;

		do {
			if (frozen)
				atomic_set(&folios[i]->_mapcount, 0);
			nr_new += frozen || atomic_inc_and_test(&folios[i]->_mapcount);
		} while (++i < nr && folios_share_stats(folios[i], first));
		__folio_mod_stat(first, nr_new, 0);
	}
}

/* Moves @run past them. */
static void set_entries(struct cached_run *run, struct folio **folios, unsigned int nr)
{
	pte_t first = pte_sw_mkyoung(folio_mk_pte(folios[0], run->vma->vm_page_prot));
	unsigned long addr = run->addr, first_pfn = folio_pfn(folios[0]);
	struct vm_area_struct *vma = run->vma;
	bool writable = pte_write(first);
	pte_t *ptep = run->ptep;

	/* As in folio_test_uptodate(). */
	smp_rmb();
	for (unsigned int i = 0; i < nr; i++, ptep++, addr += PAGE_SIZE) {
		pte_t entry = pte_advance_pfn(first, folio_pfn(folios[i]) - first_pfn);

		if (writable && folio_test_dirty(folios[i]))
			entry = pte_mkdirty(entry);
		if (IS_ALIGNED(addr, FAULT_AROUND_SIZE) && run->ahead)
			entry = pte_mkold(entry);

		flush_icache_pages(vma, &folios[i]->page, 1);
		set_ptes(vma->vm_mm, addr, ptep, entry, 1);
		update_mmu_cache_range(NULL, vma, addr, ptep, 1);
	}

	run->addr = addr;
	run->ptep = ptep;
	run->index += nr;
}

/* Map the first of @nr folios that have been in these slots, and return how many. */
static unsigned int map_locked(struct cached_run *run, void __rcu **slots, struct folio **folios,
			       unsigned int nr)
{
	struct address_space *mapping = run->vma->vm_file->f_mapping;
	pgoff_t index = run->index;
	unsigned int i = 0;

	while (i < nr && lock_if_ready(folios[i], slots + i, mapping, index + i))
		i++;
	if (!i)
		return 0;

	/* The reference of each folio becomes that of its entry. */
	nr = i;
	add_rmaps(folios, nr, false);
	for (i = 0; run->vma->vm_flags & VM_LOCKED && i < nr; i++)
		mlock_vma_folio(folios[i], run->vma);
	set_entries(run, folios, nr);

	for (i = 0; i < nr; i++)
		folio_unlock(folios[i]);
	return nr;
}

/*
 * The same for folios that only the page cache holds, with one locked instruction where that
 * takes four. Whoever would truncate a frozen folio gets no reference until it is mapped.
 */
static unsigned int map_unused(struct cached_run *run, void __rcu **slots, struct folio **folios,
			       unsigned int nr)
{
	const unsigned long busy = BIT(PG_locked) | BIT(PG_writeback);
	struct xarray *cache = &run->vma->vm_file->f_mapping->i_pages;
	unsigned int i;

	if (folio_ref_count(folios[0]) != 1 || run->vma->vm_flags & VM_LOCKED ||
	    !spin_trylock_irq(&cache->xa_lock))
		return 0;

	/*
	 * A node that has left the XArray has no folios in its slots. I/O holds no reference,
	 * but may take one as it ends. Writeback needs this lock to begin.
	 */
	for (i = 0; i < nr && folios[i] == rcu_access_pointer(slots[i]); i++) {
		if (flags_of(folios[i]) & busy || !folio_ref_freeze(folios[i], 1))
			break;
		if (!is_small_and_ready(folios[i], busy)) {
			folio_ref_unfreeze(folios[i], 1);
			break;
		}
	}

	nr = i;
	if (nr) {
		add_rmaps(folios, nr, true);
		set_entries(run, folios, nr);
	}

	for (i = 0; i < nr; i++)
		folio_ref_unfreeze(folios[i], 2);
	xa_unlock_irq(cache);
	return nr;
}

/* Map up to @nr folios from a leaf. Returns how many, which the caller counts in its mm. */
static unsigned int map_from_leaf(struct cached_run *run, struct xa_node *node, unsigned int nr)
{
	/* A truncation that this does not see has yet to unmap, and waits for the table. */
	pgoff_t size = inode_size_in_pages(run->vma->vm_file->f_mapping->host);
	unsigned int offset = run->index & XA_CHUNK_MASK, found, done;
	struct folio *folios[XA_CHUNK_SIZE] __uninitialized;
	void __rcu **slots = node->slots + offset;
	pte_t *ptep = run->ptep;

	/* Locked instructions would keep these cache misses from overlapping. */
	nr = run->index < size ? umin(umin(nr, XA_CHUNK_SIZE - offset), size - run->index) : 0;
	for (found = 0; found < nr && pte_none(ptep_get(ptep + found)); found++) {
		struct folio *folio = rcu_dereference(slots[found]);

		if (!is_folio(folio))
			break;
		prefetchw(folio);
		folios[found] = folio;
	}

	done = found ? map_unused(run, slots, folios, found) : 0;
	if (done < found)
		done += map_locked(run, slots + done, folios + done, found - done);

	for (unsigned int i = 0; run->touch && i < done; i++)
		folio_mark_accessed(folios[i]);

	count_vm_events(BATCH_MAPPED, done);
	return done;
}

static bool is_in_leaf(struct xa_state *xas)
{
	return xas_is_node(xas) && !xas->xa_node->shift;
}

/* The same up to @end, from as many leaves as it takes. */
static unsigned int map_up_to(struct cached_run *run, unsigned long end)
{
	unsigned int done = 0, nr;

	do {
		XA_STATE(xas, &run->vma->vm_file->f_mapping->i_pages, run->index);

		xas_load(&xas);
		if (!is_in_leaf(&xas))
			break;

		nr = map_from_leaf(run, xas.xa_node, PHYS_PFN(end - run->addr));
		done += nr;
	} while (nr && run->addr < end && !(run->index & XA_CHUNK_MASK));

	return done;
}

/* After misses, readahead needs each hit to keep going. */
static bool counts_hits(struct vm_area_struct *vma)
{
	return READ_ONCE(vma->vm_file->f_ra.mmap_miss);
}

/* Of the @nr windows before @ptep, how many in a row have been read? */
static unsigned int count_read(pte_t *ptep, unsigned int nr)
{
	unsigned int i;

	for (i = 0; i < nr; i++) {
		pte_t pte = ptep_get_lockless(ptep -= WINDOW_PAGES);

		if (!pte_present(pte) || !pte_young(pte))
			break;
	}

	return i;
}

/* The same from @run back, in the fault's table and the one before it. */
static unsigned int windows_read(struct vm_fault *vmf, struct cached_run *run)
{
	unsigned long table = vmf->address & PMD_MASK;
	unsigned int nr = (run->addr - max(table, run->vma->vm_start)) / FAULT_AROUND_SIZE;
	unsigned int read = count_read(run->ptep, nr);
	pte_t *before;

	if (read < nr || table < run->vma->vm_start + PMD_SIZE || !pmd_index(table))
		return read;

	before = pte_offset_map(vmf->pmd - 1, table - PMD_SIZE);
	if (before) {
		read += count_read(before + PTRS_PER_PTE, PTRS_PER_PTE / WINDOW_PAGES);
		pte_unmap(before);
	}

	return read;
}

/* @run has got to the end of the fault's window. */
static unsigned int map_ahead(struct vm_fault *vmf, struct cached_run *run)
{
	unsigned long end = pmd_addr_end(vmf->address, run->vma->vm_end);

	if (!faulting_ahead() || !fault_is_own(vmf, 0) || run->addr >= end ||
	    !IS_ALIGNED(run->addr, FAULT_AROUND_SIZE) || counts_hits(run->vma) ||
	    mm_has_notifiers(run->vma->vm_mm) ||
	    run->vma->vm_flags & (VM_RAND_READ | VM_LOCKED | VM_EXEC))
		return 0;

	end = min(end, run->addr + windows_read(vmf, run) / READ_FOR_ONE * FAULT_AROUND_SIZE);
	run->ahead = true;
	return run->addr < end ? map_up_to(run, end) : 0;
}

unsigned int __map_following(struct vm_fault *vmf, struct xa_state *xas, unsigned long addr,
			     pgoff_t last)
{
	struct cached_run run = {
		.vma = vmf->vma, .addr = addr + PAGE_SIZE, .ptep = vmf->pte + 1,
		.index = xas->xa_index + 1,
	};
	unsigned int nr;
	pgoff_t end;

	if (!is_in_leaf(xas) || !(run.index & XA_CHUNK_MASK))
		return 0;

	/* The fault's own page decides its result, and counts as a hit for readahead. */
	end = vmf->pgoff >= run.index ? min(last + 1, vmf->pgoff) : last + 1;
	nr = map_from_leaf(&run, xas->xa_node, end - run.index);
	if (!nr)
		return 0;

	xas_advance(xas, run.index - 1);
	return run.index > last ? nr + map_ahead(vmf, &run) : nr;
}

/* Where those of the first @nr entries of @range end that share no window with the others. */
static unsigned long whole_windows_end(struct fault_range *range, unsigned int nr)
{
	unsigned long end = range->addr + nr * PAGE_SIZE;

	return end == range->vma->vm_end ? end : round_down(end, FAULT_AROUND_SIZE);
}

/* Has @run stopped within a window, at a folio that the same fault would have mapped? */
static bool shares_next_fault(struct cached_run *run)
{
	struct folio *next;

	if (IS_ALIGNED(run->addr, FAULT_AROUND_SIZE) || run->addr == run->vma->vm_end)
		return false;

	next = xa_load(&run->vma->vm_file->f_mapping->i_pages, run->index);
	return is_folio(next) && is_ready(next, BIT(PG_locked));
}

/**
 * map_cached_range - map a leading part of a range as read faults would
 * @range: It is of a file whose pages are mapped by filemap_map_pages(). If it wants
 *	the pages, they have yet to be followed.
 *
 * Return: The number of pages that are mapped, which may be 0.
 */
unsigned int map_cached_range(struct fault_range *range)
{
	struct vm_area_struct *vma = range->vma;
	struct cached_run run = {
		.vma = vma, .addr = range->addr, .index = linear_page_index(vma, range->addr),
		.touch = range->flags & FOLL_TOUCH && !range->pages,
	};
	spinlock_t *ptl;	/* That of the table. */
	struct folio *first;
	unsigned long end;
	unsigned int nr;
	pte_t *ptes;

	/* A fault in the last window would map pages beyond the range too. */
	if (whole_windows_end(range, range->nr) <= run.addr || !may_fault_in(range) ||
	    counts_hits(vma))
		return 0;

	guard(rcu)();

	first = xa_load(&vma->vm_file->f_mapping->i_pages, run.index);
	if (!is_folio(first) || !is_small_and_ready(first, 0))
		return 0;

	ptes = pte_offset_map_lock(vma->vm_mm, range->pmd, run.addr, &ptl);
	if (!ptes)
		return 0;

	/* A fault also maps what lies beyond an entry that is there, such as a guard. */
	end = whole_windows_end(range, count_empty(ptes, range->nr));
	run.ptep = ptes;
	nr = end > run.addr ? map_up_to(&run, end) : 0;
	if (nr) {
		add_mm_counter(vma->vm_mm, mm_counter_file(pfn_folio(pte_pfn(ptep_get(ptes)))), nr);
		count_faults(vma->vm_mm, DIV_ROUND_UP(run.addr, FAULT_AROUND_SIZE) -
					 range->addr / FAULT_AROUND_SIZE - shares_next_fault(&run));
	}

	pte_unmap_unlock(ptes, ptl);
	return nr;
}
