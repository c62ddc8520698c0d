// SPDX-License-Identifier: GPL-2.0-only
/*
 * In the course of one long job, helpers make way for others and come back.
 * The first four CPUs must be on one node.
 */
#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "cpus.h"
#include "populate.h"
#include "trace.h"

/* What the admin guide promises, in seconds. */
#define LONGEST_WAIT	0.050

struct job {
	char *cgroup;
	struct child child;
};

FIXTURE(host)
{
	int cpu[CPU_SETSIZE];
	struct job ours;
	struct job theirs;
	struct helpers_seen seen;
};

static unsigned int node_of_cpu(int cpu)
{
	unsigned int node;

	run_on(0, cpu_pair(cpu, cpu));
	must(!getcpu(NULL, &node), "getcpu");
	return node;
}

FIXTURE_SETUP(host)
{
	cpu_set_t usable;

	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());
	if (usable_cpus(&usable, self->cpu) < TEST_CPUS)
		SKIP(return, "needs %d CPUs that are not isolated", TEST_CPUS);

	for (int i = 1; i < TEST_CPUS; i++)
		if (node_of_cpu(self->cpu[i - 1]) != node_of_cpu(self->cpu[i]))
			SKIP(return, "needs its first %d CPUs on one node", TEST_CPUS);
	run_on(0, cpu_pair(self->cpu[3], self->cpu[3]));

	if (!trace_start())
		SKIP(return, "needs " TRACING);
	self->ours.cgroup = cgroup_create("+cpu");
	if (!self->ours.cgroup)
		SKIP(return, "needs the cgroup v2 cpu controller");
	self->theirs.cgroup = cgroup_create("+cpu");
}

FIXTURE_TEARDOWN(host)
{
	EXPECT_EQ(cg_destroy(self->ours.cgroup), 0);
	EXPECT_EQ(cg_destroy(self->theirs.cgroup), 0);
	EXPECT_TRUE(eventually(!padata_stat("helpers")));
}

static long job_stat(struct job *job, const char *key)
{
	return cgroup_key(job->cgroup, "cpu.stat.helpers", key);
}

/* "helpers" is also the end of another key. */
static long nr_helpers(struct job *job)
{
	return job_stat(job, "\nhelpers ");
}

/* It populates a memfd when it is resumed. */
static void prepare_job(struct job *job, cpu_set_t cpus)
{
	size_t size = endless_size();

	if (child_start(&job->child)) {
		char *mem = map_anon(size, false);

		map_file(mem, size, MAP_SHARED, new_memfd(size, 0));
		cgroup_enter(job->cgroup);
		run_on(0, cpus);
		child_pause(&job->child);
		_exit(madvise(mem, size, MADV_POPULATE_WRITE));
	}
}

static bool helpers_work(struct job *job)
{
	long usec = job_stat(job, "helper_usec ");

	return eventually(job_stat(job, "helper_usec ") > usec && nr_helpers(job));
}

static void run_job(struct job *job)
{
	child_resume(&job->child);
	must(helpers_work(job), "waiting for a helper");
}

/* Of a caller and one helper. */
static void start_our_job(FIXTURE_DATA(host) * self)
{
	prepare_job(&self->ours, cpu_pair(self->cpu[0], self->cpu[1]));
	run_job(&self->ours);
}

static void expect_slot_freed(struct __test_metadata *_metadata, FIXTURE_DATA(host) * self)
{
	EXPECT_TRUE(eventually(!padata_stat("helpers")));
}

static void expect_replaced(struct __test_metadata *_metadata, FIXTURE_DATA(host) * self)
{
	EXPECT_TRUE(helpers_work(&self->ours));
	EXPECT_GT(job_stat(&self->ours, "late_helpers "), 0);

	/* It is still the same job. */
	EXPECT_EQ(job_stat(&self->ours, "parallel "), 0);
}

