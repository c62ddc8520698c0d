/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The cap on helpers, and the counters.
 */
#ifndef _KERNEL_PADATA_MT_CONTROL_H
#define _KERNEL_PADATA_MT_CONTROL_H

#include <linux/atomic.h>
#include <linux/padata_mt.h>
#include <linux/padata_mt_stat.h>

extern unsigned int padata_mt_max_helpers;
extern bool padata_mt_lend_priority;
extern atomic_long_t padata_mt_stats[NR_PADATA_MT_STATS];
const char *padata_mt_stat_name(enum padata_mt_stat stat);

/* Are there too many helpers, with @more? */
static inline bool padata_mt_over_cap(unsigned int more)
{
	return atomic_long_read(&padata_mt_stats[PADATA_MT_HELPERS]) + more >
	       READ_ONCE(padata_mt_max_helpers);
}

#endif /* _KERNEL_PADATA_MT_CONTROL_H */
