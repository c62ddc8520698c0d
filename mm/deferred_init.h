/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_DEFERRED_INIT_H
#define __MM_DEFERRED_INIT_H

#include <linux/atomic.h>
#include <linux/types.h>

struct zone;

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

void deferred_init_begin(struct deferred_init *di, int nid);
void deferred_init_run(struct deferred_init *di, struct zone *zone,
		       unsigned long start_pfn, unsigned long end_pfn);
void deferred_init_end(struct deferred_init *di);

/* mm_init.c */
unsigned long deferred_init_memmap_chunk(unsigned long start_pfn, unsigned long end_pfn,
					 struct zone *zone, bool can_resched);

#endif /* __MM_DEFERRED_INIT_H */
