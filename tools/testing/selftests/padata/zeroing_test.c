// SPDX-License-Identifier: GPL-2.0-only
/*
 * With init_on_free=1, helpers share the zeroing of huge pages.
 */
#include <sys/param.h>

#include "expect.h"

#define POOL		"/proc/sys/vm/nr_hugepages"
#define OVERCOMMIT	"/proc/sys/vm/nr_overcommit_hugepages"

static bool zeroes_on_free(void)
{
	char line[BUFSIZ];

	must(read_text("/proc/cmdline", line, sizeof(line)) > 0, "/proc/cmdline");
	return strstr(line, "init_on_free=1");
}

FIXTURE(zeroing)
{
	size_t huge_size;
	size_t size;
	long nr;
};

FIXTURE_SETUP(zeroing)
{
	if (cannot_run())
		SKIP(return, "%s", cannot_run());
	if (!zeroes_on_free())
		SKIP(return, "needs init_on_free=1");
	if (access(POOL, F_OK) || read_long(POOL) || read_long(OVERCOMMIT))
		SKIP(return, "needs hugetlb, with no pool yet");

	self->huge_size = read_key("Hugepagesize:", "/proc/meminfo") * 1024;
	/* Zeroing is quick, and the job must outlast the start of its helpers. */
	self->size = MAX(2 * large_size(), 256 * MIB);
	self->nr = self->size / self->huge_size;
	if (self->nr < 8)
		SKIP(return, "needs smaller huge pages");
}

FIXTURE_TEARDOWN(zeroing)
{
}

static int compare_frames(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a & PM_FRAME, second = *(const uint64_t *)b & PM_FRAME;

	return (first > second) - (first < second);
}

/* The entries of memory that is about to be freed, sorted by their frames. */
static uint64_t *frames_of(pid_t pid, char *mem, size_t size)
{
	uint64_t *entries = pagemap_of(pid, mem, size);

	qsort(entries, size / PAGE, sizeof(*entries), compare_frames);
	return entries;
}

/*
 * A fault clears a huge page, but trusts the allocator with a small one, and that trusts
 * the freeing. So take small pages until enough of these frames have come back.
 */
static void expect_zeroed(struct __test_metadata *_metadata, uint64_t *frames, size_t size)
{
	size_t nr = size / PAGE, found = 0, step = 2 * MIB;
	size_t limit = read_key("MemFree:", "/proc/meminfo") / 1024 / 2 * MIB;
	char *mem = map_anon(limit, false);
	int nodes[64], nr_nodes = memory_nodes(nodes, ARRAY_SIZE(nodes));

	for (size_t at = 0; at + step <= limit && found < nr / 8; at += step) {
		uint64_t *entries;

		if (nr_nodes)
			bind_to_node(mem + at, step, nodes[at / step % nr_nodes]);
		populate(mem + at, step);
		ASSERT_TRUE(is_zero(mem + at, step));

		entries = pagemap_of(getpid(), mem + at, step);
		for (size_t i = 0; i < step / PAGE; i++)
			found += !!bsearch(entries + i, frames, nr, sizeof(*frames),
					   compare_frames);
		free(entries);
	}
	EXPECT_GE(found, nr / 8);
}

static char *map_hugetlb(size_t size)
{
	char *mem = mmap(NULL, size, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);

	must(mem != MAP_FAILED, "mapping huge pages");
	fill(mem, size);
	return mem;
}

TEST_F_TIMEOUT(zeroing, thp, TIMEOUT)
{
	char *mem = map_anon(self->size, true);
	struct snapshot before;
	uint64_t *frames;

	fill(mem, self->size);
	frames = frames_of(getpid(), mem, self->size);
	before = snapshot();
	ASSERT_EQ(munmap(mem, self->size), 0);
	expect_freed_in_parallel(_metadata, before, self->size);
	expect_zeroed(_metadata, frames, self->size);
}

/* No cgroup need be charged for these pages. */
static void expect_pool_freed(struct __test_metadata *_metadata, struct snapshot before,
			      size_t size)
{
	if (is_steady())
		expect_freed(_metadata, before, size);
}

TEST_F_TIMEOUT(zeroing, shrinking_the_pool, TIMEOUT)
{
	struct snapshot before;
	uint64_t *frames;
	char *kept, *mem;

	write_long(self->nr + 1, POOL);
	kept = map_hugetlb(self->huge_size);
	mem = map_hugetlb(self->size);
	frames = frames_of(getpid(), mem, self->size);

	/* Pages that only return to the pool are not zeroed. */
	before = snapshot();
	ASSERT_EQ(munmap(mem, self->size), 0);
	expect_serial(_metadata, before);

	before = snapshot();
	write_long(1, POOL);
	expect_pool_freed(_metadata, before, self->size);
	expect_helped(_metadata, before, 1);
	EXPECT_EQ(read_long(POOL), 1);
	EXPECT_TRUE(is_filled(kept, self->huge_size));
	expect_zeroed(_metadata, frames, self->size);
}

/* What a page of an mmu_gather holds, and what a folio_batch does. */
#define GATHER_BATCH	(PAGE / sizeof(long) - 2)
#define FOLIO_BATCH	31

/* The kernel frees the huge pages in batches of at most @batch. */
static void exit_with_surplus(struct __test_metadata *_metadata, FIXTURE_DATA(zeroing) * self,
			      int flags, long batch)
{
	char *mem = map_anon(self->size, false);
	struct snapshot before;
	struct child child;
	uint64_t *frames;
	long jobs;

	write_long(self->nr, OVERCOMMIT);
	if (child_start(&child)) {
		map_file(mem, self->size, flags | MAP_ANONYMOUS | MAP_HUGETLB, -1);
		fill(mem, self->size);
		child_pause(&child);
		_exit(0);
	}

	frames = frames_of(child.pid, mem, self->size);
	jobs = jobs_wanting_help();
	before = snapshot();
	child_resume(&child);
	ASSERT_EQ(child_wait(&child), 0);
	expect_pool_freed(_metadata, before, self->size);

	/* Unmapping a shared page does not free it, and must not be a job too. */
	EXPECT_LE(padata_stat("caller_chunks") - before.caller_chunks +
		  padata_stat("helper_chunks") - before.helper_chunks, self->nr);

	/* Each full batch is a job. A short one at either end may be. */
	jobs = jobs_wanting_help() - jobs;
	EXPECT_GE(jobs, MAX(self->nr / batch, 1));
	EXPECT_LE(jobs, self->nr / batch + 2);
	EXPECT_GT(jobs_of("unmap"), before.unmaps);
	expect_helpers_share(_metadata, before);
	EXPECT_EQ(read_long(POOL), 0);
	expect_zeroed(_metadata, frames, self->size);
}

TEST_F_TIMEOUT(zeroing, private_surplus, TIMEOUT)
{
	exit_with_surplus(_metadata, self, MAP_PRIVATE, GATHER_BATCH);
}

TEST_F_TIMEOUT(zeroing, shared_surplus, TIMEOUT)
{
	exit_with_surplus(_metadata, self, MAP_SHARED, FOLIO_BATCH);
}

TEST_HARNESS_MAIN
