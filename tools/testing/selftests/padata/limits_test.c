// SPDX-License-Identifier: GPL-2.0-only
/*
 * Near a cgroup's memory limits, batches and jobs step aside. A process is then
 * killed, throttled and reclaimed from as if it had made single faults.
 */
#include <fcntl.h>
#include <sys/param.h>

#include "populate.h"
#include "race.h"

/* What a thread of a job takes between two looks at the limits. */
#define STEP		(2 * MIB)

/* What a CPU charges ahead, and the least that reclaim frees. */
#define CHARGE_BATCH	(64 * PAGE)

FIXTURE(limit)
{
	int cpu[CPU_SETSIZE];
	char *cgroup;
	char *other;
};

FIXTURE_SETUP(limit)
{
	cpu_set_t cpus;

	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());
	if (usable_cpus(&cpus, self->cpu) < TEST_CPUS || PMD > STEP)
		SKIP(return, "needs %d CPUs that are not isolated, and 4 KiB pages", TEST_CPUS);

	self->cgroup = cgroup_create("+memory");
	if (!self->cgroup)
		SKIP(return, "needs the cgroup v2 memory controller");
	self->other = cgroup_create("+memory");

	/* Neither file is there without CONFIG_SWAP. */
	cg_write(self->cgroup, "memory.swap.max", "0");
	cg_write(self->other, "memory.swap.max", "0");

	/* Each CPU and each thread adds to what a limit can be missed by. */
	CPU_ZERO(&cpus);
	for (int i = 0; i < TEST_CPUS; i++)
		CPU_SET(self->cpu[i], &cpus);
	run_on(0, cpus);
}

FIXTURE_TEARDOWN(limit)
{
}

static long usage(const char *cgroup)
{
	return cg_read_long(cgroup, "memory.current");
}

static long count_of(const char *cgroup, const char *key)
{
	return cgroup_key(cgroup, "memory.events", key);
}

static void set_limit(const char *cgroup, const char *control, long bytes)
{
	must(!cg_write_numeric(cgroup, control, bytes), control);
}

static void stop_batching(void)
{
	if (!access(BATCH_PAGES, F_OK))
		write_long(0, BATCH_PAGES);
}

/* For the run that the one before it is compared with. */
static void use_single_faults(void)
{
	stop_batching();
	write_long(1, POPULATE_THREADS);
}

static void take_anon(size_t size)
{
	must(!madvise(map_anon(size, false), size, MADV_POPULATE_WRITE), "MADV_POPULATE_WRITE");
}

static void take_mapped_memfd(size_t size)
{
	char *mem = map_anon(size, false);

	map_file(mem, size, MAP_SHARED, new_memfd(size, 0));
	must(!madvise(mem, size, MADV_POPULATE_WRITE), "MADV_POPULATE_WRITE");
}

static void take_by_fallocate(size_t size)
{
	must(!fallocate(new_memfd(0, 0), 0, 0, size), "fallocate");
}

/* The child prepares, if there is anything to. It takes memory when resumed, and pauses again. */
static void start_taker(struct child *child, const char *cgroup, void (*prepare)(void),
			void (*take)(size_t size), size_t size)
{
	if (!child_start(child))
		return;

	cgroup_enter(cgroup);
	if (prepare)
		prepare();
	child_pause(child);
	take(size);
	child_pause(child);
	_exit(0);
}

static bool has_been_helped(const char *cgroup)
{
	return cgroup_key(cgroup, "cpu.stat.helpers", "helper_usec ");
}

TEST_F_TIMEOUT(limit, racing_threads_fit, TIMEOUT)
{
	set_limit(self->cgroup, "memory.max", RACE_LIMIT);
	EXPECT_EQ(run_race(self->cgroup, self->cpu), 0);
	EXPECT_EQ(count_of(self->cgroup, "oom_kill "), 0);
	EXPECT_EQ(count_of(self->cgroup, "max "), 0);
}

