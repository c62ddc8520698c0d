/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A pass over the page cache of a file before it is truncated or invalidated.
 */
#ifndef __MM_BATCH_EVICT_H
#define __MM_BATCH_EVICT_H

#include "truncate.h"

unsigned long __evict_batched(struct address_space *mapping, pgoff_t start, pgoff_t end);

/* Remove the folios of a range that are of no use to anybody. Returns their number of pages. */
static inline unsigned long evict_batched(struct address_space *mapping, pgoff_t start,
					  pgoff_t end)
{
	if (!batching(EVICT) || most_pages_in(mapping, start, end) < CACHE_PASS_MIN_PAGES)
		return 0;

	return __evict_batched(mapping, start, end);
}

#endif /* __MM_BATCH_EVICT_H */
