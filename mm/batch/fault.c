// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fault in or follow the rest of a page table at once.
 *
 * An ordinary fault makes the page table and the anon_vma, and so finds that no
 * huge page fits. This then does what __get_user_pages() would for the entries
 * after it, for as long as they are alike. It may stop anywhere and reports no
 * error, as the caller's loop goes on from there. A page fault can use it too, for
 * the entries that are likely to be written next.
 */
#include <linux/mm.h>
#include <linux/oom.h>
#include <linux/pagemap.h>
#include <linux/rmap.h>
#include <linux/shmem_fs.h>
#include <linux/userfaultfd_k.h>

#include "alloc.h"
#include "fault.h"
#include "shmem.h"

unsigned int count_empty(pte_t *ptes, unsigned int nr)
{
	unsigned int i = 0;

	while (i < nr && pte_none(ptep_get_lockless(ptes + i)))
		i++;
	return i;
}

/* Memory that nobody has asked for is not worth reclaim, nor the reserves. */
static gfp_t range_gfp(struct fault_range *range, gfp_t gfp)
{
	return range->ahead ? (gfp & ~__GFP_RECLAIM) | __GFP_NOMEMALLOC : gfp;
}

static struct new_folios *alloc_anon_folios(struct fault_range *range, gfp_t zero)
{
	struct vm_area_struct *vma = range->vma;
	struct mempolicy *policy;
	struct new_folios *new;
	pgoff_t ilx;

	/* A read maps the zero page. */
	if (!(range->flags & FOLL_WRITE) ||
	    (IS_ENABLED(CONFIG_TRANSPARENT_HUGEPAGE) && !range->given &&
	     thp_vma_allowable_orders(vma, vma->vm_flags, TVA_PAGEFAULT,
				      BIT(PMD_ORDER) - 1)))
		return NULL;

	policy = get_vma_policy(vma, range->addr, 0, &ilx);
	new = new_folios_alloc(range->nr, range_gfp(range, GFP_HIGHUSER_MOVABLE | zero), policy,
			       ilx, vma->vm_mm);
	mpol_cond_put(policy);
	return new;
}

/* Count the folios as mapped, but for so many of the first run. */
static void count_mapped(struct new_folios *new, unsigned int nr_counted)
{
	for (unsigned int run = 0; run < new_folios_nr_runs(new); run++, nr_counted = 0)
		__folio_mod_stat(new->folios[run], new_folios_in_run(new, run) - nr_counted, 0);
}

/* Nobody else knows the folios yet, and an rmap walk would take the table's lock. */
static void add_anon_rmaps(struct fault_range *range, struct new_folios *new)
{
	struct folio *first = new->folios[0];
	unsigned long flags = ~flags_of(first);
	struct address_space *mapping;
	pgoff_t index;

	__folio_mark_uptodate(first);
	folio_add_new_anon_rmap(first, range->vma, range->addr, RMAP_EXCLUSIVE);
	flags &= flags_of(first) & PAGE_FLAGS_CHECK_AT_PREP;
	mapping = first->mapping;
	index = first->index;

	for (unsigned int i = 1; i < new->nr; i++) {
		struct folio *folio = new->folios[i];

		*flags_word(&folio->page) |= flags;
		WRITE_ONCE(folio->mapping, mapping);
		folio->index = index + i;
		atomic_set(&folio->_mapcount, 0);
	}

	/* The contents and the flags come before the entries, for other threads and GUP-fast. */
	smp_wmb();
	count_mapped(new, 1);
	add_mm_counter(range->vma->vm_mm, MM_ANONPAGES, new->nr);
}

/* If not, the pages are only to be writable. */
static bool is_written(struct fault_range *range)
{
	return range->flags & FOLL_WRITE && !range->ahead;
}

static struct new_folios *alloc_shmem(struct fault_range *range, gfp_t zero)
{
	struct inode *inode = file_inode(range->vma->vm_file);
	pgoff_t index = linear_page_index(range->vma, range->addr);
	pgoff_t end = min(index + range->nr, inode_size_in_pages(inode));

	/* Faults wait for a hole that is being punched, or it might never be done. */
	if (READ_ONCE(inode->i_private))
		return NULL;

