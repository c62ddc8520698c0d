// SPDX-License-Identifier: GPL-2.0-only
/*
 * VFIO and iommufd pin and unpin with helpers, and account for every page.
 *
 * PADATA_TEST_VFIO has the PCI address of a spare device that is bound to vfio-pci.
 */
#include <sys/resource.h>

#include "populate.h"
#include "vfio.h"

#define NOBODY	65534

FIXTURE(pin)
{
	struct vfio vfio;
	size_t size;
	char *mem;
	long pins;
};

FIXTURE_VARIANT(pin)
{
	const char *container;
};

FIXTURE_VARIANT_ADD(pin, type1) { VFIO_TYPE1 };
FIXTURE_VARIANT_ADD(pin, iommufd) { VFIO_IOMMUFD };

static long pins(void)
{
	snapshot();
	return vmstat("nr_foll_pin_acquired") - vmstat("nr_foll_pin_released");
}

FIXTURE_SETUP(pin)
{
	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());
	if (!vfio_open(&self->vfio, variant->container))
		SKIP(return, "needs %s and a device in PADATA_TEST_VFIO", variant->container);

	self->size = 2 * large_size();
	self->mem = map_anon(self->size, false);
	self->pins = pins();
}

FIXTURE_TEARDOWN(pin)
{
}

/* One of the two drivers uses each of these counters. */
static void expect_pinned(struct __test_metadata *_metadata, FIXTURE_DATA(pin) * self, size_t size)
{
	EXPECT_EQ(pins() - self->pins, size / PAGE);
	EXPECT_EQ(read_key("VmLck:", "/proc/self/status") + read_key("VmPin:", "/proc/self/status"),
		  size / 1024);
}

TEST_F_TIMEOUT(pin, dma, TIMEOUT)
{
	struct snapshot before = snapshot();
	size_t step = self->size / 4 - PAGE;

	if (!vfio_is_edu(&self->vfio))
		SKIP(return, "needs QEMU's edu device");

	ASSERT_TRUE(vfio_map(&self->vfio, self->mem, self->size));
	expect_helpers_share(_metadata, before);
	expect_pinned(_metadata, self, self->size);
	EXPECT_TRUE(is_zero(self->mem, self->size));

	/* The device sees the pages that the process does. */
	mark(self->mem, self->size);
	for (size_t at = step; at < self->size; at += step)
		ASSERT_TRUE(vfio_edu_copy(&self->vfio, at - step, at + 8));

	ASSERT_TRUE(vfio_unmap(&self->vfio, self->size));
	expect_pinned(_metadata, self, 0);
	EXPECT_TRUE(is_filled(self->mem, self->size));
	for (size_t at = step; at < self->size; at += step)
		EXPECT_EQ(*(uintptr_t *)(self->mem + at + 8), ~(uintptr_t)(self->mem + at - step));
}

TEST_F_TIMEOUT(pin, memlock_limit, TIMEOUT)
{
	size_t size = 4 * self->size + 128 * MIB;
	struct rlimit limit = { self->size, self->size };
	char *mem = map_anon(size, false);
	struct snapshot before;

	ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
	ASSERT_EQ(seteuid(NOBODY), 0);
	EXPECT_FALSE(vfio_map(&self->vfio, mem, size));
	EXPECT_EQ(errno, ENOMEM);
	ASSERT_EQ(seteuid(0), 0);
	EXPECT_LT(resident(mem, size), self->size + 8 * MIB);
	expect_pinned(_metadata, self, 0);

	before = snapshot();
	ASSERT_EQ(seteuid(NOBODY), 0);
	EXPECT_TRUE(vfio_map(&self->vfio, self->mem, self->size));
	ASSERT_EQ(seteuid(0), 0);
	expect_helpers_share(_metadata, before);
	expect_pinned(_metadata, self, self->size);
}

TEST_F_TIMEOUT(pin, failure_half_way, TIMEOUT)
{
	size_t good = self->size * 3 / 4;
	struct snapshot before = snapshot();

	ASSERT_EQ(munmap(self->mem + good, PAGE), 0);
	EXPECT_FALSE(vfio_map(&self->vfio, self->mem, self->size));
	EXPECT_EQ(errno, EFAULT);
	expect_helpers_share(_metadata, before);
	expect_pinned(_metadata, self, 0);
	EXPECT_EQ(resident(self->mem + good + PAGE, self->size - good - PAGE), 0);

	/* This would collide with anything that is still mapped. */
	EXPECT_TRUE(vfio_map(&self->vfio, self->mem, good));
	expect_pinned(_metadata, self, good);
}

TEST_F_TIMEOUT(pin, unpin_frees, TIMEOUT)
{
	struct snapshot before;

	/* Huge pages in the middle take another path. */
	madvise(self->mem + 4 * MIB, 4 * MIB, MADV_HUGEPAGE);
	ASSERT_TRUE(vfio_map(&self->vfio, self->mem, self->size));
	ASSERT_EQ(munmap(self->mem, self->size), 0);

	before = snapshot();
	ASSERT_TRUE(vfio_unmap(&self->vfio, self->size));
	expect_freed_in_parallel(_metadata, before, self->size);
	expect_pinned(_metadata, self, 0);
}

TEST_F_TIMEOUT(pin, sigkill, TIMEOUT)
{
	struct snapshot before;
	struct child child;

	if (child_start(&child)) {
		must(vfio_map(&self->vfio, self->mem, self->size), "pinning");
		child_pause(&child);
	}
	close(self->vfio.device);
	close(self->vfio.group);
	close(self->vfio.container);

	before = snapshot();
	kill(child.pid, SIGKILL);
	EXPECT_EQ(child_wait(&child), SIGKILL);
	expect_freed(_metadata, before, self->size);

	/* The zap, and then the unpinning. */
	expect_helped(_metadata, before, 2);
	EXPECT_EQ(pins(), self->pins);
}

TEST_HARNESS_MAIN
