// SPDX-License-Identifier: GPL-2.0-only
/*
 * After a parallel fork, parent and child each have the memory of one moment,
 * whatever kind it is.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "fork.h"
#include "pinners.h"
#include "uffd.h"

#define KSM	"/sys/kernel/mm/ksm/"
#define MTHP	"/sys/kernel/mm/transparent_hugepage/hugepages-64kB/enabled"

/*
 * Of each group of pages, threads keep writing to the first, the child writes to the
 * second, and the upper half is what a variant is about.
 */
#define GROUP	(16 * PAGE)
#define HALF	(GROUP / 2)

enum kind {
	PLAIN, MANY_MAPPINGS, HOLES, PRIVATE_FILE, SMALL_THP, SWAPPED, MIGRATING, MERGED,
	SOFT_DIRTY, PROTECTED, PROTECTED_IN_CHILD,
};

FIXTURE(fork)
{
	size_t size;
	char *mem;
	/* In a PMD that no thread writes to, as pinned pages are copied one by one. */
	char *pinned;
};

FIXTURE_VARIANT(fork)
{
	enum kind kind;
	bool thp;
	bool pinned;
};

FIXTURE_VARIANT_ADD(fork, plain) { PLAIN };
FIXTURE_VARIANT_ADD(fork, many_mappings) { MANY_MAPPINGS };
FIXTURE_VARIANT_ADD(fork, holes_and_zero_pages) { HOLES };
FIXTURE_VARIANT_ADD(fork, private_file) { PRIVATE_FILE };
FIXTURE_VARIANT_ADD(fork, thp) { PLAIN, .thp = true };
FIXTURE_VARIANT_ADD(fork, small_thp) { SMALL_THP };
FIXTURE_VARIANT_ADD(fork, pinned) { MANY_MAPPINGS, .pinned = true };
FIXTURE_VARIANT_ADD(fork, pinned_thp) { PLAIN, .thp = true, .pinned = true };
FIXTURE_VARIANT_ADD(fork, swapped) { SWAPPED };
FIXTURE_VARIANT_ADD(fork, migrating) { MIGRATING, .thp = true };
FIXTURE_VARIANT_ADD(fork, ksm) { MERGED };
FIXTURE_VARIANT_ADD(fork, soft_dirty) { SOFT_DIRTY };
FIXTURE_VARIANT_ADD(fork, uffd_wp) { PROTECTED };
FIXTURE_VARIANT_ADD(fork, uffd_wp_inherited) { PROTECTED_IN_CHILD };

static void *hear_of_forks(void *uffd)
{
	struct uffd_msg msg;

	while (read((intptr_t)uffd, &msg, sizeof(msg)) == sizeof(msg))
		must(msg.event == UFFD_EVENT_FORK, "hearing only of forks");
	return NULL;
}

static bool protect(char *mem, size_t size, bool in_child)
{
	intptr_t uffd = uffd_open(mem, size, UFFDIO_REGISTER_MODE_WP,
				  in_child ? UFFD_FEATURE_EVENT_FORK : 0, 0);
	pthread_t thread;

	if (uffd < 0)
		return false;

	for (char *at = mem + HALF; at < mem + size; at += GROUP) {
		struct uffdio_writeprotect wp = {
			{ (uintptr_t)at, HALF }, UFFDIO_WRITEPROTECT_MODE_WP,
		};

		must(!ioctl(uffd, UFFDIO_WRITEPROTECT, &wp), "UFFDIO_WRITEPROTECT");
	}
	return !pthread_create(&thread, NULL, hear_of_forks, (void *)uffd);
}

static void merge(char *mem, size_t size)
{
	long nr = size / 2 / PAGE;

	must(!madvise(mem, size, MADV_MERGEABLE), "MADV_MERGEABLE");
	write_long(4 * nr, KSM "pages_to_scan");
	write_long(1, KSM "run");
	must(eventually(read_long(KSM "pages_sharing") > nr * 9 / 10), "merging");
	write_long(0, KSM "run");
}

