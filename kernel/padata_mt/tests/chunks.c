// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every unit is done exactly once, and undone exactly if it was done.
 */
#include <linux/hash.h>
#include <linux/moduleparam.h>
#include <linux/prandom.h>

#include "padata_kunit.h"

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "padata_kunit."

static unsigned long seed = 1;
module_param(seed, ulong, 0444);

#define MAX_UNITS	1024
#define NR_JOBS		300

/* A job that counts how often each of its units is done and undone. */
struct tally {
	struct kunit *test;
	struct padata_mt_job job;
	atomic_t done[MAX_UNITS];
	atomic_t undone[MAX_UNITS];
	unsigned int fail_one_in;
	unsigned int node_run;
	atomic_t nr_failed;
};

static int tally_chunk(unsigned long start, unsigned long end, void *arg)
{
	struct tally *tally = arg;
	struct padata_mt_job *job = &tally->job;
	unsigned long align = job->align ?: 1, last = job->start + job->size;

	if (start >= end || start < job->start || end > last ||
	    (start != job->start && start % align) || (end != last && end % align) ||
	    (start != job->start && end != last && end - start < job->min_chunk)) {
		KUNIT_FAIL(tally->test, "chunk %lx-%lx of job %lx-%lx, align %lu, min_chunk %lu",
			   start, end, job->start, last, job->align, job->min_chunk);
		return 0;
	}

	/* Give helpers time to arrive, and chunks time to overlap. */
	if (!hash_long(start, 2))
		fsleep(100);

	if (tally->fail_one_in && hash_long(end, 16) % tally->fail_one_in == 0) {
		atomic_inc(&tally->nr_failed);
		return -EIO;
	}

	for (; start < end; start++)
		atomic_inc(&tally->done[start - job->start]);
	return 0;
}

static void tally_undo(unsigned long start, unsigned long end, void *arg)
{
	struct tally *tally = arg;

	for (; start < end; start++)
		atomic_inc(&tally->undone[start - tally->job.start]);
}

/* Includes NUMA_NO_NODE and a node that does not exist. */
static int tally_node(unsigned long pos, void *arg)
{
	struct tally *tally = arg;

	return (int)(hash_long(pos / tally->node_run, 16) % (nr_node_ids + 2)) - 1;
}

/* Nonsense, which must not change the result. */
static unsigned long tally_skip(unsigned long pos, void *arg)
{
	return pos + get_random_u32_below(32) - 8;
}

static struct tally *tally_alloc(struct kunit *test)
{
	struct tally *tally = kunit_kmalloc(test, sizeof(*tally), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, tally);
	return tally;
}

static void tally_init(struct tally *tally, struct kunit *test, const struct padata_mt_job *job)
{
	memset(tally, 0, sizeof(*tally));
	tally->test = test;
	tally->job = *job;
	tally->job.thread_fn = tally_chunk;
	tally->job.undo_fn = tally_undo;
	tally->job.fn_arg = tally;
}

static void tally_run(struct tally *tally)
{
	struct padata_mt_job *job = &tally->job;
	int err = padata_do_multithreaded(job);

	KUNIT_EXPECT_EQ(tally->test, err, atomic_read(&tally->nr_failed) ? -EIO : 0);
	KUNIT_EXPECT_EQ(tally->test, !job->nr_threads, !job->size);
	KUNIT_EXPECT_LE(tally->test, job->nr_threads, job->max_threads ?: UINT_MAX);

	for (unsigned long i = 0; i < job->size; i++) {
		int done = atomic_read(&tally->done[i]), undone = atomic_read(&tally->undone[i]);

		if (err ? done > 1 || undone != done : done != 1 || undone) {
			KUNIT_FAIL(tally->test, "unit %lu of %lu: done %d, undone %d, seed %lu",
				   i, job->size, done, undone, seed);
			break;
		}
	}
}

