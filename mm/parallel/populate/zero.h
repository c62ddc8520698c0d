/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Zeroing a gigantic folio on several CPUs.
 */
#ifndef __MM_PARALLEL_POPULATE_ZERO_H
#define __MM_PARALLEL_POPULATE_ZERO_H

#include <linux/mm.h>
#include <linux/mm_job.h>

void clear_contig_highpages(struct page *page, unsigned long addr, unsigned int nr_pages);
bool __folio_zero_parallel(struct folio *folio, unsigned long addr);

/* Returns false if it has left the folio, which is to be mapped at @addr, as it was. */
static inline bool folio_zero_parallel(struct folio *folio, unsigned long addr)
{
	return populate_is_large(folio_nr_pages(folio)) && __folio_zero_parallel(folio, addr);
}

#endif /* __MM_PARALLEL_POPULATE_ZERO_H */
