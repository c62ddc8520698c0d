/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Populating a hole in a shmem file with many small folios.
 */
#ifndef __MM_BATCH_SHMEM_H
#define __MM_BATCH_SHMEM_H

#include <linux/shmem_fs.h>

#include "alloc.h"

struct shmem_falloc;

/**
 * struct shmem_populate - a range of a shmem file whose holes are being populated
 * @inode: The file.
 * @end: The index after the range.
 * @zeroed: The folios are to be uptodate, and not only reserved as by fallocate().
 * @falloc: That of fallocate(), or NULL.
 * @not_before: The first page after which shmem_populate_more() may be of use.
 * @alone: shmem_populate_parallel() is of no more use.
 * @strays_end: If that has stopped early, it may have left new folios up to here.
 */
struct shmem_populate {
	struct inode *inode;
	pgoff_t end;
	bool zeroed;
	struct shmem_falloc *falloc;
	pgoff_t not_before;
	bool alone;
	pgoff_t strays_end;
};

unsigned int mpol_shared_policy_span(struct shared_policy *sp, pgoff_t idx, unsigned int nr);
struct mempolicy *shmem_range_policy(struct inode *inode, pgoff_t index, unsigned int *nr,
				     pgoff_t *ilx);
bool shmem_may_batch(struct vm_area_struct *vma, unsigned long addr);
pgoff_t shmem_small_hole_end(struct inode *inode, struct vm_area_struct *vma, pgoff_t index,
			     pgoff_t end);
struct new_folios *shmem_alloc_new_folios(struct inode *inode, pgoff_t index, unsigned int nr,
					  struct mm_struct *mm, gfp_t gfp);
void shmem_add_new_folios(struct inode *inode, pgoff_t index, struct new_folios *new,
			  struct mm_struct *mm, unsigned long flags, bool may_grow);
unsigned int shmem_finish_new_folios(struct new_folios *new, enum vm_event_item counter);
void shmem_remove_unused(struct inode *inode, struct new_folios *new, unsigned int nr_added);
unsigned int shmem_populate_step(struct inode *inode, pgoff_t index, unsigned int nr, bool zeroed);
pgoff_t __shmem_populate_more(struct shmem_populate *pop, pgoff_t index);

/*
 * Go on with a hole at @index, after a single page. Returns the index up to which there
 * are now new folios, which may be @index.
 */
static inline pgoff_t shmem_populate_more(struct shmem_populate *pop, pgoff_t index)
{
	if (!IS_ENABLED(CONFIG_BATCHED_SHMEM_ALLOC) || index <= pop->not_before ||
	    index >= pop->end)
		return index;

	return __shmem_populate_more(pop, index);
}

/* The same for memfd_pin_folios(), which wants at most @max_nr more pages below @end. */
static inline void memfd_populate_more(struct shmem_populate *pop, struct file *memfd,
				       pgoff_t index, pgoff_t end, unsigned int max_nr)
{
	pop->inode = file_inode(memfd);
	pop->end = min(end, index + max_nr);
	if (shmem_file(memfd))
		shmem_populate_more(pop, index);
}

/* shmem_populate_step() for whole steps of a hole. Returns the index up to which it is done. */
#ifdef CONFIG_PARALLEL_SHMEM_ALLOC
pgoff_t shmem_populate_parallel(struct shmem_populate *pop, pgoff_t start, pgoff_t end);
#else
static inline pgoff_t shmem_populate_parallel(struct shmem_populate *pop, pgoff_t start,
					      pgoff_t end)
{
	return start;
}
#endif

#endif /* __MM_BATCH_SHMEM_H */
