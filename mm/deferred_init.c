// SPDX-License-Identifier: GPL-2.0-only
/*
 * The threads of deferred struct page init: how many, where and when.
 *
 * Every node with memory has a kernel thread, which runs one padata job on the
 * CPUs of its home node. That is the node itself or, if it has no CPUs, the
 * nearest that has.
 */
#include <linux/cpumask.h>
#include <linux/init.h>
#include <linux/mmzone.h>
#include <linux/numa.h>
#include <linux/padata.h>
#include <linux/sched.h>
#include <linux/sched/clock.h>
#include <linux/sizes.h>
#include <linux/topology.h>
#include <linux/wait.h>

#include "deferred_init.h"

/* About a sixteenth of the work is under the zone lock, so more would spin. */
#define AUTO_THREADS		16U

/* A few milliseconds' work, so that the threads finish together. */
#define MAX_CHUNK_PAGES		(SZ_512M >> PAGE_SHIFT)

static unsigned int requested_threads __initdata;

static nodemask_t nodes_done __initdata;
static __initdata DECLARE_WAIT_QUEUE_HEAD(nodes_done_wait);

static int __init parse_deferred_init_threads(char *arg)
{
	int err = arg ? kstrtouint(arg, 10, &requested_threads) : -EINVAL;

	if (err == -ERANGE)
		requested_threads = UINT_MAX;
	else if (err)
		pr_warn("deferred_init_threads: ignoring \"%s\", which is not a number of threads\n",
			arg ?: "");

	return 0;
}
early_param("deferred_init_threads", parse_deferred_init_threads);

static int __init home_node(int nid)
{
	return node_state(nid, N_CPU) ? nid : numa_nearest_node(nid, N_CPU);
}

static unsigned int __init usable_cpus(int nid)
{
	if (!IS_ENABLED(CONFIG_PADATA_MT))
		return 1;

	return max(cpumask_weight(cpumask_of_node(home_node(nid))), 1U);
}

static unsigned int __init max_threads(int nid)
{
	return min(requested_threads ?: AUTO_THREADS, usable_cpus(nid));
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

static int __init init_chunk(unsigned long start_pfn, unsigned long end_pfn, void *arg)
{
	struct deferred_init *di = arg;

	atomic_long_add(deferred_init_memmap_chunk(start_pfn, end_pfn, di->zone, true),
			&di->nr_pages);
	return 0;
}

static int __init chunk_node(unsigned long pfn, void *arg)
{
	struct deferred_init *di = arg;

	return di->nid;
}

void __init deferred_init_run(struct deferred_init *di, struct zone *zone,
			      unsigned long start_pfn, unsigned long end_pfn)
{
	struct padata_mt_job job = {
		.thread_fn	= init_chunk,
		.node_fn	= chunk_node,
		.fn_arg		= di,
		.start		= start_pfn,
		.size		= end_pfn - start_pfn,
		.align		= PAGES_PER_SECTION,
		.max_chunk	= MAX_CHUNK_PAGES,
		.max_threads	= max_threads(di->nid),
		/* If the home node's CPUs are all isolated, use the nearest. */
		.cpus		= cpu_online_mask,
	};

	if (requested_threads > job.max_threads)
		pr_info("deferred_init_threads: more than node %d can use, clamped to %u\n",
			di->nid, job.max_threads);

	di->zone = zone;
	padata_do_multithreaded(&job);
	di->nr_threads = job.nr_threads;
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
