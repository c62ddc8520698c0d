// SPDX-License-Identifier: GPL-2.0-only
/*
 * A job holds up no thread, and takes no CPU time from one, that the serial code
 * would have left alone. The first four CPUs must be on one node.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "cpus.h"
#include "fork.h"
#include "trace.h"

#define EVENTS		"/sys/kernel/tracing/instances/" OWN_NAME "/events/"
#define FLUSH_CEILING	"/sys/kernel/debug/x86/tlb_single_page_flush_ceiling"

FIXTURE(stall)
{
	int cpu[CPU_SETSIZE];
	size_t size;
	char *cgroup;
};

FIXTURE_SETUP(stall)
{
	cpu_set_t cpus;

	if (cannot_populate() || cannot_fork())
		SKIP(return, "%s", cannot_populate() ?: cannot_fork());
	if (usable_cpus(&cpus, self->cpu) < TEST_CPUS || !is_steady())
		SKIP(return, "needs %d CPUs that are not isolated, and " STEADY, TEST_CPUS);

	self->cgroup = cgroup_create("+cpu");
	if (!self->cgroup)
		SKIP(return, "needs the cgroup v2 cpu controller");
	self->size = 2 * large_size();
}

FIXTURE_TEARDOWN(stall)
{
}

/* All but the last of the test's CPUs, which is for whoever watches. */
static cpu_set_t job_cpus(FIXTURE_DATA(stall) * self)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	for (int i = 0; i < TEST_CPUS - 1; i++)
		CPU_SET(self->cpu[i], &cpus);
	return cpus;
}

static cpu_set_t last_cpu(FIXTURE_DATA(stall) * self)
{
	return cpu_pair(self->cpu[TEST_CPUS - 1], self->cpu[TEST_CPUS - 1]);
}

/**
 * struct faulter - a thread that faults once a fork has begun to copy the large mapping
 * @counts: /proc/kpagecount, which can be read without the locks of the mm.
 * @frame: That of the first page of the large mapping.
 * @page: Where it faults.
 * @watching: It has run all the code that it needs, so none is left to fault in.
 * @forked: It is too late.
 */
struct faulter {
	int counts;
	uint64_t frame;
	char *page;
	atomic_bool watching;
	atomic_bool forked;
};

static void *fault_during_the_copy(void *arg)
{
	struct faulter *faulter = arg;
	uint64_t count;

	do {
		must(pread(faulter->counts, &count, sizeof(count),
			   faulter->frame * sizeof(count)) == sizeof(count), "kpagecount");
		faulter->watching = true;
	} while (count < 2 && !faulter->forked);

	*faulter->page = 1;
	return NULL;
}

/* The child has the page only if the fault was over before the fork came to its mapping. */
TEST_F_TIMEOUT(stall, faults_above_go_on_during_a_fork, TIMEOUT)
{
	char *large = map_anon(self->size + 2 * MIB, false), *small = large + self->size + MIB;
	struct faulter *faulter = (struct faulter *)small;
	long jobs = jobs_of("fork");
	cpu_set_t own_cpu = last_cpu(self);
	pthread_attr_t attr;
	struct child child;
	pthread_t thread;
	uint64_t *entry;

	ASSERT_EQ(munmap(large + self->size, MIB), 0);
	run_on(0, job_cpus(self));
	populate(large, self->size);
	entry = pagemap_of(getpid(), large, PAGE);
	*faulter = (struct faulter) {
		.counts = open("/proc/kpagecount", O_RDONLY),
		.frame = *entry & PM_FRAME,
		.page = small + PAGE,
	};
	free(entry);

	/* All that the thread writes to is in the small mapping, its stack too. */
	pthread_attr_init(&attr);
	ASSERT_EQ(pthread_attr_setstack(&attr, small + MIB / 2, MIB / 2), 0);
	ASSERT_EQ(pthread_attr_setaffinity_np(&attr, sizeof(own_cpu), &own_cpu), 0);
	ASSERT_EQ(pthread_create(&thread, &attr, fault_during_the_copy, faulter), 0);
	ASSERT_TRUE(eventually(faulter->watching));

	if (child_start(&child)) {
		child_pause(&child);
		_exit(!*faulter->page);
	}

	faulter->forked = true;
	pthread_join(thread, NULL);
	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
	expect_parallel_fork(_metadata, jobs);
}

