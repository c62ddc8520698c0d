// SPDX-License-Identifier: GPL-2.0-only
#include <signal.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include "util.h"

int64_t now(clockid_t clock)
{
	struct timespec time;

	if (clock_gettime(clock, &time))
		err(1, "clock_gettime");
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

long read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	long value;

	if (!file || fscanf(file, "%ld", &value) != 1 || fclose(file))
		err(1, "reading a number from %s", path);
	return value;
}

void write_file(const char *path, const char *format, ...)
{
	FILE *file = fopen(path, "w");
	va_list args;

	va_start(args, format);
	if (!file || vfprintf(file, format, args) < 0 || fclose(file))
		err(1, "%s", path);
	va_end(args);
}

void map_at(char *at, size_t len, int flags, int fd)
{
	if (mmap(at, len, RW, flags | MAP_FIXED, fd, 0) != at)
		err(1, "mmap");
}

void map_sysv_at(char *at, size_t len)
{
	int id = shmget(IPC_PRIVATE, len, 0600);

	if (id < 0 || shmat(id, at, SHM_REMAP) != at || shmctl(id, IPC_RMID, NULL))
		err(1, "SysV shared memory");
}

void advise(char *at, size_t len, int advice)
{
	if (madvise(at, len, advice))
		err(1, "madvise %d", advice);
}

int sized(int fd, size_t len)
{
	if (fd < 0 || ftruncate(fd, len))
		err(1, "creating a file");
	return fd;
}

pthread_t start_thread(void *(*fn)(void *), void *arg)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, fn, arg))
		errx(1, "cannot start a thread");
	return thread;
}

void *sleep_forever(void *unused)
{
	for (;;)
		pause();
	return unused;
}

pid_t start_child(void)
{
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	return pid;
}

int64_t reap(pid_t pid, bool may_be_killed)
{
	struct rusage usage;
	int status;

	if (wait4(pid, &status, 0, &usage) != pid)
		err(1, "wait4");
	if (status && !(may_be_killed && status == SIGKILL))
		errx(1, "the child failed with status %#x", status);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000000LL +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000LL;
}
