/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Initialising the struct pages of memory that is added at run time, on several CPUs.
 */
#ifndef __MM_PARALLEL_POPULATE_MEMMAP_H
#define __MM_PARALLEL_POPULATE_MEMMAP_H

#include <linux/mm.h>
#include <linux/mm_job.h>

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

/* memmap_init_range() for memory that is onlined. */
#ifdef CONFIG_PARALLEL_POPULATE
void memmap_init_added(unsigned long nr_pages, int nid, unsigned long zone, unsigned long pfn,
		       unsigned long zone_end_pfn, enum meminit_context context,
		       struct vmem_altmap *altmap, int migratetype, bool isolate);
#else
#define memmap_init_added	memmap_init_range
#endif

#endif /* __MM_PARALLEL_POPULATE_MEMMAP_H */
