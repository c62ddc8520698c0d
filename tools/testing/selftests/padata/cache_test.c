// SPDX-License-Identifier: GPL-2.0-only
/*
 * The cached pages of a file are mapped and evicted in runs. They are the same pages as
 * one at a time, and what is dirty, mapped or in use stays.
 *
 * PADATA_TEST_EXT4, PADATA_TEST_XFS and PADATA_TEST_BTRFS each name a spare block device
 * with that file system.
 */
#include <sys/sendfile.h>

#include "populate.h"
#include "trace.h"

#define NAME		"padata_test"
#define MIN_WORK	"/sys/kernel/debug/populate_min_pages"

/* The rest of the file is a hole, which is quick to read. */
#define DATA_SIZE	(96 * PAGE)

FIXTURE(cache)
{
	size_t size;
	char *mem;
	int fd;
	int advice;
};

FIXTURE_VARIANT(cache)
{
	const char *type;
	const char *variable;
	bool small;
	bool attaches;
};

FIXTURE_VARIANT_ADD(cache, ext4_small) { "ext4", "PADATA_TEST_EXT4", .small = true };

FIXTURE_VARIANT_ADD(cache, ext4_large) { "ext4", "PADATA_TEST_EXT4" };

FIXTURE_VARIANT_ADD(cache, xfs_small) { "xfs", "PADATA_TEST_XFS", .small = true };

FIXTURE_VARIANT_ADD(cache, xfs_large) { "xfs", "PADATA_TEST_XFS", .attaches = true };

FIXTURE_VARIANT_ADD(cache, btrfs) { "btrfs", "PADATA_TEST_BTRFS", .small = true, .attaches = true };

static void evict(FIXTURE_DATA(cache) * self, size_t at, size_t len)
{
	settle();
	must(!posix_fadvise(self->fd, at, len, POSIX_FADV_DONTNEED), "POSIX_FADV_DONTNEED");
}

/* Without readahead, the folios are small. */
static void read_in(FIXTURE_DATA(cache) * self)
{
	int null = open("/dev/null", O_WRONLY);
	off_t at = 0;

	must(!posix_fadvise(self->fd, 0, 0, self->advice), "posix_fadvise");
	while (sendfile(null, self->fd, &at, self->size) > 0)
		;
	must(at == self->size, "reading the file");
	close(null);
	settle();
}

FIXTURE_SETUP(cache)
{
	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());
	if (access(BATCH_PAGES, F_OK) || !read_long(BATCH_PAGES))
		SKIP(return, "needs vm.batch_pages=1");
	if (!getenv(variant->variable))
		SKIP(return, "needs a device in %s", variant->variable);

	enter_mount(getenv(variant->variable), variant->type, NULL);
	self->advice = variant->small ? POSIX_FADV_RANDOM : POSIX_FADV_SEQUENTIAL;
	self->size = large_size() / 2 / PMD * PMD;
	self->mem = map_anon(self->size, false);

	/* A case that was killed may have left it on the spare device. */
	unlink(NAME);
	self->fd = create_file(NAME, self->size);
	mark(self->mem, DATA_SIZE);
	ASSERT_EQ(write(self->fd, self->mem, DATA_SIZE), DATA_SIZE);
	ASSERT_EQ(fsync(self->fd), 0);
	evict(self, 0, 0);

	map_file(self->mem, self->size, MAP_SHARED, self->fd);
	read_in(self);
	ASSERT_EQ(resident(self->mem, self->size), self->size);
}

FIXTURE_TEARDOWN(cache)
{
	unlink(NAME);
}

static void expect_contents(struct __test_metadata *_metadata, FIXTURE_DATA(cache) * self)
{
	EXPECT_TRUE(is_filled(self->mem, DATA_SIZE));
	EXPECT_TRUE(is_zero(self->mem + DATA_SIZE, DATA_SIZE));
}

