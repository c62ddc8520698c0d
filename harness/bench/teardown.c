// SPDX-License-Identifier: GPL-2.0-only
/*
 * Time one way of taking or giving back memory. Runs on any kernel.
 *
 *   teardown OPERATION MEMORY MIB [REPEATS]
 *
 * Prints a line for each repeat: its arguments, the wall time and the CPU time,
 * helpers included, in nanoseconds, the address of the mapping, and the CPU time
 * that busy neighbours got meanwhile.
 */
#define _GNU_SOURCE
#include <err.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE		4096UL
#define PMD		(512 * PAGE)
#define SMALL_LOOPS	200
#define ARRAY_SIZE(a)	(sizeof(a) / sizeof((a)[0]))

enum memory { SMALL_PAGES, SCATTERED, THP, NODE_RUNS, INTERLEAVED, LAST_NODE };

static const char * const memories[] = {
	"4k", "scattered", "thp", "node-runs", "interleaved", "last-node",
};

static enum memory memory;
static size_t size;
static char *mem;
static int64_t wall_ns, cpu_ns, neighbours_ns;

static int64_t now(clockid_t clock)
{
	struct timespec time;

	if (clock_gettime(clock, &time))
		err(1, "clock_gettime");
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int64_t helper_ns(void)
{
	FILE *file = fopen("/sys/kernel/padata/helper_usec", "r");
	long long usec = 0;

	if (file) {
		if (fscanf(file, "%lld", &usec) != 1)
			errx(1, "helper_usec is not a number");
		fclose(file);
	}
	return usec * 1000;
}

/* The profiler starts and stops when it sees these two run. */
static __attribute__((noipa)) void window_opens(void)
{
	wall_ns = -now(CLOCK_MONOTONIC);
}

static __attribute__((noipa)) void window_closes(void)
{
	wall_ns += now(CLOCK_MONOTONIC);
}

static void start(void)
{
	cpu_ns = -helper_ns();
	cpu_ns -= now(CLOCK_PROCESS_CPUTIME_ID);
	window_opens();
}

static void stop(void)
{
	window_closes();
	cpu_ns += now(CLOCK_PROCESS_CPUTIME_ID);
	cpu_ns += helper_ns();
}

static void set_policy(char *at, size_t len, int mode, unsigned long nodes)
{
	if (syscall(SYS_mbind, at, len, mode, &nodes, 64, 0))
		err(1, "mbind");
}

static void place_on_nodes(void)
{
	unsigned long nodes = 0;
	int nr;

	if (syscall(SYS_get_mempolicy, NULL, &nodes, 64, NULL, MPOL_F_MEMS_ALLOWED))
		err(1, "get_mempolicy");
	nr = __builtin_popcountl(nodes);

	if (memory == INTERLEAVED)
		set_policy(mem, size, MPOL_INTERLEAVE, nodes);
	else if (memory == LAST_NODE)
		set_policy(mem, size, MPOL_BIND, 1UL << (nr - 1));
	else
		for (int i = 0; i < nr; i++)
			set_policy(mem + size / nr * i, size / nr, MPOL_BIND, 1UL << i);
}

static void map(void)
{
	char *area = mmap(NULL, size + PMD, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (area == MAP_FAILED)
		err(1, "mmap");
	mem = area + -(uintptr_t)area % PMD;
	if (madvise(mem, size, memory == THP ? MADV_HUGEPAGE : MADV_NOHUGEPAGE))
		err(1, "madvise");
	if (memory >= NODE_RUNS)
		place_on_nodes();
}

/* Pages come off the free lists in order, so this scatters them physically. */
static void touch_in_random_order(void)
{
	size_t nr = size / PAGE;
	uint32_t *order = malloc(nr * sizeof(*order));

	if (!order)
		err(1, "malloc");
	for (size_t i = 0; i < nr; i++) {
		size_t j = random() % (i + 1);

		order[i] = j < i ? order[j] : 0;
		order[j] = i;
	}
	for (size_t i = 0; i < nr; i++)
		mem[order[i] * PAGE] = 1;
	free(order);
}

static void populate(void)
{
	if (memory == SCATTERED)
		touch_in_random_order();
	else if (madvise(mem, size, MADV_POPULATE_WRITE))
		err(1, "MADV_POPULATE_WRITE");
}

static void unmap(char *at, size_t len)
{
	if (munmap(at, len))
		err(1, "munmap");
}

static void reap(pid_t pid, struct rusage *usage)
{
	int status;

	if (pid < 0 || wait4(pid, &status, 0, usage) != pid || status)
		errx(1, "the child failed");
}

static void do_munmap(void)
{
	map();
	populate();
	start();
	unmap(mem, size);
	stop();
}

static void do_exit(void)
{
	int ready[2], go[2];
	struct rusage usage;
	int64_t child_ns;
	clockid_t clock;
	char byte = 0;
	pid_t pid;

	if (pipe(ready) || pipe(go))
		err(1, "pipe");

	pid = fork();
	if (!pid) {
		map();
		populate();
		_exit(write(ready[1], &byte, 1) != 1 || read(go[0], &byte, 1) != 1);
	}

	close(ready[1]);
	if (read(ready[0], &byte, 1) != 1 || clock_getcpuclockid(pid, &clock))
		errx(1, "the child failed");
	/* Let it get as far as its read. */
	usleep(10000);
	child_ns = now(clock);

	start();
	if (write(go[1], &byte, 1) != 1)
		err(1, "write");
	reap(pid, &usage);
	stop();

	cpu_ns += (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000000LL +
		  (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000LL - child_ns;
	close(ready[0]);
	close(go[0]);
	close(go[1]);
}

/* A process that keeps one CPU busy, in the cgroup that NEIGHBOURS names if set. */
static pid_t start_neighbour(int cpu)
{
	const char *procs = getenv("NEIGHBOURS");
	pid_t pid = fork();
	cpu_set_t cpus;
	FILE *file;

	if (pid < 0)
		err(1, "fork");
	while (!pid)
		;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	if (sched_setaffinity(pid, sizeof(cpus), &cpus))
		err(1, "sched_setaffinity");

	file = procs ? fopen(procs, "w") : NULL;
	if (procs && (!file || fprintf(file, "%d", pid) < 0 || fclose(file)))
		err(1, "%s", procs);
	return pid;
}

static int64_t cpu_time_of(const pid_t *pids, int nr)
{
	int64_t sum = 0;
	clockid_t clock;

	while (nr--) {
		if (clock_getcpuclockid(pids[nr], &clock))
			errx(1, "a neighbour has died");
		sum += now(clock);
	}
	return sum;
}

static void munmap_beside(int nr)
{
	static pid_t pids[CPU_SETSIZE];

	map();
	if (madvise(mem, size, MADV_DONTFORK))
		err(1, "MADV_DONTFORK");
	populate();
	for (int i = 0; i < nr; i++)
		pids[i] = start_neighbour(i);
	usleep(200000);

	start();
	neighbours_ns = -cpu_time_of(pids, nr);
	unmap(mem, size);
	neighbours_ns += cpu_time_of(pids, nr);
	stop();

	for (int i = 0; i < nr; i++) {
		kill(pids[i], SIGKILL);
		waitpid(pids[i], NULL, 0);
	}
}

static void do_half_busy(void)
{
	munmap_beside((sysconf(_SC_NPROCESSORS_ONLN) + 1) / 2);
}

static void do_all_busy(void)
{
	munmap_beside(sysconf(_SC_NPROCESSORS_ONLN));
}

static size_t slice;

static void *discard_slice(void *at)
{
	if (madvise(at, slice, MADV_DONTNEED))
		err(1, "MADV_DONTNEED");
	return NULL;
}

/* What programs do today: a thread for each CPU discards a slice first. */
static void do_workaround(void)
{
	long nr = sysconf(_SC_NPROCESSORS_ONLN);
	pthread_t threads[nr];

	map();
	populate();
	slice = size / PMD / nr * PMD;

	start();
	for (long i = 1; i < nr; i++)
		if (pthread_create(&threads[i], NULL, discard_slice, mem + i * slice))
			errx(1, "cannot start a thread");
	discard_slice(mem);
	for (long i = 1; i < nr; i++)
		pthread_join(threads[i], NULL);
	unmap(mem, size);
	stop();
}

static void do_small_map(void)
{
	start();
	for (int i = 0; i < SMALL_LOOPS; i++)
		unmap(mmap(NULL, 16 * PAGE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), 16 * PAGE);
	stop();
}

static void do_small_fork(void)
{
	start();
	for (int i = 0; i < SMALL_LOOPS; i++) {
		pid_t pid = fork();

		if (!pid)
			_exit(0);
		reap(pid, NULL);
	}
	stop();
}

static void do_populate(void)
{
	map();
	start();
	populate();
	stop();
	unmap(mem, size);
}

static void do_random_writes(void)
{
	map();
	start();
	for (size_t i = 0; i < 8 * size / PAGE; i++)
		mem[random() % (size / 64) * 64] = 1;
	stop();
	unmap(mem, size);
}

static const struct {
	const char *name;
	void (*run)(void);
} operations[] = {
	{ "munmap", do_munmap },
	{ "exit", do_exit },
	{ "workaround", do_workaround },
	{ "half-busy", do_half_busy },
	{ "all-busy", do_all_busy },
	{ "small-map", do_small_map },
	{ "small-fork", do_small_fork },
	{ "populate", do_populate },
	{ "random-writes", do_random_writes },
};

static size_t number(const char *text)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (*end || value < 1 || value > 1 << 23)
		errx(2, "%s is not a number from 1 to %d", text, 1 << 23);
	return value;
}

int main(int argc, char **argv)
{
	size_t op = 0;

	if (argc < 4 || argc > 5)
		errx(2, "usage: teardown OPERATION MEMORY MIB [REPEATS]");

	while (strcmp(argv[1], operations[op].name))
		if (++op == ARRAY_SIZE(operations))
			errx(2, "unknown operation %s", argv[1]);
	while (strcmp(argv[2], memories[memory]))
		if (++memory == ARRAY_SIZE(memories))
			errx(2, "unknown kind of memory %s", argv[2]);
	size = number(argv[3]) << 20;

	for (size_t left = argc == 5 ? number(argv[4]) : 1; left; left--) {
		operations[op].run();
		printf("teardown %s %s %zu %lld %lld 0x%lx %lld\n", argv[1], argv[2], size >> 20,
		       (long long)wall_ns, (long long)cpu_ns, (unsigned long)mem,
		       (long long)neighbours_ns);
		fflush(stdout);
	}
	return 0;
}
