// SPDX-License-Identifier: GPL-2.0-only
/*
 * The limits, how each is set, and what shows that a call has met it.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/quota.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "diff_calls.h"
#include "diff_figures.h"
#include "diff_limits.h"

/*
 * A cgroup is full sooner by what the other CPUs have charged in advance, and reclaim then frees
 * up to one batch more than it needs to.
 */
#define CGROUP_SLACK	CHARGE_CACHES

/* Each event of a cgroup that has something to reclaim frees at least SWAP_CLUSTER_MAX pages. */
#define RECLAIM_EVENTS	(CGROUP_SLACK / 32)

/* If it has nothing, a charge tries MAX_RECLAIM_RETRIES more times, with an event for each. */
#define RETRY_EVENTS	17

/* Over memory.high, that happens for every second batch. */
#define THROTTLE_EVENTS	(RETRY_EVENTS * CGROUP_SLACK / (2 * CHARGE_BATCH))

/* The commit limit does not see what each CPU holds back: 1/256 of its share of the memory. */
#define COMMIT_SLACK	(512 * MIB / PAGE / 256)

static void set_cgroup_limit(const char *name, long room)
{
	const char *stats;
	long used;

	if (room == NO_LIMIT) {
		write_file(path_in(scene.limited, name), "max");
		return;
	}

	/* Unlike memory.current, this leaves out what is charged in advance. */
	stats = exact_stats("memory.stat");
	used = value_of(stats, "anon") + value_of(stats, "file") + value_of(stats, "kernel");

	/* But also pages that only a pin still holds. */
	used = MAX(used, read_number(GROUP "/memory.current") - (long)(CHARGE_CACHES * PAGE));
	write_file(path_in(scene.limited, name), "%ld", used + room * PAGE);
}

void set_memory_max(long room)
{
	set_cgroup_limit("memory.max", room);
}

void set_memory_high(long room)
{
	set_cgroup_limit("memory.high", room);
}

/* A size or a quota of 0 would mean none. */
static long file_limit(enum file file, long room)
{
	return room == NO_LIMIT ? (long)MAX_PAGES : (blocks_of(file) + room) ?: 1;
}

/* What a remount goes by. A call that is under way adds to this before it adds to its file. */
static long blocks_in_use(enum file file)
{
	struct statfs stat;

	if (fstatfs(scene.files[file], &stat))
		err(1, "fstatfs");
	return stat.f_blocks - stat.f_bfree;
}

void set_tmpfs_size(long room)
{
	for (;;) {
		long size = file_limit(TMPFS, room);
		char option[32];

		sprintf(option, "nr_blocks=%ld", size);
		if (!mount(NULL, mount_points[TMPFS], NULL, MS_REMOUNT, option))
			return;

		/* A call that is under way may have passed that size already. */
		if (errno != EINVAL || blocks_in_use(TMPFS) <= size)
			err(1, "remounting with %s", option);
	}
}

void set_quota(long room)
{
	struct dqblk quota = {
		.dqb_bhardlimit = file_limit(QUOTA_TMPFS, room) * PAGE / 1024,
		.dqb_valid = QIF_BLIMITS,
	};

	if (syscall(SYS_quotactl_fd, scene.files[QUOTA_TMPFS], QCMD(Q_SETQUOTA, USRQUOTA),
		    scene.uid, &quota))
		err(1, "setting a quota");
}

static void set_memlock(long room)
{
	struct rlimit limit = { room == NO_LIMIT ? RLIM_INFINITY : room * PAGE, RLIM_INFINITY };

	if (prlimit(scene.pid, RLIMIT_MEMLOCK, &limit, NULL))
		err(1, "prlimit");
}

void set_commit_limit(long room)
{
	if (room != NO_LIMIT) {
		const char *text = read_text("/proc/meminfo");

		/* The kernel adds the swap space to this. */
		write_file("/proc/sys/vm/overcommit_kbytes", "%ld",
			   value_of(text, "Committed_AS") - value_of(text, "SwapTotal") +
			   room * PAGE / 1024);
	}

	write_file("/proc/sys/vm/overcommit_memory", room == NO_LIMIT ? "0" : "2");
}

/* It stays. Where the kernel or the mapping has no guard pages, a page without access stands in. */
static void set_guard_page(long room)
{
	struct step step = {
		call_madvise, MADV_GUARD_INSTALL, .first = scene.next_page + room, .nr = 1,
	};

	if (room == NO_LIMIT || step.first >= scene.nr_pages)
		return;

	scene.readable[step.first] = false;
	if (step_run(CALLER, &step).result != -EINVAL)
		return;

	step.fn = call_mprotect;
	step.arg = PROT_NONE;
	step_must(CALLER, &step);
}

static void set_end_of_files(long room)
{
	size_t nr_pages = room == NO_LIMIT ? scene.nr_pages : scene.next_page + room;

	for (int i = 0; i < NR_FILES; i++)
		sized(scene.files[i], nr_pages * PAGE);
	for (size_t page = nr_pages; page < scene.nr_pages; page++)
		scene.readable[page] = false;
}

static void set_memlock_and_end(long room)
{
	set_memlock(room);
	set_end_of_files(room);
}

/* In the subject. These pages are outside the arena, and older than any in it. */
static long take_spare_pages(const struct step *step)
{
	char *spare = ARENA - SPARE_PAGES * PAGE - 4 * PMD;

	map_at(spare, SPARE_PAGES * PAGE, ANON, -1);
	advise(spare, SPARE_PAGES * PAGE, MADV_NOHUGEPAGE);
	advise(spare, SPARE_PAGES * PAGE, MADV_POPULATE_WRITE);
	return madvise(spare, SPARE_PAGES * PAGE, step->arg);
}

