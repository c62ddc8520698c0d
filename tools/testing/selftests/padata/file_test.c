// SPDX-License-Identifier: GPL-2.0-only
/*
 * Helpers unmap a file that stays, and it keeps exactly what was written to it.
 *
 * PADATA_TEST_EXT4 names a block device with an ext4 file system to test on.
 */
#include <fcntl.h>

#include "expect.h"

#define NAME	"padata_test"

FIXTURE(mapped)
{
	const char *device;
	size_t size;
	char *mem;
};

FIXTURE_VARIANT(mapped)
{
	bool ext4;
};

FIXTURE_VARIANT_ADD(mapped, tmpfs) {};

FIXTURE_VARIANT_ADD(mapped, ext4) { .ext4 = true };

FIXTURE_SETUP(mapped)
{
	int fd;

	if (cannot_run())
		SKIP(return, "%s", cannot_run());

	self->device = variant->ext4 ? getenv("PADATA_TEST_EXT4") : "tmpfs";
	if (!self->device)
		SKIP(return, "needs a device in PADATA_TEST_EXT4");

	enter_mount(self->device, variant->ext4 ? "ext4" : "tmpfs", NULL);
	self->size = large_size();
	self->mem = map_anon(self->size, false);
	/* A case that was killed may have left it on the spare device. */
	unlink(NAME);
	fd = create_file(NAME, self->size);
	map_file(self->mem, self->size, MAP_SHARED, fd);
	close(fd);

	/* After a read fault, only the PTE of a tmpfs page records a write. */
	if (!variant->ext4)
		ASSERT_TRUE(is_zero(self->mem, self->size));
	mark(self->mem, self->size);
}

FIXTURE_TEARDOWN(mapped)
{
	unlink(NAME);
}

static void map_again(FIXTURE_DATA(mapped) * self, int flags)
{
	int fd = open(NAME, O_RDWR);

	map_file(self->mem, self->size, flags, fd);
	close(fd);
}

static void unmap_with_helpers(struct __test_metadata *_metadata, FIXTURE_DATA(mapped) * self,
			       long file_pages)
{
	struct snapshot before = snapshot();
	long mapped = vmstat("nr_mapped");

	ASSERT_EQ(munmap(self->mem, self->size), 0);
	expect_helped(_metadata, before, 1);
	settle();
	if (is_steady())
		EXPECT_LE(labs(mapped - vmstat("nr_mapped") - file_pages), SLACK_PAGES(0));
}

TEST_F_TIMEOUT(mapped, dirty, TIMEOUT)
{
	unmap_with_helpers(_metadata, self, self->size / PAGE);

	/* Only what reached the disk, or swap, survives these. */
	if (variant->ext4) {
		leave_mount();
		enter_mount(self->device, "ext4", NULL);
	} else {
		map_again(self, MAP_PRIVATE);
		ASSERT_EQ(madvise(self->mem, self->size, MADV_POPULATE_READ), 0);
		ASSERT_EQ(madvise(self->mem, self->size, MADV_PAGEOUT), 0);
	}

	map_again(self, MAP_SHARED);
	EXPECT_TRUE(is_filled(self->mem, self->size));
}

TEST_F_TIMEOUT(mapped, clean_and_copied, TIMEOUT)
{
	map_again(self, MAP_PRIVATE);
	ASSERT_TRUE(is_filled(self->mem, self->size));
	for (size_t at = 0; at < self->size; at += 2 * PAGE)
		self->mem[at]++;
	unmap_with_helpers(_metadata, self, self->size / PAGE / 2);

	map_again(self, MAP_SHARED);
	EXPECT_TRUE(is_filled(self->mem, self->size));
	unmap_with_helpers(_metadata, self, self->size / PAGE);
}

TEST_HARNESS_MAIN