/* Helpers have had their part in evicting all but a few pages, and those are free. */
static void expect_evicted(struct __test_metadata *_metadata, FIXTURE_DATA(cache) * self,
			   struct snapshot before, long counted, bool attaches)
{
	long pages = self->size / PAGE;

	counted = vmstat("batch_evicted") - counted;
	TH_LOG("%ld of %ld pages went in runs", counted, pages);
	expect_freed(_metadata, before, self->size);
	if (!attaches) {
		EXPECT_GE(counted, pages * 7 / 8);
		expect_some_help(_metadata, before);
	}
}

TEST_F_TIMEOUT(cache, fadvise, TIMEOUT)
{
	struct snapshot before = snapshot();
	long counted = vmstat("batch_evicted"), cached = vmstat("nr_file_pages");

	evict(self, 0, 0);
	expect_evicted(_metadata, self, before, counted, variant->attaches);
	EXPECT_EQ(resident(self->mem, self->size), 0);
	if (is_steady())
		EXPECT_LE(labs(cached - vmstat("nr_file_pages") - (long)(self->size / PAGE)), 64);
	expect_contents(_metadata, self);
}

/* The folio at the new end is cut, and not evicted. */
TEST_F_TIMEOUT(cache, truncate, TIMEOUT)
{
	struct snapshot before = snapshot();
	long counted = vmstat("batch_evicted");
	size_t kept = DATA_SIZE / 2 - PAGE;

	ASSERT_EQ(ftruncate(self->fd, kept - 9), 0);
	expect_evicted(_metadata, self, before, counted, variant->attaches);

	ASSERT_EQ(ftruncate(self->fd, self->size), 0);
	EXPECT_EQ(resident(self->mem, kept), kept);
	EXPECT_TRUE(is_filled(self->mem, kept));
	EXPECT_TRUE(is_zero(self->mem + kept, DATA_SIZE));
}

TEST_F_TIMEOUT(cache, only_the_range, TIMEOUT)
{
	size_t at = PMD + 21 * PAGE, len = PMD;

	evict(self, at - 1, len + 2);
	EXPECT_EQ(resident(self->mem, at), at);
	EXPECT_EQ(resident(self->mem + at + len, self->size - at - len), self->size - at - len);
	if (variant->small)
		EXPECT_EQ(resident(self->mem + at, len), 0);
}

TEST_F_TIMEOUT(cache, what_is_in_use_stays, TIMEOUT)
{
	char *mapped = self->mem + PMD + 9 * PAGE;
	off_t piped = 2 * PMD + 70 * PAGE, dirty = 40 * PAGE + 8;
	int ends[2];

	ASSERT_EQ(madvise(mapped, PAGE, MADV_POPULATE_READ), 0);
	ASSERT_EQ(pipe(ends), 0);
	ASSERT_EQ(splice(self->fd, &(off_t) { piped }, ends[1], NULL, PAGE, 0), PAGE);
	ASSERT_EQ(pwrite(self->fd, "dirty", 6, dirty), 6);

	/* Unlike POSIX_FADV_DONTNEED, this writes nothing back. */
	must(write(open("/proc/sys/vm/drop_caches", O_WRONLY), "1", 1) == 1, "drop_caches");
	EXPECT_EQ(resident(mapped, PAGE), PAGE);
	EXPECT_EQ(resident(self->mem + piped, PAGE), PAGE);
	EXPECT_EQ(resident(self->mem + 3 * PMD, self->size - 3 * PMD), 0);
	EXPECT_STREQ(self->mem + dirty, "dirty");
}

