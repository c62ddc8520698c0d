// SPDX-License-Identifier: GPL-2.0-only
/*
 * The operations that take memory.
 */
#include <fcntl.h>
#include <linux/memfd.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../tools/testing/selftests/padata/vfio.h"
#include "teardown.h"

#define ND_PMEM	"/sys/bus/nd/drivers/nd_pmem/"

static struct vfio vfio = { .container = -1 };

void do_populate(void)
{
	map();
	start();
	populate();
	stop();
	unmap();
}

void do_random_writes(void)
{
	map();
	start();
	for (size_t i = 0; i < 8 * size / PAGE; i++)
		mem[random() % (size / 64) * 64] = 1;
	stop();
	unmap();
}

static void open_device(void)
{
	if (vfio.container < 0 && !vfio_open(&vfio, getenv("IOMMUFD") ? VFIO_IOMMUFD : VFIO_TYPE1))
		err(1, "opening the VFIO device whose PCI address is in PADATA_TEST_VFIO");
}

static void pin(void)
{
	if (!vfio_map(&vfio, mem, size))
		err(1, "pinning");
}

static void unpin(void)
{
	if (!vfio_unmap(&vfio, size))
		err(1, "unpinning");
}

void take_pinned(void)
{
	open_device();
	map();
	pin();
}

void do_pin(void)
{
	open_device();
	map();
	start();
	pin();
	stop();
	unpin();
	unmap();
}

void do_small_pin(void)
{
	open_device();
	map();
	start();
	for (int i = 0; i < SMALL_LOOPS; i++) {
		if (!vfio_map(&vfio, mem + i * 16 * PAGE, 16 * PAGE) ||
		    !vfio_unmap(&vfio, 16 * PAGE))
			err(1, "pinning");
	}
	stop();
	unmap();
}

static void time_fallocate(unsigned int page_size)
{
	int fd = memfd_create("teardown", MFD_HUGETLB | page_size);

	start();
	if (fd < 0 || fallocate(fd, 0, 0, size))
		err(1, "allocating from the pool of huge pages");
	stop();
	close(fd);
}

void do_fallocate(void)
{
	time_fallocate(MFD_HUGE_2MB);
}

void do_fallocate_gigantic(void)
{
	time_fallocate(MFD_HUGE_1GB);
}

static void tell_driver(const char *path, const char *device)
{
	FILE *file = fopen(path, "w");

	if (!file || fputs(device, file) < 0 || fclose(file))
		err(1, "%s", path);
}

/* The size is the device's own. */
void do_enable_pmem(void)
{
	const char *device = getenv("PMEM");

	if (!device)
		errx(1, "enable-pmem needs a spare nd device, such as pfn0.0, in PMEM");

	tell_driver(ND_PMEM "unbind", device);
	start();
	tell_driver(ND_PMEM "bind", device);
	stop();
}
