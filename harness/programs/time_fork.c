// SPDX-License-Identifier: GPL-2.0-only
/*
 * The operations that fork.
 */
#include <signal.h>

#include "memory.h"
#include "operations.h"
#include "window.h"

static void fork_once(bool timed)
{
	pid_t pid;

	if (timed)
		start();
	pid = start_child();
	if (!pid)
		sleep_forever(NULL);
	if (timed)
		stop();

	kill(pid, SIGKILL);
	reap(pid, true);
}

static void do_fork(void)
{
	map();
	populate();
	fork_once(true);
	unmap();
}

/* As a server's next snapshot does, this finds the pages write-protected. */
static void do_fork_twice(void)
{
	map();
	populate();
	fork_once(false);
	fork_once(true);
	unmap();
}

static void nothing(void)
{
}

/* The parent keeps every page. */
static void do_child_exit(void)
{
	map();
	populate();
	time_children(1, nothing, NULL, NULL);
	unmap();
}

static void do_small_fork(void)
{
	start();
	for (int i = 0; i < SMALL_LOOPS; i++) {
		pid_t pid = start_child();

		if (!pid)
			_exit(0);
		reap(pid, false);
	}
	stop();
}

const struct operation fork_operations[] = {
	{ "fork", do_fork },
	{ "second-fork", do_fork_twice },
	{ "child-exit", do_child_exit },
	{ "small-fork", do_small_fork },
	{}
};
