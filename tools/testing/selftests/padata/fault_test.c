// SPDX-License-Identifier: GPL-2.0-only
/*
 * Faults in batches and on helpers leave exactly what the caller's single faults do.
 */
#include <fcntl.h>
#include <libgen.h>
#include <linux/kernel-page-flags.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "pinners.h"
#include "populate.h"
#include "trace.h"
#include "uffd.h"

#define MGLRU		"/sys/kernel/mm/lru_gen/enabled"
#define FAIL_PAGE_ALLOC	"/sys/kernel/debug/fail_page_alloc/"

/* Between the unaligned ends of a range, at which the memory itself goes on. */
#define MARGIN		(3 * PAGE)

enum way { WRITE, READ, LOCK, PIN, PIN_AGAIN, FALLOCATE };

FIXTURE(faults)
{
	size_t size;
	char *mem;
	int fd;
};

FIXTURE_VARIANT(faults)
{
	enum way way;
	bool shared;
	bool interleaved;
	bool classic_lru;
};

FIXTURE_VARIANT_ADD(faults, anon) { WRITE };
FIXTURE_VARIANT_ADD(faults, anon_interleaved) { PIN, .interleaved = true };
FIXTURE_VARIANT_ADD(faults, anon_mlock) { LOCK, .classic_lru = true };
FIXTURE_VARIANT_ADD(faults, anon_pin) { PIN, .classic_lru = true };
FIXTURE_VARIANT_ADD(faults, anon_pin_again) { PIN_AGAIN };
FIXTURE_VARIANT_ADD(faults, memfd) { WRITE, .shared = true, .interleaved = true };
FIXTURE_VARIANT_ADD(faults, memfd_read) { READ, .shared = true, .classic_lru = true };
FIXTURE_VARIANT_ADD(faults, memfd_mlock) { LOCK, .shared = true, .classic_lru = true };
FIXTURE_VARIANT_ADD(faults, memfd_pin) { PIN, .shared = true };
FIXTURE_VARIANT_ADD(faults, fallocate) { FALLOCATE, .shared = true, .interleaved = true };

FIXTURE_SETUP(faults)
{
	int nodes[2];

	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());
	if (access(BATCH_PAGES, F_OK) || access(MGLRU, F_OK) || !gup_locked_pinner.open())
		SKIP(return, "needs CONFIG_BATCHED_FAULT, CONFIG_LRU_GEN and CONFIG_GUP_TEST");
	if (variant->interleaved && (memory_nodes(nodes, 2) < 2 || nodes[1] > 63))
		SKIP(return, "needs two nodes with memory");

	self->size = large_size();
	write_long(1, BATCH_PAGES);
	write_string(variant->classic_lru ? "n" : "y", MGLRU);
}

FIXTURE_TEARDOWN(faults)
{
}

static void map(FIXTURE_DATA(faults) * self, const FIXTURE_VARIANT(faults) * variant)
{
	self->mem = map_anon(self->size, false);
	self->fd = variant->shared ? new_memfd(self->size, 0) : -1;
	if (variant->shared)
		map_file(self->mem, self->size, MAP_SHARED, self->fd);

	if (variant->interleaved) {
		unsigned long mask;
		int nodes[2];

		memory_nodes(nodes, 2);
		mask = 1UL << nodes[0] | 1UL << nodes[1];
		must(!syscall(SYS_mbind, self->mem, self->size, MPOL_INTERLEAVE, &mask, 65, 0),
		     "mbind");
	}
}

static void unmap(FIXTURE_DATA(faults) * self)
{
	must(gup_locked_pinner.unpin() && !munmap(self->mem, self->size), "unmapping");
	close(self->fd);
}

/* Returns 0 or an errno. */
static int take(FIXTURE_DATA(faults) * self, enum way way)
{
	size_t size = self->size - 2 * MARGIN;
	char *from = self->mem + MARGIN;

	switch (way) {
	case LOCK:
		return mlock(from, size) ? errno : 0;
	case PIN_AGAIN:
		if (madvise(from, size, MADV_POPULATE_WRITE))
			return errno;
		return take(self, PIN);
	case PIN:
		return gup_locked_pinner.pin(from, size) ? 0 : errno;
	case FALLOCATE:
		return fallocate(self->fd, 0, MARGIN, size) ? errno : 0;
	default:
		return madvise(from, size, way == READ ? MADV_POPULATE_READ : MADV_POPULATE_WRITE) ?
		       errno : 0;
	}
}

