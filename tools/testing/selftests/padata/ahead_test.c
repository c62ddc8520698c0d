// SPDX-License-Identifier: GPL-2.0-only
/*
 * A write fault may fill, copy or reuse more pages than its own. A program must gain
 * from that, and lose no data, no memory and no fault that it counts on.
 */
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "cpus.h"
#include "pinners.h"
#include "populate.h"
#include "uffd.h"

#define REUSE_AROUND	"/proc/sys/vm/reuse_around"

#define NR_PAGES	8192L
#define SIZE		(NR_PAGES * PAGE)

/* Long enough to get pages ahead, unless those might belong on another node. */
#define SHORT_RUN	300
/* Long enough even then. */
#define LONG_RUN	1200

#define PM_SOFT_DIRTY	0x0080000000000000ULL
#define PM_EXCLUSIVE	0x0100000000000000ULL

static long faults(void)
{
	struct rusage usage;

	must(!getrusage(RUSAGE_THREAD, &usage), "getrusage");
	return usage.ru_minflt;
}

/* Mark @nr pages from @first on, @step apart. Returns the faults that this took. */
static long sweep(char *mem, long first, long nr, long step)
{
	long before = faults();

	for (long i = 0; i < nr; i++)
		mark(mem + (first + i * step) * PAGE, PAGE);
	return faults() - before;
}

/* An odd step visits every page once, and never a neighbour next. */
static long scatter(char *mem)
{
	long before = faults();

	for (long i = 0; i < NR_PAGES; i++)
		mark(mem + i * 2731 % NR_PAGES * PAGE, PAGE);
	return faults() - before;
}

static long pages_in(char *mem)
{
	return resident(mem, SIZE) / PAGE;
}

static long pages_with(char *mem, uint64_t bit)
{
	uint64_t *entries = pagemap_of(getpid(), mem, SIZE);
	long nr = 0;

	for (long i = 0; i < NR_PAGES; i++)
		nr += !!(entries[i] & bit);
	free(entries);
	return nr;
}

/* Write pages in order until @extra more are present than that. Returns how many it wrote. */
static long sweep_until_ahead(char *mem, long first, long extra)
{
	long nr = LONG_RUN;

	sweep(mem, first, nr, 1);
	while (nr < 2 * LONG_RUN && !resident(mem + (first + nr + extra - 1) * PAGE, PAGE))
		sweep(mem, first + nr++, 1, 1);
	must(nr < 2 * LONG_RUN, "nothing was filled ahead");
	return nr;
}

