// SPDX-License-Identifier: GPL-2.0-only
/*
 * Time one way of taking or giving back memory. Runs on any kernel.
 *
 *   teardown [--csv] OPERATION MEMORY MIB [REPEATS]
 *
 * Prints a line for each repeat: its arguments, the wall time and the CPU time,
 * helpers included, the address of the mapping, the CPU time that neighbours got
 * meanwhile, and how long others had to wait. Times are in nanoseconds.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "teardown.h"

#define CROWD		200
#define POOL		"/proc/sys/vm/nr_hugepages"

/* For the operation "oom", this cgroup must exist. */
#define VICTIM		"/sys/fs/cgroup/victim/"

static int64_t wall_ns, cpu_ns, neighbours_ns, waited_ns;

static int64_t helper_ns(void)
{
	/* Only differences are used, so -1 is as good as 0. */
	return read_number("/sys/kernel/padata/helper_usec") * 1000LL;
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

void start(void)
{
	start_neighbours();
	cpu_ns = -helper_ns();
	cpu_ns -= now(CLOCK_PROCESS_CPUTIME_ID);
	window_opens();
	watch_neighbours();
}

void stop(void)
{
	unwatch_neighbours(&neighbours_ns);
	window_closes();
	cpu_ns += now(CLOCK_PROCESS_CPUTIME_ID);
	cpu_ns += helper_ns();
	stop_neighbours(&waited_ns);
}

static int64_t reap(pid_t pid)
{
	struct rusage usage;
	int status;

	if (pid < 0 || wait4(pid, &status, 0, &usage) != pid || (status && status != SIGKILL))
		errx(1, "the child failed");
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000000LL +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000LL;
}

static pthread_t start_thread(void *(*fn)(void *), void *arg)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, fn, arg))
		errx(1, "cannot start a thread");
	return thread;
}

static void take(void)
{
	map();
	populate();
}

static void do_munmap(void)
{
	take();
	start();
	unmap();
	stop();
}

/*
 * Start children that prepare and then wait, and time them from the trigger to
 * their end. Without a trigger they wake and call the last function, if any.
 */
static void time_children(int nr, void (*prepare)(void), void (*trigger)(pid_t pid),
			  void (*last)(void))
{
	int64_t children_ns = 0;
	int ready[2], go[2];
	clockid_t clock;
	pid_t pids[nr];
	char byte = 0;

	if (pipe(ready) || pipe(go))
		err(1, "pipe");

	for (int i = 0; i < nr; i++) {
		pids[i] = fork();
		if (pids[i])
			continue;

		close(go[1]);
		prepare();
		if (write(ready[1], &byte, 1) != 1 || close(ready[1]) || read(go[0], &byte, 1))
			_exit(1);
		if (last)
			last();
		_exit(0);
	}

	close(ready[1]);
	for (int i = 0; i < nr; i++)
		if (read(ready[0], &byte, 1) != 1)
			errx(1, "the child failed");

	/* Let them get as far as their read. */
	usleep(10000);
	for (int i = 0; i < nr && !clock_getcpuclockid(pids[i], &clock); i++)
		children_ns -= now(clock);

	start();
	if (trigger)
		trigger(pids[0]);
	close(go[1]);
	for (int i = 0; i < nr; i++)
		children_ns += reap(pids[i]);
	stop();

	cpu_ns += children_ns;
	close(ready[0]);
	close(go[0]);
}

static void do_exit(void)
{
	time_children(1, take, NULL, NULL);
}