static void expect_throttled_after_a_move(struct __test_metadata *_metadata,
					  FIXTURE_DATA(limit) * self, void (*take)(size_t size))
{
	long high = 8 * MIB, allowed = high + (TEST_CPUS + 1) * STEP, before, taken;
	struct child child;

	set_limit(self->other, "memory.high", high);
	start_taker(&child, self->cgroup, NULL, take, endless_size());
	child_resume(&child);
	ASSERT_TRUE(eventually(has_been_helped(self->cgroup)));
	ASSERT_EQ(cg_enter(self->other, child.pid), 0);
	before = usage(self->cgroup);
	ASSERT_LT(before, endless_size() - 2 * allowed);

	/* The caller soon sleeps for seconds at a time. A helper that went on would not. */
	EXPECT_TRUE(eventually(count_of(self->other, "high ")));
	sleep(1);
	ASSERT_EQ(waitpid(child.pid, NULL, WNOHANG), 0);

	/* A fallocate() whose job stops gives back the chunks above that point. */
	taken = MAX(usage(self->cgroup) - before, 0) + usage(self->other);
	child_kill(&child);

	TH_LOG("%ld KiB were taken after the move", taken / 1024);
	EXPECT_LE(taken, allowed);
}

TEST_F_TIMEOUT(limit, moved_while_populating, TIMEOUT)
{
	expect_throttled_after_a_move(_metadata, self, take_anon);
}

TEST_F_TIMEOUT(limit, moved_during_fallocate, TIMEOUT)
{
	expect_throttled_after_a_move(_metadata, self, take_by_fallocate);
}

/* How far a process gets over memory.high in the time of four of the longest penalties. */
static long excess_over_high(const char *cgroup)
{
	long high = 8 * MIB, excess;
	struct child child;

	set_limit(cgroup, "memory.high", high);
	start_taker(&child, cgroup, NULL, take_anon, 8 * high);
	child_resume(&child);
	must(eventually(count_of(cgroup, "high ")), "waiting for memory.high");
	sleep(8);
	excess = usage(cgroup) - high;
	child_kill(&child);
	return excess;
}

TEST_F_TIMEOUT(limit, high_throttles_as_hard, TIMEOUT)
{
	long excess = excess_over_high(self->cgroup), single;

	use_single_faults();
	single = excess_over_high(self->other);
	TH_LOG("%ld KiB over the limit, and %ld with single faults", excess / 1024, single / 1024);
	EXPECT_LE(excess, single + STEP / 2);
}

/**
 * struct reclaim - what it took to make room
 * @events: How often the cgroup met memory.max.
 * @unused: How far below that it was in the end.
 * @swap: What it had in swap.
 */
struct reclaim {
	long events;
	long unused;
	long swap;
};

/* The child from start_taker() takes its memory, with only @room left under memory.max. */
static struct reclaim take_with_room(struct child *child, const char *cgroup, long room)
{
	struct reclaim reclaim;

	set_limit(cgroup, "memory.max", usage(cgroup) + room);
	child_resume(child);
	child_await_pause(child);
	reclaim = (struct reclaim) {
		.events = count_of(cgroup, "max "),
		.unused = cg_read_long(cgroup, "memory.max") - usage(cgroup),
		.swap = cg_read_long(cgroup, "memory.swap.current"),
	};
	child_kill(child);
	return reclaim;
}

/* The same twice, the second time with single faults. */
static void compare_reclaim(FIXTURE_DATA(limit) * self, void (*prepare)(void), size_t size,
			    long room, struct reclaim *ours, struct reclaim *single)
{
	struct child children[2];

	start_taker(children, self->cgroup, prepare, take_anon, size);
	start_taker(children + 1, self->other, prepare, take_anon, size);
	settle();
	*ours = take_with_room(children, self->cgroup, room);
	use_single_faults();
	*single = take_with_room(children + 1, self->other, room);
}

#define OLD_SIZE	(24 * MIB)

static void have_anon(void)
{
	fill(map_anon(OLD_SIZE, false), OLD_SIZE);
}

static void have_lazily_freed(void)
{
	char *mem = map_anon(OLD_SIZE, false);

	populate(mem, OLD_SIZE);
	must(!madvise(mem, OLD_SIZE, MADV_FREE), "MADV_FREE");
}

/* Of a hole in a file in the current directory. */
static void have_page_cache(void)
{
	int fd = create_file("padata_cache", OLD_SIZE);
	char byte;

	must(!unlink("padata_cache"), "unlink");
	/* Readahead would make large folios, which are evicted whole. */
	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	for (size_t at = 0; at < OLD_SIZE; at += 32 * PAGE)
		must(!readahead(fd, at, 32 * PAGE) && pread(fd, &byte, 1, at) == 1, "reading");
}

