// SPDX-License-Identifier: GPL-2.0-only
/*
 * Give memory back in seeded random ways, while other threads and processes use
 * it, and check what they see.
 *
 *   worker SEED SECONDS
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE	4096UL
#define MIB	(1UL << 20)
#define RW	(PROT_READ | PROT_WRITE)
#define ANON	(MAP_PRIVATE | MAP_ANONYMOUS)

/* Far from where the C library maps anything, so a hole there stays a hole. */
#define AREA	((char *)0x500000000000)

/* The first and last page stay mapped while those between them go. */
static size_t size;
static atomic_bool gone, stop;
static _Thread_local sigjmp_buf on_fault;

static size_t below(size_t limit)
{
	return random() % limit;
}

/* Few enough different contents for KSM to find pages to merge. */
static uint64_t contents(const char *page)
{
	return 1 + (uintptr_t)page / PAGE % 509;
}

static uint64_t peek(const char *page)
{
	return atomic_load((const _Atomic uint64_t *)page);
}

static void poke(char *page)
{
	atomic_store((_Atomic uint64_t *)page, contents(page));
}

static void check(const char *from, size_t len)
{
	for (const char *page = from; page < from + len; page += PAGE)
		if (peek(page) != contents(page))
			errx(1, "page %p holds %#lx", page, peek(page));
}

static void map(char *at, size_t len)
{
	if (mmap(at, len, RW, ANON | MAP_FIXED, -1, 0) != at)
		err(1, "mmap");
}

/* Advice may fail, as the kernel is being made to fail allocations. */
static void build(void)
{
	static const int advice[] = {
		MADV_PAGEOUT, MADV_COLD, MADV_MERGEABLE, MADV_NOHUGEPAGE, MADV_DONTDUMP,
	};

	size = (4 + below(8)) * MIB + below(512) * PAGE;
	map(AREA, size);
	if (below(2))
		madvise(AREA + below(size / PAGE / 2) * PAGE, size, MADV_HUGEPAGE);
	for (char *page = AREA; page < AREA + size; page += PAGE)
		poke(page);

	for (int i = below(6); i; i--) {
		size_t len = (1 + below(255)) * PAGE;
		char *at = AREA + below((size - len) / PAGE) * PAGE;

		if (below(4))
			madvise(at, len, advice[below(sizeof(advice) / sizeof(*advice))]);
		else
			mlock(at, len);
	}
}

static void leave_fault(int signal)
{
	siglongjmp(on_fault, signal);
}

/* Keep some pages in this CPU's TLB. Once they are gone, none may be reached. */
static void *use_pages(void *seed)
{
	for (atomic_uint i = 0; !stop; i++) {
		size_t n = (uintptr_t)seed + i % 64 * 61;
		char *page = AREA + PAGE + n % (size / PAGE - 2) * PAGE;
		bool was_gone = gone;
		uint64_t seen;

		if (sigsetjmp(on_fault, 1))
			continue;

		seen = peek(page);
		if (was_gone ? seen : seen && seen != contents(page))
			errx(1, "page %p holds %#lx %s the unmap", page, seen,
			     was_gone ? "after" : "during");
		/* A write that changes nothing, whichever page it finds there. */
		atomic_fetch_or((_Atomic uint64_t *)page, 0);
		if (i % 64 == 63)
			usleep(500);
	}
	return NULL;
}

static pthread_t start_user(void)
{
	pthread_t thread;

	gone = false;
	stop = false;
	if (pthread_create(&thread, NULL, use_pages, (void *)below(1 << 20)))
		errx(1, "cannot start a thread");
	usleep(below(20000));
	return thread;
}

static void remove_middle(void)
{
	char *middle = AREA + PAGE, *last = AREA + size - PAGE;
	size_t len = last - middle;
	pthread_t thread = start_user();

	switch (below(3)) {
	case 0:
		map(middle, len);
		break;
	case 1:
		map(AREA + 64 * MIB, len);
		if (mremap(AREA + 64 * MIB, len, len, MREMAP_MAYMOVE | MREMAP_FIXED,
			   middle) != middle)
			err(1, "mremap");
		break;
	default:
		if (munmap(middle, len))
			err(1, "munmap");
	}

	gone = true;
	usleep(5000);
	stop = true;
	pthread_join(thread, NULL);
	check(AREA, PAGE);
	check(last, PAGE);
}

static pid_t must_fork(void)
{
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	return pid;
}

static void reap(pid_t pid, bool may_be_killed)
{
	int status;

	if (waitpid(pid, &status, 0) != pid || (status && !(may_be_killed && status == SIGKILL)))
		errx(1, "a child ended with status %#x", status);
}

static void unmap_shared_with_child(void)
{
	pid_t pid;

	build();
	pid = must_fork();
	if (!pid) {
		check(AREA, size);
		_exit(0);
	}
	remove_middle();
	reap(pid, false);
}

static void kill_and_release(void)
{
	pid_t pid = must_fork();
	int pidfd, status;

	if (!pid) {
		build();
		start_user();
		raise(SIGSTOP);
	}

	if (waitpid(pid, &status, WUNTRACED) != pid || !WIFSTOPPED(status))
		errx(1, "a child ended with status %#x", status);
	pidfd = syscall(SYS_pidfd_open, pid, 0);
	kill(pid, SIGKILL);
	usleep(below(5000));
	syscall(SYS_process_mrelease, pidfd, 0);
	close(pidfd);
	reap(pid, true);
}

/* The job script has made this cgroup too small for any worker. */
static void run_out_of_memory(void)
{
	pid_t pid = must_fork();
	FILE *procs;

	if (!pid) {
		procs = fopen("/sys/fs/cgroup/tight/cgroup.procs", "w");
		if (!procs || fputs("0", procs) < 0 || fclose(procs))
			err(1, "entering the tight cgroup");
		build();
		_exit(0);
	}
	reap(pid, true);
}

static void one_round(void)
{
	switch (below(12)) {
	case 0 ... 3:
		build();
		remove_middle();
		break;
	case 4 ... 5:
		unmap_shared_with_child();
		break;
	case 6:
		build();
		start_user();
		execl("/bin/true", "true", NULL);
		err(1, "exec");
	case 7 ... 8:
		kill_and_release();
		break;
	case 9:
		run_out_of_memory();
		break;
	default:
		build();
		start_user();
	}
}

int main(int argc, char **argv)
{
	unsigned int rounds = 0;
	time_t end;

	if (argc != 3)
		errx(2, "usage: worker SEED SECONDS");
	srandom(atoi(argv[1]));
	signal(SIGSEGV, leave_fault);

	for (end = time(NULL) + atoi(argv[2]); time(NULL) < end; rounds++) {
		unsigned int seed = random();
		pid_t pid = must_fork();

		if (!pid) {
			srandom(seed);
			one_round();
			_exit(0);
		}
		reap(pid, false);
	}

	printf("worker: %u rounds\n", rounds);
	return 0;
}
