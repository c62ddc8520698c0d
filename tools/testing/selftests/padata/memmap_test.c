// SPDX-License-Identifier: GPL-2.0-only
/*
 * Helpers initialise the struct pages of persistent memory, which then work.
 *
 * PADATA_TEST_DAX names a spare device of at least 1 GiB with an ext4 file system.
 */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>

#include "populate.h"

#define DRIVER	"/sys/bus/nd/drivers/nd_pmem/"

FIXTURE(memmap)
{
	const char *pmem;
	char device[PATH_MAX];
};

FIXTURE_SETUP(memmap)
{
	char link[PATH_MAX];

	self->pmem = getenv("PADATA_TEST_DAX");
	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());
	if (!self->pmem || !strrchr(self->pmem, '/'))
		SKIP(return, "needs a device in PADATA_TEST_DAX");

	snprintf(link, sizeof(link), "/sys/block%s/device", strrchr(self->pmem, '/'));
	if (!realpath(link, self->device))
		SKIP(return, "%s is not a whole device", self->pmem);
}

FIXTURE_TEARDOWN(memmap)
{
}

TEST_F_TIMEOUT(memmap, pages_can_be_mapped_and_pinned, TIMEOUT)
{
	size_t size = large_size() / 2;
	char *mem = map_anon(size, false), *copy = map_anon(size, false);
	struct snapshot before;

	undo_by_command(basename(self->device), DRIVER "bind");
	write_string(basename(self->device), DRIVER "unbind");
	before = snapshot();
	write_string(basename(self->device), DRIVER "bind");
	expect_helpers_share(_metadata, before);

	ASSERT_TRUE(eventually(!access(self->pmem, F_OK)));
	enter_mount(self->pmem, "ext4", "dax");
	map_file(mem, size, MAP_SHARED, create_file("padata_test", size));
	ASSERT_EQ(unlink("padata_test"), 0);
	mark(mem, size);

	/* Unlike a load or a store, this needs the struct pages. */
	ASSERT_EQ(pread(open("/proc/self/mem", O_RDONLY), copy, size, (uintptr_t)mem), size);
	EXPECT_EQ(memcmp(mem, copy, size), 0);
}

TEST_HARNESS_MAIN