TEST_F_TIMEOUT(limit, swaps_out_no_more, TIMEOUT)
{
	struct reclaim ours, single;

	if (read_key("SwapFree:", "/proc/meminfo") * 1024 < 2 * OLD_SIZE)
		SKIP(return, "needs swap");

	ASSERT_EQ(cg_write(self->cgroup, "memory.swap.max", "max"), 0);
	ASSERT_EQ(cg_write(self->other, "memory.swap.max", "max"), 0);

	/* The room ends a few pages before the last batch would. */
	compare_reclaim(self, have_anon, 4 * STEP, 4 * STEP - 2 * CHARGE_BATCH, &ours, &single);
	TH_LOG("%ld pages were swapped out, and %ld with single faults", ours.swap / PAGE,
	       single.swap / PAGE);
	EXPECT_GT(single.swap, 0);
	EXPECT_LE(ours.swap, single.swap + 2 * CHARGE_BATCH);
}

static void expect_same_eviction(struct __test_metadata *_metadata, FIXTURE_DATA(limit) * self,
				 void (*prepare)(void))
{
	struct reclaim ours, single;

	compare_reclaim(self, prepare, OLD_SIZE, OLD_SIZE * 2 / 3, &ours, &single);
	TH_LOG("%ld max events and %ld KiB unused, and %ld and %ld with single faults",
	       ours.events, ours.unused / 1024, single.events, single.unused / 1024);
	EXPECT_GT(single.events, 0);
	EXPECT_GE(2 * ours.events, single.events);
	EXPECT_LE(ours.unused, single.unused + (long)STEP);
}

TEST_F_TIMEOUT(limit, max_events_beside_lazily_freed_pages, TIMEOUT)
{
	expect_same_eviction(_metadata, self, have_lazily_freed);
}

TEST_F_TIMEOUT(limit, max_events_beside_page_cache, TIMEOUT)
{
	if (!getenv("PADATA_TEST_EXT4"))
		SKIP(return, "needs a device in PADATA_TEST_EXT4");

	enter_mount(getenv("PADATA_TEST_EXT4"), "ext4", NULL);
	expect_same_eviction(_metadata, self, have_page_cache);
	leave_mount();
}

static bool stands_still(const char *cgroup)
{
	long before = usage(cgroup);

	usleep(10000);
	return usage(cgroup) == before;
}

/*
 * Killing the caller frees nothing of a memfd until its helpers have left. One that
 * called the OOM killer until it had its page would have everybody killed.
 */
static void expect_only_the_caller_killed(struct __test_metadata *_metadata,
					  FIXTURE_DATA(limit) * self, const char *cgroup)
{
	struct child bystander, child, hogs[TEST_CPUS - 1];
	cpu_set_t cpus;

	if (child_start(&bystander)) {
		cgroup_enter(cgroup);
		child_pause(&bystander);
		_exit(0);
	}

	CPU_ZERO(&cpus);
	for (int i = 0; i < ARRAY_SIZE(hogs); i++) {
		start_hog(hogs + i, self->cpu[i], NULL, SCHED_FIFO);
		CPU_SET(self->cpu[i], &cpus);
	}
	start_taker(&child, cgroup, NULL, take_mapped_memfd, endless_size());
	run_on(child.pid, cpus);
	run_on(0, cpu_pair(self->cpu[TEST_CPUS - 1], self->cpu[TEST_CPUS - 1]));
	child_resume(&child);
	ASSERT_TRUE(eventually(has_been_helped(cgroup)));

	/* Hold the job in mid-step. A write of less than the usage would itself kill them all. */
	for (int i = 0; i < ARRAY_SIZE(hogs); i++)
		child_resume(hogs + i);
	ASSERT_TRUE(eventually(stands_still(cgroup)));
	set_limit(cgroup, "memory.max", usage(cgroup) + CHARGE_BATCH);
	for (int i = 0; i < ARRAY_SIZE(hogs); i++)
		child_kill(hogs + i);

	EXPECT_EQ(child_wait(&child), SIGKILL);
	ASSERT_EQ(waitpid(bystander.pid, NULL, WNOHANG), 0);
	EXPECT_EQ(count_of(cgroup, "oom_kill "), 1);
	child_kill(&bystander);

	/* No helper has run out of memory beside the caller. */
	EXPECT_EQ(count_of(cgroup, "oom "), 1);
}

TEST_F_TIMEOUT(limit, lowering_max_kills_no_bystander, TIMEOUT)
{
	expect_only_the_caller_killed(_metadata, self, self->cgroup);

	/* Now a helper has a charge ahead of it wherever in its step it is held. */
	stop_batching();
	expect_only_the_caller_killed(_metadata, self, self->other);
}

TEST_HARNESS_MAIN
