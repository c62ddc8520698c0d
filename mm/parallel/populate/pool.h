/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Growing a hugetlb pool on several CPUs.
 */
#ifndef __MM_PARALLEL_POPULATE_POOL_H
#define __MM_PARALLEL_POPULATE_POOL_H

#include <linux/hugetlb.h>

typedef struct folio *(*hugetlb_alloc_t)(struct hstate *h, gfp_t gfp, int nid, nodemask_t *nodes,
					 nodemask_t *noretry);

#ifdef CONFIG_PARALLEL_POPULATE
unsigned long hugetlb_grow_parallel(struct hstate *h, unsigned long nr, const nodemask_t *allowed,
				    hugetlb_alloc_t alloc, struct list_head *folios);
#else
static inline unsigned long hugetlb_grow_parallel(struct hstate *h, unsigned long nr,
						  const nodemask_t *allowed, hugetlb_alloc_t alloc,
						  struct list_head *folios)
{
	return 0;
}
#endif

#endif /* __MM_PARALLEL_POPULATE_POOL_H */