TEST_F_TIMEOUT(host, replaced_after_a_burst, TIMEOUT)
{
	struct child hog;

	ASSERT_EQ(cg_write(self->ours.cgroup, "cpu.max", "200000 100000"), 0);
	start_hog(&hog, self->cpu[2], self->ours.cgroup, SCHED_OTHER);
	start_our_job(self);

	child_resume(&hog);
	EXPECT_TRUE(eventually(trace_contains("why=quota")));
	child_kill(&hog);
	EXPECT_TRUE(eventually(job_stat(&self->ours, "late_helpers ")));
	expect_replaced(_metadata, self);
}

TEST_F_TIMEOUT(host, replaced_after_a_change_of_affinity, TIMEOUT)
{
	start_our_job(self);
	run_on(self->ours.child.pid, cpu_pair(self->cpu[0], self->cpu[0]));
	expect_slot_freed(_metadata, self);
	run_on(self->ours.child.pid, cpu_pair(self->cpu[0], self->cpu[2]));
	expect_replaced(_metadata, self);
}

TEST_F_TIMEOUT(host, replaced_after_hotplug, TIMEOUT)
{
	char online[64];

	snprintf(online, sizeof(online), "/sys/devices/system/cpu/cpu%d/online", self->cpu[1]);
	if (access(online, W_OK))
		SKIP(return, "needs CPU hotplug");

	start_our_job(self);
	write_string("0", online);
	expect_slot_freed(_metadata, self);
	write_string("1", online);
	expect_replaced(_metadata, self);
}

TEST_F_TIMEOUT(host, replaced_after_the_cap, TIMEOUT)
{
	long cap = read_long(MAX_HELPERS);

	start_our_job(self);
	write_long(0, MAX_HELPERS);
	expect_slot_freed(_metadata, self);
	write_long(cap, MAX_HELPERS);
	expect_replaced(_metadata, self);
}

TEST_F_TIMEOUT(host, cgroups_share_the_cap, TIMEOUT)
{
	cpu_set_t cpus = cpu_pair(self->cpu[0], self->cpu[1]);

	CPU_SET(self->cpu[2], &cpus);
	write_long(2, MAX_HELPERS);

	/* Neither caller may wake on a helper's CPU, or that helper would leave anyway. */
	run_on(0, cpu_pair(self->cpu[0], self->cpu[0]));
	prepare_job(&self->ours, cpus);
	run_on(0, cpu_pair(self->cpu[3], self->cpu[3]));
	prepare_job(&self->theirs, cpu_pair(self->cpu[0], self->cpu[3]));

	run_job(&self->ours);
	EXPECT_TRUE(eventually(nr_helpers(&self->ours) == 2));
	child_resume(&self->theirs.child);
	EXPECT_TRUE(eventually(nr_helpers(&self->ours) < 2));
	EXPECT_TRUE(trace_contains("why=share"));

	CPU_SET(self->cpu[3], &cpus);
	run_on(self->theirs.child.pid, cpus);
	EXPECT_TRUE(helpers_work(&self->theirs));
	EXPECT_LE(nr_helpers(&self->ours), 1);

	child_kill(&self->theirs.child);
	EXPECT_TRUE(eventually(nr_helpers(&self->ours) == 2));
	expect_replaced(_metadata, self);
}

/* Hogs take the first CPUs of the job. If it is both, the caller is starved too. */
static void expect_rescue(struct __test_metadata *_metadata, FIXTURE_DATA(host) * self,
			  char *weight, int nr_hogs, int policy)
{
	struct child hogs[2];

	ASSERT_EQ(cg_write(self->theirs.cgroup, "cpu.weight", weight), 0);
	for (int i = 0; i < nr_hogs; i++)
		start_hog(&hogs[i], self->cpu[i], policy ? NULL : self->theirs.cgroup, policy);
	trace_scheduler();
	start_our_job(self);

	for (int i = 0; i < nr_hogs; i++)
		child_resume(&hogs[i]);
	EXPECT_TRUE(eventually(job_stat(&self->ours, "rescues ")));
	for (int i = 0; i < nr_hogs; i++)
		child_kill(&hogs[i]);

	trace_read(&self->seen);
	TH_LOG("a helper waited for %.3f s", self->seen.longest_wait);
	EXPECT_TRUE(self->seen.longest_wait > 0);
	EXPECT_TRUE(self->seen.longest_wait < LONGEST_WAIT);
}

