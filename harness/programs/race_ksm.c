// SPDX-License-Identifier: GPL-2.0-only
/*
 * Wait until KSM has merged some of the area, and then write to it while KSM goes on.
 * A write that reached a merged page would show in the others, or in a child.
 */
#include <signal.h>

#include "area.h"
#include "race_ksm.h"

#define WAIT_SECONDS	10

static uint64_t *second_word(size_t at)
{
	return (uint64_t *)(AREA + at) + 1;
}

static void wait_for_merging(void)
{
	long wanted = 1 + below(size / PAGE / 2);

	for (int i = 0; i < 10 * WAIT_SECONDS; i++) {
		if (read_number("/proc/self/ksm_merging_pages") >= wanted)
			return;
		usleep(100000);
	}
}

/* Advice may fail, as the kernel is being made to fail allocations. */
void merge_and_break(void)
{
	static const int advice[] = { MADV_NORMAL, MADV_POPULATE_WRITE, MADV_UNMERGEABLE };
	size_t written;
	pid_t pid;

	size = (3 + below(3)) * MIB;
	map_at(AREA, size, ANON, -1);
	fill_area();
	madvise(AREA, size, MADV_MERGEABLE);
	wait_for_merging();

	pid = start_child();
	if (!pid)
		watch_snapshot(0);
	if (below(2))
		kill(pid, SIGKILL);

	written = size / 2 + below(size / PAGE / 2) * PAGE;
	madvise(AREA, written, advice[below(ARRAY_SIZE(advice))]);
	for (size_t at = 0; at < written; at += PAGE)
		*second_word(at) += 1;

	check(AREA, size);
	for (size_t at = 0; at < size; at += PAGE)
		if (*second_word(at) != (at < written ? 1 : 0))
			errx(1, "page %p has lost a write, or has another's", AREA + at);
	kill(pid, SIGKILL);
	reap(pid, true);
}
