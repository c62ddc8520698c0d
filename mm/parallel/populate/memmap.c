// SPDX-License-Identifier: GPL-2.0-only
/*
 * Initialise the struct pages of a memory block that is onlined, or of persistent or CXL
 * memory, on several CPUs.
 *
 * The caller holds the locks of CPU and memory hotplug, which helpers never take.
 */
#include <linux/memremap.h>
#include <linux/padata.h>
#include <linux/sizes.h>

#include "../../internal.h"
#include "../../mm_init.h"
#include "memmap.h"

/* A few milliseconds' work. */
#define CHUNK_PAGES	(SZ_512M >> PAGE_SHIFT)

struct memmap_job {
	struct zone *zone;
	int migratetype;
	bool isolate;
	struct dev_pagemap *pgmap;
	unsigned long start_pfn;
};

static int chunk_node(unsigned long pos, void *arg)
{
	struct memmap_job *map = arg;

	return zone_to_nid(map->zone);
}

static int init_online_chunk(unsigned long pfn, unsigned long end_pfn, void *arg)
{
	struct memmap_job *map = arg;

	memmap_init_range(end_pfn - pfn, zone_to_nid(map->zone), zone_idx(map->zone), pfn, 0,
			  MEMINIT_HOTPLUG, NULL, map->migratetype, map->isolate);
	return 0;
}

void memmap_init_added(unsigned long nr_pages, int nid, unsigned long zone, unsigned long pfn,
		       unsigned long zone_end_pfn, enum meminit_context context,
		       struct vmem_altmap *altmap, int migratetype, bool isolate)
{
	unsigned long work = nr_pages / STRUCT_PAGES_PER_WORK;
	struct memmap_job map = {
		.zone = NODE_DATA(nid)->node_zones + zone,
		.migratetype = migratetype,
		.isolate = isolate,
	};
	struct padata_mt_job job = {
		.kind		= "online_memmap",
		.thread_fn	= init_online_chunk,
		.node_fn	= chunk_node,
		.fn_arg		= &map,
		.start		= pfn,
		.size		= nr_pages,
		.align		= pageblock_nr_pages,
	};

	if (zone_is_zone_device(map.zone) || !populate_is_large(work) ||
	    !mm_job_init(&job, MM_JOB_POPULATE, work))
		return memmap_init_range(nr_pages, nid, zone, pfn, zone_end_pfn, context, altmap,
					 migratetype, isolate);

	/* So that the chunks only read it. */
	highest_memmap_pfn = max(highest_memmap_pfn, pfn + nr_pages - 1);
	padata_do_multithreaded(&job);
}

#ifdef CONFIG_ZONE_DEVICE

/* The units of this job are folios, counted from ->start_pfn. */
static int init_device_chunk(unsigned long start, unsigned long end, void *arg)
{
	struct memmap_job *map = arg;
	unsigned int order = map->pgmap->vmemmap_shift;

	memmap_init_device_range(map->zone, map->start_pfn + (start << order),
				 map->start_pfn + (end << order), map->pgmap);
	return 0;
}

bool __memmap_init_device_parallel(struct zone *zone, unsigned long start_pfn,
				   unsigned long nr_pages, struct dev_pagemap *pgmap)
{
	struct memmap_job map = { .zone = zone, .pgmap = pgmap, .start_pfn = start_pfn };
	struct padata_mt_job job = {
		.kind		= "device_memmap",
		.thread_fn	= init_device_chunk,
		.node_fn	= chunk_node,
		.fn_arg		= &map,
		.size		= DIV_ROUND_UP(nr_pages, pgmap_vmemmap_nr(pgmap)),
		.max_chunk	= DIV_ROUND_UP(CHUNK_PAGES, pgmap_vmemmap_nr(pgmap)),
	};

	return mm_job_init(&job, MM_JOB_POPULATE, nr_pages / STRUCT_PAGES_PER_WORK) &&
	       !padata_do_multithreaded(&job);
}

#endif /* CONFIG_ZONE_DEVICE */
