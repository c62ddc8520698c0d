/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Filling new small folios with a caller's data, for write() and UFFDIO_COPY.
 */
#ifndef __MM_BATCH_FILL_H
#define __MM_BATCH_FILL_H

#include <linux/uio.h>

#include "fault.h"

/* A shorter call would notice what it costs to be refused. */
#define FILL_MIN_SIZE		(8 * PAGE_SIZE)

/**
 * struct fill_pace - when a call may next try a batch. It begins as zeroes.
 * @not_before: The first page at which it may.
 * @pause: How many pages it has last been told to do singly.
 */
struct fill_pace {
	unsigned long not_before;
	unsigned int pause;
};

size_t __write_batched(struct address_space *mapping, loff_t pos, struct iov_iter *from,
		       struct fill_pace *pace);

/* For generic_perform_write(). Returns the bytes that are written, which may be 0. */
static inline size_t write_batched(struct address_space *mapping, loff_t pos,
				   struct iov_iter *from, struct fill_pace *pace)
{
	if (!batching(FILL) || pos >> PAGE_SHIFT < pace->not_before ||
	    iov_iter_count(from) < FILL_MIN_SIZE)
		return 0;

	return __write_batched(mapping, pos, from, pace);
}

/**
 * struct uffd_copy - a UFFDIO_COPY under way
 * @dst: Its first address.
 * @src: That of the data.
 * @len: Its bytes.
 * @wp: It has UFFDIO_COPY_MODE_WP.
 * @pace: Its pages are those of the destination.
 * @ready: NULL, or folios that have their contents, for each of the next steps.
 * @nr_ready: The length of that array.
 * @nr_used: How many of its entries have been taken.
 * @mems_cookie: For read_mems_allowed_retry(), from before they were allocated.
 * @alone: uffd_fill_parallel() is of no more use.
 */
struct uffd_copy {
	unsigned long dst;
	unsigned long src;
	unsigned long len;
	bool wp;
	struct fill_pace pace;
	struct new_folios **ready;
	unsigned int nr_ready;
	unsigned int nr_used;
	unsigned int mems_cookie;
	bool alone;
};

size_t __uffd_copy_batched(struct uffd_copy *copy, struct vm_area_struct *vma, pmd_t *pmd,
			   unsigned long addr);
void uffd_drop_ready(struct uffd_copy *copy);

/* For mfill_atomic(), at @addr. Returns the bytes that are copied, which may be 0. */
static inline size_t uffd_copy_batched(struct uffd_copy *copy, struct vm_area_struct *vma,
				       pmd_t *pmd, unsigned long addr)
{
	if (!copy->ready && (!batching(FILL) || copy->dst + copy->len - addr < FILL_MIN_SIZE ||
			     addr >> PAGE_SHIFT < copy->pace.not_before))
		return 0;

	return IS_ENABLED(CONFIG_BATCHED_FILL) ? __uffd_copy_batched(copy, vma, pmd, addr) : 0;
}

static inline void uffd_copy_done(struct uffd_copy *copy)
{
	if (IS_ENABLED(CONFIG_BATCHED_FILL) && copy->ready)
		uffd_drop_ready(copy);
}

/* The steps of a batch that show nothing, so that any thread can make them early. */
unsigned int uffd_fillable(struct uffd_copy *copy, struct vm_area_struct *vma, unsigned long addr);
struct new_folios *uffd_fill(struct uffd_copy *copy, struct vm_area_struct *vma,
			     unsigned long addr, unsigned int nr);

/* May set @copy->ready, for whole steps from @addr on. */
#ifdef CONFIG_PARALLEL_UFFD_COPY
void uffd_fill_parallel(struct uffd_copy *copy, struct vm_area_struct *vma, unsigned long addr);
#else
static inline void uffd_fill_parallel(struct uffd_copy *copy, struct vm_area_struct *vma,
				      unsigned long addr)
{
}
#endif

#endif /* __MM_BATCH_FILL_H */
