// SPDX-License-Identifier: GPL-2.0-only
/*
 * munmap(), exit and the like use helpers for large anonymous memory, give all of
 * it back before they return, and leave everything else alone.
 */
#include <limits.h>
#include <pthread.h>
#include <signal.h>

#include "expect.h"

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

FIXTURE_VARIANT_ADD(large, many_vmas) { .vma_size = MIB / 4 };

FIXTURE_VARIANT_ADD(large, locked) { .locked = true };

/*
 * Huge pages push earlier small ones off a CPU's free lists. That can take one
 * chunk as long as most of the job, and leave its thread time for few others.
 */
static void shorten_cpu_lists(void)
{
	const char *knob = "/proc/sys/vm/percpu_pagelist_high_fraction";
	long fraction = read_long(knob);

	/* While a list is over its limit, each round takes an eighth off. */
	write_long(INT_MAX, knob);
	for (int i = 0; i < 40; i++)
		settle();
	write_long(fraction, knob);
}

FIXTURE_SETUP(large)
{
	if (cannot_run())
		SKIP(return, "%s", cannot_run());
	if (variant->huge && !thp_available())
		SKIP(return, "needs transparent huge pages");

	/* Huge pages go so fast that it takes more to outlast the start of a helper. */
	self->size = large_size() * (variant->huge ? 8 : 1);
	if (variant->huge)
		shorten_cpu_lists();
}

FIXTURE_TEARDOWN(large)
{
}

static long huge_kib(void)
{
	return read_key("AnonHugePages:", "/proc/self/smaps_rollup");
}

