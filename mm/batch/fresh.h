/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Freeing whole MAX_PAGE_ORDER blocks that nobody has ever used.
 */
#ifndef __MM_BATCH_FRESH_H
#define __MM_BATCH_FRESH_H

#include "batch.h"

/* For __free_pages_prepare(): the pages after the first have no state to check or to clear. */
#define FPI_FRESH	((__force fpi_t)BIT(15))

/* vm.batch_pages follows mm_parallel=off only once initcalls run. */
#define memmap_is_batched()	(batching(MEMMAP_INIT) && !mm_parallel_off)

/**
 * struct held_blocks - free blocks that the allocator does not have yet
 * @list: The blocks, all movable.
 * @nr: How many there are.
 * @missed: Another block has gone straight to the allocator.
 */
struct held_blocks {
	struct list_head list;
	unsigned long nr;
	bool missed;
};

bool fresh_blocks_are_plain(unsigned long pfn, unsigned long nr_pages);
void prepare_fresh_block(struct page *page);
void free_prepared_block(struct page *page, bool to_tail);
void splice_held_blocks(struct zone *zone, struct held_blocks *held);
bool __free_fresh_block(struct page *page, enum meminit_context context);

/* __free_pages_core(), for a whole block. Returns false if it has done nothing. */
static __always_inline bool free_fresh_block(struct page *page, unsigned int order,
					     enum meminit_context context)
{
	return IS_ENABLED(CONFIG_BATCHED_DEFERRED_INIT) && order == MAX_PAGE_ORDER &&
	       __free_fresh_block(page, context);
}

/* Where a block of deferred init is to wait for those below it, if anywhere. */
#ifdef CONFIG_PARALLEL_FRESH_BLOCKS
struct held_blocks *deferred_block_holder(struct page *page);
#else
static inline struct held_blocks *deferred_block_holder(struct page *page)
{
	return NULL;
}
#endif

#endif /* __MM_BATCH_FRESH_H */
