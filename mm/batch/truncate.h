/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A pass over a shmem file before it is truncated.
 */
#ifndef __MM_BATCH_TRUNCATE_H
#define __MM_BATCH_TRUNCATE_H

#include "batch.h"

void __shmem_truncate_batched(struct address_space *mapping, pgoff_t start, pgoff_t end);

/* The most pages that the range can hold. @end may be ULONG_MAX. */
static inline unsigned long shmem_pages_in(struct address_space *mapping, pgoff_t start,
					   pgoff_t end)
{
	/* Only a hint. */
	return start < end ? min(data_race(mapping->nrpages), end - start) : 0;
}

/* Fewer pages than this are not worth a second pass. */
#define SHMEM_BATCH_MIN_PAGES	16

/* Returns false if it has left the pass to the caller. */
#ifdef CONFIG_PARALLEL_SHMEM_TRUNCATE
bool shmem_truncate_parallel(struct address_space *mapping, pgoff_t start, pgoff_t end);
#else
static inline bool shmem_truncate_parallel(struct address_space *mapping, pgoff_t start,
					   pgoff_t end)
{
	return false;
}
#endif

/* Remove most folios of a range that the caller is about to truncate. */
static inline void shmem_truncate_batched(struct address_space *mapping, pgoff_t start,
					  pgoff_t end)
{
	if (batching(SHMEM_TRUNCATE) &&
	    shmem_pages_in(mapping, start, end) >= SHMEM_BATCH_MIN_PAGES &&
	    !shmem_truncate_parallel(mapping, start, end))
		__shmem_truncate_batched(mapping, start, end);
}

#endif /* __MM_BATCH_TRUNCATE_H */