	end = shmem_small_hole_end(inode, range->vma, index, end);
	if (end - index < BATCH_MIN_PAGES)
		return NULL;

	if (!(range->flags & FOLL_WRITE) &&
	    !IS_ALIGNED(range->addr + (end - index) * PAGE_SIZE, FAULT_AROUND_SIZE))
		end--;

	return shmem_alloc_new_folios(inode, index, end - index, range->vma->vm_mm,
				      range_gfp(range, mapping_gfp_mask(inode->i_mapping) | zero));
}

static bool is_shmem_range(struct fault_range *range)
{
	return IS_ENABLED(CONFIG_BATCHED_SHMEM_ALLOC) && !vma_is_anonymous(range->vma);
}

/* @zero is __GFP_ZERO, or __GFP_SKIP_ZERO if the caller will fill the folios. */
struct new_folios *alloc_range_folios(struct fault_range *range, gfp_t zero)
{
	return is_shmem_range(range) ? alloc_shmem(range, zero) : alloc_anon_folios(range, zero);
}

/* As in __do_fault(). Memory that fails from now on waits for the lock of its folio. */
static void give_up_poisoned(struct new_folios *new)
{
	for (unsigned int i = 0; i < new->nr; i++)
		if (unlikely(PageHWPoison(&new->folios[i]->page)))
			new->nr = i;
}

/* Nobody else can map the folios while they are locked. */
static void add_shmem_rmaps(struct fault_range *range, struct new_folios *new)
{
	for (unsigned int i = 0; i < new->nr; i++)
		atomic_set(&new->folios[i]->_mapcount, 0);

	count_mapped(new, 0);
	add_mm_counter(range->vma->vm_mm, MM_SHMEMPAGES, new->nr);
}

/* The reference of each folio becomes that of its entry. */
static void set_new_ptes(struct fault_range *range, struct new_folios *new, pte_t *ptes)
{
	struct vm_area_struct *vma = range->vma;
	pte_t entry = pte_sw_mkyoung(folio_mk_pte(new->folios[0], vma->vm_page_prot));
	pgprot_t prot;

	if (is_written(range))
		entry = pte_mkwrite(pte_mkdirty(entry), vma);
	else if (range->ahead)
		entry = pte_mkold(pte_mkclean(pte_mkwrite(entry, vma)));
	prot = range->given ? range->given_prot : pte_pgprot(entry);

	for (unsigned int i = 0; i < new->nr; i++) {
		unsigned long addr = range->addr + i * PAGE_SIZE;

		set_ptes(vma->vm_mm, addr, ptes + i, folio_mk_pte(new->folios[i], prot), 1);
		update_mmu_cache_range(NULL, vma, addr, ptes + i, 1);
	}
}

/*
 * The entries are set, so GUP-fast may be adding references too. A fork, KSM and
 * migration test for pins under the table's lock, which is still held.
 */
static void grab_new_folios(struct fault_range *range, struct new_folios *new)
{
	int refs = range->flags & FOLL_PIN ? GUP_PIN_COUNTING_BIAS : 1;

	for (unsigned int i = 0; i < new->nr; i++) {
		folio_ref_add(new->folios[i], refs);
		flush_dcache_folio(new->folios[i]);
		range->pages[i] = &new->folios[i]->page;
	}

	if (range->flags & FOLL_PIN)
		for (unsigned int run = 0; run < new_folios_nr_runs(new); run++)
			node_stat_mod_folio(new->folios[run], NR_FOLL_PIN_ACQUIRED,
					    new_folios_in_run(new, run));
}

/* Map folios that are charged, in entries that are empty. The caller has locked the table. */
void set_new_folios(struct fault_range *range, struct new_folios *new, pte_t *ptes)
{
	if (vma_is_anonymous(range->vma))
		add_anon_rmaps(range, new);
	else
		add_shmem_rmaps(range, new);

	/* Within a real fault, the LRU already knows that it is one. */
	new_folios_add_lru(new, range->ahead || range->given ? NULL : range->vma,
			   range->flags & FOLL_TOUCH);
	set_new_ptes(range, new, ptes);
	if (range->pages)
		grab_new_folios(range, new);
}

