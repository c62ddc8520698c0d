// SPDX-License-Identifier: GPL-2.0-only
/*
 * The statistics are updated for runs of pages. Check that they all return to
 * where they began when one mapping mixes pages of several cgroups, nodes and
 * LRU lists, some of them shared and some pinned.
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/uio.h>

#include "kselftest_harness.h"
#include "util.h"

#define LRU_GEN		"/sys/kernel/mm/lru_gen/enabled"
#define MTHP		"/sys/kernel/mm/transparent_hugepage/hugepages-64kB/"
#define NR_CGROUPS	3
#define NR_PINNED	16
#define MAX_NODES	4

/* Not a divisor of any batch size, so runs end everywhere in a batch. */
#define STRIPE		(37 * PAGE)

/* Other processes on an idle machine move the global counters a little. */
#define SLACK_PAGES	64

/* Keys are matched anywhere, and "active_anon" is also the end of another. */
static const char * const cgroup_counters[] = {
	"anon ", "\nactive_anon ", "\ninactive_anon ", "\nactive_file ", "\ninactive_file ",
	"\nunevictable ",
};

static const char * const global_counters[] = {
	"nr_anon_pages", "nr_active_anon", "nr_inactive_anon", "nr_unevictable", "nr_mlock",
	"nr_zone_active_anon", "nr_zone_inactive_anon", "nr_zone_unevictable",
	"nr_mapped", "unevictable_pgs_cleared",
};

FIXTURE(mixed)
{
	char *cgroups[NR_CGROUPS];
};

FIXTURE_VARIANT(mixed)
{
	char *lru_gen;
	bool serial;
	bool large_folios;
	bool unbatched;
};

FIXTURE_VARIANT_ADD(mixed, mglru) { .lru_gen = "y" };

FIXTURE_VARIANT_ADD(mixed, classic_lru) { .lru_gen = "n" };

FIXTURE_VARIANT_ADD(mixed, serial) { .lru_gen = "y", .serial = true };

FIXTURE_VARIANT_ADD(mixed, large_folios) { .lru_gen = "y", .serial = true, .large_folios = true };

FIXTURE_VARIANT_ADD(mixed, unbatched) { .lru_gen = "y", .unbatched = true };

/* The serial variant also runs on a kernel without CONFIG_PARALLEL_UNMAP. */
static bool has_parallel_unmap(void)
{
	return !access(UNMAP_THREADS, F_OK);
}

static long parallel_unmaps(void)
{
	return has_parallel_unmap() ? jobs_of("unmap") : 0;
}

static bool folio_size_is_unused(void)
{
	char mode[64];

	return read_text(MTHP "enabled", mode, sizeof(mode)) > 0 && strstr(mode, "[never]");
}

FIXTURE_SETUP(mixed)
{
	const char *reason = variant->serial ? cannot_run_serially() : cannot_run();

	if (reason)
		SKIP(return, "%s", reason);
	if (access(LRU_GEN, F_OK))
		SKIP(return, "needs CONFIG_LRU_GEN");
	if (variant->large_folios && !folio_size_is_unused())
		SKIP(return, "needs transparent huge pages of 64 KiB, turned off");

	for (int i = 0; i < NR_CGROUPS; i++) {
		self->cgroups[i] = cgroup_create("+memory");
		if (!self->cgroups[i])
			SKIP(return, "needs the cgroup v2 memory controller");
	}

	if (has_parallel_unmap())
		write_long(variant->serial ? 1 : 0, UNMAP_THREADS);
	write_string(variant->lru_gen, LRU_GEN);
	write_long(!variant->unbatched, BATCH_PAGES);
	if (variant->large_folios)
		write_string("madvise", MTHP "enabled");
}

FIXTURE_TEARDOWN(mixed)
{
}

/* Stripes take turns in the cgroups, and at another rhythm on the nodes. */
static void fill_mixed(char **cgroups, char *mem, size_t size)
{
	int nodes[MAX_NODES], nr_nodes = memory_nodes(nodes, MAX_NODES);

	for (int cgroup = 0; cgroup < NR_CGROUPS; cgroup++) {
		cgroup_enter(cgroups[cgroup]);
		for (int node = 0; node < (nr_nodes ?: 1); node++) {
			if (nr_nodes)
				bind_to_node(mem, size, nodes[node]);
			for (size_t i = 0; i < size / STRIPE; i++)
				if (i / 2 % NR_CGROUPS == cgroup &&
				    (i + 1) / 2 % (nr_nodes ?: 1) == node)
					fill(mem + i * STRIPE, STRIPE);
		}
	}

	/* Move some to the inactive file list, and some to the unevictable one. */
	must(!madvise(mem + size / 2, size / 8, MADV_FREE), "MADV_FREE");
	must(!mlock(mem + size / 4, size / 16), "mlock");
}