/* Do to the upper half of a group what the kind does before anything else. */
static void prepare_half(char *at, enum kind kind)
{
	switch (kind) {
	case MANY_MAPPINGS:
		if ((uintptr_t)at / GROUP % 4 == 1)
			must(!madvise(at, HALF, MADV_DONTDUMP), "MADV_DONTDUMP");
		break;
	case HOLES:
	case PRIVATE_FILE:
		must(!madvise(at, HALF, MADV_DONTNEED) && is_zero(at, HALF / 2), "MADV_DONTNEED");
		break;
	case MERGED:
		memset(at, 0, HALF);
		break;
	case SWAPPED:
		must(!madvise(at, HALF, MADV_PAGEOUT), "MADV_PAGEOUT");
		break;
	case SOFT_DIRTY:
		mark(at, HALF);
		break;
	default:
		break;
	}
}

FIXTURE_SETUP(fork)
{
	enum kind kind = variant->kind;
	int nodes[2];

	if (cannot_fork())
		SKIP(return, "%s", cannot_fork());
	if ((variant->thp || kind == SMALL_THP) && !thp_available())
		SKIP(return, "needs transparent huge pages");
	if (variant->pinned && !gup_fast_pinner.open())
		SKIP(return, "needs %s", gup_fast_pinner.needs);
	if (kind == SWAPPED && !read_key("SwapFree:", "/proc/meminfo"))
		SKIP(return, "needs swap");
	if (kind == MIGRATING && memory_nodes(nodes, 2) < 2)
		SKIP(return, "needs two nodes with memory");
	if (kind == MERGED && (access(KSM, F_OK) || read_long(KSM "run")))
		SKIP(return, "needs KSM, and that it is not in use");

	self->size = (variant->thp ? 4 : 2) * large_size();
	self->mem = map_anon(self->size, variant->thp || kind == SMALL_THP);
	self->pinned = self->mem + self->size / PMD / 4 * 2 * PMD + 9 * GROUP - HALF;
	if (kind == PRIVATE_FILE)
		map_file(self->mem, self->size, MAP_PRIVATE, new_memfd(self->size, 0));
	if (kind == SMALL_THP)
		write_string("madvise", MTHP);

	/* A small page keeps its PMD from being huge, within the same mapping. */
	if (variant->thp || kind == SMALL_THP) {
		madvise(self->mem, self->size, MADV_NOHUGEPAGE);
		for (size_t at = 0; at < self->size; at += PMD)
			if (!variant->thp || at / PMD % 2)
				mark(self->mem + at, PAGE);
		madvise(self->mem, self->size, MADV_HUGEPAGE);
	}

	fill(self->mem, self->size);
	/* Or khugepaged could collapse the small pages during the test. */
	madvise(self->mem, self->size, MADV_NOHUGEPAGE);
	settle();
	if (kind == SOFT_DIRTY)
		write_string("4", "/proc/self/clear_refs");
	for (char *at = self->mem + HALF; at < self->mem + self->size; at += GROUP)
		prepare_half(at, kind);
	if (kind == MERGED)
		merge(self->mem, self->size);
	if (kind >= PROTECTED && !protect(self->mem, self->size, kind == PROTECTED_IN_CHILD))
		SKIP(return, "needs userfaultfd with write-protection");
	if (variant->pinned)
		ASSERT_TRUE(gup_fast_pinner.pin(self->pinned, 2 * PAGE));
}

FIXTURE_TEARDOWN(fork)
{
}

static bool is_pinned(FIXTURE_DATA(fork) * self, const FIXTURE_VARIANT(fork) * variant, size_t i)
{
	size_t first = (self->pinned - self->mem) / PAGE;

	/* A pin counts for the whole folio. */
	if (variant->thp)
		return variant->pinned && i * PAGE / PMD == first * PAGE / PMD;
	return variant->pinned && i - first < 2;
}

