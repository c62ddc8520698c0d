// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fill new small folios with a caller's data, for write() to shmem and for UFFDIO_COPY.
 *
 * A folio gets all of its contents while nobody else knows it, so it is not zeroed
 * first, and one that is left short is freed unseen. Only data that can be read with no
 * fault is taken. The caller's loop makes the faults, meets the limits and reports errors.
 */
#include <linux/cpuset.h>
#include <linux/pagemap.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/userfaultfd_k.h>

#include "fill.h"
#include "shmem.h"

/* Each refusal in a row makes the pause so many times longer. */
#define PAUSE_FACTOR	8U

/* A batch at @page has done @nr pages, and has not been cut short if it is @whole. */
static size_t set_pace(struct fill_pace *pace, unsigned long page, unsigned int nr, bool whole)
{
	if (nr)
		pace->pause = !whole;
	else
		pace->pause = clamp(pace->pause * PAUSE_FACTOR, 1, POPULATE_STEP_PAGES);

	pace->not_before = page + nr + pace->pause;
	return nr * PAGE_SIZE;
}

/* How many of the next @nr pages of data can be read at once. No folios are taken for more. */
static unsigned int count_readable(struct iov_iter *from, unsigned int nr)
{
	guard(pagefault)();
	return nr - DIV_ROUND_UP(fault_in_iov_iter_readable(from, nr * PAGE_SIZE), PAGE_SIZE);
}

/* Gives up the folios from the first on that does not get a whole page. @from stays as it is. */
static void fill_folios(struct new_folios *new, const struct iov_iter *from)
{
	struct iov_iter rest = *from;

	guard(pagefault)();

	for (unsigned int first = 0, end = 0; first < new->nr; first = end) {
		void *to = folio_address(new->folios[first]);
		size_t len = 0, copied;

		/* One copy for all that are neighbours is faster. */
		for (; end < new->nr && folio_address(new->folios[end]) == to + len; end++)
			len += PAGE_SIZE;

		copied = _copy_from_iter(to, len, &rest);
		if (copied < len)
			new->nr = first + copied / PAGE_SIZE;
	}

	for (unsigned int i = 0; i < new->nr; i++)
		flush_dcache_folio(new->folios[i]);
}

/* Could shmem_write_begin() refuse any part of a write up to @end? The inode is locked. */
static bool write_may_be_refused(struct inode *inode, loff_t end)
{
	struct shmem_inode_info *info = SHMEM_I(inode);

	return info->seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE) ||
	       ((info->seals & F_SEAL_GROW || info->flags & SHMEM_F_MAPPING_FROZEN) &&
		end > inode->i_size);
}

static unsigned int write_to_hole(struct inode *inode, pgoff_t index, unsigned int nr,
				  struct iov_iter *from)
{
	struct new_folios *new;

	nr = nr < BATCH_MIN_PAGES ? 0 : count_readable(from, nr);
	if (nr < BATCH_MIN_PAGES)
		return 0;

	new = shmem_alloc_new_folios(inode, index, nr, NULL,
				     mapping_gfp_mask(inode->i_mapping) | __GFP_SKIP_ZERO);
	if (!new)
		return 0;

	fill_folios(new, from);
	shmem_add_new_folios(inode, index, new, NULL,
			     BIT(PG_uptodate) | BIT(PG_dirty) | BIT(PG_referenced), true);
	if (new->nr && index + new->nr > inode->i_size >> PAGE_SHIFT)
		i_size_write(inode, (loff_t)(index + new->nr) << PAGE_SHIFT);

	iov_iter_advance(from, new->nr * PAGE_SIZE);
	return shmem_finish_new_folios(new, BATCH_FILLED);
}

size_t __write_batched(struct address_space *mapping, loff_t pos, struct iov_iter *from,
		       struct fill_pace *pace)
{
	pgoff_t index = pos >> PAGE_SHIFT, step_end = ALIGN(index + 1, POPULATE_STEP_PAGES), end;
	loff_t write_end = pos + iov_iter_count(from);
	struct inode *inode = mapping->host;
	unsigned int nr;

	if (!shmem_mapping(mapping) || write_may_be_refused(inode, write_end)) {
		pace->not_before = ULONG_MAX;
		return 0;
	}

	if (!PAGE_ALIGNED(pos) || fatal_signal_pending(current))
		return 0;

	/* The last page counts towards a large folio even if it is written only in part. */
	end = shmem_small_hole_end(inode, NULL, index,
				   umin(step_end, DIV_ROUND_UP_ULL(write_end, PAGE_SIZE)));

	/* Where one page is overwritten, the next ones mostly are too. */
	if (end == index) {
		pace->pause = max(pace->pause, PAUSE_FACTOR);
		return set_pace(pace, index, 0, false);
	}

