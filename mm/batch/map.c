// SPDX-License-Identifier: GPL-2.0-only
/*
 * Map a run of small folios that are in the page cache, for reading.
 *
 * Each folio is tested, locked and mapped as filemap_map_pages() would. But the run
 * is read straight from a node of the XArray, and is counted once. It ends at anything
 * unusual, which is left to the caller.
 */
#include <linux/pagemap.h>

#include "fault.h"
#include "map.h"

/* Far below the count at which a fault may be refused one more reference. */
#define MAX_REFS	(1 << 20)

static __always_inline bool is_small_and_ready(struct folio *folio)
{
	const unsigned long unwanted = BIT(PG_head) | BIT(PG_readahead) | __PG_HWPOISON;

	return (flags_of(folio) & (unwanted | BIT(PG_uptodate))) == BIT(PG_uptodate);
}

/* The folio in @slot, locked and with a reference, or NULL. */
static __always_inline struct folio *lock_if_ready(void __rcu **slot, struct address_space *mapping,
						   pgoff_t index)
{
	struct folio *folio = rcu_dereference(*slot);

	if (!folio || xa_is_value(folio) || xa_is_internal(folio) || !folio_try_get(folio))
		return NULL;

	/* Until the slot has been read again, the folio may be anybody's. */
	if (folio == rcu_access_pointer(*slot) && folio_ref_count(folio) < MAX_REFS &&
	    folio_trylock(folio)) {
		/* A read need not hold the lock until it is done, so this orders the contents. */
		if (is_small_and_ready(folio) && folio_test_uptodate(folio) &&
		    folio->mapping == mapping && folio->index == index &&
		    (loff_t)index << PAGE_SHIFT < i_size_read(mapping->host))
			return folio;
		folio_unlock(folio);
	}

	folio_put(folio);
	return NULL;
}

/*
 * Map up to @nr folios from the slot at @index of a leaf node on, and return how many.
 * The caller holds RCU and the table's lock, and counts them in its mm.
 */
static unsigned int map_from_node(struct vm_area_struct *vma, unsigned long addr, pte_t *ptes,
				  struct xa_node *node, pgoff_t index, unsigned int nr)
{
	struct address_space *mapping = vma->vm_file->f_mapping;
	void __rcu **slots = node->slots + (index & XA_CHUNK_MASK);
	struct folio *counted_with = NULL;
	unsigned int i, nr_first = 0;

	/* Locked instructions would keep these cache misses from overlapping. */
	nr = umin(nr, XA_CHUNK_SIZE - (index & XA_CHUNK_MASK));
	for (i = 0; i < nr; i++)
		prefetchw(rcu_access_pointer(slots[i]));

	for (i = 0; i < nr && pte_none(ptep_get(ptes + i)); i++, addr += PAGE_SIZE) {
		struct folio *folio = lock_if_ready(slots + i, mapping, index + i);
		pte_t entry;

		if (!folio)
			break;

		/* Our entries keep the folios mapped until the statistics have caught up. */
		if (atomic_inc_and_test(&folio->_mapcount)) {
			if (nr_first && !folios_share_stats(folio, counted_with)) {
				__folio_mod_stat(counted_with, nr_first, 0);
				nr_first = 0;
			}
			counted_with = folio;
			nr_first++;
		}
		mlock_vma_folio(folio, vma);

		entry = pte_sw_mkyoung(folio_mk_pte(folio, vma->vm_page_prot));
		if (pte_write(entry) && folio_test_dirty(folio))
			entry = pte_mkdirty(entry);

		flush_icache_pages(vma, &folio->page, 1);
		set_ptes(vma->vm_mm, addr, ptes + i, entry, 1);
		update_mmu_cache_range(NULL, vma, addr, ptes + i, 1);
		folio_unlock(folio);
	}

	if (nr_first)
		__folio_mod_stat(counted_with, nr_first, 0);
	count_vm_events(BATCH_MAPPED, i);
	return i;
}

static bool is_in_leaf(struct xa_state *xas)
{
	return xas_is_node(xas) && !xas->xa_node->shift;
}

unsigned int __map_following(struct vm_fault *vmf, struct xa_state *xas, unsigned long addr,
			     pgoff_t last)
{
	pgoff_t index = xas->xa_index + 1;
	unsigned int nr;

	if (!is_in_leaf(xas) || !(index & XA_CHUNK_MASK))
		return 0;

	/* The fault's own page decides its result, and counts as a hit for readahead. */
	if (vmf->pgoff >= index)
		last = min(last, vmf->pgoff - 1);

	nr = map_from_node(vmf->vma, addr + PAGE_SIZE, vmf->pte + 1, xas->xa_node, index,
			   last + 1 - index);
	if (nr)
		xas_advance(xas, index + nr - 1);
	return nr;
}

/**
 * map_cached_range - map a leading part of a range as read faults would
 * @range: It is of a file whose pages are mapped by filemap_map_pages().
 *
 * Return: The number of pages that are mapped, which may be 0.
 */
unsigned int map_cached_range(struct fault_range *range)
{
	struct vm_area_struct *vma = range->vma;
	pgoff_t index = linear_page_index(vma, range->addr);
	unsigned long end = range->addr + range->nr * PAGE_SIZE, addr = range->addr;
	XA_STATE(xas, &vma->vm_file->f_mapping->i_pages, index);
	unsigned int done = 0, nr;
	spinlock_t *ptl;	/* That of the table. */
	struct folio *first;
	pte_t *ptes;

	/* A fault in the last window would map pages beyond the range too. */
	if (end != vma->vm_end)
		end = round_down(end, FAULT_AROUND_SIZE);

	/* After misses, each hit is needed to keep readahead going. */
	if (end <= addr || !may_fault_in(range) || READ_ONCE(vma->vm_file->f_ra.mmap_miss))
		return 0;

	guard(rcu)();
	first = xas_load(&xas);
	if (!first || xa_is_value(first) || !is_in_leaf(&xas) || xas_retry(&xas, first) ||
	    !is_small_and_ready(first))
		return 0;

	ptes = pte_offset_map_lock(vma->vm_mm, range->pmd, addr, &ptl);
	if (!ptes)
		return 0;

	do {
		nr = map_from_node(vma, addr, ptes + done, xas.xa_node, index + done,
				   PHYS_PFN(end - addr));
		done += nr;
		addr += nr * PAGE_SIZE;
		xas_set(&xas, index + done);
	} while (nr && addr < end && !(xas.xa_index & XA_CHUNK_MASK) && xas_load(&xas) &&
		 is_in_leaf(&xas));

	if (done) {
		add_mm_counter(vma->vm_mm, mm_counter_file(pfn_folio(pte_pfn(ptep_get(ptes)))), done);
		count_faults(vma->vm_mm, (ALIGN(addr, FAULT_AROUND_SIZE) -
			     round_down(range->addr, FAULT_AROUND_SIZE)) / FAULT_AROUND_SIZE);
	}

	pte_unmap_unlock(ptes, ptl);
	return done;
}
