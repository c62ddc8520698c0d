// SPDX-License-Identifier: GPL-2.0-only
/*
 * munmap() and exit of large anonymous memory use helpers, give all of it back
 * before they return, and leave everything else alone.
 */
#include <signal.h>

#include "kselftest_harness.h"
#include "util.h"

/* What the rest of an idle system and the per-CPU batches may be holding. */
#define SLACK_PAGES(pages)	(512 + (pages) / 100)

struct snapshot {
	long free_pages;
	long parallel;
	long caller_chunks;
	long helper_chunks;
};

static struct snapshot snapshot(void)
{
	/* Unlike settle(), this does not flush anything that is yet to be freed. */
	write_text("1", "/proc/sys/vm/stat_refresh");
	return (struct snapshot) {
		.free_pages = free_pages(),
		.parallel = vmstat("unmap_parallel"),
		.caller_chunks = padata_stat("caller_chunks"),
		.helper_chunks = padata_stat("helper_chunks"),
	};
}

static void expect_freed_in_parallel(struct __test_metadata *_metadata,
				     struct snapshot before, size_t size)
{
	struct snapshot after = snapshot();
	long by_helpers = after.helper_chunks - before.helper_chunks;
	long by_caller = after.caller_chunks - before.caller_chunks;
	long pages = size / PAGE;

	EXPECT_GE(after.free_pages - before.free_pages, pages - SLACK_PAGES(pages));
	EXPECT_EQ(after.parallel - before.parallel, 1);
	EXPECT_GE(4 * by_helpers, by_helpers + by_caller);
}

FIXTURE(large)
{
	size_t size;
};

FIXTURE_VARIANT(large)
{
	bool huge;
	bool locked;
	size_t vma_size;
};

FIXTURE_VARIANT_ADD(large, small_pages) {};

FIXTURE_VARIANT_ADD(large, thp) { .huge = true };

FIXTURE_VARIANT_ADD(large, many_locked_vmas) { .locked = true, .vma_size = MIB / 4 };

FIXTURE_SETUP(large)
{
	if (cannot_run())
		SKIP(return, "%s", cannot_run());
	if (variant->huge && !thp_available())
		SKIP(return, "needs transparent huge pages");

	self->size = large_size() * (variant->huge ? 4 : 1);
}

FIXTURE_TEARDOWN(large)
{
}

static char *map_large(const FIXTURE_VARIANT(large) *variant, size_t size)
{
	char *mem = map_anon(size, variant->huge);
	long thps = vmstat("thp_fault_alloc");

	fill(mem, size);
	if (variant->huge)
		must(vmstat("thp_fault_alloc") > thps, "getting huge pages");

	/* Every other piece differs, so each is a VMA. */
	for (size_t at = 0; variant->locked && at < size; at += 2 * variant->vma_size)
		must(!mlock(mem + at, variant->vma_size), "mlock");

	return mem;
}

TEST_F_TIMEOUT(large, munmap_spares_neighbours, TIMEOUT)
{
	/* The edges are inside page tables, and inside huge pages. */
	size_t head = 3 * PAGE, tail = 3 * MIB + PAGE, hole = self->size - head - tail;
	char *mem = map_large(variant, self->size);
	struct snapshot before = snapshot();
	unsigned char resident;

	ASSERT_EQ(munmap(mem + head, hole), 0);
	/* A huge page that is still partly mapped is not free yet. */
	expect_freed_in_parallel(_metadata, before, hole - (variant->huge ? 4 * MIB : 0));

	EXPECT_EQ(mincore(mem + head, PAGE, &resident), -1);
	EXPECT_TRUE(is_filled(mem, head));
	EXPECT_TRUE(is_filled(mem + head + hole, tail));
}

TEST_F_TIMEOUT(large, exit, TIMEOUT)
{
	struct snapshot before;
	struct child child;

	if (child_start(&child)) {
		map_large(variant, self->size);
		child_pause(&child);
		_exit(0);
	}

	before = snapshot();
	child_resume(&child);
	ASSERT_EQ(child_wait(&child), 0);
	expect_freed_in_parallel(_metadata, before, self->size);
}

TEST_F_TIMEOUT(large, sigkill, TIMEOUT)
{
	struct snapshot before;
	struct child child;

	if (child_start(&child)) {
		map_large(variant, self->size);
		child_pause(&child);
		_exit(0);
	}

	before = snapshot();
	ASSERT_EQ(kill(child.pid, SIGKILL), 0);
	ASSERT_EQ(child_wait(&child), SIGKILL);
	expect_freed_in_parallel(_metadata, before, self->size);
}