static const struct edge {
	const char *name;
	struct padata_mt_job job;
} edges[] = {
	{ "empty", { .start = 5 } },
	{ "empty at the end", { .start = ULONG_MAX } },
	{ "one unit", { .start = 7, .size = 1, .align = 8, .min_chunk = 8 } },
	{ "two units", { .size = 2 } },
	{ "zero align and min_chunk", { .size = 1000 } },
	{ "unaligned", { .start = 3, .size = 1001, .align = 16 } },
	{ "odd align", { .start = 1, .size = 1000, .align = 7, .min_chunk = 10 } },
	{ "end of range", { .start = ULONG_MAX - 1000, .size = 1000, .align = 64 } },
	{ "end of range, odd", { .start = ULONG_MAX - 999, .size = 999, .align = 37 } },
	{ "huge align", { .start = 1, .size = 1000, .align = ULONG_MAX } },
	{ "huge min_chunk", { .size = 1000, .min_chunk = ULONG_MAX } },
	{ "max_chunk below min_chunk", { .size = 1000, .min_chunk = 50, .max_chunk = 1 } },
	{ "one thread", { .size = 1000, .max_threads = 1 } },
};

const void *edge_gen_params(struct kunit *test, const void *prev, char *desc)
{
	const struct edge *edge = prev ? (const struct edge *)prev + 1 : edges;

	if (edge == edges + ARRAY_SIZE(edges))
		return NULL;

	strscpy(desc, edge->name, KUNIT_PARAM_DESC_SIZE);
	return edge;
}

void padata_test_edge(struct kunit *test)
{
	const struct edge *edge = test->param_value;
	struct tally *tally = tally_alloc(test);

	tally_init(tally, test, &edge->job);
	tally_run(tally);
}

void padata_test_overflow(struct kunit *test)
{
	struct tally *tally = tally_alloc(test);

	tally_init(tally, test, &(struct padata_mt_job) { .start = ULONG_MAX - 9, .size = 10 });
	KUNIT_EXPECT_EQ(test, padata_do_multithreaded(&tally->job), -EOVERFLOW);
	KUNIT_EXPECT_EQ(test, tally->job.nr_threads, 0);
}

/* Returns how many of the jobs had more than one thread. */
static int run_random_jobs(struct tally *tally, struct kunit *test, u64 stream, int nr, bool fail)
{
	struct rnd_state rnd;
	int nr_parallel = 0;

#define below(n) (prandom_u32_state(&rnd) % (n))
	prandom_seed_state(&rnd, seed + (stream << 32));
	while (nr--) {
		struct padata_mt_job job = {
			.size = below(MAX_UNITS + 1),
			.align = below(20),
			.min_chunk = below(40),
			.max_chunk = below(60),
			.max_threads = below(8),
			.max_node_threads = below(4),
			.node_fn = below(3) ? tally_node : NULL,
			.skip_fn = below(3) ? NULL : tally_skip,
		};

		job.start = below(4) ? below(10000) : ULONG_MAX - job.size - below(3);
		tally_init(tally, test, &job);
		tally->node_run = 1 + below(300);
		tally->fail_one_in = fail ? 1 + below(30) : 0;
		tally_run(tally);
		nr_parallel += tally->job.nr_threads > 1;
	}
#undef below

	return nr_parallel;
}

void padata_test_random(struct kunit *test)
{
	padata_test_need_cpus(test, 2);
	KUNIT_EXPECT_GT(test, run_random_jobs(tally_alloc(test), test, 0, NR_JOBS, false), 0);
}

void padata_test_random_undo(struct kunit *test)
{
	padata_test_need_cpus(test, 2);
	KUNIT_EXPECT_GT(test, run_random_jobs(tally_alloc(test), test, 1, NR_JOBS, true), 0);
}

struct two_errors {
	struct task_struct *caller;
	int caller_error;
	atomic_t nr_chunks;
	bool helper_left;
};

/* The helper fails first. The caller's chunk ends once the helper has left. */
static int fail_in_turn(unsigned long start, unsigned long end, void *arg)
{
	struct two_errors *errors = arg;

	atomic_inc(&errors->nr_chunks);
	eventually(atomic_read(&errors->nr_chunks) >= 2);
	if (current != errors->caller)
		return -ENOSPC;

	eventually(READ_ONCE(errors->helper_left));
	return errors->caller_error;
}

static void note_helper_left(void *arg)
{
	struct two_errors *errors = arg;

	WRITE_ONCE(errors->helper_left, true);
}