/* Leave the first pages of some stripes in a pipe, which holds references. */
static void pin(int pipe, char *mem)
{
	for (int i = 0; i < NR_PINNED; i++) {
		struct iovec page = { mem + i * 3 * STRIPE, PAGE };

		must(vmsplice(pipe, &page, 1, 0) == PAGE, "vmsplice");
	}
}

static bool pinned_are_intact(int pipe, char *mem)
{
	unsigned long page[PAGE / sizeof(long)];

	for (int i = 0; i < NR_PINNED; i++)
		if (read(pipe, page, PAGE) != PAGE ||
		    page[0] != ~(unsigned long)(mem + i * 3 * STRIPE))
			return false;
	return true;
}

static long anon_bytes(char **cgroups)
{
	long bytes = 0;

	for (int i = 0; i < NR_CGROUPS; i++)
		bytes += cgroup_key(cgroups[i], "memory.stat", "anon ");
	return bytes;
}

/* A cgroup also pays for kernel memory, and keeps a small stock on each CPU. */
static bool is_uncharged(const char *cgroup)
{
	long current = cg_read_long(cgroup, "memory.current");

	return current >= 0 && current <= cgroup_key(cgroup, "memory.stat", "kernel ") +
					  64 * PAGE * sysconf(_SC_NPROCESSORS_CONF);
}

/* The kselftest runner starts its output filter at the same time as the first test. */
static void wait_for_quiet(void)
{
	long anon = LONG_MAX;

	for (int tries = 20; tries && is_steady(); tries--) {
		usleep(500000);
		settle();
		if (labs(vmstat("nr_anon_pages") - anon) <= SLACK_PAGES / 8)
			return;
		anon = vmstat("nr_anon_pages");
	}
}

TEST_F_TIMEOUT(mixed, counters_return, TIMEOUT)
{
	size_t size = large_size() / (16 * STRIPE) * (16 * STRIPE), shared = size / 16;
	long before[ARRAY_SIZE(global_counters)], parallel;
	char *mem = map_anon(size, false);
	struct child owner, sharer;
	int pins[2];

	ASSERT_EQ(pipe(pins), 0);
	wait_for_quiet();
	for (int i = 0; i < ARRAY_SIZE(global_counters); i++)
		before[i] = vmstat(global_counters[i]);

	if (child_start(&owner)) {
		/* These ranges are too short for PMDs, and small pages lie between them. */
		for (size_t at = 0; variant->large_folios && at + MIB <= size; at += 2 * MIB)
			must(!madvise(mem + at, MIB, MADV_HUGEPAGE), "MADV_HUGEPAGE");
		fill_mixed(self->cgroups, mem, size);
		pin(pins[1], mem);

		must(!madvise(mem, size - shared, MADV_DONTFORK), "MADV_DONTFORK");
		if (child_start(&sharer)) {
			child_pause(&sharer);
			_exit(!is_filled(mem + size - shared, shared));
		}

		child_pause(&owner);
		must(!munmap(mem, size), "munmap");
		child_pause(&owner);
		child_resume(&sharer);
		_exit(!!child_wait(&sharer));
	}

	ASSERT_TRUE(eventually(anon_bytes(self->cgroups) >= size));
	if (variant->large_folios)
		ASSERT_GT(read_long(MTHP "stats/nr_anon"), 16);
	parallel = parallel_unmaps();
	child_resume(&owner);
	child_await_pause(&owner);
	EXPECT_EQ(parallel_unmaps() - parallel, !variant->serial);

	EXPECT_TRUE(eventually(anon_bytes(self->cgroups) < shared + SLACK_PAGES * PAGE));
	EXPECT_GE(anon_bytes(self->cgroups), shared);
	child_resume(&owner);
	EXPECT_EQ(child_wait(&owner), 0);
	EXPECT_TRUE(pinned_are_intact(pins[0], mem));

	settle();
	if (variant->large_folios && is_steady())
		EXPECT_EQ(read_long(MTHP "stats/nr_anon"), 0);
	for (int i = 0; i < ARRAY_SIZE(global_counters) && is_steady(); i++) {
		EXPECT_LE(labs(vmstat(global_counters[i]) - before[i]), SLACK_PAGES)
			TH_LOG("%s did not return", global_counters[i]);
	}

	for (int i = 0; i < NR_CGROUPS; i++) {
		char *cgroup = self->cgroups[i];

		for (int j = 0; j < ARRAY_SIZE(cgroup_counters); j++) {
			const char *counter = cgroup_counters[j];

			ASSERT_TRUE(eventually(!cgroup_key(cgroup, "memory.stat", counter)))
				TH_LOG("%sis not 0 in %s", counter + (*counter == '\n'), cgroup);
		}
		EXPECT_TRUE(eventually(is_uncharged(cgroup)));
	}
}

TEST_HARNESS_MAIN
