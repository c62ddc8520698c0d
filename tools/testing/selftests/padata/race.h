/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Threads that populate the same memory at once. Single faults need one spare
 * page for each thread, but batches would need one spare batch.
 */
#ifndef PADATA_SELFTEST_RACE_H
#define PADATA_SELFTEST_RACE_H

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "cpus.h"

#define RACE_SIZE	(4 * MIB)
#define RACE_LIMIT	(6 * MIB)
#define RACE_THREADS	3
#define RACE_ROUNDS	10

struct race {
	pthread_barrier_t barrier;
	char *mem;
};

static inline void *racer(void *arg)
{
	struct race *race = arg;

	for (int round = 0; round < RACE_ROUNDS; round++) {
		pthread_barrier_wait(&race->barrier);
		populate(race->mem, RACE_SIZE);
		if (pthread_barrier_wait(&race->barrier))
			must(!madvise(race->mem, RACE_SIZE, MADV_DONTNEED), "MADV_DONTNEED");
	}
	return NULL;
}

/* In a child in @cgroup, with a thread on each of the first @cpus. Returns its status. */
static inline int run_race(const char *cgroup, const int *cpus)
{
	struct race race = { .mem = map_anon(RACE_SIZE, false) };
	pthread_t threads[RACE_THREADS];
	struct child child;

	if (child_start(&child)) {
		/* A thread's stack could be a huge page. */
		prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
		pthread_barrier_init(&race.barrier, NULL, RACE_THREADS);
		cgroup_enter(cgroup);
		child_pause(&child);

		for (int i = 0; i < RACE_THREADS; i++) {
			run_on(0, cpu_pair(cpus[i], cpus[i]));
			must(!pthread_create(threads + i, NULL, racer, &race), "pthread_create");
		}
		for (int i = 0; i < RACE_THREADS; i++)
			pthread_join(threads[i], NULL);
		_exit(0);
	}

	child_resume(&child);
	return child_wait(&child);
}

#endif /* PADATA_SELFTEST_RACE_H */
