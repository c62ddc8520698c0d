// SPDX-License-Identifier: GPL-2.0-only
/*
 * Populate, fork and unmap memory in seeded random ways, while other threads and
 * processes use it, and check what they see.
 *
 *   worker SEED SECONDS [ksm]
 *   worker crowd
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "area.h"
#include "race_ahead.h"
#include "race_files.h"
#include "race_fork.h"
#include "race_ksm.h"
#include "race_populate.h"
#include "users.h"

#define CROWD	200

static void unmap_shared_with_child(void)
{
	pid_t pid;

	build(true);
	pid = start_child();
	if (!pid) {
		check(AREA, size);
		_exit(0);
	}
	unmap_middle(true);
	reap(pid, false);
}

/* Reap the memory of a child as soon as it is dying, if its exit is not quicker. */
static void release(pid_t pid)
{
	int pidfd = syscall(SYS_pidfd_open, pid, 0);

	do {
		usleep(below(5000));
	} while (syscall(SYS_process_mrelease, pidfd, 0) && errno == EINVAL);
	close(pidfd);
}

/* The job script may have moved this process out of the VM again, and its threads with it. */
static void join_emulator(void)
{
	int fd = open(CGROUPS "vm/emulator/cgroup.threads", O_WRONLY);

	if (write(fd, "0", 1) != 1 && errno != EOPNOTSUPP)
		err(1, "joining the emulator's cgroup");
	close(fd);
}

static void kill_and_release(bool like_libvirt)
{
	pid_t pid = start_child();
	int status;

	if (!pid) {
		if (like_libvirt)
			write_file(CGROUPS "vm/vcpus/cgroup.procs", "0");
		build(true);
		start_user(size);
		if (like_libvirt)
			join_emulator();
		raise(SIGSTOP);
	}

	if (waitpid(pid, &status, WUNTRACED) != pid || !WIFSTOPPED(status))
		errx(1, "a child ended with status %#x", status);
	kill(pid, SIGKILL);
	if (below(2))
		release(pid);
	reap(pid, true);
}

static void run_out_of_memory(bool global)
{
	pid_t pid = start_child();

	if (pid) {
		if (below(2))
			release(pid);
		reap(pid, true);
		return;
	}

	/* The job script has made this cgroup too small for any worker. */
	if (!global)
		write_file(CGROUPS "tight/cgroup.procs", "0");
	write_file("/proc/self/oom_score_adj", "1000");
	build(global && below(2));

	start_user(size);
	write_file("/proc/sysrq-trigger", "f");
	usleep(below(500000));
}

/* Many large processes exit at once, and want more helpers than there are. */
static void exit_together(void)
{
	long cap = read_number("/proc/sys/kernel/padata_max_helpers");
	pid_t pids[CROWD];

	build(false);
	for (int i = 0; i < CROWD; i++) {
		pids[i] = start_child();
		while (!pids[i])
			pause();
		if (setpgid(pids[i], pids[0]))
			err(1, "setpgid");
	}

	kill(-pids[0], SIGKILL);
	for (int i = 0; i < CROWD; i++) {
		if (read_number("/sys/kernel/padata/helpers") > cap)
			errx(1, "there are more helpers than the cap allows");
		reap(pids[i], true);
	}

	check(AREA, size);
	/* PREEMPT_RT has no helpers. */
	if (cap && !read_number("/sys/kernel/padata/serial_cap"))
		errx(1, "the crowd never reached the cap");
}

static void one_round(void)
{
	switch (below(50)) {
	case 0 ... 3:
		build(true);
		unmap_middle(false);
		break;
	case 4 ... 5:
		unmap_shared_with_child();
		break;
	case 6:
		build(true);
		start_user(size);
		execl("/bin/true", "true", NULL);
		err(1, "exec");
	case 7 ... 8:
		kill_and_release(below(2));
		break;
	case 9 ... 10:
		run_out_of_memory(below(2));
		break;
	case 11:
		build_hugetlb();
		break;
	case 12:
		allocate_hugetlb();
		break;
	case 13 ... 14:
		populate_while_unmapping();
		break;
	case 15:
		build(true);
		pin_and_unmap();
		break;
	case 16 ... 17:
		populate_over_cache();
		break;
	case 18 ... 23:
		take_beside_writes();
		break;
	case 24 ... 29:
		fork_beside_writes();
		break;
	case 30 ... 34:
		sweep_beside_others();
		break;
	case 35 ... 38:
		copy_beside_readers();
		break;
	case 39 ... 40:
		write_beside_readers();
		break;
	case 41 ... 43:
		map_beside_eviction();
		break;
	case 44 ... 45:
		merge_and_break();
		break;
	default:
		build(true);
		start_user(size);
	}
}

int main(int argc, char **argv)
{
	bool only_ksm = argc == 4 && !strcmp(argv[3], "ksm");
	unsigned int rounds = 0;
	time_t end;

	if (argc == 2 && !strcmp(argv[1], "crowd")) {
		exit_together();
		return 0;
	}

	if (argc != 3 && !only_ksm)
		errx(2, "usage: worker SEED SECONDS [ksm], or worker crowd");
	srandom(atoi(argv[1]));
	claim_gup_test();

	for (end = time(NULL) + atoi(argv[2]); time(NULL) < end; rounds++) {
		unsigned int seed = random();
		pid_t pid = start_child();

		if (!pid) {
			srandom(seed);
			/* However short the run is, KSM must have had its part. */
			if (rounds && !only_ksm)
				one_round();
			else
				merge_and_break();
			_exit(0);
		}
		reap(pid, false);
	}

	printf("worker: %u rounds\n", rounds);
	return 0;
}
