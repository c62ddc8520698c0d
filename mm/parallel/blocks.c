// SPDX-License-Identifier: GPL-2.0-only
/*
 * Register the memory block devices of boot memory on a few CPUs.
 */
#include "internal.h"

/*
 * Part of the work is under locks that all of sysfs shares. So more threads, or
 * threads on other nodes, would mostly move those locks between caches.
 */
#define BLOCK_THREADS	4

/* About a millisecond's work. */
#define CHUNK_BLOCKS	16

/* Call @add for ranges of sections, which meet where blocks do. */
void __init memory_blocks_init_parallel(int (*add)(unsigned long start, unsigned long end,
						   void *arg),
					unsigned int block_sections)
{
	struct padata_mt_job job = {
		.kind		= "memory_blocks",
		.thread_fn	= add,
		.size		= __highest_present_section_nr + 1,
		.align		= block_sections,
		.min_chunk	= CHUNK_BLOCKS * block_sections,
		.max_threads	= BLOCK_THREADS,
		.local		= true,
	};

	boot_job_run(&job);
}
