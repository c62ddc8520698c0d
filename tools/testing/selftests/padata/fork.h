/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the tests of forking have in common.
 */
#ifndef PADATA_SELFTEST_FORK_H
#define PADATA_SELFTEST_FORK_H

#include <fcntl.h>
#include <linux/const.h>

#include "populate.h"

#define FORK_THREADS	"/proc/sys/vm/fork_threads"

/* The flags of an entry of pagemap. */
#define PM_SOFT_DIRTY	_BITULL(55)
#define PM_EXCLUSIVE	_BITULL(56)
#define PM_UFFD_WP	_BITULL(57)
#define PM_SWAPPED	_BITULL(62)
#define PM_PRESENT	_BITULL(63)

static inline const char *cannot_fork(void)
{
	if (cannot_run())
		return cannot_run();
	if (access(FORK_THREADS, F_OK))
		return "needs CONFIG_PARALLEL_FORK";
	if (PMD > 2 * MIB)
		return "needs 4 KiB pages, for many page tables";
	return read_long(FORK_THREADS) == 1 ? "vm.fork_threads is 1" : NULL;
}

/* Since jobs_of() gave @before. A cgroup counts each of the jobs that one fork can have. */
static inline void expect_parallel_fork(struct __test_metadata *_metadata, long before)
{
	expect_rise(_metadata, "parallel forks", jobs_of("fork") - before, 1);
}

/* How often each of those pages is mapped. The caller frees the counts. */
static inline uint64_t *mapcounts_of(const uint64_t *entries, size_t nr)
{
	int fd = open("/proc/kpagecount", O_RDONLY);
	uint64_t *counts = calloc(nr, sizeof(*counts));

	must(counts && fd >= 0, "/proc/kpagecount");
	for (size_t i = 0, run; i < nr; i += run) {
		for (run = 1; i + run < nr && entries[i + run] == entries[i] + run; )
			run++;
		if (entries[i] & PM_PRESENT)
			must(pread(fd, counts + i, run * sizeof(*counts),
				   (entries[i] & PM_FRAME) * sizeof(*counts)) > 0, "kpagecount");
	}
	close(fd);
	return counts;
}

static inline long status_of(pid_t pid, const char *key)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	return read_key(key, path);
}

#endif /* PADATA_SELFTEST_FORK_H */
