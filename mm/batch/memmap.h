/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The struct pages that deferred init leaves out, a run at a time.
 */
#ifndef __MM_BATCH_MEMMAP_H
#define __MM_BATCH_MEMMAP_H

#include "deferred.h"
#include "fresh.h"

unsigned long __memmap_repeat_page(unsigned long pfn, unsigned long end_pfn);
unsigned long __memmap_repeat_reserved(unsigned long pfn, unsigned long end_pfn, int nid);
unsigned long __memmap_initialised_end(unsigned long pfn, unsigned long end_pfn);
unsigned long __vmemmap_repeat_pte(pte_t *pte, unsigned long addr, unsigned long end);

/*
 * Initialise the rest of a pageblock, up to @end_pfn, like its page at @pfn. These
 * return how many pages after that one are done.
 */
static __always_inline unsigned long memmap_repeat_page(unsigned long pfn, unsigned long end_pfn)
{
	return memmap_is_batched() ? __memmap_repeat_page(pfn, end_pfn) : 0;
}

static __always_inline unsigned long memmap_repeat_reserved(unsigned long pfn,
							    unsigned long end_pfn, int nid)
{
	return memmap_is_batched() ? __memmap_repeat_reserved(pfn, end_pfn, nid) : 0;
}

/* Make the @nr pages after this tail page like it. Returns false if it has not. */
static __always_inline bool memmap_repeat_tail(struct page *tail, unsigned long nr)
{
	if (!memmap_is_batched())
		return false;

	memmap_repeat(tail, nr);
	return true;
}

/*
 * Map the rest of a page table of the vmemmap, up to @end, as @pte has just mapped @addr.
 * Returns the address of the last entry that is done.
 */
static __always_inline unsigned long vmemmap_repeat_pte(pte_t *pte, unsigned long addr,
							unsigned long end)
{
	return memmap_is_batched() ? __vmemmap_repeat_pte(pte, addr, end) : addr;
}

/* Where the struct pages that are initialised end, in a range of one node. */
static __always_inline unsigned long memmap_initialised_end(unsigned long pfn,
							    unsigned long end_pfn)
{
	return memmap_is_batched() ? __memmap_initialised_end(pfn, end_pfn) : end_pfn;
}

#endif /* __MM_BATCH_MEMMAP_H */
