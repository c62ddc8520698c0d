// SPDX-License-Identifier: GPL-2.0-only
/*
 * VFIO and iommufd pin and unpin with helpers, and account for every page.
 *
 * PADATA_TEST_VFIO has the PCI address of a spare device that is bound to vfio-pci.
 */
#include <linux/iommufd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <libvfio.h>

#include "populate.h"

#define NOBODY		65534

/* Where memory appears to the device: above the addresses of interrupts. */
#define IOVA		0x100000000ULL

/* QEMU's "edu" device copies between memory and a buffer of its own. */
#define EDU_VENDOR	0x1234
#define EDU_DEVICE	0x11e8
#define EDU_DMA		0x80
#define EDU_DMA_RUN	1
#define EDU_DMA_TO_RAM	2
#define EDU_BUFFER	0x40000

struct edu_dma {
	u64 source;
	u64 target;
	u64 count;
	u64 command;
};

FIXTURE(pin)
{
	struct iommu *iommu;
	struct vfio_pci_device *device;
	struct dma_region region;
	size_t size;
	char *mem;
	long pins;
};

FIXTURE_VARIANT(pin)
{
	const char *mode;
	const char *container;
};

FIXTURE_VARIANT_ADD(pin, type1) { MODE_VFIO_TYPE1V2_IOMMU, "/dev/vfio/vfio" };
FIXTURE_VARIANT_ADD(pin, iommufd) { MODE_IOMMUFD_COMPAT_TYPE1V2, "/dev/iommu" };

FIXTURE_SETUP(pin)
{
	const char *address = getenv("PADATA_TEST_VFIO");

	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());
	if (!address || access(variant->container, F_OK))
		SKIP(return, "needs %s and a device in PADATA_TEST_VFIO", variant->container);

	self->iommu = iommu_init(variant->mode);
	self->device = vfio_pci_device_init(address, self->iommu);
	self->size = 2 * large_size();
	self->mem = map_anon(self->size, false);
	self->pins = pins();
}

FIXTURE_TEARDOWN(pin)
{
}

/* These return 0 or a negative errno. */
static int pin(FIXTURE_DATA(pin) * self, char *mem, size_t size)
{
	self->region = (struct dma_region) { .vaddr = mem, .iova = IOVA, .size = size };
	return __iommu_map(self->iommu, &self->region);
}

static int unpin(FIXTURE_DATA(pin) * self)
{
	u64 size;

	return __iommu_unmap(self->iommu, &self->region, &size) ?:
	       size == self->region.size ? 0 : -ERANGE;
}

static void edu_copy_word(struct vfio_pci_device *edu, u64 source, u64 target, u64 direction)
{
	struct edu_dma *dma = edu->bars[0].vaddr + EDU_DMA;

	WRITE_ONCE(dma->source, source);
	WRITE_ONCE(dma->target, target);
	WRITE_ONCE(dma->count, sizeof(u64));
	WRITE_ONCE(dma->command, direction | EDU_DMA_RUN);
	must(eventually(!(READ_ONCE(dma->command) & EDU_DMA_RUN)), "waiting for DMA");
}

/* One of the two drivers uses each of these counters. */
static void expect_pinned(struct __test_metadata *_metadata, FIXTURE_DATA(pin) * self, size_t size)
{
	EXPECT_TRUE(pins_rose_by(self->pins, size / PAGE));
	EXPECT_EQ(read_key("VmLck:", "/proc/self/status") + read_key("VmPin:", "/proc/self/status"),
		  size / 1024);
}