/* A node that has only the traces of reclaimed pages must be on the list for its own reclaim. */
TEST_F_TIMEOUT(cache, beside_reclaimed_pages, TIMEOUT)
{
	long nodes = vmstat("workingset_nodes"), nr = 0;

	if (!variant->small)
		ASSERT_EQ(madvise(self->mem, self->size, MADV_POPULATE_READ), 0);

	for (size_t at = 0; at < self->size; at += 64 * PAGE, nr++) {
		ASSERT_EQ(madvise(self->mem + at, PAGE, MADV_POPULATE_READ), 0);
		ASSERT_EQ(madvise(self->mem + at, PAGE, MADV_PAGEOUT), 0);
	}
	ASSERT_EQ(madvise(self->mem, self->size, MADV_DONTNEED), 0);

	for (size_t at = 0; at < self->size && variant->small; at += 64 * PAGE)
		evict(self, at + PAGE, 63 * PAGE);
	settle();
	if (variant->small && is_steady())
		EXPECT_GE(vmstat("workingset_nodes") - nodes, nr / 2);

	ASSERT_EQ(ftruncate(self->fd, 0), 0);
	settle();
	if (is_steady())
		EXPECT_LE(vmstat("workingset_nodes") - nodes, nr / 8);
}

/* Reads here and there, and populates a range that ends within a window. Returns the entries. */
static uint64_t *map_some(FIXTURE_DATA(cache) * self, bool batched, long *faults, long *mapped)
{
	char *cut = self->mem + PMD + 64 * PAGE;

	write_long(batched, BATCH_PAGES);
	must(!madvise(self->mem, self->size, MADV_DONTNEED), "MADV_DONTNEED");

	/* Entries that are there cut this window in two, but one fault maps both parts. */
	__atomic_load_n(cut, __ATOMIC_RELAXED);
	must(!madvise(cut, 5 * PAGE, MADV_DONTNEED) &&
	     !madvise(cut + 7 * PAGE, 9 * PAGE, MADV_DONTNEED), "MADV_DONTNEED");
	settle();

	*mapped = -vmstat("nr_mapped");
	*faults = -minor_faults();
	for (size_t at = 0; at < PMD; at += 37 * PAGE)
		__atomic_load_n(self->mem + at, __ATOMIC_RELAXED);
	must(!madvise(self->mem + PMD + 3 * PAGE, PMD + 70 * PAGE, MADV_POPULATE_READ), "madvise");
	*faults += minor_faults();

	settle();
	*mapped += vmstat("nr_mapped");
	return pagemap_of(getpid(), self->mem, self->size);
}

TEST_F_TIMEOUT(cache, the_same_pages_are_mapped, TIMEOUT)
{
	long counted, faults[2], mapped[2];
	uint64_t *single, *batched;

	write_long(0, FAULT_AHEAD);

	/* This one is in a window, and must stay out. */
	evict(self, 113 * PAGE, PAGE);
	free(map_some(self, true, faults, mapped));

	single = map_some(self, false, faults, mapped);
	counted = vmstat("batch_mapped");
	batched = map_some(self, true, faults + 1, mapped + 1);

	EXPECT_EQ(memcmp(single, batched, self->size / PAGE * sizeof(*single)), 0);
	EXPECT_EQ(faults[1], faults[0]);
	if (is_steady())
		EXPECT_LE(labs(mapped[1] - mapped[0]), 32);
	if (variant->small && is_steady())
		EXPECT_GE(vmstat("batch_mapped") - counted, mapped[0] * 3 / 4);
	expect_contents(_metadata, self);
}

/* Reads @dense bytes, and then a page in every @stride. Returns how many are mapped. */
static long read_in_order(FIXTURE_DATA(cache) * self, bool ahead, size_t dense, size_t stride,
			  long *faults)
{
	uint64_t *entries;
	long mapped = 0;

	write_long(ahead, FAULT_AHEAD);
	must(!madvise(self->mem, self->size, MADV_DONTNEED), "MADV_DONTNEED");

	*faults = -minor_faults();
	for (size_t at = 0; at < self->size; at += at < dense ? PAGE : stride)
		__atomic_load_n(self->mem + at, __ATOMIC_RELAXED);
	*faults += minor_faults();

	entries = pagemap_of(getpid(), self->mem, self->size);
	for (size_t i = 0; i < self->size / PAGE; i++)
		mapped += entries[i] >> 63;
	free(entries);
	return mapped;
}