static void spare_swappable(void)
{
	write_file(GROUP "/memory.swap.max", "max");
	step_must(CALLER, &(struct step) { take_spare_pages, MADV_NORMAL });
}

static void spare_lazily_freed(void)
{
	step_must(CALLER, &(struct step) { take_spare_pages, MADV_FREE });
}

/* In the subject. The disk's cache goes when the subject closes it, by exiting. */
static long read_disk(const struct step *step)
{
	int fd = open(DISK, O_RDONLY);
	char byte;

	if (fd < 0)
		return -1;

	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	for (size_t page = 0; page < SPARE_PAGES; page += 32)
		readahead(fd, page * PAGE, 32 * PAGE);
	return pread(fd, &byte, 1, SPARE_PAGES * PAGE - 1);
}

static void spare_page_cache(void)
{
	step_must(CALLER, &(struct step) { read_disk });
}

/* Where the pages go then no longer depends on the CPU, so helpers may run on either node. */
static void use_every_cpu(void)
{
	run_on(scene.pid, (1UL << GUEST_CPUS) - 1);
}

void confine_to_node_1(void)
{
	write_file(path_in(scene.limited, "cpuset.mems"), "1");
}

/* A stock fault tries for a huge page only on its CPU's node, so it matters which CPU that is. */
static void in_cpuset(void)
{
	confine_to_node_1();
	if (!scene.huge)
		use_every_cpu();
}

long call_mbind(const struct step *step)
{
	unsigned long nodes = step->flags;

	return syscall(SYS_mbind, ARENA, scene.nr_pages * PAGE, step->arg, &nodes, 3, 0);
}

static long call_set_mempolicy(const struct step *step)
{
	unsigned long nodes = step->flags;

	return syscall(SYS_set_mempolicy, step->arg, &nodes, 3);
}

static void set_policy(int mode, int nodes)
{
	step_must(CALLER, &(struct step) { call_set_mempolicy, mode, nodes });
	use_every_cpu();
}

static void bound(void)
{
	set_policy(MPOL_BIND, 1 << 1);
}

static void preferring(void)
{
	set_policy(MPOL_PREFERRED, 1 << 1);
}

static void interleaved(void)
{
	set_policy(MPOL_INTERLEAVE, 1 << 0 | 1 << 1);
}

static long count_of(const char *key)
{
	return value_of(read_text(GROUP "/memory.events"), key);
}

static bool was_killed(const struct outcome *outcome, long nr)
{
	return scene.ended && count_of("oom_kill");
}

static bool has_reclaimed(const struct outcome *outcome, long nr)
{
	return count_of("max") + count_of("high") &&
	       value_of(exact_stats("memory.stat"), "pgsteal");
}

static bool was_throttled(const struct outcome *outcome, long nr)
{
	return count_of("high");
}

/* mmap() says nothing if it cannot populate. */
static bool was_refused(const struct outcome *outcome, long nr)
{
	return outcome->result < 0 || pages_on_node(0) + pages_on_node(1) < nr;
}

/* Only a copy returns a length. Linux 6.18 lets UFFDIO_COPY take the place of a guard. */
static bool met_guard(const struct outcome *outcome, long nr)
{
	return was_refused(outcome, nr) ||
	       (strstr(getenv("BASE_LACKS") ?: "", "copy-stops-at-guard") &&
		outcome->result == nr * (long)PAGE);
}

static bool went_to_node_1(const struct outcome *outcome, long nr)
{
	return pages_on_node(1) >= nr;
}

static bool went_to_both(const struct outcome *outcome, long nr)
{
	return pages_on_node(0) >= nr / 4 && pages_on_node(1) >= nr / 4;
}

const struct limit limits[] = {
	{ "none",		3 },
	{ "max-oom",		1, 0, set_memory_max, NULL, was_killed,
				CGROUP_SLACK, RETRY_EVENTS },
	{ "max-swap",		0, 0, set_memory_max, spare_swappable, has_reclaimed,
				CGROUP_SLACK, RECLAIM_EVENTS },
	{ "max-lazyfree",	0, 0, set_memory_max, spare_lazily_freed, has_reclaimed,
				CGROUP_SLACK, RECLAIM_EVENTS },
	{ "max-cache",		0, 0, set_memory_max, spare_page_cache, has_reclaimed,
				CGROUP_SLACK, RECLAIM_EVENTS },
	{ "high-throttle",	1, 0, set_memory_high, NULL, was_throttled,
				CGROUP_SLACK, THROTTLE_EVENTS },
	{ "high-lazyfree",	0, 0, set_memory_high, spare_lazily_freed, has_reclaimed,
				CGROUP_SLACK, RECLAIM_EVENTS },
	{ "tmpfs-size",		1, SIZED, set_tmpfs_size, NULL, was_refused },
	{ "tmpfs-quota",	1, QUOTA, set_quota, NULL, was_refused },
	{ "memlock",		1, LOCKS, set_memlock, NULL, was_refused },
	{ "overcommit",		1, IN_FILE, set_commit_limit, NULL, was_refused, COMMIT_SLACK },
	{ "guard-page",		1, MAPPED | PARALLEL, set_guard_page, NULL, met_guard },
	{ "end-of-file",	1, MAPPED | IN_FILE, set_end_of_files, NULL, was_refused },
	{ "memlock-and-end",	0, MAPPED | IN_FILE | LOCKS, set_memlock_and_end, NULL,
				was_refused },
	{ "cpuset",		1, 0, NULL, in_cpuset, went_to_node_1 },
	{ "bind",		0, 0, NULL, bound, went_to_node_1 },
	{ "preferred",		0, 0, NULL, preferring, went_to_node_1 },
	{ "interleave",		1, NUMBERED, NULL, interleaved, went_to_both },
	{}
};
