/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The switches for all batching and splitting in mm.
 */
#ifndef _LINUX_MM_PARALLEL_H
#define _LINUX_MM_PARALLEL_H

#include <linux/bitops.h>
#include <linux/types.h>

/* Booted with mm_parallel=off: split nothing and batch nothing. */
extern bool mm_parallel_off;

/* The fast paths that mirror other functions after the boot, by their Kconfig options. */
enum mm_twin {
	MM_TWIN_BATCHED_MEMMAP_INIT,
	MM_TWIN_BATCHED_ZAP,
	MM_TWIN_BATCHED_RELEASE,
	MM_TWIN_BATCHED_SHMEM_TRUNCATE,
	MM_TWIN_BATCHED_UNPIN,
	MM_TWIN_BATCHED_FAULT,
	MM_TWIN_BATCHED_SHMEM_ALLOC,
	MM_TWIN_BATCHED_FORK,
	MM_TWIN_BATCHED_FAULT_AHEAD,
	MM_TWIN_BATCHED_REUSE,
	MM_TWIN_BATCHED_FILL,
	MM_TWIN_BATCHED_MAP,
	MM_TWIN_BATCHED_EVICT,
	MM_TWIN_PARALLEL_UNMAP,
	MM_TWIN_PARALLEL_POPULATE,
	MM_TWIN_PARALLEL_FALLOCATE,
	MM_TWIN_PARALLEL_FORK,
	NR_MM_TWINS
};

/* A bit for each that has to stay off, as a live patch has changed what it mirrors. */
extern unsigned long mm_stale_twins;

static __always_inline bool mm_twin_is_stale(enum mm_twin twin)
{
	return IS_ENABLED(CONFIG_LIVEPATCH) && unlikely(test_bit(twin, &mm_stale_twins));
}

#endif /* _LINUX_MM_PARALLEL_H */
