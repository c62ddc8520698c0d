// SPDX-License-Identifier: GPL-2.0-only
/*
 * UFFDIO_COPY, and write() to shared memory, fill pages in runs. They still stop at the
 * byte at which they would a page at a time, and nothing shows beyond it.
 */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "populate.h"
#include "uffd.h"

#define PM_UFFD_WP_BIT	57

static const char *cannot_fill(void)
{
	if (cannot_populate())
		return cannot_populate();
	if (access(BATCH_PAGES, F_OK) || !read_long(BATCH_PAGES))
		return "needs vm.batch_pages=1";
	return NULL;
}

/* No two pages are alike. It starts in the middle of a page, and has a page to spare. */
static char *new_data(size_t size)
{
	size_t total = (size / PAGE + 3) * PAGE;
	uint64_t *words = (uint64_t *)map_anon(total, false);

	populate((char *)words, total);
	for (size_t i = 0; i < total / sizeof(*words); i += 61)
		words[i] = ~i;
	return (char *)words + 24;
}

/* Nothing can be read from the page that has this byte. */
static void cut_data(char *at)
{
	must(!mprotect(at - (uintptr_t)at % PAGE, PAGE, PROT_NONE), "mprotect");
}

FIXTURE(copy)
{
	size_t size;
	char *mem;
	char *data;
	int memfd;
	int uffd;
	long filled;
	struct snapshot before;
};

FIXTURE_VARIANT(copy)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(copy, anon) {};

FIXTURE_VARIANT_ADD(copy, memfd) { .shared = true };

FIXTURE_SETUP(copy)
{
	if (cannot_fill())
		SKIP(return, "%s", cannot_fill());

	self->size = large_size();
	self->data = new_data(self->size);
	self->mem = map_anon(self->size, false);
	if (variant->shared) {
		self->memfd = new_memfd(self->size, 0);
		map_file(self->mem, self->size, MAP_SHARED, self->memfd);
	}

	self->uffd = uffd_register(self->mem, self->size,
				   UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP);
	if (self->uffd < 0)
		SKIP(return, "needs a userfaultfd that can write-protect");

	self->before = snapshot();
	self->filled = vmstat("batch_filled");
}

FIXTURE_TEARDOWN(copy)
{
}

static long copy_from(FIXTURE_DATA(copy) * self, size_t at, uint64_t mode)
{
	return uffd_copy(self->uffd, self->mem + at, self->data + at, self->size - at, mode);
}

/* The first @len bytes are there, and most came in runs. So many others are there too. */
static void expect_copied(struct __test_metadata *_metadata, FIXTURE_DATA(copy) * self, size_t len,
			  size_t others)
{
	long taken = self->before.free_pages - snapshot().free_pages;

	ASSERT_EQ(resident(self->mem, len), len);
	EXPECT_EQ(resident(self->mem, self->size), len + others);
	EXPECT_EQ(memcmp(self->mem, self->data, len), 0);
	EXPECT_GE(vmstat("batch_filled") - self->filled, len / PAGE * 3 / 4);
	EXPECT_LE(taken, (long)(len / PAGE + SLACK_PAGES(len / PAGE)));
}

TEST_F_TIMEOUT(copy, with_helpers, TIMEOUT)
{
	ASSERT_EQ(copy_from(self, 0, 0), self->size);
	expect_helpers_share(_metadata, self->before);
	expect_copied(_metadata, self, self->size, 0);

	/* This would wait for ever if the pages were not writable. */
	mark(self->mem, self->size);
}

TEST_F_TIMEOUT(copy, write_protected, TIMEOUT)
{
	size_t protected = 0;
	uint64_t *entries;

	ASSERT_EQ(copy_from(self, 0, UFFDIO_COPY_MODE_WP), self->size);
	expect_copied(_metadata, self, self->size, 0);

	entries = pagemap_of(getpid(), self->mem, self->size);
	for (size_t i = 0; i < self->size / PAGE; i++)
		protected += entries[i] >> PM_UFFD_WP_BIT & 1;
	EXPECT_EQ(protected, self->size / PAGE);

	/* The userfaultfd is only for user mode, so the kernel's own write fails. */
	EXPECT_EQ(read(open("/dev/zero", O_RDONLY), self->mem + self->size / 2, 1), -1);
}

