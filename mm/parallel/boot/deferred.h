/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What deferred struct page init calls to get its threads.
 */
#ifndef __MM_PARALLEL_BOOT_DEFERRED_H
#define __MM_PARALLEL_BOOT_DEFERRED_H

#include <linux/mm.h>

#include "../../internal.h"

/**
 * struct deferred_init - the deferred struct page init of one node
 * @nid: The node.
 * @zone: Its deferred zone, or NULL if it has none.
 * @start_ns: When its thread started.
 * @nr_pages: The pages initialised so far.
 * @nr_threads: The threads that did some of them.
 */
struct deferred_init {
	int nid;
	struct zone *zone;
	u64 start_ns;
	atomic_long_t nr_pages;
	unsigned int nr_threads;
};

/**
 * struct deferred_slices - the units of a node's job
 * @di: The node.
 * @start_pfn: Where the first slice starts.
 * @end_pfn: Where the last one ends.
 * @slice_pages: The size of the others, in whole sections.
 * @nr: How many there are.
 */
struct deferred_slices {
	struct deferred_init *di;
	unsigned long start_pfn;
	unsigned long end_pfn;
	unsigned long slice_pages;
	unsigned long nr;
};

/* deferred_init_threads= */
extern unsigned int deferred_init_threads;

void deferred_init_begin(struct deferred_init *di, int nid);
void deferred_init_run(struct deferred_init *di, struct zone *zone,
		       unsigned long start_pfn, unsigned long end_pfn);
void deferred_init_end(struct deferred_init *di);
unsigned long deferred_init_memmap_chunk(unsigned long start_pfn, unsigned long end_pfn,
					 struct zone *zone, bool can_resched);

/* Free the slices' largest blocks in order. The last returns false if they are yet to be sorted. */
#ifdef CONFIG_PARALLEL_FRESH_BLOCKS
void deferred_order_begin(struct deferred_slices *slices);
void deferred_order_slice_done(struct deferred_slices *slices, unsigned long i);
bool deferred_order_end(struct deferred_slices *slices);
#else
static inline void deferred_order_begin(struct deferred_slices *slices) { }
static inline void deferred_order_slice_done(struct deferred_slices *slices, unsigned long i) { }

static inline bool deferred_order_end(struct deferred_slices *slices)
{
	return false;
}
#endif

#endif /* __MM_PARALLEL_BOOT_DEFERRED_H */
