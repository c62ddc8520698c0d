// SPDX-License-Identifier: GPL-2.0-only
/*
 * Initialise the struct pages of persistent or CXL memory on several CPUs.
 */
#include <linux/memremap.h>
#include <linux/sizes.h>

#include "internal.h"

/* A few milliseconds' work. */
#define CHUNK_PAGES	(SZ_512M >> PAGE_SHIFT)

/* The units of the job are folios, counted from ->start_pfn. */
struct device_memmap {
	struct zone *zone;
	struct dev_pagemap *pgmap;
	unsigned long start_pfn;
};

/*
 * Small pages of one section are all alike, as ->pgmap and ->zone_device_data
 * take the place of the list head. So write each once, as a copy of the first.
 */
static void init_small_pages(struct device_memmap *map, unsigned long pfn, unsigned long end_pfn)
{
	while (pfn < end_pfn) {
		unsigned long next = min(SECTION_ALIGN_UP(pfn + 1), end_pfn);
		struct page *page = pfn_to_page(pfn), first;

		memmap_init_device_range(map->zone, pfn, pfn + 1, map->pgmap);
		first = *page;

		while (++pfn < next) {
			*++page = first;
#ifdef WANT_PAGE_VIRTUAL
			set_page_address(page, __va(PFN_PHYS(pfn)));
#endif
		}
	}
}

static int init_chunk(unsigned long start, unsigned long end, void *arg)
{
	struct device_memmap *map = arg;
	unsigned int order = map->pgmap->vmemmap_shift;

	start = map->start_pfn + (start << order);
	end = map->start_pfn + (end << order);
	if (order || !batching(PAGES))
		memmap_init_device_range(map->zone, start, end, map->pgmap);
	else
		init_small_pages(map, start, end);
	return 0;
}

static int chunk_node(unsigned long pos, void *arg)
{
	struct device_memmap *map = arg;

	return zone_to_nid(map->zone);
}

bool __memmap_init_device_parallel(struct zone *zone, unsigned long start_pfn,
				   unsigned long nr_pages, struct dev_pagemap *pgmap)
{
	struct device_memmap map = { .zone = zone, .pgmap = pgmap, .start_pfn = start_pfn };
	struct padata_mt_job job = {
		.kind		= "device_memmap",
		.thread_fn	= init_chunk,
		.node_fn	= chunk_node,
		.fn_arg		= &map,
		.size		= DIV_ROUND_UP(nr_pages, pgmap_vmemmap_nr(pgmap)),
		.max_chunk	= DIV_ROUND_UP(CHUNK_PAGES, pgmap_vmemmap_nr(pgmap)),
	};

	return populate_job_init(&job, nr_pages / STRUCT_PAGES_PER_WORK) &&
	       !padata_do_multithreaded(&job);
}
