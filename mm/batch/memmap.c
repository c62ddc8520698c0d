// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which struct pages are like the one that has just been set up: in the low zones,
 * in reserved memory, and in memory that is onlined or that a device has.
 */
#include "../mm_init.h"
#include "memmap.h"

/* The next pageblock needs its type set, and may have no memmap. */
static unsigned long __meminit rest_of_run(unsigned long pfn, unsigned long end_pfn)
{
	return min(pageblock_end_pfn(pfn), end_pfn) - pfn - 1;
}

unsigned long __meminit __memmap_repeat_page(unsigned long pfn, unsigned long end_pfn)
{
	unsigned long nr = rest_of_run(pfn, end_pfn);

	memmap_repeat(pfn_to_page(pfn), nr);
	return nr;
}

/* memmap_init_reserved_range() has just done @pfn, in a range of this node. */
unsigned long __meminit __memmap_repeat_reserved(unsigned long pfn, unsigned long end_pfn, int nid)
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

	return __memmap_repeat_page(pfn, min(end_pfn, zone_end_pfn(zone)));
}

unsigned long __init __memmap_initialised_end(unsigned long pfn, unsigned long end_pfn)
{
	int nid = early_pfn_to_nid(pfn);

	return node_online(nid) ? clamp(NODE_DATA(nid)->first_deferred_pfn, pfn, end_pfn) : end_pfn;
}

unsigned long __meminit __vmemmap_repeat_pte(pte_t *pte, unsigned long addr, unsigned long end)
{
	pte_t entry = ptep_get(pte);

	end = pmd_addr_end(addr, end);
	while (addr + PAGE_SIZE < end && pte_none(ptep_get(++pte))) {
		addr += PAGE_SIZE;
		set_pte_at(&init_mm, addr, pte, entry);
	}

	return addr;
}
