// SPDX-License-Identifier: GPL-2.0-only
/*
 * A device that mirrors the address space hears of a parallel unmap, and
 * mappings that belong to drivers stay out of it.
 *
 * PADATA_TEST_DAX names a persistent memory device with an ext4 file system.
 */
#include <fcntl.h>
#include <lib/test_hmm_uapi.h>
#include <sys/ioctl.h>
#include <time.h>

#include "expect.h"

FIXTURE(device)
{
	size_t size;
	char *mem;
	char *middle;
	int mirror;
};

FIXTURE_SETUP(device)
{
	if (cannot_run())
		SKIP(return, "%s", cannot_run());

	/* This registers an mmu notifier for the whole address space. */
	self->mirror = open("/dev/hmm_dmirror0", O_RDWR);
	if (self->mirror < 0)
		SKIP(return, "needs CONFIG_TEST_HMM");

	self->size = large_size();
	self->mem = map_anon(self->size, false);
	self->middle = self->mem + self->size / 2 + 5 * PAGE;
	fill(self->mem, self->size);
}

FIXTURE_TEARDOWN(device)
{
}

/* Have the device do something to one page, and return the page's first word. */
static uintptr_t device_do(int mirror, unsigned long request, char *page, bool *faulted)
{
	uintptr_t copy[PAGE / sizeof(uintptr_t)];
	struct hmm_dmirror_cmd cmd = {
		.addr = (uintptr_t)page, .ptr = (uintptr_t)copy, .npages = 1,
	};

	must(!ioctl(mirror, request, &cmd), "the HMM test driver");
	*faulted = cmd.faults;
	return copy[0];
}

TEST_F_TIMEOUT(device, notifier_sees_exactly_the_range, TIMEOUT)
{
	/* Splitting a VMA inside a PMD would invalidate all of that PMD. */
	char *start = self->mem + 2 * MIB, *end = self->mem + self->size - 2 * MIB;
	/* The driver also forgets the page at the end of a range. */
	char * const kept[] = { start - PAGE, end + PAGE };
	struct snapshot before;
	bool faulted;

	for (char *page = start; page < end; page += MIB / 2)
		device_do(self->mirror, HMM_DMIRROR_READ, page, &faulted);
	for (int i = 0; i < ARRAY_SIZE(kept); i++)
		device_do(self->mirror, HMM_DMIRROR_READ, kept[i], &faulted);

	/* This page lives in the device's own memory. */
	device_do(self->mirror, HMM_DMIRROR_MIGRATE_TO_DEV, self->middle, &faulted);

	before = snapshot();
	map_file(start, end - start, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	expect_freed_in_parallel(_metadata, before, end - start);

	for (char *page = start; page < end; page += MIB / 2) {
		EXPECT_EQ(device_do(self->mirror, HMM_DMIRROR_READ, page, &faulted), 0);
		EXPECT_TRUE(faulted);
	}
	EXPECT_EQ(device_do(self->mirror, HMM_DMIRROR_READ, self->middle, &faulted), 0);

	for (int i = 0; i < ARRAY_SIZE(kept); i++) {
		EXPECT_EQ(device_do(self->mirror, HMM_DMIRROR_READ, kept[i], &faulted),
			  ~(uintptr_t)kept[i]);
		EXPECT_FALSE(faulted);
	}
}

/* The range is freed in parallel around @size bytes of something else. */
static void unmap_around(struct __test_metadata *_metadata, FIXTURE_DATA(device) * self,
			 size_t size)
{
	struct snapshot before = snapshot();

	ASSERT_EQ(munmap(self->mem, self->size), 0);
	expect_freed_in_parallel(_metadata, before, self->size - size);
	EXPECT_LT(read_key("VmRSS:", "/proc/self/status"), self->size / 1024 / 4);
}

/* The process is large, so only the kind of mapping can be the reason. */
static void unmap_alone(struct __test_metadata *_metadata, char *mem, size_t size)
{
	struct snapshot before = snapshot();

	ASSERT_EQ(munmap(mem, size), 0);
	expect_serial(_metadata, before);
}

TEST_F_TIMEOUT(device, driver_pages, TIMEOUT)
{
	char *alone = map_anon(self->size / 2, false);

	map_file(alone, self->size / 2, MAP_SHARED, self->mirror);
	unmap_alone(_metadata, alone, self->size / 2);

	map_file(self->middle, MIB, MAP_SHARED, self->mirror);
	unmap_around(_metadata, self, MIB);
}

/* The vDSO's data is a PFN mapping. This process needs no clock afterwards. */
TEST_F_TIMEOUT(device, raw_page_frames, TIMEOUT)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char *start = NULL, *end = NULL, line[256];

	ASSERT_NE(maps, NULL);
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, "[vvar]"))
			ASSERT_EQ(sscanf(line, "%p-%p", &start, &end), 2);
	fclose(maps);

	ASSERT_GT(time(NULL), 0);
	if (!start || mremap(start, end - start, end - start, MREMAP_MAYMOVE | MREMAP_FIXED,
			     self->middle) != self->middle)
		SKIP(return, "needs a vDSO that can be moved");
	unmap_around(_metadata, self, end - start);
}

TEST_F_TIMEOUT(device, dax, TIMEOUT)
{
	const char *pmem = getenv("PADATA_TEST_DAX");
	size_t size = self->size / 2;
	char *alone = map_anon(size, false);
	int fd;

	if (!pmem)
		SKIP(return, "needs a device in PADATA_TEST_DAX");

	enter_mount(pmem, "ext4", "dax");
	fd = create_file("padata_test", size);
	ASSERT_EQ(unlink("padata_test"), 0);
	map_file(alone, size, MAP_SHARED, fd);
	mark(alone, size);
	unmap_alone(_metadata, alone, size);

	map_file(self->middle, MIB, MAP_SHARED, fd);
	mark(self->middle, MIB);
	unmap_around(_metadata, self, MIB);

	map_file(self->middle, MIB, MAP_SHARED, fd);
	EXPECT_TRUE(is_filled(self->middle, MIB));
}

TEST_HARNESS_MAIN
