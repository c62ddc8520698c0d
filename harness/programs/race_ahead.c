// SPDX-License-Identifier: GPL-2.0-only
/*
 * Threads write runs of pages and leave gaps. They fill those later, about when the kernel
 * takes back what it has filled ahead. A child shares the pages for some of the time.
 */
#include <signal.h>

#include "area.h"
#include "race_ahead.h"

#define THREADS		3
#define SLICE_PAGES	1500

struct slice {
	char *start;
	size_t run;
	bool downwards;
	useconds_t pause;
	uint64_t round;
};

static void *write_slice(void *arg)
{
	const struct slice *slice = arg;

	for (size_t i = 0; i < SLICE_PAGES; i++) {
		char *page = slice->start + (slice->downwards ? SLICE_PAGES - 1 - i : i) * PAGE;
		uint64_t *words = (uint64_t *)page;

		if (i == slice->run)
			usleep(slice->pause);
		if (__atomic_fetch_add(words + 1, 1, __ATOMIC_RELAXED) != slice->round)
			errx(1, "page %p has lost a write, or was not zeroed", page);
		words[0] = contents(page);
	}
	return NULL;
}

static void write_all(uint64_t round)
{
	struct slice slices[THREADS];
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++) {
		slices[i] = (struct slice) {
			AREA + i * SLICE_PAGES * PAGE, below(SLICE_PAGES), below(2),
			round ? 0 : 200000 + below(350000), round,
		};
		threads[i] = start_thread(write_slice, slices + i);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	check(AREA, size);
}

void sweep_beside_others(void)
{
	bool shared = !below(3);
	pid_t pid;

	size = THREADS * SLICE_PAGES * PAGE;
	map_at(AREA, size, shared ? MAP_SHARED | MAP_ANONYMOUS : ANON, -1);
	write_all(0);
	if (shared)
		return;

	pid = start_child();
	if (!pid)
		watch_snapshot(1);

	if (below(2))
		kill(pid, SIGKILL);
	write_all(1);
	kill(pid, SIGKILL);
	reap(pid, true);
}
