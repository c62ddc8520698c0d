// SPDX-License-Identifier: GPL-2.0-only
/*
 * Helpers share a large prefault, and the result is what the caller's own
 * faults would have made. The caller's node needs two CPUs.
 */
#include <fcntl.h>
#include <glob.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "cpus.h"
#include "populate.h"
#include "trace.h"
#include "uffd.h"

FIXTURE(prefault)
{
	size_t size;
	char *mem;
	char *cgroup;
	struct snapshot before;
};

FIXTURE_SETUP(prefault)
{
	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());

	self->cgroup = cgroup_create("+memory +cpuset");
	if (!self->cgroup)
		SKIP(return, "needs the cgroup v2 memory and cpuset controllers");

	self->size = 2 * large_size();
	self->mem = map_anon(self->size, false);
	self->before = snapshot();
}

FIXTURE_TEARDOWN(prefault)
{
}

static int try_populate(char *mem, size_t size)
{
	return madvise(mem, size, MADV_POPULATE_WRITE) ? errno : 0;
}

static void expect_populated(struct __test_metadata *_metadata, FIXTURE_DATA(prefault) * self)
{
	expect_helpers_share(_metadata, self->before);
	EXPECT_EQ(resident(self->mem, self->size), self->size);
}

/* Populate without helpers, and expect the counter with this suffix to say why. */
static void expect_serial_for(struct __test_metadata *_metadata, FIXTURE_DATA(prefault) * self,
			      const char *reason)
{
	char counter[64];
	long count;

	snprintf(counter, sizeof(counter), "populate_serial_%s", reason);
	count = vmstat(counter);
	ASSERT_EQ(try_populate(self->mem, self->size), 0);
	expect_serial(_metadata, self->before);
	expect_counted(_metadata, counter, count, 1);
}

TEST_F_TIMEOUT(prefault, populate_write, TIMEOUT)
{
	char *kept = self->mem + self->size - 3 * MIB;
	long faults;

	fill(kept, MIB);
	faults = minor_faults();
	ASSERT_EQ(try_populate(self->mem + PAGE, self->size - 2 * PAGE), 0);
	EXPECT_GE(minor_faults() - faults, (self->size - MIB) / PAGE - 2);
	expect_helpers_share(_metadata, self->before);

	EXPECT_EQ(resident(self->mem, self->size), self->size - 2 * PAGE);
	EXPECT_TRUE(is_zero(self->mem, kept - self->mem));
	EXPECT_TRUE(is_filled(kept, MIB));
}

TEST_F_TIMEOUT(prefault, populate_read_of_a_memfd, TIMEOUT)
{
	map_file(self->mem, self->size, MAP_SHARED, new_memfd(self->size, 0));
	ASSERT_EQ(madvise(self->mem, self->size, MADV_POPULATE_READ), 0);
	expect_populated(_metadata, self);
}

