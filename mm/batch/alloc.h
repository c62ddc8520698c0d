/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Allocating many small folios, and adding them to the memcg and the LRU.
 */
#ifndef __MM_BATCH_ALLOC_H
#define __MM_BATCH_ALLOC_H

#include <linux/mempolicy.h>

#include "../headroom.h"
#include "batch.h"

/* Fewer are not worth it. */
#define BATCH_MIN_PAGES		4

/**
 * struct new_folios - small folios for neighbouring addresses or indices
 * @nr: How many are in use. Lowering it gives up the last ones.
 * @nr_allocated: How many there were at first.
 * @stride: Folios that are this far apart are a run: they share zone and memcg.
 *	It is above 1 for interleaved memory.
 * @folios: Each with one reference.
 */
struct new_folios {
	unsigned int nr;
	unsigned int nr_allocated;
	unsigned int stride;
	struct folio *folios[] __counted_by(nr_allocated);
};

static inline unsigned int new_folios_nr_runs(const struct new_folios *new)
{
	return min(new->stride, new->nr);
}

/* A run has the number of its first folio. */
static inline unsigned int new_folios_in_run(const struct new_folios *new, unsigned int run)
{
	return DIV_ROUND_UP(new->nr - run, new->stride);
}

struct new_folios *new_folios_alloc(unsigned int nr, gfp_t gfp, struct mempolicy *policy,
				    pgoff_t ilx, struct mm_struct *mm);
void new_folios_charge(struct new_folios *new, struct mm_struct *mm);
void new_folios_add_lru(struct new_folios *new, struct vm_area_struct *vma, bool accessed);
unsigned int new_folios_done(struct new_folios *new, enum vm_event_item counter);

nodemask_t *policy_nodemask(gfp_t gfp, struct mempolicy *pol, pgoff_t ilx, int *nid);
bool mem_cgroup_charge_run(struct folio **folios, unsigned int nr, unsigned int stride,
			   struct mm_struct *mm);
unsigned int alloc_more_folios_noprof(struct folio **folios, unsigned int nr, unsigned int stride,
				      gfp_t gfp, struct zone *preferred);
#define alloc_more_folios(...)	alloc_hooks(alloc_more_folios_noprof(__VA_ARGS__))

#endif /* __MM_BATCH_ALLOC_H */
