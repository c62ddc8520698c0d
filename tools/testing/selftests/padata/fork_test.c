// SPDX-License-Identifier: GPL-2.0-only
/*
 * When a fork gets helpers, what it leaves to its caller, and how it fails.
 */
#include <lib/test_hmm_uapi.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "cpus.h"
#include "fork.h"
#include "trace.h"

#define FAIL_PAGE_ALLOC	"/sys/kernel/debug/fail_page_alloc/"

FIXTURE(fork)
{
	size_t size;
	char *mem;
	char *cgroup;
};

FIXTURE_SETUP(fork)
{
	if (cannot_fork())
		SKIP(return, "%s", cannot_fork());

	self->cgroup = cgroup_create("+memory +cpu");
	if (!self->cgroup)
		SKIP(return, "needs the cgroup v2 memory and cpu controllers");

	self->size = 4 * large_size();
	self->mem = map_anon(self->size, false);
}

FIXTURE_TEARDOWN(fork)
{
}

/* Fork a child that waits, and expect the counter with this suffix to say how. */
static void fork_as(struct __test_metadata *_metadata, struct child *child, const char *how)
{
	long count, jobs = jobs_of("fork");
	char counter[64];

	snprintf(counter, sizeof(counter), "fork_%s", how);
	count = vmstat(counter);
	if (child_start(child)) {
		child_pause(child);
		_exit(0);
	}

	if (strcmp(how, "parallel"))
		expect_counted(_metadata, counter, count, 1);
	else
		expect_parallel_fork(_metadata, jobs);
}

static void expect_serial_for(struct __test_metadata *_metadata, const char *how)
{
	struct snapshot before = snapshot();
	struct child child;

	fork_as(_metadata, &child, how);
	expect_serial(_metadata, before);
	child_kill(&child);
}

TEST_F_TIMEOUT(fork, helpers_take_a_share, TIMEOUT)
{
	struct snapshot before;
	struct child child;

	fill(self->mem, self->size);
	cgroup_enter(self->cgroup);
	before = snapshot();
	fork_as(_metadata, &child, "parallel");
	expect_helpers_share(_metadata, before);
	EXPECT_GT(cgroup_key(self->cgroup, "cpu.stat.helpers", "helper_usec "), 0);
	child_kill(&child);
}

/* Three helpers have a third of the caller's weight each, or less: nice 5, but not 19. */
TEST_F_TIMEOUT(fork, helpers_share_the_weight_of_a_cgroup, TIMEOUT)
{
	int cpus[CPU_SETSIZE], found = 0;
	struct child child;
	cpu_set_t all;

	if (usable_cpus(&all, cpus) < 4 || !trace_start())
		SKIP(return, "needs four CPUs, and " TRACING);

	fill(self->mem, self->size);
	write_long(4, FORK_THREADS);
	cgroup_enter(self->cgroup);
	fork_as(_metadata, &child, "parallel");
	trace_event("padata", false);
	child_kill(&child);

	for (int nice = 5; nice < 19; nice++) {
		char text[32];

		snprintf(text, sizeof(text), " prio=%d\n", 120 + nice);
		found += trace_contains(text);
	}
	EXPECT_GT(found, 0);
}

TEST_F_TIMEOUT(fork, turned_off, TIMEOUT)
{
	fill(self->mem, self->size);
	write_long(1, FORK_THREADS);
	expect_serial_for(_metadata, "serial_off");
}

TEST_F_TIMEOUT(fork, quota_of_one_cpu, TIMEOUT)
{
	fill(self->mem, self->size);
	ASSERT_EQ(cg_write(self->cgroup, "cpu.max", "100000 100000"), 0);
	cgroup_enter(self->cgroup);
	expect_serial_for(_metadata, "serial_alone");
}

TEST_F_TIMEOUT(fork, huge_pages_are_serial, TIMEOUT)
{
	if (!thp_available())
		SKIP(return, "needs transparent huge pages");

	fill(map_anon(self->size, true), self->size);
	expect_serial_for(_metadata, "serial_sparse");
}