TEST_F_TIMEOUT(prefault, map_populate, TIMEOUT)
{
	long jobs = jobs_of("populate");

	/* khugepaged takes mmap_lock to write, and the rest would be a second job. */
	ASSERT_EQ(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
	stay_on_this_node();
	map_file(self->mem, self->size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1);
	expect_populated(_metadata, self);
	EXPECT_EQ(jobs_of("populate"), jobs + 1);
}

TEST_F_TIMEOUT(prefault, mlock, TIMEOUT)
{
	long locked = vmstat("nr_mlock");

	ASSERT_EQ(mlock(self->mem, self->size), 0);
	expect_populated(_metadata, self);

	/* The helpers have left none in their CPUs' batches. */
	snapshot();
	if (is_steady())
		EXPECT_EQ(vmstat("nr_mlock") - locked, self->size / PAGE);
}

TEST_F_TIMEOUT(prefault, turned_off, TIMEOUT)
{
	write_long(1, POPULATE_THREADS);
	expect_serial_for(_metadata, self, "off");
}

/* Each copy flushes the TLB, which from a helper would interrupt the caller. */
TEST_F_TIMEOUT(prefault, copy_on_write_is_serial, TIMEOUT)
{
	struct child child;

	fill(self->mem, self->size);
	if (child_start(&child)) {
		child_pause(&child);
		_exit(!is_filled(self->mem, self->size));
	}

	/* The fork may have had helpers. */
	self->before = snapshot();
	expect_serial_for(_metadata, self, "sparse");
	EXPECT_GE(read_key("Private_Dirty:", "/proc/self/smaps_rollup"), self->size / 1024);
	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
}

TEST_F_TIMEOUT(prefault, resident_memory_is_serial, TIMEOUT)
{
	if (self->size / 2 >= PMD)
		madvise(self->mem, self->size / 2, MADV_HUGEPAGE);
	populate(self->mem, self->size);
	self->before = snapshot();
	expect_serial_for(_metadata, self, "sparse");
}

TEST_F_TIMEOUT(prefault, a_page_to_copy_is_counted, TIMEOUT)
{
	/* This maps the zero page. */
	ASSERT_TRUE(is_zero(self->mem, PAGE));
	expect_serial_for(_metadata, self, "fault");
}

TEST_F_TIMEOUT(prefault, a_weak_caller_is_counted, TIMEOUT)
{
	ASSERT_EQ(setpriority(PRIO_PROCESS, 0, 15), 0);
	expect_serial_for(_metadata, self, "alone");
}

/* With 64 KiB pages, a page table maps 512 MiB. That must not be the size of a step. */
TEST_F_TIMEOUT(prefault, needs_little_headroom, TIMEOUT)
{
	/* A job keeps a step and 128 pages away from the limit, for each CPU. */
	size_t distance = sysconf(_SC_NPROCESSORS_ONLN) * (2 * MIB + 128 * PAGE);
	struct child child;

	ASSERT_EQ(cg_write_numeric(self->cgroup, "memory.max", self->size + distance + 16 * MIB),
		  0);
	if (child_start(&child)) {
		cgroup_enter(self->cgroup);
		must(!try_populate(self->mem, self->size), "MADV_POPULATE_WRITE");
		child_pause(&child);
		_exit(0);
	}

	expect_helpers_share(_metadata, self->before);
	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
}

/* A container that has run for a while. Its limit is met, as it is without helpers. */
static void expect_serial_beside_cache(struct __test_metadata *_metadata,
				       FIXTURE_DATA(prefault) * self, const char *control,
				       const char *event)
{
	size_t size = 4 * self->size, limit = size + 64 * MIB;
	char *device = getenv("PADATA_TEST_EXT4"), *mem = map_anon(size, false);
	long limited, events;
	struct child child;
	int fd;

	if (!device)
		SKIP(return, "needs a device in PADATA_TEST_EXT4");

	enter_mount(device, "ext4", NULL);
	fd = create_file("padata_cache", limit + 16 * MIB);
	ASSERT_EQ(unlink("padata_cache"), 0);
	ASSERT_EQ(cg_write_numeric(self->cgroup, control, limit), 0);
	/* Or reclaim may take the new pages in place of the cache. */
	cg_write(self->cgroup, "memory.swap.max", "0");

	if (child_start(&child)) {
		char byte;

		cgroup_enter(self->cgroup);
		for (size_t at = 0; pread(fd, &byte, 1, at) == 1; at += PAGE)
			;
		child_pause(&child);
		must(!try_populate(mem, size), "populating");
		must(resident(mem, size) == size, "keeping the pages");
		child_pause(&child);
		_exit(0);
	}

	ASSERT_GT(cg_read_long(self->cgroup, "memory.current"), limit - 8 * MIB);
	limited = vmstat("populate_serial_limit");
	events = cgroup_key(self->cgroup, "memory.events", event);
	self->before = snapshot();
	child_resume(&child);
	child_await_pause(&child);

	expect_serial(_metadata, self->before);
	expect_counted(_metadata, "populate_serial_limit", limited, 1);
	EXPECT_GT(cgroup_key(self->cgroup, "memory.events", event), events);
	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
	close(fd);
	leave_mount();
}

TEST_F_TIMEOUT(prefault, memory_max_is_full_of_cache, TIMEOUT)
{
	expect_serial_beside_cache(_metadata, self, "memory.max", "max ");
}

TEST_F_TIMEOUT(prefault, memory_high_is_full_of_cache, TIMEOUT)
{
	expect_serial_beside_cache(_metadata, self, "memory.high", "high ");
}

/* A huge page of 512 MiB is zeroed by a job of its own, which a helper could not start. */
TEST_F_TIMEOUT(prefault, huge_pages_nest_no_job, TIMEOUT)
{
	size_t size = MAX(4 * self->size, 3 * PMD);
	long refused = padata_stat("serial_priority"), thps = vmstat("thp_fault_alloc");

	if (!thp_available() || read_key("MemAvailable:", "/proc/meminfo") * 1024 < 2 * size)
		SKIP(return, "needs transparent huge pages, and room for them");

	ASSERT_EQ(try_populate(map_anon(size, true), size), 0);
	EXPECT_GT(vmstat("thp_fault_alloc"), thps + 1);
	ASSERT_EQ(padata_stat("serial_priority"), refused);
	if (PMD > 8 * MIB && padata_stat("caller_chunks") == self->before.caller_chunks)
		SKIP(return, "needs init_on_alloc=0 for huge pages of this size");
	expect_helpers_share(_metadata, self->before);
}

/* Looks at every 33rd page. */
static bool all_on_node(char *mem, size_t size, int node)
{
	for (char *page = mem; page < mem + size; page += 33 * PAGE)
		if (node_of(page) != node)
			return false;
	return true;
}

static int current_node(void)
{
	unsigned int node;

	must(!getcpu(NULL, &node), "getcpu");
	return node;
}

/* A node with memory that this thread does not run on, or -1. */
static int other_node(void)
{
	int nodes[2];

	return memory_nodes(nodes, 2) < 2 ? -1 : nodes[nodes[0] == current_node()];
}

static void run_on_cpu(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	must(!sched_setaffinity(0, sizeof(set), &set), "sched_setaffinity");
}

/*
 * The scheduler would move the caller to an idle node, and its pages would follow. So
 * keep the others busy, but so weakly that a helper could run there.
 */
static void occupy_other_nodes(const char *cgroup)
{
	int home = sched_getcpu(), node;
	struct child hog;
	cpu_set_t cpus;

	must(!sched_getaffinity(0, sizeof(cpus), &cpus), "sched_getaffinity");
	run_on_cpu(home);
	node = current_node();

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &cpus))
			continue;

		run_on_cpu(cpu);
		if (current_node() == node)
			continue;

		if (child_start(&hog)) {
			must(!setpriority(PRIO_PROCESS, 0, 19), "setpriority");
			child_resume(&hog);
			for (;;)
				;
		}
		must(!cg_enter(cgroup, hog.pid), "moving a process");
		close(hog.in);
		close(hog.out);
	}

	run_on_cpu(home);
	must(!sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
}

