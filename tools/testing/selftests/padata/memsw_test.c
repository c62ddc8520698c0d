// SPDX-License-Identifier: GPL-2.0-only
/*
 * Batches and jobs step aside near cgroup v1's limit on memory and swap together.
 * The memory controller must be mounted as v1, at its usual place.
 */
#include "fork.h"
#include "race.h"

#define ROOT		"/sys/fs/cgroup/memory"

/* So much is in swap that the limit on memory alone stays far away. */
#define SWAPPED		(32 * MIB)

FIXTURE(memsw)
{
	int cpu[CPU_SETSIZE];
	char cgroup[64];
};

static long in_swap(const char *cgroup)
{
	return cg_read_long(cgroup, "memory.memsw.usage_in_bytes") -
	       cg_read_long(cgroup, "memory.usage_in_bytes");
}

FIXTURE_SETUP(memsw)
{
	cpu_set_t cpus;

	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());
	if (usable_cpus(&cpus, self->cpu) < RACE_THREADS || PMD > 2 * MIB)
		SKIP(return, "needs %d CPUs that are not isolated, and 4 KiB pages", RACE_THREADS);
	if (access(ROOT "/memory.memsw.limit_in_bytes", F_OK))
		SKIP(return, "needs the cgroup v1 memory controller in " ROOT);
	if (read_key("SwapFree:", "/proc/meminfo") * 1024 < 2 * SWAPPED)
		SKIP(return, "needs swap");

	snprintf(self->cgroup, sizeof(self->cgroup), ROOT "/" OWN_NAME ".%d", getpid());
	undo_cgroup(self->cgroup);
	must(!cg_create(self->cgroup), self->cgroup);
}

FIXTURE_TEARDOWN(memsw)
{
}

/* Fill the cgroup until only RACE_LIMIT is left. */
static void leave_room(struct __test_metadata *_metadata, FIXTURE_DATA(memsw) * self)
{
	struct child sleeper;
	long limit;

	if (child_start(&sleeper)) {
		char *mem = map_anon(SWAPPED, false);

		run_on(0, cpu_pair(self->cpu[0], self->cpu[0]));
		cgroup_enter(self->cgroup);
		populate(mem, SWAPPED);
		must(!madvise(mem, SWAPPED, MADV_PAGEOUT), "MADV_PAGEOUT");
		child_pause(&sleeper);
		_exit(0);
	}

	/* This also frees what is still in the swap cache, which would make room later. */
	ASSERT_EQ(cg_write(self->cgroup, "memory.force_empty", "1"), 0);
	ASSERT_GT(in_swap(self->cgroup), SWAPPED - MIB);

	limit = cg_read_long(self->cgroup, "memory.memsw.usage_in_bytes") + RACE_LIMIT;
	ASSERT_EQ(cg_write_numeric(self->cgroup, "memory.limit_in_bytes", limit), 0);
	ASSERT_EQ(cg_write_numeric(self->cgroup, "memory.memsw.limit_in_bytes", limit), 0);
}

TEST_F_TIMEOUT(memsw, racing_threads_fit, TIMEOUT)
{
	leave_room(_metadata, self);
	EXPECT_EQ(run_race(self->cgroup, self->cpu), 0);
	EXPECT_EQ(cg_read_long(self->cgroup, "memory.memsw.failcnt"), 0);
}

/* Helpers that met the limit would each have stopped in a chunk of their own. */
TEST_F_TIMEOUT(memsw, only_the_caller_meets_it, TIMEOUT)
{
	size_t size = 2 * large_size(), taken = 0, in_a_row = 0;
	char *mem = map_anon(size, false);
	long limited = vmstat("populate_serial_limit");
	struct child child;
	uint64_t *entries;

	leave_room(_metadata, self);

	/* Without the OOM killer, the call fails and what it has done can be seen. */
	ASSERT_EQ(cg_write(self->cgroup, "memory.oom_control", "1"), 0);
	if (child_start(&child)) {
		cgroup_enter(self->cgroup);
		child_pause(&child);
		must(madvise(mem, size, MADV_POPULATE_WRITE) && errno == ENOMEM, "being refused");
		/* This makes room for the faults of the program itself. */
		must(!madvise(mem, MIB, MADV_DONTNEED), "MADV_DONTNEED");
		child_pause(&child);
		_exit(0);
	}

	child_resume(&child);
	child_await_pause(&child);
	entries = pagemap_of(child.pid, mem + MIB, size - MIB);
	child_kill(&child);
	for (size_t i = 0; i < (size - MIB) / PAGE; i++) {
		taken += !!(entries[i] & PM_PRESENT);
		in_a_row += taken == i + 1;
	}
	free(entries);

	EXPECT_GT(vmstat("populate_serial_limit"), limited);
	EXPECT_GT(taken, RACE_LIMIT / 2 / PAGE);
	EXPECT_EQ(in_a_row, taken);
}

TEST_HARNESS_MAIN