static long now_usec(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static long usage_usec(const char *cgroup)
{
	return cgroup_key(cgroup, "cpu.stat", "usage_usec ");
}

/*
 * A cgroup whose weight is spread over hundreds of CPUs weighs as little on each as this
 * one does, which is not much more than a helper. Only the caller may take a CPU from it.
 */
TEST_F_TIMEOUT(stall, light_neighbours_keep_their_cpus, TIMEOUT)
{
	char *neighbours = cgroup_create("+cpu");
	struct child child, hogs[TEST_CPUS - 1];
	long kept, elapsed, helped;
	int nr = ARRAY_SIZE(hogs);

	ASSERT_EQ(cg_write(neighbours, "cpu.weight", "1"), 0);
	for (int i = 0; i < nr; i++)
		start_hog(hogs + i, self->cpu[i], neighbours, SCHED_OTHER);

	if (child_start(&child)) {
		cgroup_enter(self->cgroup);
		run_on(0, job_cpus(self));
		child_pause(&child);
		for (int i = 0; i < 3; i++) {
			char *mem = map_anon(self->size, false);

			must(!madvise(mem, self->size, MADV_POPULATE_WRITE) &&
			     !munmap(mem, self->size), "populating and unmapping");
		}
		child_pause(&child);
		_exit(0);
	}

	run_on(0, last_cpu(self));
	for (int i = 0; i < nr; i++)
		child_resume(hogs + i);
	kept = -usage_usec(neighbours);
	elapsed = -now_usec();
	child_resume(&child);
	child_await_pause(&child);
	kept += usage_usec(neighbours);
	elapsed += now_usec();
	helped = cgroup_key(self->cgroup, "cpu.stat.helpers", "helper_usec ");

	for (int i = 0; i < nr; i++)
		child_kill(hogs + i);
	child_kill(&child);

	TH_LOG("of %d CPUs, the neighbours kept %.2f and helpers took %.3f", nr,
	       (double)kept / elapsed, (double)helped / elapsed);
	EXPECT_GE(100 * kept / elapsed, 100 * (nr - 1) - 5);
	EXPECT_LT(helped, elapsed / 50);
}

static pthread_mutex_t *shared_pi_mutex(void)
{
	pthread_mutex_t *mutex = mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT);
	must(mutex != MAP_FAILED && !pthread_mutex_init(mutex, &attr), "making a mutex");
	return mutex;
}

/*
 * A task that is boosted gets no helpers, so the boost must come after one is queued and
 * before it starts. This realtime process watches for that moment.
 */
static void start_booster(struct child *booster, pthread_mutex_t *mutex, int cpu)
{
	struct sched_param param = { .sched_priority = 1 };

	if (!child_start(booster))
		return;

	run_on(0, cpu_pair(cpu, cpu));
	must(!sched_setscheduler(0, SCHED_FIFO, &param), "sched_setscheduler");
	for (;;) {
		child_pause(booster);
		child_resume(booster);
		/* The mutex is free once the fork is over, with helpers or without. */
		while (padata_stat("helpers") ? pthread_mutex_lock(mutex) :
						pthread_mutex_trylock(mutex))
			;
		pthread_mutex_unlock(mutex);
	}
}

TEST_F_TIMEOUT(stall, inherited_priority_is_not_for_helpers, TIMEOUT)
{
	/* An emulator whose CPUs take turns runs the booster right after this one. */
	cpu_set_t home = cpu_pair(self->cpu[TEST_CPUS - 2], self->cpu[TEST_CPUS - 2]);
	pthread_mutex_t *mutex = shared_pi_mutex();
	struct child booster, child;
	struct helpers_seen seen;
	long jobs;

	if (!trace_start())
		SKIP(return, "needs " TRACING);

	write_string("prio < 100", EVENTS "padata/padata_chunk/filter");
	start_booster(&booster, mutex, self->cpu[TEST_CPUS - 1]);
	run_on(0, home);
	populate(map_anon(self->size, false), self->size);
	jobs = jobs_of("fork");

	for (int i = 0; i < 8; i++) {
		run_on(0, home);
		ASSERT_TRUE(eventually(!padata_stat("helpers")));
		pthread_mutex_lock(mutex);
		child_resume(&booster);
		child_await_pause(&booster);

		run_on(0, job_cpus(self));
		if (child_start(&child)) {
			child_pause(&child);
			_exit(0);
		}
		pthread_mutex_unlock(mutex);
		child_await_pause(&booster);
		child_kill(&child);
	}

	child_kill(&booster);
	trace_read(&seen);
	TH_LOG("helpers did %d chunks at a realtime priority", seen.chunks);
	EXPECT_GT(jobs_of("fork"), jobs);
	/* The caller did some while it was boosted. */
	EXPECT_TRUE(trace_contains("padata_chunk:"));
	EXPECT_EQ(seen.chunks, 0);
}

TEST_F_TIMEOUT(stall, helpers_flush_only_their_range, TIMEOUT)
{
	size_t size = MIN(self->size, 256 * MIB);
	char *mem = map_anon(size, false);

	if (access(FLUSH_CEILING, W_OK) || !trace_start())
		SKIP(return, "needs x86, debugfs and " TRACING);

	/* Above the ceiling, the flush of a range looks like that of the whole mm. */
	populate(mem, size);
	write_long(size / PAGE, FLUSH_CEILING);

	/* The reason is TLB_REMOTE_SEND_IPI. */
	write_string("comm ~ \"kworker/u*\" && reason == 4", EVENTS "tlb/tlb_flush/filter");
	trace_event("tlb/tlb_flush", true);
	ASSERT_EQ(munmap(mem, size), 0);
	trace_event("tlb/tlb_flush", false);

	if (!trace_contains("tlb_flush:"))
		SKIP(return, "no helper flushed by sending interrupts");
	EXPECT_FALSE(trace_contains("pages:-1 "));
}

TEST_HARNESS_MAIN