TEST_F_TIMEOUT(pin, dma, TIMEOUT)
{
	struct snapshot before = snapshot();
	size_t step = self->size / 4 - PAGE;

	if (!vfio_pci_device_match(self->device, EDU_VENDOR, EDU_DEVICE))
		SKIP(return, "needs QEMU's edu device");

	ASSERT_EQ(pin(self, self->mem, self->size), 0);
	expect_helpers_share(_metadata, before);
	expect_pinned(_metadata, self, self->size);
	EXPECT_TRUE(is_zero(self->mem, self->size));

	/* The device sees the pages that the process does. */
	mark(self->mem, self->size);
	vfio_pci_cmd_set(self->device, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
	for (size_t at = step; at < self->size; at += step) {
		edu_copy_word(self->device, IOVA + at - step, EDU_BUFFER, 0);
		edu_copy_word(self->device, EDU_BUFFER, IOVA + at + 8, EDU_DMA_TO_RAM);
	}

	ASSERT_EQ(unpin(self), 0);
	expect_pinned(_metadata, self, 0);
	EXPECT_TRUE(is_filled(self->mem, self->size));
	for (size_t at = step; at < self->size; at += step)
		EXPECT_EQ(*(uintptr_t *)(self->mem + at + 8), ~(uintptr_t)(self->mem + at - step));
}

TEST_F_TIMEOUT(pin, memlock_limit, TIMEOUT)
{
	size_t size = 2 * self->size;
	struct rlimit limit = { self->size, self->size };
	char *mem = map_anon(size, false);
	struct snapshot before;

	ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
	ASSERT_EQ(seteuid(NOBODY), 0);
	EXPECT_EQ(pin(self, mem, size), -ENOMEM);
	ASSERT_EQ(seteuid(0), 0);
	expect_pinned(_metadata, self, 0);

	/* Type 1 pins a page of pointers at a time, until it meets the limit. */
	if (strcmp(variant->container, "/dev/iommu"))
		EXPECT_LE(resident(mem, size), self->size + PMD);

	/* iommufd pins it all, and then counts. */
	if (!strcmp(variant->container, "/dev/iommu"))
		EXPECT_EQ(resident(mem, size), size);

	before = snapshot();
	ASSERT_EQ(seteuid(NOBODY), 0);
	EXPECT_EQ(pin(self, self->mem, self->size), 0);
	ASSERT_EQ(seteuid(0), 0);
	expect_helpers_share(_metadata, before);
	expect_pinned(_metadata, self, self->size);
}

TEST_F_TIMEOUT(pin, failure_half_way, TIMEOUT)
{
	size_t good = self->size * 3 / 4;
	struct snapshot before = snapshot();

	ASSERT_EQ(munmap(self->mem + good, PAGE), 0);
	EXPECT_EQ(pin(self, self->mem, self->size), -EFAULT);
	expect_helpers_share(_metadata, before);
	expect_pinned(_metadata, self, 0);
	EXPECT_EQ(resident(self->mem + good + PAGE, self->size - good - PAGE), 0);

	/* This would collide with anything that is still mapped. */
	EXPECT_EQ(pin(self, self->mem, good), 0);
	expect_pinned(_metadata, self, good);
}

/* Each job is so short that the helpers' share of it depends on when they start. */
TEST_F_TIMEOUT(pin, unpin_frees, TIMEOUT)
{
	long by_helpers = 0, by_caller = 0;

	for (int round = 0; round < 5; round++) {
		char *mem = map_anon(self->size, false);
		struct snapshot before;

		/* Huge pages in the middle take another path. */
		madvise(mem + 4 * MIB, 4 * MIB, MADV_HUGEPAGE);
		ASSERT_EQ(pin(self, mem, self->size), 0);
		ASSERT_EQ(munmap(mem, self->size), 0);

		before = snapshot();
		ASSERT_EQ(unpin(self), 0);
		expect_freed(_metadata, before, self->size);
		expect_pinned(_metadata, self, 0);
		EXPECT_GT(jobs_of("unmap"), before.unmaps);
		by_helpers += padata_stat("helper_chunks") - before.helper_chunks;
		by_caller += padata_stat("caller_chunks") - before.caller_chunks;
	}

	expect_a_quarter(_metadata, by_helpers, by_caller);
}

TEST_F_TIMEOUT(pin, sigkill, TIMEOUT)
{
	struct snapshot before;
	struct child child;

	if (child_start(&child)) {
		must(!pin(self, self->mem, self->size), "pinning");
		child_pause(&child);
	}
	vfio_pci_device_cleanup(self->device);
	iommu_cleanup(self->iommu);

	before = snapshot();
	kill(child.pid, SIGKILL);
	EXPECT_EQ(child_wait(&child), SIGKILL);
	expect_freed(_metadata, before, self->size);

	/* The zap, and then the unpinning. */
	expect_helped(_metadata, before, 2);
	EXPECT_TRUE(pins_rose_by(self->pins, 0));
}

FIXTURE(iommufd)
{
	const char *address;
	struct iommu *iommu;
	size_t size;
	long pins;
};

FIXTURE_SETUP(iommufd)
{
	self->address = getenv("PADATA_TEST_VFIO");
	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());
	if (!self->address || access("/dev/iommu", F_OK))
		SKIP(return, "needs /dev/iommu and a device in PADATA_TEST_VFIO");

	self->iommu = iommu_init(MODE_IOMMUFD);
	self->size = 32 * MIB;
	self->pins = pins();
}