static const char * const stat_keys[] = {
	"anon ", "file ", "shmem ", "file_mapped ", "inactive_anon ", "active_anon ",
	"unevictable ",
};

/**
 * struct page_state - what user space can know of a page
 * @entry: Its entry in pagemap, without the frame.
 * @flags: That in kpageflags.
 * @count: That in kpagecount.
 * @node: Whether it is on the node that its index names, if it is interleaved.
 */
struct page_state {
	uint64_t entry;
	uint64_t flags;
	uint64_t count;
	int64_t node;
};

struct outcome {
	long stats[ARRAY_SIZE(stat_keys)];
	long cgroup_faults, minor_faults, rss_anon, rss_shmem, pins, mlocked, blocks;
	long stat_updates;
	struct page_state pages[];
};

static uint64_t read_entry(int fd, uint64_t index)
{
	uint64_t entry;

	must(pread(fd, &entry, sizeof(entry), index * sizeof(entry)) == sizeof(entry), "pread");
	return entry;
}

static void look_at_pages(FIXTURE_DATA(faults) * self, bool interleaved, struct page_state *pages)
{
	int map = open("/proc/self/pagemap", O_RDONLY), flags = open("/proc/kpageflags", O_RDONLY);
	int counts = open("/proc/kpagecount", O_RDONLY), nodes[2] = {};
	struct stat file = {};
	size_t first;

	memory_nodes(nodes, 2);
	first = fstat(self->fd, &file) ? (uintptr_t)self->mem / PAGE : file.st_ino;
	for (size_t i = 0; i < self->size / PAGE; i++) {
		char *page = self->mem + i * PAGE;
		uint64_t entry = read_entry(map, (uintptr_t)page / PAGE), pfn = entry & PM_FRAME;
		int node = -1;

		if (pfn && interleaved)
			syscall(SYS_get_mempolicy, &node, NULL, 0, page, MPOL_F_NODE | MPOL_F_ADDR);
		pages[i] = (struct page_state) {
			entry - pfn, pfn ? read_entry(flags, pfn) : 0,
			pfn ? read_entry(counts, pfn) : 0, node == nodes[(first + i) % 2],
		};
	}
}

/* Adds or subtracts the counters. */
static void count(struct outcome *outcome, const char *cgroup, int sign)
{
	struct rusage usage;

	settle();
	/* This flushes the cgroup's statistics, however few have changed. */
	cg_write(cgroup, "memory.reclaim", "0");
	/* On older kernels only this is sure to, and to wait for a flush that is under way. */
	cgroup_key(cgroup, "cpu.stat", "usage_usec ");
	for (size_t i = 0; i < ARRAY_SIZE(stat_keys); i++)
		outcome->stats[i] += sign * (long)(cgroup_key(cgroup, "memory.stat", stat_keys[i]) /
						   PAGE);

	must(!getrusage(RUSAGE_THREAD, &usage), "getrusage");
	outcome->cgroup_faults += sign * cgroup_key(cgroup, "memory.stat", "pgfault ");
	outcome->minor_faults += sign * usage.ru_minflt;
	outcome->rss_anon += sign * read_key("RssAnon:", "/proc/self/status");
	outcome->rss_shmem += sign * read_key("RssShmem:", "/proc/self/status");
	if (is_steady()) {
		outcome->pins += sign * vmstat("nr_foll_pin_acquired");
		outcome->mlocked += sign * vmstat("nr_mlock");
	}
}

#define STAT_EVENT	"memcg/mod_memcg_lruvec_state"

