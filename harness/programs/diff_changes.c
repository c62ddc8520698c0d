// SPDX-License-Identifier: GPL-2.0-only
/*
 * Change a limit, the cgroup or the mapping in the middle of a call. Each thread may finish
 * the step that it has begun, and the rest of the call must obey the change.
 */
#include <linux/mempolicy.h>

#include "diff_calls.h"
#include "diff_changes.h"
#include "diff_limits.h"

#define THREADS		OBSERVER_CPU

/*
 * A call that nothing holds up takes dozens of steps in this time, and one that a stock kernel
 * throttles takes less than one.
 */
#define PATIENCE_MS	500

static long charged(void)
{
	return read_number(GROUP "/memory.peak") / PAGE;
}

static long taken_on_node_0(void)
{
	return value_of(read_text("/sys/devices/system/node/node0/numastat"), "numa_hit");
}

static void move_under(const char *limit, long room)
{
	write_file(path_in(OTHER_LEAF, limit), "%ld", room * PAGE);
	write_file(OTHER_LEAF "/cgroup.procs", "%d", scene.pid);
}

static void move_under_high(long room)
{
	move_under("memory.high", room);
}

static void move_under_max(long room)
{
	move_under("memory.max", room);
}

static void change_cpuset(long room)
{
	confine_to_node_1();
}

static void change_policy(long room)
{
	step_must(MEDDLER, &(struct step) { call_mbind, MPOL_BIND, 1 << 1 });
}

static void map_file_with_quota(long room)
{
	set_quota(room);
	step_must(MEDDLER,
		  &(struct step) { call_mmap, 0, MAP_SHARED, QUOTA_TMPFS, 0, scene.nr_pages });
}

static void protect(long room)
{
	step_must(MEDDLER, &(struct step) { call_mprotect, PROT_READ, .nr = scene.nr_pages });
}

static void unmap(long room)
{
	step_must(MEDDLER, &(struct step) { call_munmap, .nr = scene.nr_pages });
}

/*
 * RLIMIT_MEMLOCK is not here, as a call reads it only once. A cpuset's change waits until
 * the mapped pages have moved, so its call maps none.
 */
const struct change changes[] = {
	{ "memory.max",		PARALLEL, set_memory_max, charged },
	{ "memory.high",	PARALLEL, set_memory_high, charged },
	{ "move-under-max",	PARALLEL, move_under_max, charged },
	{ "move-under-high",	PARALLEL, move_under_high, charged },
	{ "tmpfs-size",		PARALLEL | SIZED, set_tmpfs_size, charged },
	{ "tmpfs-quota",	QUOTA, set_quota, charged },
	{ "overcommit",		PARALLEL | IN_FILE, set_commit_limit, charged },
	{ "cpuset",		PARALLEL | IN_FILE | ON_FILE, change_cpuset, taken_on_node_0 },
	{ "mbind",		PARALLEL | YIELDS, change_policy, taken_on_node_0 },
	{ "other-file",		PARALLEL | IN_FILE | YIELDS, map_file_with_quota, charged },
	{ "mprotect",		PARALLEL | YIELDS, protect, charged },
	{ "munmap",		PARALLEL | IN_FILE | YIELDS, unmap, charged },
	{}
};

void try_change(const struct change *change)
{
	const struct kind *kind = draw_kind(change->traits);
	const struct call *call = draw_call(change->traits | TAKES, kind);
	long when = draw(1, 3 * PMD / PAGE), room = draw(64, PMD / PAGE);
	struct step step = step_of(call, kind, 0, MAX_PAGES);
	bool parallel = change->traits & PARALLEL && !(call->traits & COPIES);
	struct outcome outcome;
	long before, left;

	write_file("/proc/sys/vm/populate_threads", "%d", THREADS);
	scene_begin(MAX_PAGES, false);
	map_arena(kind);

	when += charged();
	step_start(CALLER, &step);
	do {
		usleep(100);
		if (step_await(CALLER, 0, &outcome))
			errx(1, "%s: %s of %s ended with %ld before helpers were seen at work",
			     change->name, call->name, kind->name, outcome.result);
	} while (charged() < when || (parallel && !read_number("/sys/kernel/padata/helpers")));

	change->make(room);
	before = change->taken();
	left = MAX_PAGES - charged() - room;
	step_await(CALLER, PATIENCE_MS, &outcome);

	printf("change %s during %s of %s: threads=%d left=%ld overshoot=%ld\n", change->name,
	       call->name, kind->name, parallel ? THREADS : 1, left,
	       change->taken() - before - room);
	set_commit_limit(NO_LIMIT);
	scene_end();
}
