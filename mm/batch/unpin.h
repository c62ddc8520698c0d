/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The pins that a driver has given up, and that are yet to be dropped.
 */
#ifndef __MM_BATCH_UNPIN_H
#define __MM_BATCH_UNPIN_H

#include <linux/unpin_batch.h>

struct unpin_range {
	struct page *page;
	unsigned int nr_pages;
};

struct unpin_batch {
	bool make_dirty;
	unsigned long nr_pages;
	unsigned long nr_ranges;
	unsigned long max_ranges;
	struct unpin_range ranges[] __counted_by(max_ranges);
};

int unpin_ranges(unsigned long start, unsigned long end, void *batch);

/* unpin_ranges() for them all. Returns false if it has left that to the caller. */
#ifdef CONFIG_PARALLEL_UNPIN
bool unpin_parallel(struct unpin_batch *batch);
#else
static inline bool unpin_parallel(struct unpin_batch *batch)
{
	return false;
}
#endif

#endif /* __MM_BATCH_UNPIN_H */