static void *sleep_forever(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static void take_with_threads(void)
{
	take();
	for (int i = 0; i < 3; i++)
		start_thread(sleep_forever, NULL);
}

static void exec_true(void)
{
	execlp("true", "true", NULL);
	err(1, "true");
}

static void do_exec(void)
{
	time_children(1, take_with_threads, NULL, exec_true);
}

static void send_sigkill(pid_t pid)
{
	kill(pid, SIGKILL);
}

static void do_kill(void)
{
	time_children(1, take_with_threads, send_sigkill, NULL);
}

static void do_kill_pinned(void)
{
	time_children(1, take_pinned, send_sigkill, NULL);
}

static void take_as_victim(void)
{
	write_number(VICTIM "memory.max", 2 * size);
	write_number(VICTIM "cgroup.procs", 0);
	take();
}

static void lower_the_limit(pid_t pid)
{
	(void)pid;
	write_number(VICTIM "memory.max", size / 2);
}

static void do_oom(void)
{
	time_children(1, take_as_victim, lower_the_limit, NULL);
}

/* As database backends do, each has touched a part of the segment. */
static void touch_a_part(void)
{
	size_t part = size / 16;

	if (madvise(mem + getpid() % 16 * part, part, MADV_POPULATE_READ))
		err(1, "MADV_POPULATE_READ");
}

static void do_crowd(void)
{
	take();
	time_children(CROWD, touch_a_part, NULL, NULL);
	unmap();
}

static void do_unlink(void)
{
	take();
	unmap();
	start();
	if (unlink(FILE_NAME))
		err(1, "unlink");
	stop();
}

static void do_truncate(void)
{
	take();
	unmap();
	start();
	if (truncate(FILE_NAME, 0))
		err(1, "truncate");
	stop();
}

static void do_dontneed(void)
{
	take();
	start();
	if (madvise(mem, size, MADV_DONTNEED))
		err(1, "MADV_DONTNEED");
	stop();
	unmap();
}

static void do_shrink_pool(void)
{
	if (read_number(POOL))
		errx(1, "shrink-pool would empty the pool of huge pages that this machine has");
	write_number(POOL, size / PMD);
	start();
	write_number(POOL, 0);
	stop();
}

static void map_small(void)
{
	munmap(mmap(NULL, 16 * PAGE, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), 16 * PAGE);
}

static atomic_bool unmapped;

static void *keep_mapping(void *unused)
{
	for (waited_ns = 0; !unmapped; usleep(1000)) {
		int64_t took = -now(CLOCK_MONOTONIC);

		map_small();
		took += now(CLOCK_MONOTONIC);
		if (took > waited_ns)
			waited_ns = took;
	}
	return unused;
}

/* Another thread maps and faults meanwhile. What it waited is its longest wait. */
static void do_contended(void)
{
	pthread_t thread;

	take();
	unmapped = false;
	thread = start_thread(keep_mapping, NULL);
	usleep(10000);

	start();
	unmap();
	stop();

	unmapped = true;
	pthread_join(thread, NULL);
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

	take();
	slice = size / PMD / nr * PMD;

	start();
	for (long i = 1; i < nr; i++)
		threads[i] = start_thread(discard_slice, mem + i * slice);
	discard_slice(mem);
	for (long i = 1; i < nr; i++)
		pthread_join(threads[i], NULL);
	unmap();
	stop();
}

static void do_small_map(void)
{
	start();
	for (int i = 0; i < SMALL_LOOPS; i++)
		map_small();
	stop();
}

static void do_small_fork(void)
{
	start();
	for (int i = 0; i < SMALL_LOOPS; i++) {
		pid_t pid = fork();

		if (!pid)
			_exit(0);
		reap(pid);
	}
	stop();
}

static const struct {
	const char *name;
	void (*run)(void);
} operations[] = {
	{ "munmap", do_munmap },
	{ "exit", do_exit },
	{ "exec", do_exec },
	{ "kill", do_kill },
	{ "oom", do_oom },
	{ "crowd", do_crowd },
	{ "unlink", do_unlink },
	{ "truncate", do_truncate },
	{ "dontneed", do_dontneed },
	{ "shrink-pool", do_shrink_pool },
	{ "contended", do_contended },
	{ "workaround", do_workaround },
	{ "small-map", do_small_map },
	{ "small-fork", do_small_fork },
	{ "populate", do_populate },
	{ "random-writes", do_random_writes },
	{ "pin", do_pin },
	{ "small-pin", do_small_pin },
	{ "kill-pinned", do_kill_pinned },
	{ "fallocate", do_fallocate },
	{ "fallocate-1g", do_fallocate_gigantic },
	{ "enable-pmem", do_enable_pmem },
};

static size_t parse_count(const char *text)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (*end || value < 1 || value > 1 << 23)
		errx(2, "%s is not a number from 1 to %d", text, 1 << 23);
	return value;
}

static int usage(FILE *to)
{
	fputs("Usage: teardown [--csv] OPERATION MEMORY MIB [REPEATS]\n\nOPERATION:", to);
	for (size_t op = 0; op < ARRAY_SIZE(operations); op++)
		fprintf(to, " %s", operations[op].name);
	fputs("\n\nMEMORY:", to);
	list_memory(to);
	fputs("\n\nThe kinds of file leave " FILE_NAME " in the current directory.\n"
	      "Pinning needs a PCI address in PADATA_TEST_VFIO, and uses iommufd if IOMMUFD\n"
	      "is set. BUSY=n keeps that many CPUs busy meanwhile.\n", to);
	return to == stdout ? 0 : 2;
}

int main(int argc, char **argv)
{
	bool csv = argc > 1 && !strcmp(argv[1], "--csv");
	size_t op = 0, repeats;

	argc -= csv;
	argv += csv;
	if (argc < 4 || argc > 5)
		return usage(argc == 2 && !strcmp(argv[1], "--help") ? stdout : stderr);

	while (strcmp(argv[1], operations[op].name))
		if (++op == ARRAY_SIZE(operations))
			errx(2, "unknown operation %s", argv[1]);
	choose_memory(argv[2]);
	size = parse_count(argv[3]) << 20;
	repeats = argc == 5 ? parse_count(argv[4]) : 1;

	if (csv)
		print_csv_header();
	fflush(stdout);
	while (repeats--) {
		operations[op].run();
		if (csv)
			print_csv_row(argv[1], argv[2], wall_ns, cpu_ns);
		else
			printf("teardown %s %s %zu %lld %lld 0x%lx %lld %lld\n", argv[1], argv[2],
			       size >> 20, (long long)wall_ns, (long long)cpu_ns,
			       (unsigned long)mem, (long long)neighbours_ns, (long long)waited_ns);
		fflush(stdout);
	}
	return 0;
}