TEST_F_TIMEOUT(prefault, first_touch, TIMEOUT)
{
	occupy_other_nodes(self->cgroup);
	ASSERT_EQ(try_populate(self->mem, self->size), 0);
	EXPECT_TRUE(all_on_node(self->mem, self->size, node_of(self->mem)));
	expect_populated(_metadata, self);
}

TEST_F_TIMEOUT(prefault, task_policy, TIMEOUT)
{
	int node = other_node();
	unsigned long mask = 1UL << (node & 63);

	if (node < 0 || node > 63)
		SKIP(return, "needs two nodes with memory");

	ASSERT_EQ(syscall(SYS_set_mempolicy, MPOL_PREFERRED, &mask, 65), 0);
	ASSERT_EQ(try_populate(self->mem, self->size), 0);
	expect_populated(_metadata, self);
	EXPECT_TRUE(all_on_node(self->mem, self->size, node));
}

TEST_F_TIMEOUT(prefault, helpers_run_on_the_bound_node, TIMEOUT)
{
	size_t size = 2 * self->size;
	char *mem = map_anon(size, false);
	struct helpers_seen seen;
	int node;

	if (!trace_start())
		SKIP(return, "needs " TRACING);

	node = other_node();
	if (node < 0)
		SKIP(return, "needs two nodes with memory");

	bind_to_node(mem, size, node);
	ASSERT_EQ(try_populate(mem, size), 0);
	trace_read(&seen);

	expect_helpers_share(_metadata, self->before);
	EXPECT_TRUE(all_on_node(mem, size, node));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &seen.cpus)) {
			run_on_cpu(cpu);
			EXPECT_EQ(current_node(), node);
		}
	}
}

/* Kernel threads have no VmRSS. */
static bool a_kthread_is_confined_to(int node)
{
	char line[256], wanted[64];
	bool found = false;
	glob_t files;

	snprintf(wanted, sizeof(wanted), "Mems_allowed_list:\t%d\n", node);
	must(!glob("/proc/[0-9]*/status", 0, NULL, &files), "listing /proc");
	for (size_t i = 0; i < files.gl_pathc; i++) {
		FILE *file = fopen(files.gl_pathv[i], "r");

		while (file && fgets(line, sizeof(line), file) && strncmp(line, "VmRSS:", 6))
			found |= !strcmp(line, wanted);
		if (file)
			fclose(file);
	}
	return found;
}

