// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whose cgroup a job is in, and where an operator sees it.
 */
#include <limits.h>
#include <pthread.h>
#include <sys/mount.h>

#include "cpus.h"
#include "expect.h"
#include "trace.h"

/* As libvirt lays them out. */
FIXTURE(vm)
{
	int cpu[CPU_SETSIZE];
	char *domain;
	char *emulator;
	char *vcpus;
	struct child child;
};

static char *threaded_child(char *parent, const char *name)
{
	char *cgroup = cg_name(parent, name);

	must(!cg_create(cgroup) && !cg_write(cgroup, "cgroup.type", "threaded"), cgroup);
	return cgroup;
}

FIXTURE_SETUP(vm)
{
	cpu_set_t usable;

	if (cannot_run())
		SKIP(return, "%s", cannot_run());
	if (usable_cpus(&usable, self->cpu) < TEST_CPUS)
		SKIP(return, "needs %d CPUs that are not isolated", TEST_CPUS);
	if (!trace_start())
		SKIP(return, "needs " TRACING);

	self->domain = cgroup_create("+cpu +cpuset");
	if (!self->domain)
		SKIP(return, "needs the cgroup v2 cpu and cpuset controllers");

	self->emulator = threaded_child(self->domain, "emulator");
	self->vcpus = threaded_child(self->domain, "vcpus");
	ASSERT_EQ(cg_write(self->domain, "cgroup.subtree_control", "+cpu +cpuset"), 0);
}

FIXTURE_TEARDOWN(vm)
{
}

static long helpers_key(const char *cgroup, const char *key)
{
	return cgroup_key(cgroup, "cpu.stat.helpers", key);
}

/* It unmaps when it is resumed. */
static void start_vm(FIXTURE_DATA(vm) * self)
{
	size_t size = 2 * large_size();
	pthread_t vcpu;
	char *mem;

	if (!child_start(&self->child))
		return;

	cgroup_enter(self->domain);
	must(!cg_enter_current_thread(self->vcpus), self->vcpus);
	mem = map_anon(size, false);
	spread_over_nodes(mem, size);
	populate(mem, size);
	must(!pthread_create(&vcpu, NULL, sleep_forever, NULL), "pthread_create");
	must(!cg_enter_current_thread(self->emulator), self->emulator);

	child_pause(&self->child);
	must(!munmap(mem, size), "munmap");
	child_pause(&self->child);
	_exit(0);
}

static void expect_helped_kill(struct __test_metadata *_metadata, FIXTURE_DATA(vm) * self,
			       const char *control, char *value)
{
	struct helpers_seen seen;

	start_vm(self);
	ASSERT_EQ(cg_write(self->emulator, control, value), 0);
	child_kill(&self->child);

	trace_read(&seen);
	EXPECT_GT(CPU_COUNT(&seen.cpus), 1);
	EXPECT_GT(helpers_key(self->domain, "parallel "), 0);
	EXPECT_EQ(helpers_key(self->emulator, "helper_usec "), 0);
	EXPECT_TRUE(trace_contains("kind=exit"));
}

TEST_F_TIMEOUT(vm, exit_has_the_domains_cpus, TIMEOUT)
{
	char cpu[16];

	snprintf(cpu, sizeof(cpu), "%d", self->cpu[0]);
	expect_helped_kill(_metadata, self, "cpuset.cpus", cpu);
}

TEST_F_TIMEOUT(vm, exit_has_the_domains_weight, TIMEOUT)
{
	expect_helped_kill(_metadata, self, "cpu.weight", "1");
}

TEST_F_TIMEOUT(vm, exit_has_the_domains_quota, TIMEOUT)
{
	expect_helped_kill(_metadata, self, "cpu.max", "100000 100000");
}

TEST_F_TIMEOUT(vm, exit_keeps_to_the_domains_limits, TIMEOUT)
{
	start_vm(self);
	ASSERT_EQ(cg_write(self->domain, "cpu.max", "199000 100000"), 0);
	child_kill(&self->child);
	EXPECT_EQ(helpers_key(self->domain, "serial_quota "), 1);

	ASSERT_EQ(cg_write(self->domain, "cpu.max", "max"), 0);
	start_vm(self);
	ASSERT_EQ(cg_write(self->domain, "cpu.weight", "10"), 0);
	child_kill(&self->child);
	EXPECT_EQ(helpers_key(self->domain, "serial_priority "), 1);
	EXPECT_EQ(helpers_key(self->domain, "helper_usec "), 0);
}

static void unmap_in_the_emulator(FIXTURE_DATA(vm) * self)
{
	child_resume(&self->child);
	child_await_pause(&self->child);
}

TEST_F_TIMEOUT(vm, a_threads_call_keeps_to_its_own_limits, TIMEOUT)
{
	start_vm(self);
	ASSERT_EQ(cg_write_numeric(self->emulator, "cpuset.cpus", self->cpu[0]), 0);
	unmap_in_the_emulator(self);
	EXPECT_EQ(helpers_key(self->emulator, "serial_cpus "), 1);
	child_kill(&self->child);
}

/* With the least weight and quota that get helpers. */
TEST_F_TIMEOUT(vm, counted_and_traced, TIMEOUT)
{
	long usec = padata_stat("helper_usec");
	char name[PATH_MAX];

	start_vm(self);
	ASSERT_EQ(cg_write(self->domain, "cpu.weight", "11"), 0);
	ASSERT_EQ(cg_write(self->domain, "cpu.max", "200000 100000"), 0);
	unmap_in_the_emulator(self);
	usec = padata_stat("helper_usec") - usec;

	EXPECT_GT(usec, 0);
	EXPECT_EQ(helpers_key(self->emulator, "helper_usec "), usec);
	EXPECT_EQ(helpers_key(self->domain, "helper_usec "), usec);
	EXPECT_EQ(helpers_key(self->vcpus, "helper_usec "), 0);
	EXPECT_GT(helpers_key(self->emulator, "parallel "), 0);

	snprintf(name, sizeof(name), "kind=unmap cgroup=%s/emulator\n", strrchr(self->domain, '/'));
	EXPECT_TRUE(trace_contains(name));
	child_kill(&self->child);
}

static long own_nsec(void)
{
	struct timespec own;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
	return own.tv_sec * 1000000000L + own.tv_nsec;
}

TEST_F_TIMEOUT(vm, time_is_in_cpuacct, TIMEOUT)
{
	char *mem = map_anon(large_size(), false);
	long own, usec, usage;

	enter_mount("tmpfs", "tmpfs", NULL);
	undo_v1_cgroup("cpuacct");
	if (mount("cgroup", "/tmp", "cgroup", 0, "cpuacct"))
		SKIP(return, "needs a cgroup v1 hierarchy that has only cpuacct");

	populate(mem, large_size());
	ASSERT_EQ(cg_create("/tmp/" OWN_NAME), 0);
	usec = padata_stat("helper_usec");
	own = own_nsec();
	cgroup_enter("/tmp/" OWN_NAME);
	EXPECT_EQ(munmap(mem, large_size()), 0);
	cgroup_enter("/tmp");
	own = own_nsec() - own;
	usec = padata_stat("helper_usec") - usec;
	usage = read_long("/tmp/" OWN_NAME "/cpuacct.usage");

	EXPECT_GT(usec, 0);
	EXPECT_GT(usage - own, usec * 1000 / 2);
}

TEST_HARNESS_MAIN