TEST_F_TIMEOUT(copy, up_to_a_page_that_is_there, TIMEOUT)
{
	size_t at = self->size / 2 + 77 * PAGE;

	/* The file's page is in no page table, so only the page cache tells of it. */
	ASSERT_EQ(variant->shared ? pwrite(self->memfd, self->data, PAGE, at) :
				    uffd_copy(self->uffd, self->mem + at, self->data, PAGE, 0),
		  PAGE);

	ASSERT_EQ(copy_from(self, 0, 0), at);
	EXPECT_EQ(errno, EAGAIN);
	EXPECT_EQ(copy_from(self, at, 0), -EEXIST);
	expect_copied(_metadata, self, at, PAGE);

	close(self->uffd);
	EXPECT_EQ(memcmp(self->mem + at, self->data, PAGE), 0);
}

TEST_F_TIMEOUT(copy, up_to_data_that_faults, TIMEOUT)
{
	size_t at = self->size / 2 + 77 * PAGE;

	/* The page before it needs the first bytes of that one. */
	cut_data(self->data + at + PAGE);
	ASSERT_EQ(copy_from(self, 0, 0), at);
	EXPECT_EQ(copy_from(self, at, 0), -EFAULT);
	expect_copied(_metadata, self, at, 0);
}

TEST_F_TIMEOUT(copy, from_data_that_is_not_mapped_yet, TIMEOUT)
{
	int fd = new_memfd(0, 0);

	ASSERT_EQ(write(fd, self->data, self->size), self->size);
	self->data = mmap(NULL, self->size, PROT_READ, MAP_SHARED, fd, 0);
	self->before = snapshot();
	self->filled = vmstat("batch_filled");

	ASSERT_EQ(copy_from(self, 0, 0), self->size);
	expect_copied(_metadata, self, self->size, 0);
}

TEST_F_TIMEOUT(copy, three_pages_at_a_time, TIMEOUT)
{
	for (size_t at = 0; at < 30 * PAGE; at += 3 * PAGE)
		ASSERT_EQ(uffd_copy(self->uffd, self->mem + at, self->data + at, 3 * PAGE, 0),
			  3 * PAGE);

	EXPECT_EQ(memcmp(self->mem, self->data, 30 * PAGE), 0);
	if (is_steady())
		EXPECT_EQ(vmstat("batch_filled"), self->filled);
}

#define WRITE_SIZE	(3 * MIB + 1234)
#define MIDDLE		(MIB + 77 * PAGE + 99)

/**
 * struct scene - a write() to come
 * @fd: The file.
 * @data: What is written.
 * @pos: Where.
 */
struct scene {
	int fd;
	char *data;
	off_t pos;
};

static void as_it_is(struct scene *scene)
{
}

static void unaligned(struct scene *scene)
{
	scene->pos = 5 * PAGE + 3;
}

static void within_the_size(struct scene *scene)
{
	must(!ftruncate(scene->fd, 2 * WRITE_SIZE), "ftruncate");
}

static void appended(struct scene *scene)
{
	must(!ftruncate(scene->fd, MIDDLE) && !fcntl(scene->fd, F_SETFL, O_APPEND), "O_APPEND");
}

static void over_a_page(struct scene *scene)
{
	must(pwrite(scene->fd, "page", 4, MIDDLE) == 4, "pwrite");
}

static void data_faults(struct scene *scene)
{
	cut_data(scene->data + MIDDLE);
}

/* Each page is a copy of the one that has just been written. */
static void from_itself(struct scene *scene)
{
	within_the_size(scene);
	must(write(scene->fd, scene->data, PAGE) == PAGE, "write");
	scene->data = mmap(NULL, WRITE_SIZE, PROT_READ, MAP_SHARED, scene->fd, 0);
	scene->pos = PAGE;
}

static void seal(struct scene *scene, off_t size, int seals)
{
	must(!ftruncate(scene->fd, size) && !fcntl(scene->fd, F_ADD_SEALS, seals), "sealing");
}

static void sealed_large_enough(struct scene *scene)
{
	seal(scene, WRITE_SIZE, F_SEAL_GROW);
}

static void sealed_too_small(struct scene *scene)
{
	seal(scene, 2 * MIB + 300 * PAGE, F_SEAL_GROW);
}