void padata_test_first_error(struct kunit *test)
{
	padata_test_need_helpers(test, 2);

	for (int second = 0; second < 2; second++) {
		struct two_errors errors = { .caller = current, .caller_error = second ? -EIO : 0 };
		struct padata_mt_job job = {
			.thread_fn = fail_in_turn, .helper_end_fn = note_helper_left,
			.fn_arg = &errors, .size = 100, .max_threads = 2,
		};

		KUNIT_EXPECT_EQ(test, padata_do_multithreaded(&job), -ENOSPC);
		KUNIT_EXPECT_EQ_MSG(test, atomic_read(&errors.nr_chunks), 2,
				    "a chunk started after the error");
	}
}

#define ISLAND_SPACING	(ULONG_MAX / 8)

struct islands {
	atomic_long_t nr_chunks;
	atomic_long_t nr_units;
};

static unsigned long next_island(unsigned long pos, void *arg)
{
	return roundup(pos, ISLAND_SPACING);
}

static int count_island(unsigned long start, unsigned long end, void *arg)
{
	struct islands *islands = arg;

	atomic_long_add(end - start, &islands->nr_units);
	return atomic_long_inc_return(&islands->nr_chunks) > 100 ? -E2BIG : 0;
}

void padata_test_holes(struct kunit *test)
{
	struct islands islands = {};
	struct padata_mt_job job = {
		.thread_fn = count_island, .skip_fn = next_island, .fn_arg = &islands,
		.size = 4 * ISLAND_SPACING, .max_chunk = 16,
	};

	padata_test_need_cpus(test, 2);
	KUNIT_EXPECT_EQ(test, padata_do_multithreaded(&job), 0);
	KUNIT_EXPECT_EQ(test, atomic_long_read(&islands.nr_units), job.size);
	/* One for each island, and one for the hole at the end. */
	KUNIT_EXPECT_EQ(test, atomic_long_read(&islands.nr_chunks), 5);
}

struct rival {
	struct work_struct work;
	struct kunit *test;
	struct tally *tally;
	int nr;
	int nr_parallel;
};

static void rival_fn(struct work_struct *work)
{
	struct rival *rival = container_of(work, struct rival, work);

	rival->nr_parallel = run_random_jobs(rival->tally, rival->test, 2 + rival->nr,
					     NR_JOBS / 4, rival->nr % 2);
}

/* The callers are kworkers, and there are more of them than helpers. */
void padata_test_concurrent(struct kunit *test)
{
	struct rival *rivals;
	int i, nr = 8, nr_parallel = 0;

	padata_test_need_cpus(test, 2);
	WRITE_ONCE(padata_mt_max_helpers, 2);
	rivals = kunit_kcalloc(test, nr, sizeof(*rivals), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, rivals);

	for (i = 0; i < nr; i++) {
		rivals[i] = (struct rival) { .test = test, .tally = tally_alloc(test), .nr = i };
		INIT_WORK(&rivals[i].work, rival_fn);
	}
	for (i = 0; i < nr; i++)
		queue_work(system_dfl_wq, &rivals[i].work);
	for (i = 0; i < nr; i++) {
		flush_work(&rivals[i].work);
		nr_parallel += rivals[i].nr_parallel;
	}

	KUNIT_EXPECT_GT(test, nr_parallel, 0);
}

#define NR_NESTED	8

struct nest {
	struct kunit *test;
	struct task_struct *caller;
	struct tally *tallies[NR_NESTED];
	atomic_t nr_started;
};

static int run_nested(unsigned long start, unsigned long end, void *arg)
{
	struct nest *nest = arg;

	atomic_inc(&nest->nr_started);
	eventually(atomic_read(&nest->nr_started) >= 2);

	for (; start < end; start++) {
		int nr_parallel = run_random_jobs(nest->tallies[start], nest->test,
						  100 + start, 10, false);

		if (current != nest->caller)
			KUNIT_EXPECT_EQ_MSG(nest->test, nr_parallel, 0, "a helper had helpers");
	}

	return 0;
}

void padata_test_nested(struct kunit *test)
{
	struct nest nest = { .test = test, .caller = current };
	struct padata_mt_job job = {
		.thread_fn = run_nested, .fn_arg = &nest, .size = NR_NESTED, .max_threads = 2,
	};

	padata_test_need_helpers(test, 2);
	for (int i = 0; i < NR_NESTED; i++)
		nest.tallies[i] = tally_alloc(test);

	KUNIT_EXPECT_EQ(test, padata_do_multithreaded(&job), 0);
	KUNIT_EXPECT_EQ(test, job.nr_threads, 2);
}
