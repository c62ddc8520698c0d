/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Making each page that is taken cheap, on one CPU. See
 * Documentation/mm/batching.rst.
 */
#ifndef __MM_ALLOC_BATCH_H
#define __MM_ALLOC_BATCH_H

#include <linux/mempolicy.h>
#include <linux/sizes.h>

#include "batch.h"
#include "headroom.h"

/* A batch lies within an aligned block of this many pages, and so in one page table. */
#define BATCH_MAX_PAGES		(SZ_2M >> PAGE_SHIFT)

/* Fewer are not worth it. */
#define BATCH_MIN_PAGES		4

/**
 * struct new_folios - small folios for neighbouring addresses or indices
 * @nr: How many are in use. Lowering it gives up the last ones.
 * @nr_allocated: How many there were at first.
 * @stride: Folios that are this far apart are a run: they share zone and memcg.
 *	It is above 1 for interleaved memory.
 * @folios: Each with one reference.
 */
struct new_folios {
	unsigned int nr;
	unsigned int nr_allocated;
	unsigned int stride;
	struct folio *folios[] __counted_by(nr_allocated);
};

static inline unsigned int new_folios_nr_runs(const struct new_folios *new)
{
	return min(new->stride, new->nr);
}

/* A run has the number of its first folio. */
static inline unsigned int new_folios_in_run(const struct new_folios *new, unsigned int run)
{
	return DIV_ROUND_UP(new->nr - run, new->stride);
}

struct new_folios *new_folios_alloc(unsigned int nr, gfp_t gfp, struct mempolicy *policy,
				    pgoff_t ilx, struct mm_struct *mm);
void new_folios_charge(struct new_folios *new, struct mm_struct *mm);
void new_folios_mark(struct new_folios *new, unsigned long flags, unsigned int nr_accesses);
void new_folios_add_stat(struct new_folios *new, enum node_stat_item item);
void new_folios_add_lru(struct new_folios *new, bool mlock);
void new_folios_done(struct new_folios *new);

nodemask_t *policy_nodemask(gfp_t gfp, struct mempolicy *pol, pgoff_t ilx, int *nid);
struct mempolicy *mpol_shared_policy_range(struct shared_policy *sp, pgoff_t idx, unsigned int *nr);
unsigned int alloc_more_folios_noprof(struct folio **folios, unsigned int nr, unsigned int stride,
				      gfp_t gfp, struct zone *preferred);
#define alloc_more_folios(...)	alloc_hooks(alloc_more_folios_noprof(__VA_ARGS__))

static inline pgoff_t shmem_size_in_pages(struct inode *inode)
{
	return DIV_ROUND_UP_ULL(i_size_read(inode), PAGE_SIZE);
}

pgoff_t shmem_small_hole_end(struct inode *inode, struct vm_area_struct *vma, pgoff_t index,
			     pgoff_t end);
struct mempolicy *shmem_range_policy(struct inode *inode, pgoff_t index, unsigned int *nr);
struct new_folios *shmem_add_new_folios(struct inode *inode, pgoff_t index, unsigned int nr,
					struct mm_struct *mm, unsigned long flags,
					unsigned int nr_accesses);
void shmem_remove_unused(struct inode *inode, struct new_folios *new, unsigned int nr_added);
unsigned int shmem_fill_batch(struct inode *inode, pgoff_t index, unsigned int nr, bool zeroed);

#endif /* __MM_ALLOC_BATCH_H */
