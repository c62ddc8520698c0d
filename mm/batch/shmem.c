// SPDX-License-Identifier: GPL-2.0-only
/*
 * Populate a hole in a shmem file with small folios, a batch at a time. Included by
 * mm/shmem.c, for its static functions.
 *
 * The steps are those of shmem_get_folio_gfp(). A folio stays locked from its
 * entry into the page cache until it is mapped, so any that meets a limit, a
 * truncation or a filled page table entry can be taken out again unseen.
 */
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
struct mempolicy *shmem_range_policy(struct inode *inode, pgoff_t index, unsigned int *nr,
				     pgoff_t *ilx)
{
	if (IS_ENABLED(CONFIG_NUMA))
		*nr = mpol_shared_policy_span(&SHMEM_I(inode)->policy, index, *nr);

	return shmem_get_pgoff_policy(SHMEM_I(inode), index, 0, ilx);
}

/* A hint, which is quicker to get than a refusal: could a batch start here? */
bool shmem_may_batch(struct vm_area_struct *vma, unsigned long addr)
{
	struct inode *inode = file_inode(vma->vm_file);
	pgoff_t index = linear_page_index(vma, addr);

	return headroom_share(min(shmem_room(inode), memcg_room(vma->vm_mm))) >= BATCH_MIN_PAGES &&
	       shmem_small_hole_end(inode, vma, index, index + 1) > index;
}

/*
 * Store folios in empty slots, up to the end of a node, and return how many. xas_store()
 * makes the node for the first. Under the lock, it would take longer than all else for the rest.
 */
static unsigned int store_in_node(struct xa_state *xas, struct folio **folios, unsigned int nr)
{
	struct xa_node *node;

	xas_store(xas, folios[0]);
	if (xas_error(xas))
		return 0;

	/* An array with only index 0 has no node. */
	node = xas->xa_node;
	nr = node ? umin(nr, XA_CHUNK_SIZE - xas->xa_offset) : 1;
	for (unsigned int i = 1; i < nr; i++)
		rcu_assign_pointer(node->slots[xas->xa_offset + i], folios[i]);
	if (node)
		node->count += nr - 1;

	xas_set(xas, xas->xa_index + nr);
	return nr;
}

/* Gives up the folios from the first index on that is taken, or that needs more memory. */
static void add_to_cache(struct address_space *mapping, pgoff_t index, struct new_folios *new,
			 struct mm_struct *mm, unsigned long flags)
{
	XA_STATE(xas, &mapping->i_pages, index);
	unsigned int nr = 0, nr_prepared = new->nr;
	pgoff_t taken = index;

	/* Each store is a release, so a lookup finds these and the contents. */
	for (unsigned int i = 0; i < new->nr; i++) {
		*flags_word(&new->folios[i]->page) |= flags | BIT(PG_locked) | BIT(PG_swapbacked);
		new->folios[i]->mapping = mapping;
		new->folios[i]->index = index + i;
	}

	/* Apart, so that the cache misses above overlap. A locked instruction waits for each. */
	for (unsigned int i = 0; i < new->nr; i++)
		folio_ref_inc(new->folios[i]);

	xas_lock_irq(&xas);
	if (xa_find(&mapping->i_pages, &taken, index + new->nr - 1, XA_PRESENT))
		new->nr = taken - index;
	new_folios_charge(new, mm);

	while (nr < new->nr && !xas_error(&xas))
		nr += store_in_node(&xas, new->folios + nr, new->nr - nr);

	new->nr = nr;
	mapping->nrpages += nr;
	for (unsigned int run = 0; run < new_folios_nr_runs(new); run++)
		shmem_update_stats(new->folios[run], new_folios_in_run(new, run));
	xas_unlock_irq(&xas);

	for (; nr < nr_prepared; nr++) {
		struct folio *folio = new->folios[nr];

		folio->mapping = NULL;
		folio_ref_dec(folio);
		folio_unlock(folio);
	}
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

/* new_folios_alloc() for a hole at @index. @gfp is the file's, or less. */
struct new_folios *shmem_alloc_new_folios(struct inode *inode, pgoff_t index, unsigned int nr,
					  struct mm_struct *mm, gfp_t gfp)
{
	struct mempolicy *policy;
	struct new_folios *new;
	pgoff_t ilx;

