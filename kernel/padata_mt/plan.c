// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which thread does which chunk: cutting a job into node ranges, placing its
 * helpers, and claiming chunks.
 */
#include <linux/log2.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/topology.h>
#include <trace/events/padata.h>

#include "internal.h"
#include "reserve.h"

/* Threads finish at different times, so each should have several chunks. */
#define CHUNKS_PER_THREAD	4

/* Threads search the ranges. Finer interleaving than this is not followed. */
#define MAX_NODE_RANGES		1024

static unsigned long chunk_size(const struct padata_mt_job *job, unsigned int nr_threads)
{
	unsigned long size = job->size / nr_threads / CHUNKS_PER_THREAD;
	unsigned long align = job->align ?: 1;

	size = rounddown(min_not_zero(size ?: 1, job->max_chunk), align);

	/* The job holds two of either, so this cannot overflow. */
	return max(size, roundup(job->min_chunk ?: 1, align));
}

/* The first position in [pos, limit) that has work, or else the last one. */
static unsigned long skip_hole(struct padata_mt_run *run, unsigned long pos,
			       unsigned long limit)
{
	const struct padata_mt_job *job = run->job;

	if (!job->skip_fn)
		return pos;

	return clamp(job->skip_fn(pos, job->fn_arg), pos, limit - 1);
}

static unsigned long chunk_end(struct padata_mt_run *run, unsigned long pos,
			       unsigned long limit)
{
	return pos + min(run->chunk_size - pos % run->chunk_size, limit - pos);
}

/* The nearest node on which the job can have helpers. */
static int home_node(struct padata_mt_run *run, int nid)
{
	int n, home = NUMA_NO_NODE;

	if (nid < 0 || nid >= nr_node_ids || !node_possible(nid))
		return NUMA_NO_NODE;
	if (run->nodes[nid].nr_cpus)
		return nid;

	for_each_node_with_cpus(n) {
		if (run->nodes[n].nr_cpus &&
		    (home == NUMA_NO_NODE || node_distance(nid, n) < node_distance(nid, home)))
			home = n;
	}

	return home;
}

/* End the last range at @pos and start another. Failing only costs locality. */
static void split_last_range(struct padata_mt_run *run, unsigned long pos, int nid)
{
	struct padata_mt_node_range *ranges = run->ranges;
	unsigned int nr = run->nr_ranges;

	if (nr == (run->job->urgent ? URGENT_NODE_RANGES : MAX_NODE_RANGES))
		return;

	/* An urgent job has had room for them all from the start. */
	if (is_power_of_2(nr) && !run->job->urgent) {
		ranges = krealloc_array(ranges, 2 * nr, sizeof(*ranges), GFP_NOWAIT);
		if (!ranges)
			return;
		run->ranges = ranges;
	}

	ranges[nr] = (struct padata_mt_node_range) {
		.start = pos, .next = pos, .end = ranges[nr - 1].end, .nid = nid,
	};
	ranges[nr - 1].end = pos;
	run->nr_ranges++;
}

/*
 * Ask the job where each chunk is. One that it cannot place goes with its
 * neighbours. Returns false if it placed none.
 */
static bool find_node_ranges(struct padata_mt_run *run)
{
	const struct padata_mt_job *job = run->job;
	unsigned long pos = job->start, end = pos + job->size;

	while (pos < end) {
		struct padata_mt_node_range *last = &run->ranges[run->nr_ranges - 1];
		unsigned long work = skip_hole(run, pos, end);
		int nid = home_node(run, job->node_fn(work, job->fn_arg));

		if (nid != NUMA_NO_NODE) {
			run->nodes[nid].work++;
			if (last->nid == NUMA_NO_NODE)
				last->nid = nid;
			else if (last->nid != nid)
				split_last_range(run, pos, nid);
		}

		pos = chunk_end(run, work, end);
		cond_resched();
	}

	return run->ranges[0].nid != NUMA_NO_NODE;
}

/* Start to place helpers: note the job's CPUs on each node, and the caller. */
void padata_mt_count_cpus(struct padata_mt_run *run)
{
	int cpu, nid;

	for_each_node(nid) {
		run->nodes[nid].nr_cpus = 0;
		run->nodes[nid].nr_threads = 0;
	}

	for_each_cpu(cpu, run->cpus)
		run->nodes[cpu_to_node(cpu)].nr_cpus++;

	cpu = raw_smp_processor_id();
	if (cpumask_test_cpu(cpu, run->cpus))
		run->nodes[cpu_to_node(cpu)].nr_threads = 1;
}

/* Leave room for more threads only where there are idle CPUs. */
void padata_mt_count_idle_cpus(struct padata_mt_run *run)
{
	int cpu, nid;

	for_each_node(nid)
		run->nodes[nid].nr_cpus = run->nodes[nid].nr_threads;

	for_each_cpu(cpu, run->cpus)
		if (idle_cpu(cpu))
			run->nodes[cpu_to_node(cpu)].nr_cpus++;
}

