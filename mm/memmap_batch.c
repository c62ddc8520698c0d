// SPDX-License-Identifier: GPL-2.0-only
/*
 * Neighbouring struct pages start out alike, but for a list head that points to
 * itself. So once the usual code has set up the first of a run, write the others
 * from it, without working out their zone, node and state again.
 *
 * The stores are plain and in no order. PFN walkers do not run yet at boot, and
 * later skip a section until it is marked online, which comes after these.
 */
#include <linux/mm_parallel.h>
#include <linux/unroll.h>

#include "batch.h"
#include "memmap_batch.h"

/* vm.batch_pages follows mm_parallel=off only once initcalls run. */
bool memmap_is_batched(void)
{
	return batching(MEMMAP_INIT) && !mm_parallel_off;
}

/* The next pageblock needs its type set, and may have no memmap. */
static unsigned long __meminit rest_of_run(unsigned long pfn, unsigned long end_pfn)
{
	return min(pageblock_end_pfn(pfn), end_pfn) - pfn - 1;
}

static __always_inline void init_pages_after(struct page *first, unsigned long nr,
					     unsigned int page_type)
{
	memdesc_flags_t flags = first->flags;

	unrolled_count(16)
	for (struct page *page = first + 1; page <= first + nr; page++)
		init_page_as(page, flags, page_type, 1);
}

/**
 * memmap_repeat_page - initialise the rest of a pageblock like one of its pages
 * @pfn: A page that __init_single_page() has set up, perhaps as reserved or offline.
 * @end_pfn: The end of the pages that are to be like it.
 *
 * Return: How many pages after @pfn are done.
 */
unsigned long __meminit memmap_repeat_page(unsigned long pfn, unsigned long end_pfn)
{
	unsigned long nr = rest_of_run(pfn, end_pfn);
	struct page *first = pfn_to_page(pfn);

	/* A constant type and the count are one store. */
	if (PageOffline(first))
		init_pages_after(first, nr, (unsigned int)PGTY_offline << 24);
	else
		init_pages_after(first, nr, UINT_MAX);

	return nr;
}

/**
 * memmap_repeat_reserved - reserve the rest of a pageblock like one of its pages
 * @pfn: A page that memmap_init_reserved_range() has just done.
 * @end_pfn: The end of its reserved range.
 * @nid: The node of that range.
 *
 * Return: How many pages after @pfn are done.
 */
unsigned long __init memmap_repeat_reserved(unsigned long pfn, unsigned long end_pfn, int nid)
{
	pg_data_t *pgdat = NODE_DATA(nid);
	struct page *page = pfn_to_page(pfn);
	unsigned long nr;
	struct zone *zone;

	/* Deferral starts with a section, so it cannot start within the run. */
	if (!node_online(nid) || pfn < pgdat->first_deferred_pfn) {
		nr = rest_of_run(pfn, end_pfn);
		for (unsigned long i = 1; i <= nr; i++)
			__SetPageReserved(page + i);
		return nr;
	}

	/* Only the last zone is deferred, but a reserved range can lie outside it. */
	zone = pgdat->node_zones + pgdat->nr_zones - 1;
	if (!zone_spans_pfn(zone, pfn))
		return 0;

	return memmap_repeat_page(pfn, min(end_pfn, zone_end_pfn(zone)));
}

/* Where the struct pages that are initialised end, in a range of one node. */
unsigned long __init memmap_initialised_end(unsigned long pfn, unsigned long end_pfn)
{
	int nid = early_pfn_to_nid(pfn);

	if (!memmap_is_batched() || !node_online(nid))
		return end_pfn;

	return clamp(NODE_DATA(nid)->first_deferred_pfn, pfn, end_pfn);
}

/* Make the @nr pages after this tail page like it. */
void __init memmap_repeat_tail(struct page *tail, unsigned long nr)
{
	unsigned long compound_info = tail->compound_info;
	memdesc_flags_t flags = tail->flags;

	unrolled_count(8)
	for (struct page *page = tail + 1; page <= tail + nr; page++) {
		init_page_as(page, flags, UINT_MAX, 0);
		page->compound_info = compound_info;
		page->mapping = TAIL_MAPPING;
	}
}

/**
 * vmemmap_repeat_pte - map the rest of a page table of the vmemmap to one page
 * @pte: The entry that has just been set.
 * @addr: Its address.
 * @end: The end of the range that shares the page.
 * @pfn: The page.
 *
 * Return: The address of the last entry that is done.
 */
unsigned long __meminit vmemmap_repeat_pte(pte_t *pte, unsigned long addr, unsigned long end,
					   unsigned long pfn)
{
	pte_t entry = pfn_pte(pfn, PAGE_KERNEL);

	if (!memmap_is_batched())
		return addr;

	end = pmd_addr_end(addr, end);
	while (addr + PAGE_SIZE < end && pte_none(ptep_get(++pte))) {
		addr += PAGE_SIZE;
		set_pte_at(&init_mm, addr, pte, entry);
	}

	return addr;
}