FIXTURE_TEARDOWN(iommufd)
{
}

static int pin_file(FIXTURE_DATA(iommufd) * self, int fd)
{
	struct iommu_ioas_map_file map = {
		.size = sizeof(map),
		.flags = IOMMU_IOAS_MAP_READABLE | IOMMU_IOAS_MAP_WRITEABLE,
		.ioas_id = self->iommu->ioas_id,
		.fd = fd,
		.length = self->size,
	};

	return ioctl(self->iommu->iommufd, IOMMU_IOAS_MAP_FILE, &map);
}

static void expect_file_pinned(struct __test_metadata *_metadata, FIXTURE_DATA(iommufd) * self,
			       int fd)
{
	char *mem = map_anon(self->size, false);
	struct snapshot before;
	struct stat file;

	vfio_pci_device_init(self->address, self->iommu);
	before = snapshot();
	ASSERT_EQ(pin_file(self, fd), 0);
	expect_helpers_share(_metadata, before);
	EXPECT_TRUE(pins_rose_by(self->pins, self->size / PAGE));

	ASSERT_EQ(fstat(fd, &file), 0);
	EXPECT_EQ(file.st_blocks * 512, self->size);
	map_file(mem, self->size, MAP_SHARED, fd);
	EXPECT_TRUE(is_zero(mem, self->size));
}

TEST_F_TIMEOUT(iommufd, memfd, TIMEOUT)
{
	expect_file_pinned(_metadata, self, new_memfd(2 * self->size, 0));
}

static size_t free_hugetlb(void)
{
	return read_key("HugePages_Free:", "/proc/meminfo") *
	       read_key("Hugepagesize:", "/proc/meminfo") * 1024;
}

TEST_F_TIMEOUT(iommufd, hugetlb_memfd, TIMEOUT)
{
	if (free_hugetlb() < 2 * self->size)
		SKIP(return, "needs 64 MiB of free hugetlb pages");

	expect_file_pinned(_metadata, self, new_memfd(2 * self->size, MFD_HUGETLB));
}

TEST_F_TIMEOUT(iommufd, hugetlb_memfd_with_a_reservation, TIMEOUT)
{
	size_t pool = free_hugetlb();
	int fd;

	if (pool < self->size)
		SKIP(return, "needs 32 MiB of free hugetlb pages");

	fd = new_memfd(pool, MFD_HUGETLB);
	map_file(map_anon(pool, false), pool, MAP_SHARED, fd);
	expect_file_pinned(_metadata, self, fd);
}

TEST_F_TIMEOUT(iommufd, hugetlb_pool_is_reserved_for_another_file, TIMEOUT)
{
	size_t pool = free_hugetlb();
	struct snapshot before;

	if (pool < self->size || read_long("/proc/sys/vm/nr_overcommit_hugepages"))
		SKIP(return, "needs 32 MiB of free hugetlb pages, in a pool that cannot grow");

	map_file(map_anon(pool, false), pool, MAP_SHARED, new_memfd(pool, MFD_HUGETLB));
	vfio_pci_device_init(self->address, self->iommu);
	before = snapshot();
	EXPECT_EQ(pin_file(self, new_memfd(self->size, MFD_HUGETLB)), -1);
	expect_serial(_metadata, before);
	EXPECT_EQ(free_hugetlb(), pool);
}

/* What a child has mapped is pinned when its parent attaches the first device. */
TEST_F_TIMEOUT(iommufd, another_process, TIMEOUT)
{
	struct dma_region region = { .iova = IOVA, .size = self->size };
	char *cgroup = cgroup_create("+memory");
	struct snapshot before;
	struct child child;

	ASSERT_NE(cgroup, NULL);
	if (child_start(&child)) {
		cgroup_enter(cgroup);
		region.vaddr = map_anon(self->size, false);
		iommu_map(self->iommu, &region);
		child_pause(&child);
		_exit(resident(region.vaddr, self->size) != self->size);
	}

	before = snapshot();
	vfio_pci_device_init(self->address, self->iommu);
	expect_helpers_share(_metadata, before);
	EXPECT_TRUE(pins_rose_by(self->pins, self->size / PAGE));
	EXPECT_GE(cg_read_long(cgroup, "memory.current"), self->size);

	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
}

TEST_HARNESS_MAIN