TEST_F_TIMEOUT(prefault, cpuset_and_charge, TIMEOUT)
{
	int node = other_node();
	struct child child;

	if (node < 0)
		SKIP(return, "needs two nodes with memory");

	ASSERT_EQ(cg_write_numeric(self->cgroup, "cpuset.mems", node), 0);
	if (child_start(&child)) {
		cgroup_enter(self->cgroup);
		must(!try_populate(self->mem, self->size), "MADV_POPULATE_WRITE");
		child_pause(&child);
		_exit(!all_on_node(self->mem, self->size, node));
	}

	expect_helpers_share(_metadata, self->before);
	EXPECT_FALSE(a_kthread_is_confined_to(node));
	settle();
	EXPECT_TRUE(eventually(cgroup_key(self->cgroup, "memory.stat", "anon ") >= self->size));
	EXPECT_TRUE(eventually(cgroup_key(self->cgroup, "memory.stat", "pagetables ") >=
			       self->size / PAGE * sizeof(uint64_t)));

	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
}

TEST_F_TIMEOUT(prefault, memcg_limit_kills_only_the_caller, TIMEOUT)
{
	size_t size = 2 * self->size + 64 * MIB;
	struct child bystander, child;

	ASSERT_EQ(cg_write_numeric(self->cgroup, "memory.max", size * 3 / 4), 0);
	cg_write(self->cgroup, "memory.swap.max", "0");

	if (child_start(&bystander)) {
		cgroup_enter(self->cgroup);
		child_pause(&bystander);
		_exit(0);
	}
	if (child_start(&child)) {
		cgroup_enter(self->cgroup);
		child_pause(&child);
		_exit(try_populate(map_anon(size, false), size));
	}

	child_resume(&child);
	EXPECT_EQ(child_wait(&child), SIGKILL);
	expect_helpers_share(_metadata, self->before);
	EXPECT_EQ(cgroup_key(self->cgroup, "memory.events", "oom_kill "), 1);
	child_resume(&bystander);
	EXPECT_EQ(child_wait(&bystander), 0);
}

TEST_F_TIMEOUT(prefault, stops_at_a_hole, TIMEOUT)
{
	size_t half = self->size / 2;

	ASSERT_EQ(munmap(self->mem + half, PAGE), 0);
	EXPECT_EQ(try_populate(self->mem, self->size), ENOMEM);
	expect_helpers_share(_metadata, self->before);
	EXPECT_EQ(resident(self->mem, half), half);
	EXPECT_EQ(resident(self->mem + half + PAGE, half - PAGE), 0);
}

TEST_F_TIMEOUT(prefault, stops_at_the_end_of_a_file, TIMEOUT)
{
	size_t length = self->size - 5 * MIB;

	map_file(self->mem, self->size, MAP_SHARED, new_memfd(length, 0));
	EXPECT_EQ(try_populate(self->mem, self->size), EFAULT);
	expect_helpers_share(_metadata, self->before);
	EXPECT_EQ(resident(self->mem, self->size), length);
}

TEST_F_TIMEOUT(prefault, fills_a_small_tmpfs_from_the_start, TIMEOUT)
{
	size_t limit = self->size + 9 * MIB, size = 2 * limit;
	char *mem = map_anon(size, false), options[64];

	snprintf(options, sizeof(options), "size=%zu", limit);
	enter_mount("tmpfs", "tmpfs", options);
	map_file(mem, size, MAP_SHARED, create_file("large", size));
	EXPECT_EQ(try_populate(mem, size), EFAULT);
	expect_helpers_share(_metadata, self->before);
	EXPECT_EQ(resident(mem, limit), limit);
}

TEST_F_TIMEOUT(prefault, protection_key, TIMEOUT)
{
	int key = pkey_alloc(0, PKEY_DISABLE_WRITE);

	if (key < 0)
		SKIP(return, "needs protection keys");

	ASSERT_EQ(pkey_mprotect(self->mem, self->size, PROT_READ | PROT_WRITE, key), 0);
	EXPECT_EQ(try_populate(self->mem, self->size), EINVAL);
	EXPECT_EQ(resident(self->mem, self->size), 0);

	ASSERT_EQ(pkey_set(key, 0), 0);
	EXPECT_EQ(try_populate(self->mem, self->size), 0);
	expect_populated(_metadata, self);
}

