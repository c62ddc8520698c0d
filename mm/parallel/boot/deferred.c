// SPDX-License-Identifier: GPL-2.0-only
/*
 * The threads of deferred struct page init: how many, where and when.
 *
 * Every node with memory has a kernel thread, which runs one padata job on the
 * CPUs of its home node. That is the node itself or, if it has no CPUs, the
 * nearest that has.
 *
 * The free lists end up in ascending order, whichever threads filled them.
 */
#include <linux/cpumask.h>
#include <linux/init.h>
#include <linux/list_sort.h>
#include <linux/memblock.h>
#include <linux/mm_parallel.h>
#include <linux/mmzone.h>
#include <linux/numa.h>
#include <linux/padata.h>
#include <linux/sched.h>
#include <linux/sched/clock.h>
#include <linux/topology.h>
#include <linux/wait.h>

#include "../../page_alloc.h"
#include "deferred.h"

/*
 * Enough slices that the threads finish together, and that memory becomes
 * available bit by bit. But each costs a walk of memblock's regions.
 */
#define MIN_SLICES		256U
#define SLICES_PER_THREAD	16U

/* Both bound how long interrupts are off. */
#define BLOCKS_PER_HOLD		32
#define MAX_SORTED_LIST		4096

unsigned int deferred_init_threads __initdata;

static nodemask_t nodes_done __initdata;
static __initdata DECLARE_WAIT_QUEUE_HEAD(nodes_done_wait);

static int __init parse_deferred_init_threads(char *arg)
{
	int err = arg ? kstrtouint(arg, 10, &deferred_init_threads) : -EINVAL;

	if (err == -ERANGE)
		deferred_init_threads = UINT_MAX;
	else if (err)
		pr_warn("deferred_init_threads: ignoring \"%s\", which is not a number of threads\n",
			arg ?: "");

	return 0;
}
early_param("deferred_init_threads", parse_deferred_init_threads);

/* If not, a node has a thread for each of its own CPUs, and that is all. */
static bool __init placing_threads(void)
{
	return IS_ENABLED(CONFIG_PARALLEL_DEFERRED_INIT) && !mm_parallel_off;
}

static int __init home_node(int nid)
{
	return node_state(nid, N_CPU) || !placing_threads() ? nid : numa_nearest_node(nid, N_CPU);
}

static unsigned int __init usable_cpus(int nid)
{
	if (!IS_ENABLED(CONFIG_PADATA_MT))
		return 1;

	return max(cpumask_weight(cpumask_of_node(home_node(nid))), 1U);
}

static unsigned int __init max_threads(int nid)
{
	return min_not_zero(deferred_init_threads, usable_cpus(nid));
}

/* The home node goes first, and the nodes that borrow from it in order. */
static bool __init cpus_are_free(int nid)
{
	int other, home = home_node(nid);
	unsigned int nr_nodes = 1;

	for_each_node_state(other, N_MEMORY) {
		if (home_node(other) == home && (other == home || other < nid) &&
		    !node_isset(other, nodes_done))
			nr_nodes++;
	}

	return nr_nodes * max_threads(nid) <= usable_cpus(nid);
}

/* Call before the zone stops growing on demand, as this may wait a long time. */
void __init deferred_init_begin(struct deferred_init *di, int nid)
{
	int home = home_node(nid);

	*di = (struct deferred_init) { .nid = nid, .start_ns = local_clock() };

	if (!cpumask_empty(cpumask_of_node(home)))
		set_cpus_allowed_ptr(current, cpumask_of_node(home));

	if (home != nid)
		wait_event(nodes_done_wait, cpus_are_free(nid));
}

static int __init init_slices(unsigned long start, unsigned long end, void *arg)
{
	struct deferred_slices *slices = arg;

	for (unsigned long i = start; i < end; i++) {
		unsigned long pfn = slices->start_pfn + i * slices->slice_pages;
		unsigned long end_pfn = min(pfn + slices->slice_pages, slices->end_pfn);

		atomic_long_add(deferred_init_memmap_chunk(pfn, end_pfn, slices->di->zone, true),
				&slices->di->nr_pages);
		deferred_order_slice_done(slices, i);
	}

	return 0;
}

static int __init slice_node(unsigned long pos, void *arg)
{
	struct deferred_slices *slices = arg;

	return slices->di->nid;
}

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
				       &area->free_list[get_pageblock_migratetype(page)]);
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

/*
 * The other lists hold the edges of holes. They are short, unless
 * very scattered memory is reserved, as after a kexec handover.
 */
static void __init sort_lower_lists(struct zone *zone)
{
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

void __init deferred_init_run(struct deferred_init *di, struct zone *zone,
			      unsigned long start_pfn, unsigned long end_pfn)
{
	unsigned int nr_slices = max(MIN_SLICES, SLICES_PER_THREAD * max_threads(di->nid));
	unsigned long slice_pages = SECTION_ALIGN_UP((end_pfn - start_pfn) / nr_slices + 1);
	struct deferred_slices slices = {
		.di		= di,
		.start_pfn	= start_pfn,
		.end_pfn	= end_pfn,
		.slice_pages	= slice_pages,
		.nr		= DIV_ROUND_UP(end_pfn - start_pfn, slice_pages),
	};
	struct padata_mt_job job = {
		.kind		= "deferred_init",
		.thread_fn	= init_slices,
		.node_fn	= slice_node,
		.fn_arg		= &slices,
		.size		= slices.nr,
		.max_chunk	= 1,
		.max_threads	= max_threads(di->nid),
		/* If the home node's CPUs are all isolated, use the nearest. */
		.cpus		= cpu_online_mask,
	};

	if (deferred_init_threads > job.max_threads)
		pr_info("deferred_init_threads: more than node %d can use, clamped to %u\n",
			di->nid, job.max_threads);

	di->zone = zone;
	if (placing_threads())
		deferred_order_begin(&slices);

	padata_do_multithreaded(&job);
	di->nr_threads = job.nr_threads;

	if (placing_threads()) {
		if (!deferred_order_end(&slices))
			sort_max_order_lists(zone);
		sort_lower_lists(zone);
	}
}

void __init deferred_init_end(struct deferred_init *di)
{
	if (di->zone)
		pr_info("node %d deferred init: %lu pages, %u threads, %llu us\n",
			di->nid, atomic_long_read(&di->nr_pages), di->nr_threads,
			div_u64(local_clock() - di->start_ns, NSEC_PER_USEC));

	node_set(di->nid, nodes_done);
	wake_up_all(&nodes_done_wait);
}