/* Both begin and end inside page tables that helpers fill. */
TEST_F_TIMEOUT(fork, wipeonfork_and_dontfork, TIMEOUT)
{
	char *wiped = self->mem + 3 * MIB, *gone = self->mem + 9 * MIB;
	long jobs = jobs_of("fork");
	size_t len = 4 * MIB + PAGE;
	struct child child;

	fill(self->mem, self->size);
	ASSERT_EQ(madvise(wiped, len, MADV_WIPEONFORK), 0);
	ASSERT_EQ(madvise(gone, len, MADV_DONTFORK), 0);
	if (child_start(&child)) {
		must(!resident(wiped, len) && is_zero(wiped, len), "finding it wiped");
		must(mmap(gone, len, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
			  -1, 0) == gone && is_zero(gone, len), "finding it gone");
		must(is_filled(self->mem, wiped - self->mem) &&
		     is_filled(wiped + len, gone - wiped - len) &&
		     is_filled(gone + len, self->mem + self->size - gone - len),
		     "finding the rest");
		child_pause(&child);
		_exit(0);
	}

	expect_parallel_fork(_metadata, jobs);
	EXPECT_TRUE(is_filled(self->mem, self->size));
	child_kill(&child);
}

/* Have a device write to a page. Returns whether it had to fault. */
static bool device_writes(int mirror, char *page)
{
	char ones[PAGE];
	struct hmm_dmirror_cmd cmd = {
		.addr = (uintptr_t)page, .ptr = (uintptr_t)ones, .npages = 1,
	};

	memset(ones, 1, PAGE);
	must(!ioctl(mirror, HMM_DMIRROR_WRITE, &cmd), "the HMM test driver");
	return cmd.faults;
}

TEST_F_TIMEOUT(fork, notifier_hears_of_what_is_protected, TIMEOUT)
{
	char *kept = self->mem + self->size / 2, *pages[] = { kept - MIB, kept + 2 * MIB };
	int mirror = open("/dev/hmm_dmirror0", O_RDWR);
	long jobs = jobs_of("fork");
	struct child child;

	if (mirror < 0)
		SKIP(return, "needs CONFIG_TEST_HMM");

	/* As QEMU does with a guest's memory. */
	fill(self->mem, self->size);
	ASSERT_EQ(madvise(kept, MIB, MADV_DONTFORK), 0);
	device_writes(mirror, kept + 5 * PAGE);
	for (int i = 0; i < ARRAY_SIZE(pages); i++) {
		device_writes(mirror, pages[i]);
		mark(pages[i], PAGE);
	}

	if (child_start(&child)) {
		child_pause(&child);
		_exit(!is_filled(pages[0], PAGE) || !is_filled(pages[1], PAGE));
	}

	expect_parallel_fork(_metadata, jobs);
	EXPECT_FALSE(device_writes(mirror, kept + 5 * PAGE));
	for (int i = 0; i < ARRAY_SIZE(pages); i++)
		EXPECT_TRUE(device_writes(mirror, pages[i]) && *pages[i] == 1);
	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
}

static long tables_on(int node)
{
	char path[64];

	settle();
	snprintf(path, sizeof(path), "/sys/devices/system/node/node%d/vmstat", node);
	return read_key("nr_page_table_pages", path);
}

static long tables_charged(const char *cgroup)
{
	return cgroup_key(cgroup, "memory.stat", "pagetables ") / PAGE;
}

static int node_of_cpu(int cpu)
{
	unsigned int node;

	run_on(0, cpu_pair(cpu, cpu));
	must(!getcpu(NULL, &node), "getcpu");
	return node;
}