TEST_F_TIMEOUT(prefault, userfaultfd_is_serial, TIMEOUT)
{
	if (uffd_open(self->mem, self->size, UFFDIO_REGISTER_MODE_WP, 0, 0) < 0)
		SKIP(return, "needs userfaultfd with write protection");

	cgroup_enter(self->cgroup);
	expect_serial_for(_metadata, self, "mapping");
	EXPECT_EQ(cgroup_key(self->cgroup, "cpu.stat.helpers", "serial_mapping "), 1);
	cgroup_enter(cg_name(self->cgroup, ".."));
}

TEST_F_TIMEOUT(prefault, io_flusher_is_serial, TIMEOUT)
{
	ASSERT_EQ(prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0), 0);
	expect_serial_for(_metadata, self, "task");
}

TEST_F_TIMEOUT(prefault, swapped_memfd_is_serial, TIMEOUT)
{
	char *kept = self->mem + self->size - 2 * MIB;

	map_file(self->mem, self->size, MAP_SHARED, new_memfd(self->size, 0));
	fill(kept, MIB);
	settle();
	madvise(kept, MIB, MADV_PAGEOUT);
	if (!read_key("Swap:", "/proc/self/smaps_rollup"))
		SKIP(return, "needs swap");

	self->before = snapshot();
	expect_serial_for(_metadata, self, "mapping");
	EXPECT_TRUE(is_filled(kept, MIB));
}

TEST_F_TIMEOUT(prefault, over_swap_high_is_serial, TIMEOUT)
{
	long limited = vmstat("populate_serial_limit");
	struct child child;
	char path[64];
	long swapped;

	if (child_start(&child)) {
		char *mem = map_anon(4 * MIB, false);

		cgroup_enter(self->cgroup);
		fill(mem, 4 * MIB);
		settle();
		madvise(mem, 4 * MIB, MADV_PAGEOUT);
		child_pause(&child);
		must(!try_populate(self->mem, self->size), "MADV_POPULATE_WRITE");
		child_pause(&child);
		_exit(0);
	}

	snprintf(path, sizeof(path), "/proc/%d/smaps_rollup", child.pid);
	swapped = read_key("Swap:", path) * 1024;
	if (!swapped) {
		kill(child.pid, SIGKILL);
		child_wait(&child);
		SKIP(return, "needs swap");
	}

	/* So little over the limit that the caller does not sleep for it. */
	ASSERT_EQ(cg_write_numeric(self->cgroup, "memory.swap.high", swapped - PAGE), 0);
	self->before = snapshot();
	child_resume(&child);
	child_await_pause(&child);
	expect_serial(_metadata, self->before);
	expect_counted(_metadata, "populate_serial_limit", limited, 1);
	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
}

static bool helpers_have_started(long usec_before)
{
	return eventually(padata_stat("helper_usec") > usec_before);
}

TEST_F_TIMEOUT(prefault, sigkill, TIMEOUT)
{
	size_t size = endless_size();
	long usec = padata_stat("helper_usec");
	struct rusage usage;
	struct child child;
	int status;

	if (child_start(&child)) {
		child_pause(&child);
		_exit(try_populate(map_anon(size, false), size));
	}

	child_resume(&child);
	EXPECT_TRUE(helpers_have_started(usec));
	kill(child.pid, SIGKILL);
	ASSERT_EQ(wait4(child.pid, &status, 0, &usage), child.pid);
	EXPECT_EQ(status, SIGKILL);
	EXPECT_LT(usage.ru_maxrss, size / 1024 * 3 / 4);
	expect_freed(_metadata, self->before, 0);
}

static atomic_bool writing, stop;

static void take_mmap_lock_for_write(void)
{
	must(!munmap(mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE),
	     "mmap");
}

static void *keep_writing(void *unused)
{
	writing = true;
	while (!stop)
		take_mmap_lock_for_write();
	return NULL;
}

TEST_F_TIMEOUT(prefault, beside_a_writer, TIMEOUT)
{
	long changed = vmstat("populate_serial_changed");
	/* It must outlast the time for which the writer can be kept waiting for a CPU. */
	size_t size = MAX(self->size, MIN(8192 * PAGE, endless_size()));
	char *mem = map_anon(size, false);
	pthread_t thread;

	ASSERT_EQ(pthread_create(&thread, NULL, keep_writing, NULL), 0);
	ASSERT_TRUE(eventually(writing));
	EXPECT_EQ(try_populate(mem, size), 0);
	stop = true;
	pthread_join(thread, NULL);
	EXPECT_EQ(resident(mem, size), size);
	EXPECT_GT(vmstat("populate_serial_changed"), changed);
}

