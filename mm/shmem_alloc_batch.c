// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fill a hole in a shmem file with small folios, a batch at a time.
 *
 * The steps are those of shmem_get_folio_gfp(). A folio stays locked from its
 * entry into the page cache until it is mapped, so any that meets a limit, a
 * truncation or a filled page table entry can be taken out again unseen.
 */
#include <linux/pagemap.h>
#include <linux/shmem_fs.h>

#include "alloc_batch.h"
#include "parallel.h"

/* Where the hole at @index ends, up to @end, or @index if it would get large folios. */
pgoff_t shmem_small_hole_end(struct inode *inode, struct vm_area_struct *vma, pgoff_t index,
			     pgoff_t end)
{
	if (index >= end ||
	    shmem_allowable_huge_orders(inode, vma, index, (loff_t)end << PAGE_SHIFT, false))
		return index;

	return xa_find(&inode->i_mapping->i_pages, &index, end - 1, XA_PRESENT) ? index : end;
}

/* The policy at @index, for mpol_cond_put(). Lowers *@nr to the pages that share it. */
struct mempolicy *shmem_range_policy(struct inode *inode, pgoff_t index, unsigned int *nr)
{
#ifdef CONFIG_NUMA
	return mpol_shared_policy_range(&SHMEM_I(inode)->policy, index, nr) ?:
	       get_task_policy(current);
#else
	return NULL;
#endif
}

/* Gives up the folios from the first index on that is taken, or that needs more memory. */
static void add_to_cache(struct address_space *mapping, pgoff_t index, struct new_folios *new,
			 struct mm_struct *mm)
{
	XA_STATE(xas, &mapping->i_pages, index);
	unsigned int nr = 0, nr_prepared = new->nr;
	pgoff_t taken = index;

	/* xas_store() is a release, so a lookup finds these set and the folio locked. */
	for (unsigned int i = 0; i < new->nr; i++) {
		folio_ref_inc(new->folios[i]);
		new->folios[i]->mapping = mapping;
		new->folios[i]->index = index + i;
	}

	xas_lock_irq(&xas);
	if (xa_find(&mapping->i_pages, &taken, index + new->nr - 1, XA_PRESENT))
		new->nr = taken - index;
	new_folios_charge(new, mm);

	for (; nr < new->nr; nr++) {
		xas_store(&xas, new->folios[nr]);
		if (xas_error(&xas))
			break;
		xas_next(&xas);
	}
	mapping->nrpages += nr;
	xas_unlock_irq(&xas);

	for (new->nr = nr; nr < nr_prepared; nr++) {
		struct folio *folio = new->folios[nr];

		folio->mapping = NULL;
		folio_ref_dec(folio);
		folio_unlock(folio);
	}

	/* The folios' locks keep them in the cache until they are counted. */
	new_folios_add_stat(new, NR_FILE_PAGES);
	new_folios_add_stat(new, NR_SHMEM);
}

/* Of the @nr_added folios in the page cache, remove those that have since been given up. */
void shmem_remove_unused(struct inode *inode, struct new_folios *new, unsigned int nr_added)
{
	if (new->nr == nr_added)
		return;

	for (unsigned int i = new->nr; i < nr_added; i++) {
		filemap_remove_folio(new->folios[i]);
		folio_unlock(new->folios[i]);
	}
	shmem_recalc_inode(inode, 0, 0);
}

/**
 * shmem_add_new_folios - add small folios at the start of a hole
 * @inode: The file.
 * @index: The first page.
 * @nr: How many are wanted, at most BATCH_MAX_PAGES.
 * @mm: As for mem_cgroup_charge().
 * @flags: Their page flags. With PG_uptodate they are zeroed, and kept within i_size.
 * @nr_accesses: As for new_folios_mark().
 *
 * Return: NULL, or folios that are locked and not yet on the LRU. There may be none.
 */
struct new_folios *shmem_add_new_folios(struct inode *inode, pgoff_t index, unsigned int nr,
					struct mm_struct *mm, unsigned long flags,
					unsigned int nr_accesses)
{
	struct mempolicy *policy = shmem_range_policy(inode, index, &nr);
	gfp_t gfp = mapping_gfp_mask(inode->i_mapping);
	bool zeroed = flags & BIT(PG_uptodate);
	struct new_folios *new;

	nr = umin(nr, headroom_share(shmem_room(inode)));
	new = new_folios_alloc(nr, zeroed ? gfp | __GFP_ZERO : gfp, policy,
			       inode->i_ino + index, mm);
	mpol_cond_put(policy);
	if (!new)
		return NULL;

	new_folios_mark(new, flags | BIT(PG_locked) | BIT(PG_swapbacked), nr_accesses);
	add_to_cache(inode->i_mapping, index, new, mm);

	nr = new->nr;
	if (shmem_inode_acct_blocks(inode, nr)) {
		new->nr = 0;
	} else {
		shmem_recalc_inode(inode, nr, 0);

		/*
		 * A truncation may have passed before they were there. As for a single
		 * folio, the XArray's lock and the inode's come before this read of the size.
		 */
		if (zeroed && index + nr > shmem_size_in_pages(inode))
			new->nr = 0;
	}

	shmem_remove_unused(inode, new, nr);
	return new;
}

/* Add up to @nr folios as fallocate() does or, if @zeroed, as a read does. Returns how many. */
unsigned int shmem_fill_batch(struct inode *inode, pgoff_t index, unsigned int nr, bool zeroed)
{
	struct new_folios *new;

	new = shmem_add_new_folios(inode, index, nr, NULL, BIT(zeroed ? PG_uptodate : PG_dirty), 0);
	if (!new)
		return 0;

	nr = new->nr;
	new_folios_add_lru(new, false);
	for (unsigned int i = 0; i < nr; i++) {
		folio_unlock(new->folios[i]);
		folio_put(new->folios[i]);
	}

	new_folios_done(new);
	return nr;
}

/**
 * shmem_fill_more - go on filling a hole, after a single page
 * @fill: What is being filled.
 * @index: The page after that one.
 *
 * Return: The index up to which there are now new folios, which may be @index.
 */
pgoff_t shmem_fill_more(struct shmem_fill *fill, pgoff_t index)
{
	pgoff_t block_end = ALIGN(index, BATCH_MAX_PAGES), end;
	unsigned int nr;

	/* With 32 bits, the last block of a file ends at 0. */
	fill->not_before = ULONG_MAX;
	if (!batching(SHMEM_ALLOC) || block_end < index)
		return index;

	fill->not_before = block_end;
	end = shmem_small_hole_end(fill->inode, NULL, index, fill->end);
	nr = min(end, block_end) - index;
	if (nr < BATCH_MIN_PAGES)
		return index;

	if (fill->hole_end)
		*fill->hole_end = end;

	nr = shmem_fill_batch(fill->inode, index, nr, fill->zeroed);
	if (nr >= BATCH_MIN_PAGES)
		fill->not_before = 0;
	if (index + nr < block_end)
		return index + nr;

	return shmem_fill_parallel(fill, block_end, round_down(end, BATCH_MAX_PAGES));
}