static char *map_unadvised(void)
{
	char *mem = map_anon(SIZE, false);

	map_file(mem, SIZE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	return mem;
}

static int register_uffd(char *mem, size_t size, uint64_t mode, uint64_t features)
{
	int fd = uffd_open(mem, size, mode, features, 0);

	must(fd >= 0, "userfaultfd");
	return fd;
}

/* A streak is lost when its thread moves, and huge pages would leave nothing to do. */
static const char *prepare(void)
{
	if (cannot_run_serially())
		return cannot_run_serially();
	if (access(FAULT_AHEAD, F_OK) || access(REUSE_AROUND, F_OK))
		return "needs CONFIG_BATCHED_FAULT_AHEAD and CONFIG_BATCHED_REUSE";
	if (!read_long(FAULT_AHEAD) || !read_long(REUSE_AROUND))
		return "it is turned off by a sysctl";

	if (thp_available())
		write_string("madvise", "/sys/kernel/mm/transparent_hugepage/enabled");
	run_on(0, cpu_pair(sched_getcpu(), sched_getcpu()));
	return NULL;
}

enum kind { ANON, MEMFD, SYSV };

FIXTURE(ahead)
{
	char *mem;
};

FIXTURE_VARIANT(ahead)
{
	enum kind kind;
};

FIXTURE_VARIANT_ADD(ahead, anon) { ANON };
FIXTURE_VARIANT_ADD(ahead, memfd) { MEMFD };
FIXTURE_VARIANT_ADD(ahead, sysv) { SYSV };

FIXTURE_SETUP(ahead)
{
	const char *reason = prepare();

	if (reason)
		SKIP(return, "%s", reason);

	self->mem = map_unadvised();
	if (variant->kind == MEMFD) {
		map_file(self->mem, SIZE, MAP_SHARED, new_memfd(SIZE, 0));
	} else if (variant->kind == SYSV) {
		int id = shmget(IPC_PRIVATE, SIZE, 0600);
		void *at = shmat(id, self->mem, SHM_REMAP);

		must(!shmctl(id, IPC_RMID, NULL) && at == self->mem, "shmat");
	}
}

FIXTURE_TEARDOWN(ahead)
{
}

TEST_F_TIMEOUT(ahead, upwards_and_downwards, TIMEOUT)
{
	EXPECT_LT(sweep(self->mem, NR_PAGES / 2, NR_PAGES / 2, 1), NR_PAGES / 4);
	EXPECT_LT(sweep(self->mem, NR_PAGES / 2 - 1, NR_PAGES / 2, -1), NR_PAGES / 4);
	EXPECT_TRUE(is_filled(self->mem, SIZE));

	for (long i = 0; i < NR_PAGES; i += 7)
		ASSERT_TRUE(is_zero(self->mem + i * PAGE + PAGE / 2, PAGE));
}

/* Once a streak has stopped, touching only what would fault gets no more. */
TEST_F_TIMEOUT(ahead, unwritten_pages_earn_nothing, TIMEOUT)
{
	long page = sweep_until_ahead(self->mem, 0, 4), written = page;

	for (int i = 0; i < 100; i++, written++) {
		while (resident(self->mem + page * PAGE, PAGE))
			page++;
		sweep(self->mem, page, 1, 1);
	}
	EXPECT_LE(pages_in(self->mem), written + written / 16);
}

TEST_F_TIMEOUT(ahead, unused_pages_are_taken_back, TIMEOUT)
{
	long nr = sweep_until_ahead(self->mem, 0, 4);
	char *next = self->mem + nr * PAGE;

	/* Writing a zero is a use too. */
	next[0] = 0;
	next[PAGE + 9] = 1;

	EXPECT_TRUE(eventually(pages_in(self->mem) == nr + 2));
	EXPECT_EQ(resident(next, 2 * PAGE), 2 * PAGE);
	EXPECT_TRUE(is_filled(self->mem, nr * PAGE));
	EXPECT_EQ(next[PAGE + 9], 1);
}

/* Programs read their memory before they write-protect it, as that skips empty entries. */
TEST_F_TIMEOUT(ahead, pages_that_were_read_stay_mapped, TIMEOUT)
{
	long nr = sweep_until_ahead(self->mem, 0, 4);
	char *next = self->mem + nr * PAGE;

	EXPECT_TRUE(is_zero(next, PAGE));
	ASSERT_EQ(madvise(next + PAGE, PAGE, MADV_POPULATE_READ), 0);

	EXPECT_TRUE(eventually(pages_in(self->mem) <= nr + 2));
	EXPECT_EQ(resident(next, 2 * PAGE), 2 * PAGE);

	/* Reading anonymous memory costs no page. */
	if (variant->kind == ANON)
		EXPECT_LE(pages_with(self->mem, PM_EXCLUSIVE), nr + 1);
}

/* A device may write to a page without the pinner saying so. */
TEST_F_TIMEOUT(ahead, pinned_pages_stay, TIMEOUT)
{
	long nr;

	if (!io_uring_pinner.open())
		SKIP(return, "needs %s", io_uring_pinner.needs);

	nr = sweep_until_ahead(self->mem, 0, 4);
	ASSERT_TRUE(io_uring_pinner.pin(self->mem + nr * PAGE, 2 * PAGE));
	ASSERT_TRUE(io_uring_pinner.unpin());

	EXPECT_TRUE(eventually(pages_in(self->mem) <= nr + 2));
	EXPECT_EQ(resident(self->mem + nr * PAGE, 2 * PAGE), 2 * PAGE);
}

/* The process takes pages until it meets its limit, where only the unused ones can make room. */
TEST_F_TIMEOUT(ahead, unused_pages_kill_nobody, TIMEOUT)
{
	char *cgroup = cgroup_create("+memory"), *more = map_anon(SIZE, false);
	struct child child;

	if (!cgroup)
		SKIP(return, "needs the cgroup v2 memory controller");
	cg_write(cgroup, "memory.swap.max", "0");

	if (child_start(&child)) {
		char *unused;
		long usage;

		cgroup_enter(cgroup);
		populate(more, PAGE);
		child_pause(&child);

		unused = self->mem + sweep_until_ahead(self->mem, 0, 4) * PAGE;
		usage = cg_read_long(cgroup, "memory.current");
		must(!cg_write_numeric(cgroup, "memory.max", usage), "memory.max");
		while (resident(unused + 3 * PAGE, PAGE))
			populate(more += PAGE, PAGE);
		_exit(0);
	}

	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
	EXPECT_GT(cgroup_key(cgroup, "memory.events", "max "), 0);
	EXPECT_EQ(cgroup_key(cgroup, "memory.events", "oom "), 0);
}

FIXTURE(writes)
{
	char *mem;
};

FIXTURE_SETUP(writes)
{
	const char *reason = prepare();

	if (reason)
		SKIP(return, "%s", reason);
	self->mem = map_unadvised();
}

FIXTURE_TEARDOWN(writes)
{
}

TEST_F_TIMEOUT(writes, by_a_system_call, TIMEOUT)
{
	int fd = open("/dev/zero", O_RDONLY);
	long before = faults();

	ASSERT_EQ(read(fd, self->mem, SIZE / 4), SIZE / 4);
	EXPECT_LT(faults() - before, NR_PAGES / 4 / 3);
}

TEST_F_TIMEOUT(writes, to_several_places_in_turn, TIMEOUT)
{
	long nr = 0;

	for (long i = 0; i < NR_PAGES / 4; i++)
		nr += sweep(self->mem, i, 3, NR_PAGES / 4 + 1);
	EXPECT_LT(nr, 3 * NR_PAGES / 4 / 3);
}

/* As a heap is used: a page is skipped now and then, and a copy writes its end first. */
TEST_F_TIMEOUT(writes, almost_in_order, TIMEOUT)
{
	long nr = 0, written = 0;

	for (long i = 0; i + 50 <= NR_PAGES / 2; i += 50, written += 49)
		nr += sweep(self->mem, i, 2, 48) + sweep(self->mem, i + 1, 47, 1);
	EXPECT_LT(nr, written / 3);
	EXPECT_TRUE(eventually(pages_in(self->mem) == written));
}

/* These gaps are short enough for a streak to go on, and too many for it to earn much. */
TEST_F_TIMEOUT(writes, with_many_gaps_waste_little, TIMEOUT)
{
	long written = LONG_RUN;

	sweep(self->mem, 0, LONG_RUN, 1);
	for (long i = LONG_RUN + 4; i < 3 * LONG_RUN; i += 16, written += 12)
		sweep(self->mem, i, 12, 1);
	EXPECT_LE(pages_in(self->mem), written + LONG_RUN / 16);
}

TEST_F_TIMEOUT(writes, in_short_runs_or_strides_get_nothing, TIMEOUT)
{
	for (long i = 0; i < 8; i++)
		sweep(self->mem, 128 * i + (i % 2 ? 0 : 63), 63, i % 2 ? 1 : -1);
	sweep(self->mem, 1024, 512, 2);
	sweep(self->mem, 4096, 256, -3);
	EXPECT_EQ(pages_in(self->mem), 8 * 63 + 512 + 256);
}

TEST_F_TIMEOUT(writes, waste_a_sixteenth_at_most, TIMEOUT)
{
	for (long nr = 64; nr < LONG_RUN; nr += nr / 2 + 1) {
		sweep(self->mem, NR_PAGES / 2 + 5, nr, 1);
		EXPECT_LE(pages_in(self->mem), nr + nr / 16);
		sweep(self->mem, NR_PAGES / 2 + 4, nr, -1);
		EXPECT_LE(pages_in(self->mem), 2 * (nr + nr / 16));
		ASSERT_EQ(madvise(self->mem, SIZE, MADV_DONTNEED), 0);
	}
}

static void expect_single_faults(struct __test_metadata *_metadata, char *mem)
{
	must(!madvise(mem, SIZE, MADV_DONTNEED_LOCKED), "MADV_DONTNEED_LOCKED");
	EXPECT_GE(sweep(mem, 0, SHORT_RUN, 1), SHORT_RUN);
	EXPECT_EQ(pages_in(mem), SHORT_RUN);
}

TEST_F_TIMEOUT(writes, where_residency_matters, TIMEOUT)
{
	struct sched_param realtime = { .sched_priority = 1 }, normal = {};
	char *mem;

	mem = map_unadvised();
	ASSERT_EQ(madvise(mem, SIZE, MADV_RANDOM), 0);
	expect_single_faults(_metadata, mem);

	mem = map_unadvised();
	ASSERT_EQ(mlock2(mem, SIZE, MLOCK_ONFAULT), 0);
	expect_single_faults(_metadata, mem);

	mem = map_unadvised();
	register_uffd(mem, SIZE, UFFDIO_REGISTER_MODE_WP, 0);
	expect_single_faults(_metadata, mem);

	mem = map_unadvised();
	if (!madvise(mem, SIZE, MADV_NOHUGEPAGE))
		expect_single_faults(_metadata, mem);

	ASSERT_EQ(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
	expect_single_faults(_metadata, self->mem);
	ASSERT_EQ(prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0), 0);

	ASSERT_EQ(sched_setscheduler(0, SCHED_FIFO, &realtime), 0);
	expect_single_faults(_metadata, self->mem);
	ASSERT_EQ(sched_setscheduler(0, SCHED_OTHER, &normal), 0);

	write_long(0, FAULT_AHEAD);
	expect_single_faults(_metadata, self->mem);
}

/* As KVM's do. */
TEST_F_TIMEOUT(writes, through_gup_get_only_their_page, TIMEOUT)
{
	for (long i = 0; i < SHORT_RUN; i++) {
		populate(self->mem + i * PAGE, PAGE);
		ASSERT_FALSE(resident(self->mem + (i + 1) * PAGE, PAGE));
	}
}

TEST_F_TIMEOUT(writes, leave_populated_pages_even_after_ageing, TIMEOUT)
{
	long nr = sweep_until_ahead(self->mem, 0, 4);
	char *next = self->mem + nr * PAGE;

	/* The CPU has read the first, and not the second. */
	EXPECT_TRUE(is_zero(next, PAGE));
	ASSERT_EQ(madvise(next, 2 * PAGE, MADV_POPULATE_READ), 0);
	ASSERT_EQ(write_text("/proc/self/clear_refs", "1", 1), 1);

	EXPECT_TRUE(eventually(pages_in(self->mem) <= nr + 2));
	EXPECT_EQ(resident(next, 2 * PAGE), 2 * PAGE);
}

TEST_F_TIMEOUT(writes, leave_faults_for_a_userfaultfd, TIMEOUT)
{
	char *view = map_unadvised(), *alias = map_unadvised();
	long nr = sweep_until_ahead(self->mem, 0, 4);
	int fd = new_memfd(SIZE, 0);

	register_uffd(self->mem, SIZE, UFFDIO_REGISTER_MODE_MISSING, 0);
	EXPECT_EQ(pages_in(self->mem), nr);

	map_file(view, SIZE, MAP_SHARED, fd);
	map_file(alias, SIZE, MAP_SHARED, fd);
	register_uffd(view, SIZE, UFFDIO_REGISTER_MODE_MISSING, 0);
	EXPECT_GE(sweep(alias, 0, LONG_RUN, 1), LONG_RUN);
}

/* The second half joins the VMA of the first, which has the userfaultfd already. */
TEST_F_TIMEOUT(writes, leave_faults_for_a_userfaultfd_that_grows, TIMEOUT)
{
	struct uffdio_register rest = {
		{ (uintptr_t)self->mem + SIZE / 2, SIZE / 2 }, UFFDIO_REGISTER_MODE_MISSING,
	};
	long nr;
	int uffd;

	/* Both halves get the same anon_vma. */
	sweep(self->mem, 0, 1, 1);
	uffd = register_uffd(self->mem, SIZE / 2, rest.mode, 0);
	nr = sweep_until_ahead(self->mem, NR_PAGES / 2, 4);

	ASSERT_EQ(ioctl(uffd, UFFDIO_REGISTER, &rest), 0);
	EXPECT_EQ(pages_in(self->mem), 1 + nr);
}

TEST_F_TIMEOUT(writes, leave_every_block_of_a_tmpfs, TIMEOUT)
{
	struct statfs fs;
	long nr;

	enter_mount("tmpfs", "tmpfs", "size=64M,huge=never");
	ASSERT_EQ(statfs(".", &fs), 0);
	map_file(self->mem, SIZE, MAP_SHARED, create_file("swept", SIZE));
	nr = sweep_until_ahead(self->mem, 0, 4);

	/* So little is left that the pages are still watched when it runs out. */
	ASSERT_EQ(munmap(self->mem, SIZE), 0);
	EXPECT_EQ(fallocate(create_file("rest", 0), 0, 0, (fs.f_bfree - nr) * PAGE), 0);
}

/* As in a ring buffer, whose reader makes a hole of all that was written. */
TEST_F_TIMEOUT(writes, leave_the_blocks_beside_a_hole, TIMEOUT)
{
	struct statfs fs;
	long nr;

	enter_mount("tmpfs", "tmpfs", "size=64M,huge=never");
	map_file(self->mem, SIZE, MAP_SHARED, create_file("swept", SIZE));
	nr = sweep_until_ahead(self->mem, 0, 4);
	ASSERT_EQ(madvise(self->mem, nr * PAGE, MADV_REMOVE), 0);

	EXPECT_TRUE(eventually(!pages_in(self->mem)));
	ASSERT_EQ(statfs(".", &fs), 0);
	EXPECT_LE(fs.f_blocks - fs.f_bfree, 1);
}

#define NR_SLICES	12

static void *sweep_every_other_slice(void *mem)
{
	for (long i = 0; i < NR_SLICES; i++)
		sweep(mem, 2 * i * SHORT_RUN, SHORT_RUN, 1);
	return NULL;
}

/* The slices between are for a thread on another node, which must get to place them. */
TEST_F_TIMEOUT(writes, by_threads_keep_their_placement, TIMEOUT)
{
	pthread_t thread;
	int nodes[2];

	if (memory_nodes(nodes, 2) < 2)
		SKIP(return, "needs two nodes");

	ASSERT_EQ(pthread_create(&thread, NULL, sweep_every_other_slice, self->mem), 0);
	ASSERT_EQ(pthread_join(thread, NULL), 0);
	EXPECT_LE(pages_in(self->mem), NR_SLICES * (SHORT_RUN + SHORT_RUN / 100));
}

FIXTURE(forked)
{
	char *mem;
	struct child child;
};

/* The child gives up every other page when it is first resumed, and then checks the rest. */
FIXTURE_SETUP(forked)
{
	const char *reason = prepare();

	if (reason)
		SKIP(return, "%s", reason);

	self->mem = map_unadvised();
	populate(self->mem, SIZE);
	for (long i = 0; i < NR_PAGES; i++)
		self->mem[i * PAGE + PAGE - 1] = i | 1;
	settle();

	if (child_start(&self->child)) {
		child_pause(&self->child);
		for (long i = 0; i < NR_PAGES / 8; i += 2)
			madvise(self->mem + i * PAGE, PAGE, MADV_DONTNEED);
		child_pause(&self->child);
		_exit(!is_zero(self->mem, SIZE));
	}
}

FIXTURE_TEARDOWN(forked)
{
}

/* Returns true if it saw none of the parent's writes. */
static bool end_child(struct child *child)
{
	child_pause(child);
	child_resume(child);
	return !child_wait(child);
}

static bool has_old_bytes(const char *mem)
{
	for (long i = 0; i < NR_PAGES; i++)
		if (mem[i * PAGE + PAGE - 1] != (char)(i | 1))
			return false;
	return true;
}

TEST_F_TIMEOUT(forked, copies_come_ahead, TIMEOUT)
{
	const long nr = NR_PAGES / 4;

	EXPECT_LT(sweep(self->mem, NR_PAGES / 2, nr, 1), nr / 3);
	EXPECT_LT(sweep(self->mem, NR_PAGES / 2 - 1, nr, -1), nr / 3);
	EXPECT_LE(pages_with(self->mem, PM_EXCLUSIVE), 2 * (nr + nr / 16));

	EXPECT_TRUE(is_filled(self->mem + nr * PAGE, 2 * nr * PAGE));
	EXPECT_TRUE(has_old_bytes(self->mem));
	EXPECT_TRUE(end_child(&self->child));
}

TEST_F_TIMEOUT(forked, no_copies_come_ahead_under_a_limit, TIMEOUT)
{
	char *cgroup = cgroup_create("+memory");

	if (!cgroup)
		SKIP(return, "needs the cgroup v2 memory controller");

	ASSERT_EQ(cg_write(cgroup, "memory.max", "1G"), 0);
	cgroup_enter(cgroup);
	sweep(self->mem, 0, LONG_RUN, 1);
	EXPECT_GE(sweep(self->mem, LONG_RUN, SHORT_RUN, 1), SHORT_RUN);
	EXPECT_EQ(pages_with(self->mem, PM_EXCLUSIVE), LONG_RUN + SHORT_RUN);
}

TEST_F_TIMEOUT(forked, write_access_comes_back_in_runs, TIMEOUT)
{
	ASSERT_TRUE(end_child(&self->child));
	EXPECT_LT(scatter(self->mem), NR_PAGES / 16);
	EXPECT_TRUE(is_filled(self->mem, SIZE));
	EXPECT_TRUE(has_old_bytes(self->mem));
}

TEST_F_TIMEOUT(forked, but_not_to_what_is_still_shared, TIMEOUT)
{
	child_pause(&self->child);
	EXPECT_LT(sweep(self->mem, 0, NR_PAGES / 16, 2), NR_PAGES / 16 / 4);
	sweep(self->mem, 1, NR_PAGES / 16, 2);

	child_resume(&self->child);
	EXPECT_EQ(child_wait(&self->child), 0);
}

TEST_F_TIMEOUT(forked, nor_if_it_is_turned_off, TIMEOUT)
{
	ASSERT_TRUE(end_child(&self->child));
	write_long(0, REUSE_AROUND);
	EXPECT_GE(sweep(self->mem, 0, SHORT_RUN, 1), SHORT_RUN);
}

/* The first sweep copies, and the second reuses. */
static void sweep_before_and_after_the_exit(char *mem, struct child *child)
{
	sweep(mem, 0, SHORT_RUN, 1);
	must(end_child(child), "the child's memory");
	sweep(mem, NR_PAGES / 2, SHORT_RUN, 1);
}

TEST_F_TIMEOUT(forked, soft_dirty_sees_every_write, TIMEOUT)
{
	if (!pages_with(self->mem, PM_SOFT_DIRTY))
		SKIP(return, "needs CONFIG_MEM_SOFT_DIRTY");

	ASSERT_EQ(write_text("/proc/self/clear_refs", "4", 1), 1);
	sweep_before_and_after_the_exit(self->mem, &self->child);
	EXPECT_EQ(pages_with(self->mem, PM_SOFT_DIRTY), 2 * SHORT_RUN);
}

static void protect(int uffd, char *page)
{
	struct uffdio_writeprotect range = {
		{ (uintptr_t)page, PAGE }, UFFDIO_WRITEPROTECT_MODE_WP,
	};

	must(!ioctl(uffd, UFFDIO_WRITEPROTECT, &range), "UFFDIO_WRITEPROTECT");
}

/* With that feature, a write to a protected page fails and does not wait. */
TEST_F_TIMEOUT(forked, a_userfaultfd_sees_every_write, TIMEOUT)
{
	int uffd = register_uffd(self->mem, SIZE, UFFDIO_REGISTER_MODE_WP, UFFD_FEATURE_SIGBUS);
	int fd = open("/dev/zero", O_RDONLY);
	char *half = self->mem + SIZE / 2;

	protect(uffd, self->mem + SHORT_RUN * PAGE);
	protect(uffd, half + SHORT_RUN * PAGE);
	sweep_before_and_after_the_exit(self->mem, &self->child);

	EXPECT_EQ(read(fd, self->mem + SHORT_RUN * PAGE, 1), -1);
	EXPECT_EQ(read(fd, half + SHORT_RUN * PAGE, 1), -1);
}

TEST_HARNESS_MAIN
