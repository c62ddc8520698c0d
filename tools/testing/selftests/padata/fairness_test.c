// SPDX-License-Identifier: GPL-2.0-only
/*
 * Helpers use only the CPUs of the process they work for, and on its account.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "cpus.h"
#include "kselftest_harness.h"
#include "trace.h"
#include "uffd.h"
#include "util.h"

#define NICE_0_PRIO	120

FIXTURE(fair)
{
	/* Those that are not isolated, and some of them spread over the machine. */
	cpu_set_t usable;
	int cpu[TEST_CPUS];
	char *cgroup;
	size_t size;
	char *mem;
	struct child child;
	bool memfd;
	struct helpers_seen seen;
};

FIXTURE_SETUP(fair)
{
	int nr, usable[CPU_SETSIZE];

	if (cannot_run())
		SKIP(return, "%s", cannot_run());

	nr = usable_cpus(&self->usable, usable);
	if (nr < TEST_CPUS)
		SKIP(return, "needs %d CPUs that are not isolated", TEST_CPUS);
	for (int i = 0; i < TEST_CPUS; i++)
		self->cpu[i] = usable[i * nr / TEST_CPUS];

	self->cgroup = cgroup_create("+cpu +cpuset");
	if (!self->cgroup)
		SKIP(return, "needs the cgroup v2 cpu and cpuset controllers");
	if (!trace_start())
		SKIP(return, "needs " TRACING);

	self->size = large_size();
	self->mem = map_anon(self->size, false);
}

FIXTURE_TEARDOWN(fair)
{
	trace_read(&self->seen);
	EXPECT_EQ(cg_destroy(self->cgroup), 0);

	EXPECT_TRUE(is_subset(self->seen.cpus, self->usable));
	EXPECT_TRUE(eventually(!padata_stat("helpers")));
	for (int i = 0; i < self->seen.nr; i++) {
		pid_t pid = self->seen.pids[i];
		cpu_set_t cpus;

		/* An idle worker may have exited. */
		if (sched_getaffinity(pid, sizeof(cpus), &cpus))
			continue;

		EXPECT_GT(CPU_COUNT(&cpus), 1);
		EXPECT_EQ(getpriority(PRIO_PROCESS, pid), 0);
		EXPECT_EQ(sched_getscheduler(pid), SCHED_OTHER);
	}
}

/* Start a child in the cgroup with memory on every node. True in the child. */
static bool start_owner(FIXTURE_DATA(fair) * self)
{
	if (!child_start(&self->child))
		return false;

	cgroup_enter(self->cgroup);
	if (self->memfd) {
		int fd = memfd_create("padata", 0);

		must(fd >= 0 && !ftruncate(fd, self->size), "memfd");
		map_file(self->mem, self->size, MAP_SHARED, fd);
	}
	spread_over_nodes(self->mem, self->size);
	populate(self->mem, self->size);
	return true;
}

/* The child unmaps when it is resumed, and then pauses again. */
static void start_unmapper(FIXTURE_DATA(fair) * self)
{
	if (!start_owner(self))
		return;

	child_pause(&self->child);
	must(!munmap(self->mem, self->size), "munmap");
	child_pause(&self->child);
	_exit(0);
}

static void unmap_and_trace(FIXTURE_DATA(fair) * self)
{
	child_resume(&self->child);
	child_await_pause(&self->child);
	trace_read(&self->seen);
}

TEST_F_TIMEOUT(fair, never_on_isolated_cpus, TIMEOUT)
{
	cpu_set_t all;

	memset(&all, 0xff, sizeof(all));
	start_unmapper(self);
	run_on(self->child.pid, all);
	unmap_and_trace(self);
	EXPECT_GT(self->seen.chunks, 0);
	EXPECT_TRUE(is_subset(self->seen.cpus, self->usable));
}

TEST_F_TIMEOUT(fair, within_affinity, TIMEOUT)
{
	cpu_set_t cpus = cpu_pair(self->cpu[1], self->cpu[3]);

	start_unmapper(self);
	run_on(self->child.pid, cpus);
	unmap_and_trace(self);
	EXPECT_EQ(self->seen.nr, 1);
	EXPECT_TRUE(is_subset(self->seen.cpus, cpus));
}