TEST_F_TIMEOUT(host, rescued_from_a_busy_loop, TIMEOUT)
{
	expect_rescue(_metadata, self, "100", 1, SCHED_OTHER);
}

TEST_F_TIMEOUT(host, rescued_from_the_heaviest_cgroup, TIMEOUT)
{
	expect_rescue(_metadata, self, "10000", 2, SCHED_OTHER);
}

TEST_F_TIMEOUT(host, rescued_from_a_realtime_task, TIMEOUT)
{
	expect_rescue(_metadata, self, "100", 1, SCHED_FIFO);
}

TEST_F_TIMEOUT(host, sleepers_preempt_at_once, TIMEOUT)
{
	start_our_job(self);
	cgroup_enter(self->theirs.cgroup);
	trace_scheduler();

	/* One of the two is the helper's. */
	for (int i = 0; i < 40; i++) {
		run_on(0, cpu_pair(self->cpu[i / 10 % 2], self->cpu[i / 10 % 2]));
		usleep(5000);
	}

	trace_read(&self->seen);
	EXPECT_GT(self->seen.wakeups, 0);
	EXPECT_EQ(self->seen.preemptions, self->seen.wakeups);
	cgroup_enter(cg_name(self->theirs.cgroup, ".."));
}

/* The trace may not show a helper yet, and one that it shows may have left again. */
static pid_t helper_with(struct helpers_seen *seen, long (*get)(pid_t pid), long value)
{
	trace_read(seen);
	for (int i = 0; i < seen->nr; i++)
		if (get(seen->pids[i]) == value)
			return seen->pids[i];
	return 0;
}

/* The helper has what the owner has while it is in the job, and what it had before afterwards. */
static void expect_adopted(struct __test_metadata *_metadata, FIXTURE_DATA(host) * self,
			   long (*get)(pid_t pid))
{
	long owners = get(self->ours.child.pid);
	pid_t helper;

	ASSERT_NE(owners, get(0));
	run_job(&self->ours);
	ASSERT_TRUE(eventually(helper = helper_with(&self->seen, get, owners)));

	child_kill(&self->ours.child);
	EXPECT_TRUE(eventually(get(helper) == get(0)));
}

static long cookie_of(pid_t pid)
{
	uint64_t cookie = 0;

	prctl(PR_SCHED_CORE, PR_SCHED_CORE_GET, pid, PR_SCHED_CORE_SCOPE_THREAD, &cookie);
	return cookie;
}

TEST_F_TIMEOUT(host, core_scheduling_cookie, TIMEOUT)
{
	prepare_job(&self->ours, cpu_pair(self->cpu[0], self->cpu[1]));
	if (prctl(PR_SCHED_CORE, PR_SCHED_CORE_CREATE, self->ours.child.pid,
		  PR_SCHED_CORE_SCOPE_THREAD, 0))
		SKIP(return, "needs CONFIG_SCHED_CORE and SMT");
	expect_adopted(_metadata, self, cookie_of);
}

static long clamp_of(pid_t pid)
{
	struct policy policy = {};

	syscall(SYS_sched_getattr, pid, &policy, sizeof(policy), 0);
	return policy.util_max;
}

TEST_F_TIMEOUT(host, utilization_clamp, TIMEOUT)
{
	struct policy policy = {
		.size = sizeof(policy), .flags = SCHED_FLAG_UTIL_CLAMP_MAX, .util_max = 300,
	};

	prepare_job(&self->ours, cpu_pair(self->cpu[0], self->cpu[1]));
	if (syscall(SYS_sched_setattr, self->ours.child.pid, &policy, 0))
		SKIP(return, "needs CONFIG_UCLAMP_TASK");
	expect_adopted(_metadata, self, clamp_of);
}

TEST_HARNESS_MAIN
