// SPDX-License-Identifier: GPL-2.0-only
/*
 * The window of time that is measured.
 */
#include <signal.h>

#include "neighbours.h"
#include "window.h"

#define HELPER_USEC	"/sys/kernel/padata/helper_usec"
#define ANY_NUMBER	"/proc/self/oom_score_adj"
#define MEETING_PLACE	"/tmp/meet"

/* In the harness's User-Mode Linux, this clock leaves out the host's work. */
#define WALL_CLOCK	CLOCK_MONOTONIC_RAW

int64_t wall_ns, cpu_ns, neighbours_ns, waited_ns;

/* Every kernel must get the same writes to this program's own pages, which a child shares. */
static int64_t helper_ns(void)
{
	bool stock = access(HELPER_USEC, R_OK);

	return read_number(stock ? ANY_NUMBER : HELPER_USEC) * (stock ? 0 : 1000LL);
}

/* The profiler starts and stops when it sees these two run. */
static __attribute__((noipa)) void window_opens(void)
{
	wall_ns = -now(WALL_CLOCK);
}

static __attribute__((noipa)) void window_closes(void)
{
	wall_ns += now(WALL_CLOCK);
}

/* Opening a FIFO waits for its other end, so that two programs start their windows together. */
static void meet_the_other(void)
{
	const char *mode = getenv("MEET");
	FILE *fifo = mode ? fopen(MEETING_PLACE, mode) : NULL;

	if (mode && (!fifo || fclose(fifo)))
		err(1, MEETING_PLACE);
}

void start(void)
{
	meet_the_other();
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

void time_children(int nr, void (*prepare)(void), void (*trigger)(pid_t pid), void (*last)(void))
{
	int64_t children_ns = 0;
	int ready[2], go[2];
	clockid_t clock;
	pid_t pids[nr];
	char byte = 0;

	if (pipe(ready) || pipe(go))
		err(1, "pipe");

	for (int i = 0; i < nr; i++) {
		pids[i] = start_child();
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
		children_ns += reap(pids[i], true);
	stop();

	cpu_ns += children_ns;
	close(ready[0]);
	close(go[0]);
}

static void send_sigkill(pid_t pid)
{
	kill(pid, SIGKILL);
}

void time_kill(void (*prepare)(void))
{
	time_children(1, prepare, send_sigkill, NULL);
}