TEST_F_TIMEOUT(fair, within_cpuset, TIMEOUT)
{
	char list[32];

	start_unmapper(self);
	snprintf(list, sizeof(list), "%d,%d", self->cpu[0], self->cpu[2]);
	ASSERT_EQ(cg_write(self->cgroup, "cpuset.cpus", list), 0);
	unmap_and_trace(self);
	EXPECT_EQ(self->seen.nr, 1);
	EXPECT_TRUE(is_subset(self->seen.cpus, cpu_pair(self->cpu[0], self->cpu[2])));
}

/* Wait until a helper is at work on a longer job, on cpu[3] beside its caller on cpu[0]. */
static void start_long_job(FIXTURE_DATA(fair) * self)
{
	long jobs = jobs_wanting_help();
	long usec = padata_stat("helper_usec");
	cpu_set_t cpus = cpu_pair(self->cpu[0], self->cpu[3]);

	self->size *= 3;
	self->mem = map_anon(self->size, false);
	run_on(0, cpu_pair(self->cpu[0], self->cpu[0]));
	if (start_owner(self)) {
		child_pause(&self->child);
		run_on(0, cpus);
		must(!munmap(self->mem, self->size), "munmap");
		child_pause(&self->child);
		_exit(0);
	}

	run_on(0, cpu_pair(self->cpu[1], self->cpu[1]));
	child_resume(&self->child);
	while (padata_stat("helper_usec") == usec && jobs_wanting_help() == jobs)
		;
}

/* The helper's CPU has just been taken from the job. */
static void expect_helper_left(struct __test_metadata *_metadata, FIXTURE_DATA(fair) * self)
{
	trace_mark();
	child_await_pause(&self->child);

	trace_read(&self->seen);
	if (!self->seen.caller_chunks_after_mark)
		SKIP(return, "the job was over before its CPUs could be changed");
	/* It may just have checked. */
	EXPECT_LE(self->seen.chunks_after_mark, 1);
}

TEST_F_TIMEOUT(fair, leave_when_affinity_shrinks, TIMEOUT)
{
	start_long_job(self);
	run_on(self->child.pid, cpu_pair(self->cpu[0], self->cpu[0]));
	expect_helper_left(_metadata, self);
}

TEST_F_TIMEOUT(fair, leave_when_cpuset_shrinks, TIMEOUT)
{
	start_long_job(self);
	ASSERT_EQ(cg_write_numeric(self->cgroup, "cpuset.cpus", self->cpu[0]), 0);
	expect_helper_left(_metadata, self);
}

TEST_F_TIMEOUT(fair, leave_when_cpu_goes_offline, TIMEOUT)
{
	char online[64];

	snprintf(online, sizeof(online), "/sys/devices/system/cpu/cpu%d/online", self->cpu[3]);
	if (access(online, W_OK))
		SKIP(return, "needs CPU hotplug");

	start_long_job(self);
	write_string("0", online);
	child_await_pause(&self->child);
	write_string("1", online);

	/* The helper is pushed to another CPU of its node, and must stop there. */
	trace_read(&self->seen);
	EXPECT_GT(self->seen.chunks, 0);
	EXPECT_TRUE(is_subset(self->seen.cpus, cpu_pair(self->cpu[0], self->cpu[3])));
}

/* The process weighs a quarter of nice 0, which lies between nice 6 and 7. */
TEST_F_TIMEOUT(fair, loan_is_no_more_than_the_cgroup_weighs, TIMEOUT)
{
	ASSERT_EQ(cg_write(self->cgroup, "cpu.weight", "25"), 0);
	do {
		start_unmapper(self);
		unmap_and_trace(self);
		child_kill(&self->child);
	} while (!self->seen.loans);

	EXPECT_GE(self->seen.best_prio, NICE_0_PRIO + 7);
}

/* It has no other CPU on its node to be rescued to. */
TEST_F_TIMEOUT(fair, starved_helper_is_pulled, TIMEOUT)
{
	struct child hog;

	start_hog(&hog, self->cpu[3], NULL, SCHED_FIFO);
	start_long_job(self);
	child_resume(&hog);
	child_await_pause(&self->child);
	child_kill(&hog);

	trace_read(&self->seen);
	EXPECT_TRUE(self->seen.pulls || trace_contains("why=starved"));
}

static long usage_usec(const char *cgroup)
{
	return cgroup_key(cgroup, "cpu.stat", "usage_usec ");
}

/* The child may be a zombie. */
static long own_usec(struct child *child)
{
	struct timespec own;
	clockid_t clock;

	must(!clock_getcpuclockid(child->pid, &clock) && !clock_gettime(clock, &own),
	     "reading the child's clock");
	return own.tv_sec * 1000000 + own.tv_nsec / 1000;
}