TEST_F_TIMEOUT(large, forked_child_keeps_its_data, TIMEOUT)
{
	char *mem = map_large(variant, self->size);
	long parallel = vmstat("unmap_parallel");
	struct child child;

	if (child_start(&child)) {
		child_pause(&child);
		_exit(!is_filled(mem, self->size));
	}

	ASSERT_EQ(munmap(mem, self->size), 0);
	EXPECT_EQ(vmstat("unmap_parallel"), parallel + 1);

	/* Had its pages been freed, this would reuse them. */
	populate(map_anon(8 * MIB, variant->huge), 8 * MIB);
	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
}

FIXTURE(policy)
{
	long threads;
	long helpers;
};

FIXTURE_SETUP(policy)
{
	if (cannot_run())
		SKIP(return, "%s", cannot_run());

	self->threads = read_long(UNMAP_THREADS);
	self->helpers = read_long(MAX_HELPERS);
}

FIXTURE_TEARDOWN_PARENT(policy)
{
	write_long(self->threads, UNMAP_THREADS);
	write_long(self->helpers, MAX_HELPERS);
}

/* Unmap, expecting no job to have helpers, and return the rise of a counter. */
static long unmap_serially(struct __test_metadata *_metadata, char *mem, size_t size,
			   const char *counter)
{
	long chunks = padata_stat("caller_chunks") + padata_stat("helper_chunks");
	long count = vmstat(counter);

	EXPECT_EQ(munmap(mem, size), 0);
	EXPECT_EQ(padata_stat("caller_chunks") + padata_stat("helper_chunks"), chunks);
	return vmstat(counter) - count;
}

TEST_F_TIMEOUT(policy, small_and_sparse_stay_serial, TIMEOUT)
{
	size_t sparse_size = 4 * large_size(), small_size = MIB;
	char *sparse = map_anon(sparse_size, false), *small = map_anon(small_size, false);

	/* The process is large, so only the ranges can be the reason. */
	populate(map_anon(large_size(), false), large_size());
	populate(small, small_size);
	for (size_t at = 0; at < sparse_size; at += MIB)
		sparse[at] = 1;

	EXPECT_EQ(unmap_serially(_metadata, small, small_size, "unmap_parallel"), 0);
	EXPECT_EQ(unmap_serially(_metadata, sparse, sparse_size, "unmap_serial_sparse"), 1);
}

TEST_F_TIMEOUT(policy, holes_are_not_chunks, TIMEOUT)
{
	size_t size = 1024 * 1024 * MIB, half = large_size() / 2;
	char *mem = map_anon(size, false);
	struct snapshot before;

	populate(mem, half);
	populate(mem + size - half, half);

	before = snapshot();
	ASSERT_EQ(munmap(mem, size), 0);
	expect_freed_in_parallel(_metadata, before, 2 * half);
	EXPECT_LE(padata_stat("helper_chunks") - before.helper_chunks, large_size() / MIB);
}

TEST_F_TIMEOUT(policy, sysctls_turn_it_off, TIMEOUT)
{
	size_t half = large_size() / 2;
	char *mem = map_anon(2 * half, false);

	populate(mem, 2 * half);

	write_long(1, UNMAP_THREADS);
	EXPECT_EQ(unmap_serially(_metadata, mem, half, "unmap_serial_off"), 1);

	write_long(0, UNMAP_THREADS);
	write_long(0, MAX_HELPERS);
	EXPECT_EQ(unmap_serially(_metadata, mem + half, half, "unmap_serial_alone"), 1);
}

TEST_F(policy, sysctls_check_their_values)
{
	static const char * const files[] = { UNMAP_THREADS, MAX_HELPERS };
	static const char * const nonsense[] = { "-1", "two", "1.5", "2 3", "\n" };

	for (int i = 0; i < ARRAY_SIZE(files); i++) {
		EXPECT_EQ(try_write(" 02\r\n", files[i]), 0);
		for (int j = 0; j < ARRAY_SIZE(nonsense); j++)
			EXPECT_EQ(try_write(nonsense[j], files[i]), EINVAL);
		EXPECT_EQ(read_long("%s", files[i]), 2);

		EXPECT_EQ(try_write("99999999999999999999999", files[i]), 0);
		EXPECT_EQ(read_long("%s", files[i]), sysconf(_SC_NPROCESSORS_CONF));
	}
}

TEST_HARNESS_MAIN
