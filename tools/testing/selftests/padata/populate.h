/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the tests of populating memory have in common.
 */
#ifndef PADATA_SELFTEST_POPULATE_H
#define PADATA_SELFTEST_POPULATE_H

#include <fcntl.h>
#include <glob.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "expect.h"

#define POPULATE_THREADS	"/proc/sys/vm/populate_threads"

static inline const char *cannot_populate(void)
{
	if (cannot_run())
		return cannot_run();
	if (access(POPULATE_THREADS, F_OK))
		return "needs CONFIG_PARALLEL_POPULATE";
	return read_long(POPULATE_THREADS) == 1 ? "vm.populate_threads is 1" : NULL;
}

/* How much of a range is in memory. */
static inline size_t resident(char *mem, size_t size)
{
	unsigned char *pages = malloc(size / PAGE);
	size_t sum = 0;

	must(pages && !mincore(mem, size, pages), "mincore");
	for (size_t i = 0; i < size / PAGE; i++)
		sum += pages[i] & 1;
	free(pages);
	return sum * PAGE;
}

/* Each failure that is injected through it uses up one of a count for the whole machine. */
static inline int open_fail_nth(void)
{
	glob_t counts;

	if (!glob("/sys/kernel/debug/fail*/times", 0, NULL, &counts)) {
		for (size_t i = 0; i < counts.gl_pathc; i++)
			undo_setting(counts.gl_pathv[i]);
		globfree(&counts);
	}
	return open("/proc/thread-self/fail-nth", O_RDWR);
}

/* For a prefault that is cut short. */
static inline size_t endless_size(void)
{
	return read_key("MemTotal:", "/proc/meminfo") / 1024 / 4 * MIB;
}

static inline struct rusage thread_usage(void)
{
	struct rusage usage;

	must(!getrusage(RUSAGE_THREAD, &usage), "getrusage");
	return usage;
}

static inline long minor_faults(void)
{
	return thread_usage().ru_minflt;
}

static inline long pins(void)
{
	snapshot();
	return vmstat("nr_foll_pin_acquired") - vmstat("nr_foll_pin_released");
}

/* A cgroup has no count of pins, and direct I/O changes the machine's. */
static inline bool pins_rose_by(long before, long nr)
{
	return !is_steady() || pins() - before == nr;
}

static inline int node_of(char *page)
{
	int node;

	must(!syscall(SYS_get_mempolicy, &node, NULL, 0, page, MPOL_F_NODE | MPOL_F_ADDR), "node");
	return node;
}

static inline int new_memfd(size_t size, unsigned int flags)
{
	int fd = memfd_create("padata", flags);

	must(fd >= 0 && !ftruncate(fd, size), "memfd");
	return fd;
}

#endif /* PADATA_SELFTEST_POPULATE_H */