/* The time in the cgroup that the child did not run itself. */
static long others_usec(FIXTURE_DATA(fair) * self)
{
	long own, usage;

	/* A child that has reported a pause may still be on its way to sleep. */
	do {
		own = own_usec(&self->child);
		usage = usage_usec(self->cgroup);
	} while (own != own_usec(&self->child));

	return usage - own;
}

/* Resume the child, wait for what it does, and expect its cgroup to have paid. */
static void expect_charged(struct __test_metadata *_metadata, FIXTURE_DATA(fair) * self,
			   bool exits)
{
	long others = others_usec(self), helpers = padata_stat("helper_usec");
	siginfo_t info;

	child_resume(&self->child);
	if (exits)
		must(!waitid(P_PID, self->child.pid, &info, WEXITED | WNOWAIT), "waitid");
	else
		child_await_pause(&self->child);

	trace_read(&self->seen);
	helpers = padata_stat("helper_usec") - helpers;
	EXPECT_GT(self->seen.chunks, 0);
	EXPECT_GT(helpers, 0);
	EXPECT_TRUE(eventually(others_usec(self) - others >= helpers * 9 / 10));
}

TEST_F_TIMEOUT(fair, time_is_in_cpu_stat, TIMEOUT)
{
	start_unmapper(self);
	expect_charged(_metadata, self, false);
}

TEST_F_TIMEOUT(fair, quota_limits_threads, TIMEOUT)
{
	ASSERT_EQ(cg_write(self->cgroup, "cpu.max", "250000 100000"), 0);
	start_unmapper(self);
	unmap_and_trace(self);
	EXPECT_EQ(self->seen.nr, 1);
}

static long times_throttled(const char *cgroup)
{
	return cgroup_key(cgroup, "cpu.stat", "nr_throttled ");
}

/* The caller and a spinner fit the quota. They do not if a helper is paid too. */
TEST_F_TIMEOUT(fair, quota_pays_for_helpers, TIMEOUT)
{
	struct child spinner;
	long throttled;

	self->size *= 3;
	self->mem = map_anon(self->size, false);
	start_unmapper(self);
	run_on(self->child.pid, cpu_pair(self->cpu[0], self->cpu[3]));
	ASSERT_EQ(cg_write(self->cgroup, "cpu.max", "24000 10000"), 0);

	if (child_start(&spinner)) {
		cgroup_enter(self->cgroup);
		run_on(0, cpu_pair(self->cpu[1], self->cpu[1]));
		child_resume(&spinner);
		for (;;)
			;
	}

	throttled = times_throttled(self->cgroup);
	unmap_and_trace(self);
	EXPECT_GT(self->seen.chunks, 0);
	EXPECT_TRUE(eventually(times_throttled(self->cgroup) > throttled));
}

static void expect_no_helpers(struct __test_metadata *_metadata, FIXTURE_DATA(fair) * self,
			      const char *file, char *value, const char *reason)
{
	long count = padata_stat(reason);

	start_unmapper(self);
	ASSERT_EQ(cg_write(self->cgroup, file, value), 0);
	unmap_and_trace(self);
	EXPECT_EQ(self->seen.nr, 0);
	EXPECT_EQ(padata_stat(reason), count + 1);
}

TEST_F_TIMEOUT(fair, none_for_a_small_quota, TIMEOUT)
{
	expect_no_helpers(_metadata, self, "cpu.max", "150000 100000", "serial_quota");
}

TEST_F_TIMEOUT(fair, none_for_a_low_weight, TIMEOUT)
{
	expect_no_helpers(_metadata, self, "cpu.weight", "1", "serial_priority");
}

TEST_F_TIMEOUT(fair, none_for_an_idle_cgroup, TIMEOUT)
{
	expect_no_helpers(_metadata, self, "cpu.idle", "1", "serial_priority");
}

TEST_F_TIMEOUT(fair, none_for_other_policies, TIMEOUT)
{
	static const struct policy policies[] = {
		{ .policy = SCHED_IDLE },
		{ .policy = SCHED_OTHER, .nice = 15 },
		{ .policy = SCHED_FIFO, .priority = 1 },
		{ .policy = SCHED_DEADLINE, .runtime = 9000000, .deadline = 10000000 },
	};
	long count = padata_stat("serial_priority");

	self->size /= 2;
	for (int i = 0; i < ARRAY_SIZE(policies); i++) {
		start_unmapper(self);
		ASSERT_EQ(syscall(SYS_sched_setattr, self->child.pid, &policies[i], 0), 0);
		unmap_and_trace(self);
		EXPECT_EQ(self->seen.nr, 0);
		EXPECT_EQ(padata_stat("serial_priority"), ++count);
	}
}