/* It starts on the first of the two CPUs, which leaves the second to its helper. */
static void *populate_endlessly(void *arg)
{
	char *mem = map_anon(endless_size(), false);
	int *cpus = arg;

	run_on_cpu(cpus[0]);
	run_on(0, cpu_pair(cpus[0], cpus[1]));
	try_populate(mem, endless_size());
	stop = true;
	return NULL;
}

/* Move a CPU that has the node of the first one into second place. */
static bool find_neighbour(int *cpus, int nr)
{
	int node;

	run_on_cpu(cpus[0]);
	node = current_node();
	for (int i = 1; i < nr; i++) {
		int cpu = cpus[i];

		run_on_cpu(cpu);
		if (current_node() == node) {
			cpus[i] = cpus[1];
			cpus[1] = cpu;
			return true;
		}
	}
	return false;
}

/*
 * Realtime tasks take both CPUs of the job, and one of them is the caller. No rescue can
 * then get the helper going. The caller must stop for the writer, and lend its priority.
 */
TEST_F_TIMEOUT(prefault, writer_gets_a_starved_helper_boosted, TIMEOUT)
{
	struct sched_param param = { .sched_priority = 1 };
	long loans, jobs, chunks, usec = padata_stat("helper_usec");
	int cpus[CPU_SETSIZE], nr;
	cpu_set_t usable;
	pthread_t thread;
	struct child hog;

	nr = usable_cpus(&usable, cpus);
	if (!is_steady() || nr < 3 || !find_neighbour(cpus, nr))
		SKIP(return, "needs three CPUs, another on the node of the first, and " STEADY);

	if (child_start(&hog)) {
		run_on_cpu(cpus[1]);
		must(!sched_setscheduler(0, SCHED_FIFO, &param), "sched_setscheduler");
		child_pause(&hog);
		child_resume(&hog);
		for (;;)
			;
	}

	run_on_cpu(cpus[2]);
	ASSERT_EQ(pthread_create(&thread, NULL, populate_endlessly, cpus), 0);
	ASSERT_TRUE(helpers_have_started(usec));
	loans = padata_stat("loans");
	jobs = padata_stat("parallel");
	chunks = padata_stat("caller_chunks");
	child_pause(&hog);
	ASSERT_EQ(pthread_setschedparam(thread, SCHED_FIFO, &param), 0);

	/* A writer that comes and goes between two steps does not end the job. */
	while (padata_stat("caller_chunks") == chunks && !stop)
		take_mmap_lock_for_write();
	EXPECT_TRUE(eventually(padata_stat("parallel") > jobs));
	EXPECT_GT(padata_stat("loans"), loans);

	/* That was not at the end of the range. A chunk is at most 8 MiB. */
	EXPECT_LT((padata_stat("caller_chunks") - chunks) * 8 * MIB, endless_size() / 2);
	child_kill(&hog);
}

#define FAIL_PAGE_ALLOC	"/sys/kernel/debug/fail_page_alloc/"

/* Each failure may have cost a compaction. Every thread stops within its first chunk. */
TEST_F_TIMEOUT(prefault, huge_pages_keep_failing, TIMEOUT)
{
	size_t size = 48 * PMD;
	char *mem;

	if (!thp_available() || PMD > 2 * MIB || access(FAIL_PAGE_ALLOC, F_OK) || !is_steady())
		SKIP(return, "needs THP of 2 MiB, CONFIG_FAIL_PAGE_ALLOC and " STEADY);

	write_long(2, POPULATE_THREADS);
	write_string("madvise", "/sys/kernel/mm/transparent_hugepage/defrag");
	write_long(__builtin_ctzl(PMD / PAGE), FAIL_PAGE_ALLOC "min-order");
	write_long(0, FAIL_PAGE_ALLOC "verbose");
	write_long(0, FAIL_PAGE_ALLOC "ignore-gfp-wait");
	write_long(0, FAIL_PAGE_ALLOC "ignore-gfp-highmem");
	write_long(-1, FAIL_PAGE_ALLOC "times");
	write_long(100, FAIL_PAGE_ALLOC "probability");

	mem = map_anon(size, true);
	ASSERT_EQ(try_populate(mem, size), 0);
	EXPECT_EQ(resident(mem, size), size);
	EXPECT_LE(padata_stat("helper_chunks") - self->before.helper_chunks, 1);
	EXPECT_LE(padata_stat("caller_chunks") - self->before.caller_chunks, 2);
}

TEST_HARNESS_MAIN
