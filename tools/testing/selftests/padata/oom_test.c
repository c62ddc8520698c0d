// SPDX-License-Identifier: GPL-2.0-only
/*
 * Helpers share the exit of an OOM victim, and it does not depend on them.
 */
#include <sys/syscall.h>

#include "cpus.h"
#include "expect.h"

#define FAILSLAB	"/sys/kernel/debug/failslab/"

/* More than one job takes. */
#define NR_MAPPINGS	96

FIXTURE(victim)
{
	int cpu[CPU_SETSIZE];
	size_t size;
	char *cgroup;
	struct child child;
	struct snapshot before;
};

FIXTURE_SETUP(victim)
{
	cpu_set_t usable;

	if (cannot_run())
		SKIP(return, "%s", cannot_run());
	if (usable_cpus(&usable, self->cpu) < TEST_CPUS)
		SKIP(return, "needs %d CPUs that are not isolated", TEST_CPUS);

	self->cgroup = cgroup_create("+memory");
	if (!self->cgroup)
		SKIP(return, "needs the cgroup v2 memory controller");
	cg_write(self->cgroup, "memory.swap.max", "0");
	self->size = 4 * large_size();
}

FIXTURE_TEARDOWN(victim)
{
	EXPECT_EQ(cg_destroy(self->cgroup), 0);
	EXPECT_TRUE(eventually(!padata_stat("helpers")));
}

/* It has three CPUs, and runs into its limit on the first when it is resumed. */
static void start_victim(FIXTURE_DATA(victim) * self, bool memfd, int nr_mappings)
{
	cpu_set_t cpus = cpu_pair(self->cpu[0], self->cpu[1]);
	size_t part = self->size / nr_mappings / PAGE * PAGE;

	CPU_SET(self->cpu[2], &cpus);
	if (child_start(&self->child)) {
		char *mem = map_anon(self->size, false), *more = map_anon(self->size, false);
		int fd = memfd_create("padata", 0);

		cgroup_enter(self->cgroup);
		run_on(0, cpu_pair(self->cpu[0], self->cpu[0]));
		if (memfd) {
			must(!ftruncate(fd, self->size), "ftruncate");
			map_file(mem, self->size, MAP_SHARED, fd);
		}
		populate(mem, self->size);
		for (int i = 1; i < nr_mappings; i += 2)
			must(!mprotect(mem + i * part, part, PROT_READ), "mprotect");

		child_pause(&self->child);
		run_on(0, cpus);
		mark(more, self->size);
		_exit(0);
	}

	run_on(0, cpu_pair(self->cpu[3], self->cpu[3]));
	must(!cg_write_numeric(self->cgroup, "memory.max",
			       cg_read_long(self->cgroup, "memory.current") + MIB), "memory.max");
	self->before = snapshot();
}

static void expect_gone(struct __test_metadata *_metadata, FIXTURE_DATA(victim) * self)
{
	EXPECT_EQ(child_wait(&self->child), SIGKILL);
	expect_freed(_metadata, self->before, self->size);
	EXPECT_EQ(cgroup_key(self->cgroup, "memory.events", "oom_kill "), 1);
	EXPECT_TRUE(eventually(cg_read_long(self->cgroup, "memory.current") < 2 * MIB));
}

static void expect_helped_exit(struct __test_metadata *_metadata, FIXTURE_DATA(victim) * self,
			       int jobs)
{
	child_resume(&self->child);
	expect_gone(_metadata, self);
	expect_helped(_metadata, self->before, jobs);
}

TEST_F_TIMEOUT(victim, is_helped, TIMEOUT)
{
	start_victim(self, false, 1);
	expect_helped_exit(_metadata, self, 1);
}

TEST_F_TIMEOUT(victim, with_many_mappings, TIMEOUT)
{
	start_victim(self, false, NR_MAPPINGS);
	expect_helped_exit(_metadata, self, 2);
}

TEST_F_TIMEOUT(victim, with_a_memfd, TIMEOUT)
{
	start_victim(self, true, 1);
	expect_helped_exit(_metadata, self, 2);
}

TEST_F_TIMEOUT(victim, needs_no_allocation, TIMEOUT)
{
	if (access(FAILSLAB, F_OK) || !is_steady())
		SKIP(return, "needs CONFIG_FAILSLAB, and " STEADY);

	start_victim(self, false, 1);
	/* Or nothing on the machine could even open a file. */
	write_string("Y", FAILSLAB "ignore-gfp-wait");
	write_long(0, FAILSLAB "verbose");
	write_long(-1, FAILSLAB "times");
	write_long(100, FAILSLAB "probability");
	expect_helped_exit(_metadata, self, 1);
}

static void exit_beside_hogs(struct __test_metadata *_metadata, FIXTURE_DATA(victim) * self,
			     int policy)
{
	struct child hogs[2];

	for (int i = 0; i < 2; i++)
		start_hog(&hogs[i], self->cpu[1 + i], NULL, policy);
	start_victim(self, false, 1);
	for (int i = 0; i < 2; i++)
		child_resume(&hogs[i]);

	child_resume(&self->child);
	expect_gone(_metadata, self);
	for (int i = 0; i < 2; i++)
		child_kill(&hogs[i]);
}

/* Helpers that only use idle time would get none, and be rescued. */
TEST_F_TIMEOUT(victim, helpers_have_its_priority, TIMEOUT)
{
	long rescues = padata_stat("rescues");

	exit_beside_hogs(_metadata, self, SCHED_OTHER);
	expect_helped(_metadata, self->before, 1);
	EXPECT_EQ(padata_stat("rescues"), rescues);
}

TEST_F_TIMEOUT(victim, goes_on_if_helpers_cannot_run, TIMEOUT)
{
	exit_beside_hogs(_metadata, self, SCHED_FIFO);
	EXPECT_GT(padata_stat("caller_chunks"), self->before.caller_chunks);
}

/* This is also what the OOM reaper does, two seconds after the kill. */
TEST_F_TIMEOUT(victim, is_reaped_meanwhile, TIMEOUT)
{
	int pidfd, ret;

	start_victim(self, false, 1);
	pidfd = syscall(SYS_pidfd_open, self->child.pid, 0);
	child_resume(&self->child);
	do {
		ret = syscall(SYS_process_mrelease, pidfd, 0);
	} while (ret && errno == EINVAL);

	expect_gone(_metadata, self);
	if (ret)
		SKIP(return, "the exit had begun before process_mrelease()");
	expect_some_help(_metadata, self->before);
}

TEST_HARNESS_MAIN
