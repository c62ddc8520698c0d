/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PADATA_SELFTEST_VFIO_H
#define PADATA_SELFTEST_VFIO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* iommufd also takes the ioctls of a container, and pins as it does for its own. */
#define VFIO_TYPE1	"/dev/vfio/vfio"
#define VFIO_IOMMUFD	"/dev/iommu"

/* Where memory appears to the device: above the addresses of interrupts. */
#define VFIO_IOVA	0x100000000ULL

struct vfio {
	int container;
	int group;
	int device;
};

/*
 * These return false and set errno if they fail. PADATA_TEST_VFIO has the PCI
 * address of a device that is bound to vfio-pci.
 */
bool vfio_open(struct vfio *vfio, const char *container);
bool vfio_map(struct vfio *vfio, void *mem, size_t size);
bool vfio_unmap(struct vfio *vfio, size_t size);

/* Only QEMU's "edu" device can copy a word, between offsets in the mapping. */
bool vfio_is_edu(struct vfio *vfio);
bool vfio_edu_copy(struct vfio *vfio, size_t from, size_t to);

#endif /* PADATA_SELFTEST_VFIO_H */
