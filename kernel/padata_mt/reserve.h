/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The threads and the memory that are set aside for urgent jobs.
 */
#ifndef _KERNEL_PADATA_MT_RESERVE_H
#define _KERNEL_PADATA_MT_RESERVE_H

#include <linux/slab.h>

#include "internal.h"

#define URGENT_NODE_RANGES	128

#ifdef CONFIG_PADATA_MT_RESERVE
bool padata_mt_on_standby_thread(void);
bool padata_mt_standby_run(struct work_struct *work);
void padata_mt_standby_reset(struct cpumask *cpus);
void *padata_mt_reserved_block(void);
void padata_mt_return_block(void *block);
#else
static inline bool padata_mt_on_standby_thread(void) { return false; }
static inline bool padata_mt_standby_run(struct work_struct *work) { return false; }
static inline void padata_mt_standby_reset(struct cpumask *cpus) { }
static inline void *padata_mt_reserved_block(void) { return NULL; }
static inline void padata_mt_return_block(void *block) { }
#endif

/* Zeroed memory for one of a job's arrays, or NULL. */
static inline void *padata_mt_alloc(struct padata_mt_run *run, size_t size)
{
	void *block = run->job->urgent ? padata_mt_reserved_block() : kmalloc(size, GFP_NOWAIT);

	return block ? memset(block, 0, size) : NULL;
}

static inline void padata_mt_free(struct padata_mt_run *run, void *block)
{
	if (run->job->urgent)
		padata_mt_return_block(block);
	else
		kfree(block);
}

#endif /* _KERNEL_PADATA_MT_RESERVE_H */