/* What must be in the memory, or the variant would test nothing of its own. */
static void expect_kind(struct __test_metadata *_metadata, const FIXTURE_VARIANT(fork) * variant,
			const uint64_t *entries, size_t nr)
{
	uint64_t bit = variant->kind == SWAPPED ? PM_SWAPPED :
		       variant->kind == SOFT_DIRTY ? PM_SOFT_DIRTY :
		       variant->kind >= PROTECTED ? PM_UFFD_WP : 0;
	size_t found = 0;

	for (size_t i = 0; i < nr; i++)
		found += !!(entries[i] & bit);
	if (bit)
		EXPECT_TRUE(found > nr / 4 && found <= nr / 2);
	if (variant->thp)
		EXPECT_GT(read_key("AnonHugePages:", "/proc/self/smaps_rollup") * 1024,
			  nr * PAGE / 4);
}

/* The stack and the heap go on changing. In KiB. */
#define OWN_MEMORY	1024

TEST_F_TIMEOUT(fork, child_has_the_same_entries, TIMEOUT)
{
	uint64_t *before = pagemap_of(getpid(), self->mem, self->size), *ours, *theirs;
	size_t nr = self->size / PAGE;
	uint64_t *counts = mapcounts_of(before, nr), *now;
	long jobs = jobs_of("fork"), rss = status_of(getpid(), "RssAnon:");
	struct child child;

	expect_kind(_metadata, variant, before, nr);
	if (child_start(&child)) {
		child_pause(&child);
		_exit(0);
	}

	expect_parallel_fork(_metadata, jobs);
	EXPECT_LE(labs(status_of(child.pid, "RssAnon:") - rss), OWN_MEMORY);
	EXPECT_EQ(status_of(child.pid, "VmSwap:"), status_of(getpid(), "VmSwap:"));

	ours = pagemap_of(getpid(), self->mem, self->size);
	theirs = pagemap_of(child.pid, self->mem, self->size);
	now = mapcounts_of(before, nr);
	for (size_t i = 0; i < nr; i++) {
		uint64_t shared = before[i] & ~PM_EXCLUSIVE;
		uint64_t lost = variant->kind == PROTECTED ? PM_UFFD_WP : 0;
		bool ok = ours[i] == shared && theirs[i] == (shared & ~lost) &&
			  now[i] == 2 * counts[i];

		if (is_pinned(self, variant, i))
			ok = ours[i] == before[i] && now[i] == 1 && theirs[i] & PM_PRESENT;
		ASSERT_TRUE(ok)
			TH_LOG("page %zu: %#lx mapped %lu times, then %#lx and %#lx, %lu times",
			       i, before[i], counts[i], ours[i], theirs[i], now[i]);
	}

	child_resume(&child);
	ASSERT_EQ(child_wait(&child), 0);
	EXPECT_EQ(memcmp(mapcounts_of(before, nr), counts, nr * sizeof(*counts)), 0);
}

#define WRITERS	2

static atomic_bool stop;

/* It writes the number of its round to one word of each group. */
struct writer {
	FIXTURE_DATA(fork) * self;
	pthread_t thread;
	int word;
	atomic_ulong round;
};

/* One goes up and one down. Returns NULL for a group that they leave alone. */
static atomic_ulong *word_of(struct writer *writer, size_t step)
{
	FIXTURE_DATA(fork) * self = writer->self;
	char *group = self->mem + (writer->word % 2 ? step : self->size - GROUP - step);

	if ((uintptr_t)group / PMD == (uintptr_t)self->pinned / PMD)
		return NULL;
	return (atomic_ulong *)group + writer->word;
}

static void *keep_writing(void *arg)
{
	struct writer *writer = arg;

	while (!stop) {
		writer->round++;
		for (size_t step = 0; step < writer->self->size; step += GROUP)
			if (word_of(writer, step))
				*word_of(writer, step) = writer->round;
		sched_yield();
	}
	return NULL;
}

