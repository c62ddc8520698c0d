/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_POPULATE_DEVICE_H
#define __MM_POPULATE_DEVICE_H

#include <linux/memremap.h>

#include "populate.h"

/* Initialising this many struct pages is about the work of zeroing a page. */
#define STRUCT_PAGES_PER_WORK	32

void memmap_init_device_range(struct zone *zone, unsigned long start_pfn,
			      unsigned long end_pfn, struct dev_pagemap *pgmap);
bool __memmap_init_device_parallel(struct zone *zone, unsigned long start_pfn,
				   unsigned long nr_pages, struct dev_pagemap *pgmap);

/* Returns false if it has done nothing. */
static inline bool memmap_init_device_parallel(struct zone *zone, unsigned long start_pfn,
					       unsigned long nr_pages, struct dev_pagemap *pgmap)
{
	return populate_is_large(nr_pages / STRUCT_PAGES_PER_WORK) &&
	       __memmap_init_device_parallel(zone, start_pfn, nr_pages, pgmap);
}

#endif /* __MM_POPULATE_DEVICE_H */