/* Like a VM: each thread has a CPU of its own. It exits when it is resumed. */
static cpu_set_t start_pinned_threads(FIXTURE_DATA(fair) * self, int policy)
{
	struct sched_param param = { .sched_priority = policy == SCHED_FIFO };
	cpu_set_t second = cpu_pair(self->cpu[3], self->cpu[3]);
	pthread_t thread;

	if (!start_owner(self))
		return cpu_pair(self->cpu[1], self->cpu[3]);

	run_on(0, cpu_pair(self->cpu[1], self->cpu[1]));
	must(!sched_setscheduler(0, policy, &param), "sched_setscheduler");
	must(!pthread_create(&thread, NULL, sleep_forever, NULL), "pthread_create");
	must(!pthread_setaffinity_np(thread, sizeof(second), &second), "pinning a thread");
	child_pause(&self->child);
	_exit(0);
}

static void expect_helped_exit(struct __test_metadata *_metadata, FIXTURE_DATA(fair) * self,
			       int policy)
{
	cpu_set_t cpus = start_pinned_threads(self, policy);

	expect_charged(_metadata, self, true);
	EXPECT_TRUE(is_subset(self->seen.cpus, cpus));
}

TEST_F_TIMEOUT(fair, exit_of_pinned_threads, TIMEOUT)
{
	expect_helped_exit(_metadata, self, SCHED_OTHER);
}

TEST_F_TIMEOUT(fair, exit_of_realtime_threads, TIMEOUT)
{
	expect_helped_exit(_metadata, self, SCHED_FIFO);
}

/* Its memory is freed after its mm, when the last thread closes the file. */
TEST_F_TIMEOUT(fair, exit_of_pinned_threads_with_a_memfd, TIMEOUT)
{
	long jobs = jobs_of("unmap");

	self->memfd = true;
	expect_helped_exit(_metadata, self, SCHED_OTHER);
	EXPECT_EQ(jobs_of("unmap"), jobs + 2);
}

struct outsider {
	int proc_mem;
	char *from;
	char *buffer;
};

/* Holds the other process's mm for as long as the buffer's page fault takes. */
static void *read_other_process(void *arg)
{
	struct outsider *outsider = arg;

	must(pread(outsider->proc_mem, outsider->buffer, 1, (off_t)outsider->from) == 1, "pread");
	return NULL;
}

TEST_F_TIMEOUT(fair, exit_finished_by_an_outsider, TIMEOUT)
{
	cpu_set_t cpus = start_pinned_threads(self, SCHED_OTHER);
	struct outsider outsider = { .from = self->mem, .buffer = map_anon(PAGE, false) };
	int uffd = uffd_open(outsider.buffer, PAGE, UFFDIO_REGISTER_MODE_MISSING, 0, 0);
	struct uffd_msg fault;
	long usage, helpers;
	pthread_t thread;
	char path[32];

	if (uffd < 0)
		SKIP(return, "needs userfaultfd");

	snprintf(path, sizeof(path), "/proc/%d/mem", self->child.pid);
	outsider.proc_mem = open(path, O_RDONLY);
	run_on(0, cpu_pair(self->cpu[0], self->cpu[0]));
	ASSERT_EQ(pthread_create(&thread, NULL, read_other_process, &outsider), 0);
	ASSERT_EQ(read(uffd, &fault, sizeof(fault)), sizeof(fault));

	child_resume(&self->child);
	ASSERT_EQ(child_wait(&self->child), 0);
	trace_read(&self->seen);
	ASSERT_EQ(self->seen.chunks, 0);

	usage = usage_usec(self->cgroup);
	helpers = padata_stat("helper_usec");
	close(uffd);
	ASSERT_EQ(pthread_join(thread, NULL), 0);

	trace_read(&self->seen);
	EXPECT_GT(self->seen.chunks, 0);
	EXPECT_TRUE(is_subset(self->seen.cpus, cpus));
	EXPECT_GE(usage_usec(self->cgroup) - usage, padata_stat("helper_usec") - helpers - 10);
}

TEST_HARNESS_MAIN