/* The parent's tables are on one node, and its policy puts the child's on another. */
TEST_F_TIMEOUT(fork, tables_are_placed_and_charged_as_ever, TIMEOUT)
{
	int cpus[CPU_SETSIZE], nr_cpus, home, far;
	long on_home[2], on_far[2], charged = 0;
	struct child children[2];
	unsigned long mask;
	char expected[64];
	cpu_set_t all;

	nr_cpus = usable_cpus(&all, cpus);
	home = node_of_cpu(cpus[0]);
	far = node_of_cpu(cpus[nr_cpus - 1]);
	if (home == far || home > 63 || !trace_start())
		SKIP(return, "needs two nodes with CPUs, and " TRACING);

	fill(self->mem, self->size);
	/* The tables of exited processes go once no idle CPU has them, after a grace period. */
	for (int i = 0; i < nr_cpus; i++)
		node_of_cpu(cpus[i]);
	sleep(1);
	mask = 1UL << home;
	ASSERT_EQ(syscall(SYS_set_mempolicy, MPOL_BIND, &mask, 65), 0);
	cgroup_enter(self->cgroup);

	for (int serial = 0; serial < 2; serial++) {
		write_long(serial ? 1 : 2, FORK_THREADS);
		on_home[serial] = -tables_on(home);
		on_far[serial] = -tables_on(far);

		node_of_cpu(cpus[0]);
		run_on(0, all);
		fork_as(_metadata, children + serial, serial ? "serial_off" : "parallel");

		on_home[serial] += tables_on(home);
		on_far[serial] += tables_on(far);
		charged += on_home[serial];
		EXPECT_TRUE(eventually(tables_charged(self->cgroup) == charged));
	}

	EXPECT_GT(on_home[0], self->size / PMD);
	EXPECT_EQ(on_home[0], on_home[1]);
	EXPECT_LE(on_far[0], 0);

	snprintf(expected, sizeof(expected), " node=%d cpu_node=%d", far, far);
	EXPECT_TRUE(trace_contains(expected));
	child_kill(children);
	child_kill(children + 1);
}

static int chunks_of(int node)
{
	char text[32];

	snprintf(text, sizeof(text), " node=%d ", node);
	return trace_count(text);
}

/* The work is in the struct pages, and the parent's tables are on another node. */
TEST_F_TIMEOUT(fork, helpers_go_to_the_pages, TIMEOUT)
{
	int cpus[CPU_SETSIZE], nr_cpus, home, far;
	struct child child;
	unsigned long mask;
	cpu_set_t all;

	nr_cpus = usable_cpus(&all, cpus);
	far = node_of_cpu(cpus[nr_cpus - 1]);
	home = node_of_cpu(cpus[0]);
	if (home == far || far > 63 || !trace_start())
		SKIP(return, "needs two nodes with CPUs, and " TRACING);

	mask = 1UL << far;
	ASSERT_EQ(syscall(SYS_mbind, self->mem, self->size, MPOL_BIND, &mask, 65, 0), 0);
	/* Helpers that populate would make the tables where the pages are, and be in the trace. */
	mark(self->mem, self->size);
	run_on(0, all);
	fork_as(_metadata, &child, "parallel");

	/* The program's other mappings can be on either. */
	EXPECT_GT(chunks_of(far), 2 * chunks_of(home));
	child_kill(&child);
}

/* An idle CPU can keep the top level of a process that it has run. */
static void expect_nothing_charged(struct __test_metadata *_metadata, const char *cgroup)
{
	EXPECT_TRUE(eventually(!cgroup_key(cgroup, "cgroup.events", "populated ")));
	settle();
	EXPECT_TRUE(eventually(!cgroup_key(cgroup, "memory.stat", "anon ") &&
			       !cgroup_key(cgroup, "memory.stat", "inactive_anon ") &&
			       !cgroup_key(cgroup, "memory.stat", "active_anon ")));
	EXPECT_TRUE(eventually(tables_charged(cgroup) <= 2 * sysconf(_SC_NPROCESSORS_ONLN)));
}

static void expect_unshared(struct __test_metadata *_metadata, char *mem, size_t size)
{
	uint64_t *entries = pagemap_of(getpid(), mem, size);
	uint64_t *counts = mapcounts_of(entries, size / PAGE);

	for (size_t i = 0; i < size / PAGE; i++)
		ASSERT_EQ(counts[i], 1);
	EXPECT_TRUE(is_filled(mem, size));
	free(entries);
	free(counts);
}

/* A fork that fails is not in vmstat, and the child's mm may be freed by a job too. */
static long fork_jobs(void)
{
	return is_steady() ? padata_stat("parallel") - jobs_of("unmap") : jobs_of("fork");
}