/* Gives up the folios from the first entry on that somebody else has filled meanwhile. */
static void map_new_folios(struct fault_range *range, struct new_folios *new)
{
	struct mm_struct *mm = range->vma->vm_mm;
	spinlock_t *ptl;	/* That of the table. */
	pte_t *ptes = pte_offset_map_lock(mm, range->pmd, range->addr, &ptl);

	new->nr = ptes && !check_stable_address_space(mm) ? count_empty(ptes, new->nr) : 0;
	if (vma_is_anonymous(range->vma))
		new_folios_charge(new, mm);
	else
		give_up_poisoned(new);

	if (new->nr)
		set_new_folios(range, new, ptes);

	if (ptes)
		pte_unmap_unlock(ptes, ptl);
}

static void map_shmem(struct fault_range *range, struct new_folios *new)
{
	struct vm_area_struct *vma = range->vma;
	unsigned long dirty = is_written(range) ? BIT(PG_dirty) : 0;
	struct inode *inode = file_inode(vma->vm_file);
	unsigned int nr_added;

	shmem_add_new_folios(inode, linear_page_index(vma, range->addr), new, vma->vm_mm,
			     BIT(PG_uptodate) | dirty, false);
	nr_added = new->nr;
	map_new_folios(range, new);

	shmem_remove_unused(inode, new, nr_added);
	for (unsigned int i = 0; i < new->nr; i++)
		folio_unlock(new->folios[i]);

	if (new->nr && is_written(range))
		file_update_time(vma->vm_file);
}

/* Charge and map folios that have their contents, and give up those that cannot be. */
void map_range_folios(struct fault_range *range, struct new_folios *new)
{
	if (is_shmem_range(range))
		map_shmem(range, new);
	else
		map_new_folios(range, new);
}

bool may_fault_in(struct fault_range *range)
{
	struct vm_area_struct *vma = range->vma;

	return range->nr >= BATCH_MIN_PAGES && !(range->flags & (FOLL_NOFAULT | FOLL_DUMP)) &&
	       !(vma->vm_flags & VM_NOT_BATCHED) &&
	       (!(range->flags & FOLL_WRITE) || vma->vm_flags & VM_WRITE) &&
	       !userfaultfd_armed(vma);
}

/**
 * fault_in_range - fill a leading part of a range of empty entries
 * @range: It is of anonymous memory, or of a shared mapping of shmem.
 *
 * Return: NULL, or the folios that are mapped, for new_folios_done(). There may be none.
 */
struct new_folios *fault_in_range(struct fault_range *range)
{
	struct new_folios *new = may_fault_in(range) ? alloc_range_folios(range, __GFP_ZERO) : NULL;

	if (new)
		map_range_folios(range, new);
	return new;
}

/* Count the faults that GUP would have made. */
void count_faults(struct mm_struct *mm, unsigned int nr)
{
	count_vm_events(PGFAULT, nr);
	count_memcg_events_mm(mm, PGFAULT, nr);
	current->min_flt += nr;
}

static unsigned int populate_range(struct fault_range *range)
{
	struct new_folios *new = fault_in_range(range);
	unsigned int nr;

	if (!new)
		return 0;

	nr = new_folios_done(new, BATCH_POPULATED);
	count_faults(range->vma->vm_mm, nr);
	return nr;
}

/* follow_page_pte() for pages that need no fault. */
static unsigned int follow_range(struct fault_range *range)
{
	struct vm_area_struct *vma = range->vma;
	bool write = range->flags & FOLL_WRITE;
	unsigned int i;
	spinlock_t *ptl;	/* That of the table. */
	pte_t *ptes;

	ptes = pte_offset_map_lock(vma->vm_mm, range->pmd, range->addr, &ptl);
	if (!ptes)
		return 0;

	for (i = 0; i < range->nr; i++) {
		pte_t pte = ptep_get(ptes + i);
		struct folio *folio;
		struct page *page;

		if (!pte_present(pte) || pte_protnone(pte))
			break;

		page = plain_page(vma, range->addr + i * PAGE_SIZE, pte);
		if (!page || is_zone_device_page(page) ||
		    (!pte_write(pte) && (write || gup_must_unshare(vma, range->flags, page))))
			break;

		folio = page_folio(page);
		if (range->pages) {
			if (try_grab_folio(folio, 1, range->flags))
				break;
			flush_dcache_folio(folio);
			range->pages[i] = page;
		}

		if (range->flags & FOLL_TOUCH) {
			if (write && !pte_dirty(pte) && !folio_test_dirty(folio))
				folio_mark_dirty(folio);
			folio_mark_accessed(folio);
			keep_for_reading(vma, range->addr + i * PAGE_SIZE, ptes + i, folio, pte);
		}
	}

	pte_unmap_unlock(ptes, ptl);
	return i;
}

