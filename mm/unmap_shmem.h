/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_UNMAP_SHMEM_H
#define __MM_UNMAP_SHMEM_H

#include <linux/fs.h>

#include "unmap_job.h"

void __shmem_remove_bulk(struct address_space *mapping, pgoff_t start, pgoff_t end,
			 unsigned long nr_pages);

/* Remove most folios of a large range that the caller is about to truncate. */
static inline void shmem_remove_bulk(struct address_space *mapping, pgoff_t start, pgoff_t end)
{
	/* Only a hint. */
	unsigned long nr_pages = min(data_race(mapping->nrpages), end - start);

	if (IS_ENABLED(CONFIG_PARALLEL_UNMAP) && start < end && unmap_is_large(nr_pages))
		__shmem_remove_bulk(mapping, start, end, nr_pages);
}

#endif /* __MM_UNMAP_SHMEM_H */