/* Each allocation of a fork fails in turn. The last ones are for the huge pages. */
TEST_F_TIMEOUT(fork, survives_a_failed_allocation, TIMEOUT)
{
	int nth = open_fail_nth(), nr_failed = 0, nr_failed_late = 0;
	size_t size = large_size();
	struct snapshot before;
	long tables;
	char *text;

	if (nth < 0 || access(FAIL_PAGE_ALLOC, F_OK) || read_long(FAIL_PAGE_ALLOC "min-order") ||
	    read_long(FAIL_PAGE_ALLOC "verbose") || !thp_available())
		SKIP(return, "needs THP, and fail_page_alloc to be quiet and to ignore nothing");

	/* Shared, as a copy on write could be the allocation that fails, and pread() with it. */
	text = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	ASSERT_NE(text, MAP_FAILED);
	text[0] = '0';

	cgroup_enter(self->cgroup);
	fill(self->mem, size - 2 * PMD + PAGE);
	/* In one mapping, but khugepaged must never see the small pages in a huge one. */
	madvise(self->mem + size - PMD, 2 * PMD, MADV_HUGEPAGE);
	fill(self->mem, size + PMD);
	madvise(self->mem, self->size, MADV_NOHUGEPAGE);
	tables = tables_charged(self->cgroup);

	for (int n = 1; text[0] == '0'; n++) {
		long jobs = fork_jobs();
		int err;
		pid_t pid;

		must(pwrite(nth, text, sprintf(text, "%d", n), 0) > 0, "fail-nth");
		/* Without the C library's work, whose page faults would fail too. */
		pid = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
		if (!pid)
			_exit(0);
		err = errno;
		must(pread(nth, text, PAGE, 0) > 0 && pwrite(nth, "0", 1, 0) == 1, "nth");

		if (pid > 0) {
			ASSERT_EQ(waitpid(pid, NULL, 0), pid);
		} else {
			ASSERT_EQ(err, ENOMEM);
			nr_failed++;
			nr_failed_late += fork_jobs() > jobs;
		}
	}

	TH_LOG("%d forks failed, %d of them after their job", nr_failed, nr_failed_late);
	EXPECT_GT(nr_failed, size / PMD);
	EXPECT_GT(nr_failed_late, 0);
	expect_unshared(_metadata, self->mem, size + PMD);
	EXPECT_TRUE(eventually(tables_charged(self->cgroup) <= tables + 4));

	before = snapshot();
	ASSERT_EQ(munmap(self->mem, self->size), 0);
	expect_freed(_metadata, before, size + PMD);
}

static void keep_forking(void)
{
	for (;;)
		if (!fork())
			sleep_forever(NULL);
}

TEST_F_TIMEOUT(fork, memory_limit_kills_the_caller, TIMEOUT)
{
	long jobs = jobs_of("fork");
	struct child child;

	if (child_start(&child)) {
		cgroup_enter(self->cgroup);
		fill(self->mem, self->size);
		child_pause(&child);
		keep_forking();
	}

	ASSERT_EQ(cg_write(self->cgroup, "memory.swap.max", "0"), 0);
	ASSERT_EQ(cg_write(self->cgroup, "memory.oom.group", "1"), 0);
	ASSERT_EQ(cg_write_numeric(self->cgroup, "memory.max",
				   cg_read_long(self->cgroup, "memory.current") + self->size / 128),
		  0);
	child_resume(&child);
	EXPECT_EQ(child_wait(&child), SIGKILL);
	EXPECT_EQ(cgroup_key(self->cgroup, "memory.events", "oom_group_kill "), 1);
	EXPECT_GT(jobs_of("fork"), jobs);
	expect_nothing_charged(_metadata, self->cgroup);
}

/* The victim shares our pages, so their mapcounts show any entry that it leaves behind. */
TEST_F_TIMEOUT(fork, sigkill_during_the_job, TIMEOUT)
{
	struct child child;
	long started;

	fill(self->mem, self->size);
	if (child_start(&child)) {
		cgroup_enter(self->cgroup);
		child_pause(&child);
		if (!fork())
			_exit(0);
		pause();
	}

	if (!trace_start())
		SKIP(return, "needs " TRACING);
	ASSERT_EQ(setpriority(PRIO_PROCESS, 0, -20), 0);
	started = trace_length();
	child_resume(&child);
	while (trace_length() == started)
		;
	child_kill(&child);

	EXPECT_TRUE(trace_contains("error=-4"));
	expect_nothing_charged(_metadata, self->cgroup);
	expect_unshared(_metadata, self->mem, self->size);
}

TEST_HARNESS_MAIN
