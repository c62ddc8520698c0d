// SPDX-License-Identifier: GPL-2.0-only
/*
 * Put a zone's free lists in ascending order, whichever threads filled them.
 */
#include <linux/list_sort.h>
#include <linux/memblock.h>
#include <linux/mm.h>

#include "internal.h"
#include "mm_init.h"
#include "page_alloc.h"

/* Both bound how long interrupts are off. */
#define BLOCKS_PER_HOLD		32
#define MAX_SORTED_LIST		4096

static void __init move_blocks_to_tail(struct zone *zone, unsigned long pfn,
				       unsigned long end_pfn)
{
	struct free_area *area = &zone->free_area[MAX_PAGE_ORDER];

	guard(spinlock_irqsave)(&zone->lock);

	for (; pfn < end_pfn; pfn += MAX_ORDER_NR_PAGES) {
		struct page *page = pfn_to_page(pfn);

		if (PageBuddy(page) && buddy_order(page) == MAX_PAGE_ORDER &&
		    page_zone(page) == zone)
			list_move_tail(&page->buddy_list,
				       &area->free_list[get_pfnblock_migratetype(page, pfn)]);
	}
}

/*
 * Nearly all memory is on these lists, too much to sort under the lock. Visit
 * the blocks in order instead. Only the node's free ranges are sure to have
 * struct pages that are initialised.
 */
static void __init sort_max_order_lists(struct zone *zone)
{
	phys_addr_t start, end;
	u64 i;

	for_each_free_mem_range(i, zone_to_nid(zone), MEMBLOCK_NONE, &start, &end, NULL) {
		unsigned long pfn = max_t(unsigned long, PFN_UP(start), zone->zone_start_pfn);
		unsigned long end_pfn = min_t(unsigned long, PFN_DOWN(end), zone_end_pfn(zone));

		for (pfn = ALIGN(pfn, MAX_ORDER_NR_PAGES); pfn < end_pfn; ) {
			unsigned long next = pfn + BLOCKS_PER_HOLD * MAX_ORDER_NR_PAGES;

			move_blocks_to_tail(zone, pfn, min(next, end_pfn));
			pfn = next;
			cond_resched();
		}
	}
}

static int __init compare_pfns(void *priv, const struct list_head *a,
			       const struct list_head *b)
{
	return page_to_pfn(list_entry(a, struct page, buddy_list)) >
	       page_to_pfn(list_entry(b, struct page, buddy_list));
}

void __init deferred_sort_free_lists(struct zone *zone)
{
	sort_max_order_lists(zone);

	/*
	 * The other lists hold the edges of holes. They are short, unless a
	 * kexec handover has preserved very scattered memory.
	 */
	for (int order = 0; order < MAX_PAGE_ORDER; order++) {
		/* An estimate will do. */
		if (data_race(zone->free_area[order].nr_free) > MAX_SORTED_LIST)
			continue;

		for (int type = 0; type < MIGRATE_TYPES; type++) {
			guard(spinlock_irqsave)(&zone->lock);
			list_sort(NULL, &zone->free_area[order].free_list[type], compare_pfns);
		}
	}
}
