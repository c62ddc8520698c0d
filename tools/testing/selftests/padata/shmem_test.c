// SPDX-License-Identifier: GPL-2.0-only
/*
 * Shared memory is freed, with helpers, when its last user goes and no sooner.
 */
#include <fcntl.h>
#include <sys/shm.h>
#include <sys/vfs.h>

#include "expect.h"

#define NR_SHARERS	8

static void map_memfd(char *mem, size_t size)
{
	int fd = memfd_create("padata", 0);

	/* Left open, so the memory outlives the mapping. */
	must(fd >= 0 && !ftruncate(fd, size), "memfd");
	map_file(mem, size, MAP_SHARED, fd);
}

static void map_unlinked(char *mem, size_t size)
{
	int fd = create_file("file", size);

	map_file(mem, size, MAP_SHARED, fd);
	must(!unlink("file") && !close(fd), "unlink");
}

static void map_shared_anon(char *mem, size_t size)
{
	map_file(mem, size, MAP_SHARED | MAP_ANONYMOUS, -1);
}

static void map_sysv(char *mem, size_t size)
{
	int id = shmget(IPC_PRIVATE, size, 0600);
	void *at = shmat(id, mem, SHM_REMAP);

	/* In this order, a failure leaves no segment behind. */
	must(!shmctl(id, IPC_RMID, NULL) && at == mem, "SysV shared memory");
}

FIXTURE(shared)
{
	size_t size;
	char *mem;
};

FIXTURE_VARIANT(shared)
{
	void (*map)(char *mem, size_t size);
};

FIXTURE_VARIANT_ADD(shared, memfd) { map_memfd };

FIXTURE_VARIANT_ADD(shared, unlinked) { map_unlinked };

FIXTURE_VARIANT_ADD(shared, anonymous) { map_shared_anon };

FIXTURE_VARIANT_ADD(shared, sysv) { map_sysv };

FIXTURE_SETUP(shared)
{
	if (cannot_run())
		SKIP(return, "%s", cannot_run());

	enter_mount("tmpfs", "tmpfs", NULL);
	self->size = large_size();
	self->mem = map_anon(self->size, false);
}

FIXTURE_TEARDOWN(shared)
{
}

TEST_F_TIMEOUT(shared, freed_by_the_last_exit, TIMEOUT)
{
	struct child owner, sharer;
	struct snapshot before;
	long shmem;

	settle();
	shmem = vmstat("nr_shmem");
	if (child_start(&owner)) {
		variant->map(self->mem, self->size);
		fill(self->mem, self->size);
		if (child_start(&sharer)) {
			child_resume(&sharer);
			_exit(!is_filled(self->mem, self->size));
		}
		must(!child_wait(&sharer) && is_filled(self->mem, self->size), "sharing");
		child_pause(&owner);
		_exit(0);
	}

	/* One job zaps the page tables, and another frees the file. */
	before = snapshot();
	child_resume(&owner);
	ASSERT_EQ(child_wait(&owner), 0);
	expect_freed(_metadata, before, self->size);
	expect_helped(_metadata, before, 2);
	if (is_steady())
		EXPECT_LE(labs(vmstat("nr_shmem") - shmem), SLACK_PAGES(0));
}

/* They exit together, as the backends of a database do. */
TEST_F_TIMEOUT(shared, outlives_a_crowd, TIMEOUT)
{
	struct child sharers[NR_SHARERS];
	size_t size = self->size / 2;

	variant->map(self->mem, size);
	fill(self->mem, size);
	for (int i = 0; i < NR_SHARERS; i++) {
		if (child_start(&sharers[i])) {
			must(is_filled(self->mem, size), "reading");
			child_pause(&sharers[i]);
			_exit(0);
		}
	}

	for (int i = 0; i < NR_SHARERS; i++)
		child_resume(&sharers[i]);
	for (int i = 0; i < NR_SHARERS; i++)
		EXPECT_EQ(child_wait(&sharers[i]), 0);
	EXPECT_TRUE(is_filled(self->mem, size));
}

FIXTURE(file)
{
	size_t size;
	char *mem;
	int fd;
};

FIXTURE_VARIANT(file)
{
	const char *options;
	unsigned int scale;
};

FIXTURE_VARIANT_ADD(file, small_pages) { "huge=never", 1 };

/* These are freed so fast that it takes more for a helper to get its share. */
FIXTURE_VARIANT_ADD(file, huge_pages) { "huge=always", 8 };

FIXTURE_SETUP(file)
{
	if (cannot_run())
		SKIP(return, "%s", cannot_run());
	if (!thp_available())
		SKIP(return, "needs transparent huge pages");

	enter_mount("tmpfs", "tmpfs", variant->options);
	self->size = variant->scale * large_size();
	self->mem = map_anon(self->size, false);
	self->fd = create_file("file", self->size);
	map_file(self->mem, self->size, MAP_SHARED, self->fd);
	fill(self->mem, self->size);
}

FIXTURE_TEARDOWN(file)
{
}

/* What the file system thinks is in use. */
static size_t used_bytes(void)
{
	struct statfs fs;

	must(!statfs(".", &fs), "statfs");
	return (fs.f_blocks - fs.f_bfree) * fs.f_bsize;
}

TEST_F_TIMEOUT(file, last_close, TIMEOUT)
{
	struct snapshot before;

	ASSERT_EQ(munmap(self->mem, self->size), 0);
	ASSERT_EQ(unlink("file"), 0);
	ASSERT_EQ(used_bytes(), self->size);

	before = snapshot();
	ASSERT_EQ(close(self->fd), 0);
	expect_freed_in_parallel(_metadata, before, self->size);
	EXPECT_EQ(used_bytes(), 0);
}

TEST_F_TIMEOUT(file, unlink, TIMEOUT)
{
	struct snapshot before;

	ASSERT_EQ(munmap(self->mem, self->size), 0);
	ASSERT_EQ(close(self->fd), 0);

	before = snapshot();
	ASSERT_EQ(unlink("file"), 0);
	expect_freed_in_parallel(_metadata, before, self->size);
	EXPECT_EQ(used_bytes(), 0);
}

TEST_F_TIMEOUT(file, truncate_keeps_the_start, TIMEOUT)
{
	size_t kept = MIB + 3 * PAGE;
	struct snapshot before = snapshot();

	ASSERT_EQ(ftruncate(self->fd, kept - PAGE / 2), 0);
	expect_freed_in_parallel(_metadata, before, self->size - 2 * MIB);
	EXPECT_LE(used_bytes(), 2 * MIB);

	ASSERT_EQ(ftruncate(self->fd, self->size), 0);
	EXPECT_TRUE(is_filled(self->mem, kept));
	EXPECT_TRUE(is_zero(self->mem + kept, 4 * MIB));
}

TEST_F_TIMEOUT(file, hole_keeps_both_ends, TIMEOUT)
{
	size_t head = 3 * PAGE, tail = MIB + PAGE, hole = self->size - head - tail;
	struct snapshot before = snapshot();

	ASSERT_EQ(fallocate(self->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, head, hole), 0);
	expect_freed_in_parallel(_metadata, before, self->size - 4 * MIB);
	EXPECT_TRUE(is_filled(self->mem, head));
	EXPECT_TRUE(is_filled(self->mem + head + hole, tail));
}

TEST_HARNESS_MAIN
