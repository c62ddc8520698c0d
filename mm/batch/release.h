/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Releasing and freeing many folios at once.
 */
#ifndef __MM_BATCH_RELEASE_H
#define __MM_BATCH_RELEASE_H

#include "batch.h"

void mem_cgroup_uncharge_run(struct folio *folio, unsigned int nr_more, unsigned long more_pages);
void free_zone_folios(struct folio **folios, unsigned int nr);
void release_dead_folios(struct folio **folios, unsigned int nr);
void release_pages_batched(struct encoded_page **pages, unsigned int nr);
bool munlock_dying_folio(struct folio *folio);

extern unsigned int release_bulk_min_pages;

static inline bool release_is_batched(unsigned int nr)
{
	return batching(RELEASE) && nr >= READ_ONCE(release_bulk_min_pages);
}

unsigned int __prepare_tails(struct page *head, unsigned int order);

/* Prepare leading tail pages for freeing. Returns the index of the first that is left. */
static inline unsigned int prepare_tails(struct page *head, unsigned int order, bool compound)
{
	return batching(RELEASE) && compound && order > 1 ? __prepare_tails(head, order) : 1;
}

#endif /* __MM_BATCH_RELEASE_H */