/* The words up to some step have the writer's round, and all others the one before. */
static bool is_one_moment(struct writer *writer)
{
	unsigned long expected = writer->round;

	for (size_t step = 0; step < writer->self->size; step += GROUP) {
		atomic_ulong *word = word_of(writer, step);

		if (word && *word != expected)
			expected = writer->round - 1;
		if (word && *word != expected)
			return false;
	}
	return true;
}

static bool has_its_contents(FIXTURE_DATA(fork) * self, enum kind kind)
{
	bool zero = kind == HOLES || kind == PRIVATE_FILE || kind == MERGED;

	for (char *at = self->mem; at < self->mem + self->size; at += GROUP)
		if (!is_filled(at, HALF) || !(zero ? is_zero : is_filled)(at + HALF, HALF))
			return false;
	return true;
}

/* For most of this time, some entries are migration entries. */
static void *keep_migrating(void *arg)
{
	FIXTURE_DATA(fork) * self = arg;
	size_t nr = self->size / PAGE;
	int *to = calloc(nr, sizeof(*to)), *status = calloc(nr, sizeof(*status)), nodes[2];
	void **pages = calloc(nr, sizeof(*pages));

	memory_nodes(nodes, 2);
	for (int round = 0; !stop; round++) {
		for (size_t i = 0; i < nr; i++) {
			pages[i] = self->mem + i * PAGE;
			to[i] = nodes[round % 2];
		}
		syscall(SYS_move_pages, 0, nr, pages, to, status, MPOL_MF_MOVE_ALL);
	}
	return NULL;
}

static void fork_beside(struct __test_metadata *_metadata, FIXTURE_DATA(fork) * self,
			const FIXTURE_VARIANT(fork) * variant, struct writer *writers)
{
	uintptr_t copy[2 * PAGE / sizeof(uintptr_t)];
	struct child child;

	if (child_start(&child)) {
		child_pause(&child);
		for (int i = 0; i < WRITERS; i++)
			must(is_one_moment(writers + i), "finding the memory of one moment");
		must(has_its_contents(self, variant->kind), "finding the parent's contents");
		for (char *at = self->mem + PAGE; at < self->mem + self->size; at += GROUP)
			*(uintptr_t *)at = 0;
		_exit(0);
	}

	/* Each word is written again before the child looks. */
	for (int i = 0; i < WRITERS; i++) {
		unsigned long round = writers[i].round;

		ASSERT_TRUE(eventually(writers[i].round > round + 1));
	}

	/* A device must go on seeing what the parent writes. */
	if (variant->pinned) {
		((uintptr_t *)self->pinned)[1] = child.pid;
		ASSERT_TRUE(gup_fast_pinner.read(copy));
		EXPECT_EQ(copy[1], child.pid);
	}

	child_resume(&child);
	ASSERT_EQ(child_wait(&child), 0);
}

TEST_F_TIMEOUT(fork, each_sees_one_moment, TIMEOUT)
{
	long jobs = jobs_of("fork"), migrated = vmstat("pgmigrate_success");
	struct writer writers[WRITERS];
	pthread_t migrator;

	for (int i = 0; i < WRITERS; i++) {
		writers[i] = (struct writer) { .self = self, .word = i + 1 };
		ASSERT_EQ(pthread_create(&writers[i].thread, NULL, keep_writing, writers + i), 0);
		ASSERT_TRUE(eventually(writers[i].round > 1));
	}
	if (variant->kind == MIGRATING) {
		ASSERT_EQ(pthread_create(&migrator, NULL, keep_migrating, self), 0);
		ASSERT_TRUE(eventually(vmstat("pgmigrate_success") > migrated));
	}

	/* The second finds most pages write-protected already. */
	fork_beside(_metadata, self, variant, writers);
	fork_beside(_metadata, self, variant, writers);

	stop = true;
	EXPECT_TRUE(has_its_contents(self, variant->kind));
	EXPECT_GT(jobs_of("fork"), jobs);
	for (int i = 0; i < WRITERS; i++)
		pthread_join(writers[i].thread, NULL);
	if (variant->kind == MIGRATING)
		pthread_join(migrator, NULL);
}

TEST_HARNESS_MAIN