static void sealed_for_writes(struct scene *scene)
{
	seal(scene, WRITE_SIZE, F_SEAL_FUTURE_WRITE);
}

static void size_limit(struct scene *scene)
{
	signal(SIGXFSZ, SIG_IGN);
	must(!setrlimit(RLIMIT_FSIZE, &(struct rlimit) { MIDDLE, RLIM_INFINITY }), "setrlimit");
}

static void full_tmpfs(struct scene *scene)
{
	enter_mount("tmpfs", "tmpfs", "size=2900k,huge=never");
	scene->fd = create_file("file", 0);
}

FIXTURE(writing)
{
};

FIXTURE_VARIANT(writing)
{
	void (*prepare)(struct scene *scene);
	bool batched;
};

FIXTURE_VARIANT_ADD(writing, as_it_is) { as_it_is, .batched = true };

FIXTURE_VARIANT_ADD(writing, unaligned) { unaligned, .batched = true };

FIXTURE_VARIANT_ADD(writing, within_the_size) { within_the_size, .batched = true };

FIXTURE_VARIANT_ADD(writing, appended) { appended, .batched = true };

FIXTURE_VARIANT_ADD(writing, over_a_page) { over_a_page, .batched = true };

FIXTURE_VARIANT_ADD(writing, data_faults) { data_faults, .batched = true };

FIXTURE_VARIANT_ADD(writing, from_itself) { from_itself };

FIXTURE_VARIANT_ADD(writing, sealed_large_enough) { sealed_large_enough, .batched = true };

FIXTURE_VARIANT_ADD(writing, sealed_too_small) { sealed_too_small };

FIXTURE_VARIANT_ADD(writing, sealed_for_writes) { sealed_for_writes };

FIXTURE_VARIANT_ADD(writing, size_limit) { size_limit, .batched = true };

FIXTURE_VARIANT_ADD(writing, full_tmpfs) { full_tmpfs };

FIXTURE_SETUP(writing)
{
	if (cannot_fill())
		SKIP(return, "%s", cannot_fill());
}

FIXTURE_TEARDOWN(writing)
{
}

/**
 * struct written - all that has come of a write
 * @result: Its bytes, or a negated errno.
 * @stat: The file's.
 * @bytes: Its contents.
 * @filled: The pages that were filled in runs.
 */
struct written {
	long result;
	struct stat stat;
	char bytes[2 * WRITE_SIZE];
	long filled;
};

/* The data comes in two pieces, which meet within a page. */
static struct written *write_once(void (*prepare)(struct scene *scene), bool batched)
{
	struct scene scene = { new_memfd(0, MFD_ALLOW_SEALING), new_data(WRITE_SIZE) };
	struct written *written = calloc(1, sizeof(*written));
	struct iovec pieces[2];

	write_long(batched, BATCH_PAGES);
	prepare(&scene);
	pieces[0] = (struct iovec) { scene.data, 9 * PAGE + 5 };
	pieces[1] = (struct iovec) { scene.data + 9 * PAGE + 5, WRITE_SIZE - 9 * PAGE - 5 };

	written->filled = -vmstat("batch_filled");
	written->result = pwritev(scene.fd, pieces, 2, scene.pos);
	if (written->result < 0)
		written->result = -errno;
	written->filled += vmstat("batch_filled");

	must(!fstat(scene.fd, &written->stat), "fstat");
	must(pread(scene.fd, written->bytes, sizeof(written->bytes), 0) >= 0, "pread");
	return written;
}

TEST_F_TIMEOUT(writing, as_page_by_page, TIMEOUT)
{
	struct written *single = write_once(variant->prepare, false);
	struct written *batched = write_once(variant->prepare, true);

	TH_LOG("the result is %ld, with %ld pages in runs", batched->result, batched->filled);
	EXPECT_EQ(batched->result, single->result);
	EXPECT_EQ(batched->stat.st_size, single->stat.st_size);
	EXPECT_EQ(batched->stat.st_blocks, single->stat.st_blocks);
	EXPECT_EQ(memcmp(batched->bytes, single->bytes, sizeof(single->bytes)), 0);
	if (is_steady())
		EXPECT_EQ(single->filled, 0);
	if (variant->batched)
		EXPECT_GE(batched->filled, batched->result / (long)PAGE * 3 / 4);
}

TEST_HARNESS_MAIN