/*
 * A write fault on shmem drops mmap_lock if it may. GUP then starts afresh, and
 * would ask for every page of a range that has been refused.
 */
static bool forgets_refusals(struct fault_range *range)
{
	return is_batched_shmem(range->vma) && range->flags & FOLL_WRITE &&
	       range->flags & FOLL_UNLOCKABLE;
}

static bool is_worth_a_try(struct fault_range *range)
{
	if (vma_is_anonymous(range->vma))
		return range->vma->anon_vma || !(range->flags & FOLL_WRITE);

	return !forgets_refusals(range) || PHYS_PFN(range->addr) % GUP_BATCH_MIN_PAGES == 1;
}

/* Might a read fault at @ptes also map an entry before that one? */
static bool would_fault_around(struct fault_range *range, pte_t *ptes)
{
	if (vma_is_anonymous(range->vma) || range->flags & FOLL_WRITE)
		return false;

	for (unsigned int nr = PHYS_PFN(range->addr % FAULT_AROUND_SIZE); nr; nr--)
		if (pte_none(ptep_get_lockless(ptes - nr)))
			return true;
	return false;
}

/* Would a fault begin by mapping what is in the page cache? */
static bool reads_from_cache(struct fault_range *range)
{
	return batching(MAP) && !(range->flags & FOLL_WRITE) && range->vma->vm_ops &&
	       range->vma->vm_ops->map_pages == filemap_map_pages;
}

/**
 * gup_batch - do the next steps of __get_user_pages() together
 * @vma: A VMA that has passed its checks.
 * @addr: The address of the next page.
 * @nr_pages: How many are wanted.
 * @flags: As for __get_user_pages().
 * @pages: The same, from @addr on.
 * @not_before: Set to the address before which another call is of no use.
 *
 * Return: The number of pages that are done, which may be 0.
 */
unsigned int gup_batch(struct vm_area_struct *vma, unsigned long addr, unsigned long nr_pages,
		       unsigned int flags, struct page **pages, unsigned long *not_before)
{
	unsigned long end = min(ALIGN(addr + 1, POPULATE_STEP_SIZE), vma->vm_end);
	struct fault_range range = {
		.vma = vma, .addr = addr, .flags = flags, .pages = pages,
		.nr = min(nr_pages, PHYS_PFN(end - addr)),
	};
	bool cached = reads_from_cache(&range), empty, refused;
	bool fills = vma_is_anonymous(vma) || is_batched_shmem(vma);
	unsigned int nr;
	pte_t *ptes;

	*not_before = vma->vm_end;
	if (!batching(FAULT) || !(fills || cached))
		return 0;

	*not_before = addr + PAGE_SIZE;
	if (range.nr < BATCH_MIN_PAGES || !is_worth_a_try(&range))
		return 0;

	range.pmd = mm_find_pmd(vma->vm_mm, addr);
	ptes = range.pmd ? pte_offset_map(range.pmd, addr) : NULL;
	if (!ptes)
		return 0;

	empty = pte_none(ptep_get_lockless(ptes));
	refused = empty && (forgets_refusals(&range) ? !shmem_may_batch(vma, addr) :
						       would_fault_around(&range, ptes));
	nr = empty && fills && !refused ? count_empty(ptes, range.nr) : 0;
	pte_unmap(ptes);
	if (refused)
		return 0;

	if (empty && cached) {
		range.nr = map_cached_range(&range);
		/* After a fault for a large folio, the rest of it can be followed. */
		if (range.nr || !fills)
			return range.nr && pages ? follow_range(&range) : range.nr;
	}

	range.nr = empty ? nr : range.nr;
	nr = empty ? populate_range(&range) : follow_range(&range);
	if (nr < (cached && !empty ? 1 : BATCH_MIN_PAGES))
		*not_before = end;
	return nr;
}
