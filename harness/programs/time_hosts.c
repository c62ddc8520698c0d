// SPDX-License-Identifier: GPL-2.0-only
/*
 * The operations that run as on a real host: in cgroups with limits, and beside others.
 *
 * The cgroups victim, vm/emulator and vm/vcpus must exist, the last two threaded.
 */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mount.h>

#include "memory.h"
#include "operations.h"
#include "window.h"

#define VICTIM	"/sys/fs/cgroup/victim/"
#define VM	"/sys/fs/cgroup/vm/"

static void populate_to_the_limit(void)
{
	write_file(VICTIM "memory.max", "max");
	write_file(VICTIM "cgroup.procs", "0");
	map();
	populate();
	write_file(VICTIM "memory.max", "%ld", read_number(VICTIM "memory.current"));
}

static void take_more(void)
{
	map();
	for (size_t at = 0; at < size; at += PAGE)
		mem[at] = 1;
	errx(1, "the victim was not killed");
}

static void do_oom(void)
{
	time_children(1, populate_to_the_limit, NULL, take_more);
}

static void populate_like_qemu(void)
{
	write_file(VM "vcpus/cgroup.procs", "0");
	map();
	populate();
	start_thread(sleep_forever, NULL);
	write_file(VM "emulator/cgroup.threads", "0");
}

static void do_kill_vm(void)
{
	time_kill(populate_like_qemu);
}

/* The current directory must be on a disk. */
static void do_populate_cached(void)
{
	int fd = sized(open(".", O_TMPFILE | O_RDWR, 0600), size * 3 / 2);
	char byte;

	write_file(VICTIM "memory.max", "%zu", size * 5 / 4);
	write_file(VICTIM "cgroup.procs", "0");
	for (off_t at = 0; pread(fd, &byte, 1, at) == 1; at += 16 * PAGE)
		;

	map();
	start();
	populate();
	stop();
	unmap();
	close(fd);
}

/* Populate a memfd. What it waited is the longest call of a realtime process meanwhile. */
static void populate_beside(void (*call)(int fd))
{
	atomic_llong *longest = mmap(NULL, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int fd = sized(memfd_create("teardown", 0), size);
	pid_t pid = start_child();
	char *area;

	if (!pid && sched_setscheduler(0, SCHED_FIFO, &(struct sched_param) { 1 }))
		err(1, "sched_setscheduler");
	while (!pid) {
		int64_t took = -now(CLOCK_MONOTONIC);

		call(fd);
		took += now(CLOCK_MONOTONIC);
		if (took > *longest)
			*longest = took;
		usleep(2000);
	}

	start();
	*longest = 0;
	area = mmap(NULL, size, RW, MAP_SHARED | MAP_POPULATE, fd, 0);
	stop();
	waited_ns = *longest;

	kill(pid, SIGKILL);
	reap(pid, true);
	if (munmap(area, size) || munmap(longest, PAGE) || close(fd))
		err(1, "populating a memfd");
}

/* This takes the lock of the folio that the slowest thread is zeroing. */
static void read_first_hole(int fd)
{
	static off_t at;
	char byte;

	at = lseek(fd, at, SEEK_HOLE);
	if (at < 0 || (size_t)at == size)
		at = size - 1;
	if (pread(fd, &byte, 1, at) != 1)
		err(1, "pread");
}

static void await_grace_period(int fd)
{
	(void)fd;
	if (mount("tmpfs", "/tmp", "tmpfs", 0, NULL) || umount("/tmp"))
		err(1, "mounting on /tmp");
}

static void do_populate_read(void)
{
	populate_beside(read_first_hole);
}

static void do_populate_synchronized(void)
{
	populate_beside(await_grace_period);
}

const struct operation host_operations[] = {
	{ "oom", do_oom },
	{ "kill-vm", do_kill_vm },
	{ "populate-cached", do_populate_cached },
	{ "populate-read", do_populate_read },
	{ "populate-synchronized", do_populate_synchronized },
	{}
};