static char *map_large(const FIXTURE_VARIANT(large) * variant, size_t size)
{
	long huge_before = variant->huge ? huge_kib() : 0;
	char *mem = map_anon(size, variant->huge);

	fill(mem, size);
	if (variant->huge)
		must(huge_kib() > huge_before, "getting huge pages");

	if (variant->locked)
		must(!mlock(mem, size), "mlock");

	/* Every other piece differs, so each is a VMA. */
	for (size_t at = 0; variant->vma_size && at < size; at += 2 * variant->vma_size)
		must(!mprotect(mem + at, variant->vma_size, PROT_READ), "mprotect");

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

TEST_F_TIMEOUT(large, sigkill_with_threads, TIMEOUT)
{
	struct snapshot before;
	struct child child;
	pthread_t thread;

	if (child_start(&child)) {
		map_large(variant, self->size);
		for (int i = 0; i < 3; i++)
			must(!pthread_create(&thread, NULL, sleep_forever, NULL), "pthread_create");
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
	long parallel = jobs_of("unmap");
	struct child child;

	if (child_start(&child)) {
		child_pause(&child);
		_exit(!is_filled(mem, self->size));
	}

	ASSERT_EQ(munmap(mem, self->size), 0);
	/* Helpers share the freeing of huge pages, and these are not freed. */
	EXPECT_EQ(jobs_of("unmap"), parallel + !variant->huge);

	/* Had its pages been freed, this would reuse them. */
	populate(map_anon(8 * MIB, variant->huge), 8 * MIB);
	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
}

FIXTURE(plain)
{
	size_t size;
	char *mem;
};

FIXTURE_SETUP(plain)
{
	if (cannot_run())
		SKIP(return, "%s", cannot_run());

	self->size = large_size();
	self->mem = map_anon(self->size, false);
}

FIXTURE_TEARDOWN(plain)
{
}

TEST_F_TIMEOUT(plain, exec_with_threads, TIMEOUT)
{
	struct snapshot before;
	struct child child;
	pthread_t thread;

	if (child_start(&child)) {
		populate(self->mem, self->size);
		must(!pthread_create(&thread, NULL, sleep_forever, NULL), "pthread_create");
		child_pause(&child);
		execlp("true", "true", NULL);
		_exit(1);
	}

	before = snapshot();
	child_resume(&child);
	ASSERT_EQ(child_wait(&child), 0);
	expect_freed_in_parallel(_metadata, before, self->size);
}

TEST_F_TIMEOUT(plain, dontneed, TIMEOUT)
{
	size_t head = 3 * PAGE, tail = MIB + PAGE, hole = self->size - head - tail;
	struct snapshot before;
	long tables;

	fill(self->mem, self->size);
	tables = read_key("VmPTE:", "/proc/self/status");
	before = snapshot();
	ASSERT_EQ(madvise(self->mem + head, hole, MADV_DONTNEED), 0);
	expect_freed_in_parallel(_metadata, before, hole);

	EXPECT_LT(read_key("VmPTE:", "/proc/self/status"), tables);
	EXPECT_TRUE(is_filled(self->mem, head));
	EXPECT_TRUE(is_zero(self->mem + head, hole));
	EXPECT_TRUE(is_filled(self->mem + head + hole, tail));
}

TEST_F_TIMEOUT(plain, half_swapped_out, TIMEOUT)
{
	long swap_kib = read_key("SwapFree:", "/proc/meminfo");
	char *kept = self->mem + self->size - MIB;
	struct snapshot before;

	if (swap_kib < self->size / 1024)
		SKIP(return, "needs swap");

	fill(self->mem, self->size);
	settle();
	for (size_t at = MIB / 2; at < self->size; at += MIB)
		ASSERT_EQ(madvise(self->mem + at, MIB / 2, MADV_PAGEOUT), 0);
	ASSERT_GT(read_key("VmSwap:", "/proc/self/status"), self->size / 1024 / 3);

	before = snapshot();
	ASSERT_EQ(munmap(self->mem, kept - self->mem), 0);
	expect_helped(_metadata, before, 1);
	EXPECT_TRUE(is_filled(kept, MIB));
	if (is_steady())
		EXPECT_GE(read_key("SwapFree:", "/proc/meminfo"), swap_kib - MIB / 1024);
}

FIXTURE(policy)
{
};

FIXTURE_SETUP(policy)
{
	if (cannot_run())
		SKIP(return, "%s", cannot_run());
}

FIXTURE_TEARDOWN(policy)
{
}

/* Unmap, expecting no job to have helpers, and a counter to rise by @nr. */
static void unmap_serially(struct __test_metadata *_metadata, char *mem, size_t size,
			   const char *counter, int nr)
{
	struct snapshot before = snapshot();
	long count = vmstat(counter);

	EXPECT_EQ(munmap(mem, size), 0);
	expect_serial(_metadata, before);
	expect_counted(_metadata, counter, count, nr);
}

TEST_F_TIMEOUT(policy, small_and_sparse_stay_serial, TIMEOUT)
{
	size_t sparse_size = 1024 * 1024 * MIB, small_size = MIB;
	char *sparse = map_anon(sparse_size, false), *small = map_anon(small_size, false);

	/* The process is large, so only the ranges can be the reason. */
	populate(map_anon(large_size(), false), large_size());
	populate(small, small_size);
	for (size_t at = 0; at < 4 * large_size(); at += MIB)
		sparse[at] = 1;

	unmap_serially(_metadata, small, small_size, "unmap_parallel", 0);
	unmap_serially(_metadata, sparse, sparse_size, "unmap_serial_sparse", 1);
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
	unmap_serially(_metadata, mem, half, "unmap_serial_off", 1);

	write_long(0, UNMAP_THREADS);
	write_long(0, MAX_HELPERS);
	unmap_serially(_metadata, mem + half, half, "unmap_serial_alone", 1);
}

TEST_F(policy, sysctls_check_their_values)
{
	static const char * const files[] = { UNMAP_THREADS, MAX_HELPERS };
	static char * const nonsense[] = { "-1", "two", "1.5", "2 3", "\n" };

	for (int i = 0; i < ARRAY_SIZE(files); i++) {
		write_string(" 02\r\n", files[i]);
		for (int j = 0; j < ARRAY_SIZE(nonsense); j++)
			EXPECT_EQ(write_text(files[i], nonsense[j], strlen(nonsense[j])), -EINVAL);
		EXPECT_EQ(read_long(files[i]), 2);

		write_string("99999999999999999999999", files[i]);
		EXPECT_EQ(read_long(files[i]), sysconf(_SC_NPROCESSORS_CONF));
	}
}

TEST_HARNESS_MAIN