TEST_F_TIMEOUT(cache, windows_ahead_are_earned, TIMEOUT)
{
	long single, ahead;

	read_in_order(self, false, self->size, 0, &single);
	read_in_order(self, true, self->size, 0, &ahead);
	if (variant->small)
		EXPECT_LE(ahead, single / 2);

	/* One of these lands just beyond whatever has been mapped ahead. */
	for (size_t stride = 32 * PAGE; stride <= 80 * PAGE; stride += 16 * PAGE) {
		long wanted = read_in_order(self, false, PMD, stride, &single);

		EXPECT_LE(read_in_order(self, true, PMD, stride, &ahead), wanted + wanted / 16);
	}
}

/* A new file has no count of misses. */
static void map_afresh(FIXTURE_DATA(cache) * self)
{
	map_file(self->mem, self->size, MAP_SHARED, open(NAME, O_RDWR));
}

/* Cache all of the file again, with marks of readahead from this page table on. */
static void leave_marks(FIXTURE_DATA(cache) * self, size_t table)
{
	map_afresh(self);
	evict(self, 0, 0);
	for (size_t at = table * PMD + PMD / 2; at < self->size; at += PMD) {
		/* Where readahead is long, as on btrfs, the page may have the last one's mark. */
		if (!resident(self->mem + at, PAGE))
			__atomic_load_n(self->mem + at, __ATOMIC_RELAXED);
	}
	for (size_t at = 0; at < self->size; at += 16 * PAGE)
		must(!readahead(self->fd, at, 16 * PAGE), "readahead");
	must(eventually(resident(self->mem, self->size) == self->size), "caching the file");
	map_afresh(self);
}

/* A fault on a page with the mark of readahead calls the file system, so a helper stops there. */
TEST_F_TIMEOUT(cache, helpers_only_map, TIMEOUT)
{
	struct snapshot before;
	bool called;

	if (access(MIN_WORK, W_OK) || !trace_start())
		SKIP(return, "needs debugfs and " TRACING);

	write_long(self->size / PAGE / 16, MIN_WORK);
	before = snapshot();
	ASSERT_EQ(madvise(self->mem, self->size, MADV_POPULATE_READ), 0);
	if (variant->small)
		expect_some_help(_metadata, before);
	expect_contents(_metadata, self);

	leave_marks(self, 1);
	trace_start();
	trace_event("padata", false);
	trace_event("filemap/mm_filemap_fault", true);
	ASSERT_EQ(madvise(self->mem, self->size, MADV_POPULATE_READ), 0);
	trace_event("filemap/mm_filemap_fault", false);

	EXPECT_EQ(trace_count("kworker"), 0);
	called = trace_contains("mm_filemap_fault");
	trace_stop();
	if (!called)
		SKIP(return, "needs a device that reads ahead no more than 1 MiB");
}

static long major_faults_at_marks(FIXTURE_DATA(cache) * self, long threads)
{
	long before;

	write_long(threads, POPULATE_THREADS);
	leave_marks(self, 0);
	before = thread_usage().ru_majflt;
	must(!madvise(self->mem, self->size, MADV_POPULATE_READ), "MADV_POPULATE_READ");
	return thread_usage().ru_majflt - before;
}

/* The first mark is in the caller's own step. Its fault drops mmap_lock, and so counts as major. */
TEST_F_TIMEOUT(cache, readahead_is_left_to_the_serial_code, TIMEOUT)
{
	long serial;

	if (access(MIN_WORK, W_OK))
		SKIP(return, "needs debugfs");

	write_long(self->size / PAGE / 16, MIN_WORK);
	serial = major_faults_at_marks(self, 1);
	if (!serial)
		SKIP(return, "needs a device that reads ahead");
	EXPECT_EQ(major_faults_at_marks(self, 0), serial);
}

TEST_HARNESS_MAIN
