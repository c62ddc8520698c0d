/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A pass over the page cache of a file, before the code that removes one folio at a time.
 */
#ifndef __MM_BATCH_TRUNCATE_H
#define __MM_BATCH_TRUNCATE_H

#include "batch.h"

/* The small folios of one node of the XArray. */
#define CACHE_BATCH_PAGES	64UL

/* Fewer pages than this are not worth a second pass. */
#define CACHE_PASS_MIN_PAGES	16

/* Any thread can make it over any part of a file. Returns the pages that it has counted. */
typedef unsigned long cache_pass_t(struct address_space *mapping, pgoff_t start, pgoff_t end);

/* The most pages that the range can hold. @end may be ULONG_MAX. */
static inline unsigned long most_pages_in(struct address_space *mapping, pgoff_t start, pgoff_t end)
{
	/* Only a hint. */
	return start < end ? min(data_race(mapping->nrpages), end - start) : 0;
}

/* With helpers, if there are any. */
#ifdef CONFIG_PARALLEL_SHMEM_TRUNCATE
unsigned long run_cache_pass(struct address_space *mapping, pgoff_t start, pgoff_t end,
			     cache_pass_t *pass);
#else
static inline unsigned long run_cache_pass(struct address_space *mapping, pgoff_t start,
					   pgoff_t end, cache_pass_t *pass)
{
	return pass(mapping, start, end);
}
#endif

pgoff_t remove_unused_and_unlock(struct address_space *mapping, pgoff_t start, pgoff_t end,
				 unsigned long busy, struct folio **folios);
void __shmem_truncate_batched(struct address_space *mapping, pgoff_t start, pgoff_t end);

/* Remove most folios of a range that the caller is about to truncate. */
static inline void shmem_truncate_batched(struct address_space *mapping, pgoff_t start,
					  pgoff_t end)
{
	if (batching(SHMEM_TRUNCATE) && most_pages_in(mapping, start, end) >= CACHE_PASS_MIN_PAGES)
		__shmem_truncate_batched(mapping, start, end);
}

#endif /* __MM_BATCH_TRUNCATE_H */