	nr = write_to_hole(inode, index, umin(end - index, iov_iter_count(from) / PAGE_SIZE), from);
	cond_resched();
	return set_pace(pace, index, nr, index + nr == step_end);
}

#ifdef CONFIG_USERFAULTFD

static void get_source(struct uffd_copy *copy, unsigned long addr, unsigned int nr,
		       struct iov_iter *from)
{
	iov_iter_ubuf(from, ITER_SOURCE, (void __user *)(copy->src + addr - copy->dst),
		      nr * PAGE_SIZE);
}

/* Only a hint: how many pages of the step at @addr are absent, and have their data at hand. */
unsigned int uffd_fillable(struct uffd_copy *copy, struct vm_area_struct *vma, unsigned long addr)
{
	unsigned long end = min(ALIGN(addr + 1, POPULATE_STEP_SIZE), copy->dst + copy->len);
	pmd_t *pmd = mm_find_pmd(vma->vm_mm, addr);
	unsigned int nr = PHYS_PFN(end - addr);
	struct iov_iter from;

	if (pmd && !pmd_none(pmdp_get_lockless(pmd))) {
		pte_t *ptes = pte_offset_map(pmd, addr);

		if (!ptes)
			return 0;
		nr = count_empty(ptes, nr);
		pte_unmap(ptes);
	}

	get_source(copy, addr, nr, &from);
	return nr < BATCH_MIN_PAGES ? 0 : count_readable(&from, nr);
}

/* The current mm is that of the data. Returns NULL, or folios for a leading part of the range. */
struct new_folios *uffd_fill(struct uffd_copy *copy, struct vm_area_struct *vma,
			     unsigned long addr, unsigned int nr)
{
	struct fault_range range = {
		.vma = vma, .addr = addr, .nr = nr, .flags = FOLL_WRITE, .given = true,
	};
	struct new_folios *new;
	struct iov_iter from;

	new = nr < BATCH_MIN_PAGES ? NULL : alloc_range_folios(&range, __GFP_SKIP_ZERO);
	if (new) {
		get_source(copy, addr, new->nr, &from);
		fill_folios(new, &from);
	}

	return new;
}

void uffd_drop_ready(struct uffd_copy *copy)
{
	while (copy->nr_used < copy->nr_ready) {
		struct new_folios *new = copy->ready[copy->nr_used++];

		if (new) {
			new->nr = 0;
			new_folios_done(new, BATCH_FILLED);
		}
	}

	kfree(copy->ready);
	copy->ready = NULL;
}

/* The entries are those of mfill_atomic_install_pte(). */
static unsigned int uffd_map(struct uffd_copy *copy, struct vm_area_struct *vma, pmd_t *pmd,
			     unsigned long addr, struct new_folios *new)
{
	pte_t entry = pte_mkdirty(folio_mk_pte(new->folios[0], vma->vm_page_prot));
	struct fault_range range = { .vma = vma, .pmd = pmd, .addr = addr, .given = true };

	entry = maybe_mkwrite(entry, vma);
	range.given_prot = pte_pgprot(copy->wp ? pte_mkuffd(entry) : entry);
	map_range_folios(&range, new);
	return new_folios_done(new, BATCH_FILLED);
}

size_t __uffd_copy_batched(struct uffd_copy *copy, struct vm_area_struct *vma, pmd_t *pmd,
			   unsigned long addr)
{
	struct new_folios *new = NULL;
	unsigned int nr;

	if (!batching(FILL) || !(vma_is_anonymous(vma) || is_batched_shmem(vma)) ||
	    vma->vm_flags & (VM_NOT_BATCHED | VM_LOCKED) || fatal_signal_pending(current) ||
	    !access_ok((void __user *)copy->src, copy->len)) {
		uffd_copy_done(copy);
		copy->pace.not_before = ULONG_MAX;
		return 0;
	}

	/* A cpuset that has changed can move only what is mapped. */
	if (copy->ready && read_mems_allowed_retry(copy->mems_cookie))
		uffd_drop_ready(copy);
	if (!copy->ready && IS_ALIGNED(addr, POPULATE_STEP_SIZE))
		uffd_fill_parallel(copy, vma, addr);

	if (copy->ready)
		new = copy->ready[copy->nr_used++];
	new = new ?: uffd_fill(copy, vma, addr, uffd_fillable(copy, vma, addr));
	nr = new ? uffd_map(copy, vma, pmd, addr, new) : 0;

	/* Once the caller has done a page, it may have dropped the lock of the VMA. */
	if (nr < POPULATE_STEP_PAGES || copy->nr_used == copy->nr_ready)
		uffd_copy_done(copy);

	cond_resched();
	return set_pace(&copy->pace, PHYS_PFN(addr), nr,
			IS_ALIGNED(addr + nr * PAGE_SIZE, POPULATE_STEP_SIZE));
}

#endif /* CONFIG_USERFAULTFD */
