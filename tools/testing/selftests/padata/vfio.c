// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/pci_regs.h>
#include <linux/vfio.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "vfio.h"

#define EDU_ID		0x11e81234
#define EDU_DMA_SOURCE	0x80
#define EDU_DMA_TARGET	0x88
#define EDU_DMA_COUNT	0x90
#define EDU_DMA_COMMAND	0x98
#define EDU_DMA_RUN	1
#define EDU_DMA_TO_RAM	2
#define EDU_BUFFER	0x40000

bool vfio_open(struct vfio *vfio, const char *container)
{
	const char *address = getenv("PADATA_TEST_VFIO");
	char path[PATH_MAX], group[PATH_MAX];

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/iommu_group", address ?: "none");
	if (!realpath(path, group))
		return false;
	snprintf(path, sizeof(path), "/dev/vfio%s", strrchr(group, '/'));

	vfio->container = open(container, O_RDWR | O_CLOEXEC);
	if (vfio->container < 0)
		return false;

	vfio->group = open(path, O_RDWR | O_CLOEXEC);
	if (vfio->group < 0 || ioctl(vfio->group, VFIO_GROUP_SET_CONTAINER, &vfio->container) ||
	    ioctl(vfio->container, VFIO_SET_IOMMU, VFIO_TYPE1v2_IOMMU))
		return false;

	vfio->device = ioctl(vfio->group, VFIO_GROUP_GET_DEVICE_FD, address);
	return vfio->device >= 0;
}

bool vfio_map(struct vfio *vfio, void *mem, size_t size)
{
	struct vfio_iommu_type1_dma_map map = {
		.argsz = sizeof(map),
		.flags = VFIO_DMA_MAP_FLAG_READ | VFIO_DMA_MAP_FLAG_WRITE,
		.vaddr = (uintptr_t)mem,
		.iova = VFIO_IOVA,
		.size = size,
	};

	return !ioctl(vfio->container, VFIO_IOMMU_MAP_DMA, &map);
}

bool vfio_unmap(struct vfio *vfio, size_t size)
{
	struct vfio_iommu_type1_dma_unmap unmap = {
		.argsz = sizeof(unmap), .iova = VFIO_IOVA, .size = size,
	};

	return !ioctl(vfio->container, VFIO_IOMMU_UNMAP_DMA, &unmap) && unmap.size == size;
}

static off_t region(struct vfio *vfio, unsigned int index)
{
	struct vfio_region_info info = { .argsz = sizeof(info), .index = index };

	return ioctl(vfio->device, VFIO_DEVICE_GET_REGION_INFO, &info) ? -1 : (off_t)info.offset;
}

bool vfio_is_edu(struct vfio *vfio)
{
	uint32_t id;

	return pread(vfio->device, &id, 4, region(vfio, VFIO_PCI_CONFIG_REGION_INDEX)) == 4 &&
	       id == EDU_ID;
}

static bool edu_dma(struct vfio *vfio, uint64_t source, uint64_t target, uint64_t command)
{
	off_t bar = region(vfio, VFIO_PCI_BAR0_REGION_INDEX);
	uint64_t count = sizeof(uint64_t);

	command |= EDU_DMA_RUN;
	if (pwrite(vfio->device, &source, 8, bar + EDU_DMA_SOURCE) != 8 ||
	    pwrite(vfio->device, &target, 8, bar + EDU_DMA_TARGET) != 8 ||
	    pwrite(vfio->device, &count, 8, bar + EDU_DMA_COUNT) != 8 ||
	    pwrite(vfio->device, &command, 8, bar + EDU_DMA_COMMAND) != 8)
		return false;

	for (; command & EDU_DMA_RUN; usleep(10000))
		if (pread(vfio->device, &command, 8, bar + EDU_DMA_COMMAND) != 8)
			return false;
	return true;
}

bool vfio_edu_copy(struct vfio *vfio, size_t from, size_t to)
{
	off_t config = region(vfio, VFIO_PCI_CONFIG_REGION_INDEX);
	uint16_t command = PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER;

	return pwrite(vfio->device, &command, 2, config + PCI_COMMAND) == 2 &&
	       edu_dma(vfio, VFIO_IOVA + from, EDU_BUFFER, 0) &&
	       edu_dma(vfio, EDU_BUFFER, VFIO_IOVA + to, EDU_DMA_TO_RAM);
}