static struct outcome *outcome_with(FIXTURE_DATA(faults) * self,
				    const FIXTURE_VARIANT(faults) * variant, int batch, int threads)
{
	size_t size = sizeof(struct outcome) + self->size / PAGE * sizeof(struct page_state);
	struct outcome *outcome = mmap(NULL, size, PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	char *cgroup = cgroup_create("+memory");
	struct child child;

	must(outcome != MAP_FAILED && cgroup, "preparing");
	write_long(batch, BATCH_PAGES);
	write_long(threads, POPULATE_THREADS);
	if (child_start(&child)) {
		struct stat file = {};

		/* The pages that come next are not zero by chance. */
		map(self, variant);
		mark(self->mem, self->size);
		unmap(self);

		cgroup_enter(cgroup);
		map(self, variant);
		count(&(struct outcome) {}, cgroup, 1);
		count(outcome, cgroup, -1);
		if (is_steady()) {
			must(trace_start(), "tracing");
			trace_event(STAT_EVENT, true);
		}
		must(!take(self, variant->way), "taking memory");
		if (is_steady())
			trace_event(STAT_EVENT, false);
		count(outcome, cgroup, 1);

		outcome->stat_updates = is_steady() ? trace_length() : 0;
		fstat(self->fd, &file);
		outcome->blocks = file.st_blocks;
		if (variant->way == FALLOCATE)
			populate(self->mem + MARGIN, self->size - 2 * MARGIN);
		settle();
		look_at_pages(self, variant->interleaved, outcome->pages);
		must(is_zero(self->mem, self->size), "finding zeroes");
		unmap(self);
		child_pause(&child);
		_exit(0);
	}

	child_resume(&child);
	must(!child_wait(&child) && !cg_destroy(cgroup), "cleaning up");
	return outcome;
}

/* The test's own faults, and what the per-CPU counters of a cgroup have not passed on. */
#define OWN_PAGES	16

static void expect_same(struct __test_metadata *_metadata, struct outcome *single,
			struct outcome *other, size_t nr_pages)
{
	for (size_t i = 0; i < ARRAY_SIZE(stat_keys); i++) {
		EXPECT_LE(labs(single->stats[i] - other->stats[i]), OWN_PAGES)
			TH_LOG("%s: %ld, and %ld", stat_keys[i], single->stats[i], other->stats[i]);
	}

	EXPECT_LE(labs(single->cgroup_faults - other->cgroup_faults), OWN_PAGES);
	EXPECT_EQ(single->minor_faults, other->minor_faults);
	EXPECT_EQ(single->rss_anon, other->rss_anon);
	EXPECT_EQ(single->rss_shmem, other->rss_shmem);
	EXPECT_EQ(single->pins, other->pins);
	EXPECT_EQ(single->mlocked, other->mlocked);
	EXPECT_EQ(single->blocks, other->blocks);

	for (size_t i = 0; i < nr_pages; i++) {
		struct page_state *a = single->pages + i, *b = other->pages + i;

		ASSERT_EQ(memcmp(a, b, sizeof(*a)), 0)
			TH_LOG("page %zu: %#lx %#lx %lu %ld, and %#lx %#lx %lu %ld", i, a->entry,
			       a->flags, a->count, a->node, b->entry, b->flags, b->count, b->node);
	}
}

TEST_F_TIMEOUT(faults, end_as_single_ones_do, TIMEOUT)
{
	struct outcome *single = outcome_with(self, variant, 0, 1);
	struct outcome *batched = outcome_with(self, variant, 1, 1);
	size_t nr_pages = self->size / PAGE;

	if (is_steady()) {
		ASSERT_GE(single->stat_updates, nr_pages);
		EXPECT_LT(batched->stat_updates, single->stat_updates / 4);
	}
	EXPECT_EQ(single->pages[nr_pages / 2].node, variant->interleaved);
	EXPECT_TRUE(single->pages[nr_pages / 2].flags & 1 << KPF_LRU);

	expect_same(_metadata, single, batched, nr_pages);
	expect_same(_metadata, single, outcome_with(self, variant, 1, 0), nr_pages);
}

/* Whichever allocation fails, nothing stays charged once the memory is gone. */
TEST_F_TIMEOUT(faults, survive_a_failed_allocation, TIMEOUT)
{
	int nr_failed = 0, nth = open_fail_nth();
	char *cgroup;
	long left;

	if (nth < 0 || access(FAIL_PAGE_ALLOC, F_OK) || read_long(FAIL_PAGE_ALLOC "min-order") ||
	    read_long(FAIL_PAGE_ALLOC "verbose"))
		SKIP(return, "needs fail_page_alloc to be quiet, and to ignore no allocation");

	self->size = 96 * PAGE;
	cgroup = cgroup_create("+memory");
	ASSERT_NE(cgroup, NULL);
	cgroup_enter(cgroup);
	for (int n = 1; n < 16; n++) {
		char text[16];
		int err;

		map(self, variant);
		must(pwrite(nth, text, sprintf(text, "%d", n), 0) > 0, "fail-nth");
		err = take(self, variant->way);
		must(pread(nth, text, sizeof(text), 0) > 0 && pwrite(nth, "0", 1, 0) == 1, "nth");
		nr_failed += text[0] == '0';

		/* mlock() has a name of its own for a fault that has failed. */
		EXPECT_TRUE(!err || err == ENOMEM || (err == EAGAIN && variant->way == LOCK));
		if (!err && variant->way != FALLOCATE)
			EXPECT_EQ(resident(self->mem, self->size), self->size - 2 * MARGIN);
		unmap(self);
	}

	EXPECT_GE(nr_failed, 3);
	cgroup_enter(dirname(strdup(cgroup)));
	settle();

	/* This takes back what the CPUs have charged in advance. */
	ASSERT_EQ(cg_write(cgroup, "memory.high", "0"), 0);
	EXPECT_TRUE(eventually((left = cg_read_long(cgroup, "memory.current") -
				       cgroup_key(cgroup, "memory.stat", "kernel ")) <=
			       (long)(2 * OWN_PAGES * PAGE)))
		TH_LOG("%ld bytes are still charged", left);
}

struct racer {
	char *mem;
	size_t size;
};

/* From the top, so that it meets the batches. */
static void *write_some(void *arg)
{
	struct racer *racer = arg;

	for (size_t at = racer->size; at >= 61 * PAGE; at -= 61 * PAGE)
		mark(racer->mem + at - PAGE, PAGE);
	return NULL;
}

static bool holds_the_writes(struct racer *racer)
{
	for (size_t at = racer->size; at >= 61 * PAGE; at -= 61 * PAGE)
		if (!is_filled(racer->mem + at - PAGE, PAGE) ||
		    !is_zero(racer->mem + at - 61 * PAGE, 60 * PAGE))
			return false;
	return true;
}

/* Forks meanwhile too, and the child must see each write that came before. */
static void *write_and_fork(void *arg)
{
	int status;
	pid_t pid;

	write_some(arg);
	pid = fork();
	if (!pid)
		_exit(!holds_the_writes(arg));
	must(waitpid(pid, &status, 0) == pid && !status, "the child's check");
	return NULL;
}

TEST_F_TIMEOUT(faults, lose_no_racing_write, TIMEOUT)
{
	map(self, variant);
	for (size_t at = 0; at < self->size; at += 2 * MIB) {
		FIXTURE_DATA(faults) part = { .mem = self->mem + at, .size = 2 * MIB };
		struct racer racer = { part.mem, part.size };
		pthread_t thread;

		ASSERT_EQ(pthread_create(&thread, NULL, write_and_fork, &racer), 0);
		EXPECT_EQ(variant->way == FALLOCATE ? fallocate(self->fd, 0, at, part.size) :
						      take(&part, variant->way), 0);
		pthread_join(thread, NULL);
		ASSERT_TRUE(holds_the_writes(&racer));
		ASSERT_TRUE(gup_locked_pinner.unpin());
	}
}

static void *supply_pages(void *arg)
{
	char *page = map_anon(PAGE, false);
	int uffd = (intptr_t)arg;
	struct uffd_msg msg;

	memset(page, 1, PAGE);
	while (read(uffd, &msg, sizeof(msg)) == sizeof(msg)) {
		struct uffdio_copy copy = { msg.arg.pagefault.address, (uintptr_t)page, PAGE };

		must(!ioctl(uffd, UFFDIO_COPY, &copy), "UFFDIO_COPY");
	}
	return NULL;
}

TEST(userfaultfd_supplies_every_page)
{
	size_t size = 64 * PAGE;
	char *mem = map_anon(2 * size, false);
	pthread_t thread;
	intptr_t uffd;

	map_file(mem + size, size, MAP_SHARED, new_memfd(size, 0));
	uffd = uffd_open(mem, 2 * size, UFFDIO_REGISTER_MODE_MISSING, 0, 0);
	if (uffd < 0)
		SKIP(return, "needs userfaultfd");

	ASSERT_EQ(pthread_create(&thread, NULL, supply_pages, (void *)uffd), 0);
	ASSERT_EQ(madvise(mem, 2 * size, MADV_POPULATE_WRITE), 0);
	EXPECT_EQ(memchr(mem, 0, 2 * size), NULL);
}

TEST_HARNESS_MAIN
