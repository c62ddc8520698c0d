// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keep the free lists in order during deferred init, so that they need no sort.
 *
 * A slice of the node holds its blocks until all below it are done. Whoever finishes the
 * lowest splices in all that are ready, so memory still becomes available bit by bit.
 */
#include <linux/slab.h>

#include "../../batch/fresh.h"
#include "../boot/deferred.h"

struct slice {
	struct held_blocks held;
	bool done;
};

/**
 * struct order - the slices of a node
 * @slices: Where they are.
 * @next: The first that is not spliced in. The zone lock guards it and &slice.done.
 * @slice: One more follows the last, and is never done.
 */
struct order {
	struct deferred_slices *slices;
	struct slice *next;
	struct slice slice[];
};

/* Each is set only while its node's job runs, and nothing else initialises that node. */
static struct order *orders[MAX_NUMNODES] __meminitdata;

void __init deferred_order_begin(struct deferred_slices *slices)
{
	struct order *order = kzalloc_flex(*order, slice, slices->nr + 1, GFP_NOWAIT);

	if (!order)
		return;

	order->slices = slices;
	order->next = order->slice;
	for (unsigned long i = 0; i < slices->nr; i++)
		INIT_LIST_HEAD(&order->slice[i].held.list);
	orders[slices->di->nid] = order;
}

struct held_blocks * __meminit deferred_block_holder(struct page *page)
{
	struct order *order = orders[page_to_nid(page)];
	unsigned long i;

	if (!order)
		return NULL;

	/* The zone no longer grows on demand, so the first slice holds nothing back. */
	i = (page_to_pfn(page) - order->slices->start_pfn) / order->slices->slice_pages;
	return i ? &order->slice[i].held : NULL;
}

void __init deferred_order_slice_done(struct deferred_slices *slices, unsigned long i)
{
	struct order *order = orders[slices->di->nid];

	if (!order)
		return;

	guard(spinlock_irqsave)(&slices->di->zone->lock);

	order->slice[i].done = true;
	for (; order->next->done; order->next++)
		splice_held_blocks(slices->di->zone, &order->next->held);
}

bool __init deferred_order_end(struct deferred_slices *slices)
{
	struct order *order = orders[slices->di->nid];
	bool in_order = order;

	for (unsigned long i = 0; in_order && i < slices->nr; i++)
		in_order = !order->slice[i].held.missed;

	orders[slices->di->nid] = NULL;
	kfree(order);
	return in_order;
}