/* Prepare a job for @nr_threads threads. Returns false if memory is short. */
bool padata_mt_plan(struct padata_mt_run *run, unsigned int nr_threads)
{
	const struct padata_mt_job *job = run->job;
	unsigned int nr_nodes = 0;
	int nid;

	run->nodes = padata_mt_alloc(run, nr_node_ids * sizeof(*run->nodes));
	run->ranges = padata_mt_alloc(run, sizeof(*run->ranges));
	if (!run->nodes || !run->ranges)
		return false;

	run->chunk_size = chunk_size(job, nr_threads);
	run->nr_ranges = 1;
	run->ranges[0] = (struct padata_mt_node_range) {
		.start = job->start,
		.next = job->start,
		.end = job->start + job->size,
		.nid = NUMA_NO_NODE,
	};

	padata_mt_count_cpus(run);
	for_each_node(nid)
		if (run->nodes[nid].nr_cpus)
			nr_nodes++;

	if (nr_nodes == 1 || !job->node_fn || !find_node_ranges(run))
		for_each_node(nid)
			run->nodes[nid].work = run->nodes[nid].nr_cpus;

	return true;
}

/* Is there a chunk left for each of so many threads? Holes count as work. */
bool padata_mt_has_work_for(struct padata_mt_run *run, unsigned int nr_threads)
{
	unsigned long left = 0;

	for (unsigned int i = 0; i < run->nr_ranges; i++)
		left += run->ranges[i].end - READ_ONCE(run->ranges[i].next);

	return left / run->chunk_size >= nr_threads;
}

/*
 * Choose the node for one more helper: of those with room for it, the one
 * where it would have the most to do. Returns NUMA_NO_NODE if there is none.
 */
int padata_mt_place_helper(struct padata_mt_run *run)
{
	int nid, best = NUMA_NO_NODE;
	u64 most = 0;

	for_each_node_with_cpus(nid) {
		struct padata_mt_node *node = &run->nodes[nid];
		u64 share = div_u64((u64)node->work * nr_cpu_ids, node->nr_threads + 1);

		if (node->nr_threads >= node->nr_cpus ||
		    node->nr_threads >= (run->job->max_node_threads ?: UINT_MAX))
			continue;

		if (share > most) {
			most = share;
			best = nid;
		}
	}

	if (best != NUMA_NO_NODE)
		run->nodes[best].nr_threads++;
	return best;
}

/* The nearest range with chunks left, looking first where the thread was. */
static struct padata_mt_node_range *nearest_range(struct padata_mt_run *run,
						  struct padata_mt_thread *thread)
{
	struct padata_mt_node_range *best = NULL;
	int here = numa_node_id(), least = INT_MAX;
	unsigned int first = thread->range;

	for (unsigned int n = 0; n < run->nr_ranges; n++) {
		unsigned int i = (first + n) % run->nr_ranges;
		struct padata_mt_node_range *range = &run->ranges[i];
		int distance = 0;

		if (READ_ONCE(range->next) == range->end)
			continue;

		if (range->nid != NUMA_NO_NODE && range->nid != here)
			distance = node_distance(here, range->nid);

		if (distance < least) {
			least = distance;
			best = range;
			thread->range = i;
		}
		if (!distance)
			break;
	}

	return best;
}

/* Claim the chunk [*start, *end) and return its range, or NULL if none is left. */
static struct padata_mt_node_range *claim_chunk(struct padata_mt_run *run,
						struct padata_mt_thread *thread,
						unsigned long *start, unsigned long *end)
{
	struct padata_mt_node_range *range;

	while ((range = nearest_range(run, thread))) {
		*start = READ_ONCE(range->next);
		while (*start < range->end) {
			*end = chunk_end(run, skip_hole(run, *start, range->end), range->end);
			if (try_cmpxchg(&range->next, start, *end))
				return range;
		}
	}

	return NULL;
}

/* Claim and do one chunk. Returns false when the thread should stop. */
bool padata_mt_do_chunk(struct padata_mt_run *run, struct padata_mt_thread *thread,
			void *arg)
{
	struct padata_mt_node_range *range;
	unsigned long start, end;
	int err;

	if (atomic_read(&run->error))
		return false;

	range = claim_chunk(run, thread, &start, &end);
	if (!range)
		return false;

	trace_padata_chunk(run->job, start, end, range->nid);
	if (range->nid != NUMA_NO_NODE && range->nid != numa_node_id())
		padata_mt_count(run, PADATA_MT_REMOTE_CHUNKS, 1);
	thread->nr_chunks++;

	err = run->job->thread_fn(start, end, arg);
	if (err) {
		thread->failed_start = start;
		thread->failed_end = end;
		atomic_cmpxchg(&run->error, 0, err);
		return false;
	}

	cond_resched();
	return true;
}