	nr = umin(nr, headroom_share(shmem_room(inode)));
	policy = shmem_range_policy(inode, index, &nr, &ilx);
	new = new_folios_alloc(nr, gfp, policy, ilx, mm);
	mpol_cond_put(policy);
	return new;
}

/**
 * shmem_add_new_folios - add small folios at the start of a hole
 * @inode: The file.
 * @index: The first page.
 * @new: The folios. Those that are not given up are left locked, and not yet on the LRU.
 * @mm: As for mem_cgroup_charge().
 * @flags: Their page flags.
 * @may_grow: The inode is locked, so they need not be within i_size.
 */
void shmem_add_new_folios(struct inode *inode, pgoff_t index, struct new_folios *new,
			  struct mm_struct *mm, unsigned long flags, bool may_grow)
{
	unsigned int nr;

	/* Filling the folios may have taken long. */
	new->nr = umin(new->nr, headroom_share(shmem_room(inode)));
	if (!new->nr)
		return;

	add_to_cache(inode->i_mapping, index, new, mm, flags);

	nr = new->nr;
	if (shmem_inode_acct_blocks(inode, nr)) {
		new->nr = 0;
	} else {
		shmem_recalc_inode(inode, nr, 0);

		/*
		 * A truncation may have passed before they were there. As for a single
		 * folio, the XArray's lock and the inode's come before this read of the size.
		 */
		if (!may_grow && index + nr > inode_size_in_pages(inode))
			new->nr = 0;
	}

	shmem_remove_unused(inode, new, nr);
}

/* new_folios_done() for folios that have been added and are not to be mapped. */
unsigned int shmem_finish_new_folios(struct new_folios *new, enum vm_event_item counter)
{
	new_folios_add_lru(new, NULL, false);
	for (unsigned int i = 0; i < new->nr; i++) {
		folio_unlock(new->folios[i]);
		folio_put(new->folios[i]);
	}

	return new_folios_done(new, counter);
}

/* Add up to @nr folios as fallocate() does or, if @zeroed, as a read does. Returns how many. */
unsigned int shmem_populate_step(struct inode *inode, pgoff_t index, unsigned int nr, bool zeroed)
{
	gfp_t gfp = mapping_gfp_mask(inode->i_mapping) | (zeroed ? __GFP_ZERO : 0);
	struct new_folios *new = shmem_alloc_new_folios(inode, index, nr, NULL, gfp);

	if (!new)
		return 0;

	shmem_add_new_folios(inode, index, new, NULL, BIT(zeroed ? PG_uptodate : PG_dirty),
			     !zeroed);
	return shmem_finish_new_folios(new, BATCH_POPULATED);
}

/* Tell fallocate(), whose hole this was, that it has new folios from @start to @done. */
static void note_fallocated(struct shmem_populate *pop, pgoff_t start, pgoff_t done)
{
	/* Whatever is not uptodate beyond them is ours too, and would leave a gap. */
	if (pop->strays_end > done)
		shmem_undo_range(pop->inode, (loff_t)done << PAGE_SHIFT,
				 ((loff_t)pop->strays_end << PAGE_SHIFT) - 1, true);
	pop->strays_end = 0;

	pop->falloc->nr_falloced += done - start;
	pop->falloc->next = done;
}

pgoff_t __shmem_populate_more(struct shmem_populate *pop, pgoff_t index)
{
	pgoff_t step_end = ALIGN(index, POPULATE_STEP_PAGES), end, done;
	unsigned int nr;

	pop->not_before = ULONG_MAX;
	if (!batching(SHMEM_ALLOC))
		return index;

	pop->not_before = step_end;
	end = shmem_small_hole_end(pop->inode, NULL, index, pop->end);
	nr = min(end, step_end) - index;
	if (nr < BATCH_MIN_PAGES)
		return index;

	/* shmem_writeout() must know of a folio as soon as it can find it. */
	if (pop->falloc)
		pop->falloc->next = end;

	done = index + shmem_populate_step(pop->inode, index, nr, pop->zeroed);
	if (done - index >= BATCH_MIN_PAGES)
		pop->not_before = 0;
	if (done == step_end)
		done = shmem_populate_parallel(pop, done, round_down(end, POPULATE_STEP_PAGES));

	if (pop->falloc)
		note_fallocated(pop, index, done);
	return done;
}
