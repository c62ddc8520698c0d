// SPDX-License-Identifier: GPL-2.0-only
/*
 * Register the memory block devices of boot memory, and link them, on a few CPUs.
 */
#include "internal.h"

/*
 * Part of the work is under locks that all of sysfs shares. So more threads, or
 * threads on other nodes, would mostly move those locks between caches.
 */
#define BLOCK_THREADS	4

/* About a millisecond's work. */
#define CHUNK_BLOCKS	16

/* Call @fn for parts of a range, in whole blocks of @block_size units. */
void __init memory_blocks_parallel(int (*fn)(unsigned long start, unsigned long end, void *arg),
				   void *arg, unsigned long start, unsigned long end,
				   unsigned int block_size)
{
	struct padata_mt_job job = {
		.kind		= "memory_blocks",
		.thread_fn	= fn,
		.fn_arg		= arg,
		.start		= start,
		.size		= end - start,
		.align		= block_size,
		.min_chunk	= CHUNK_BLOCKS * block_size,
		.max_threads	= BLOCK_THREADS,
		.local		= true,
	};

	boot_job_run(&job);
}
