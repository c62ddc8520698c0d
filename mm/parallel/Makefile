# SPDX-License-Identifier: GPL-2.0-only
obj-y += switch.o
obj-$(CONFIG_MEMORY_HOTPLUG) += blocks.o
obj-$(CONFIG_DEFERRED_STRUCT_PAGE_INIT) += boot.o phases.o

boot-jobs-$(CONFIG_PAGE_EXTENSION) += page_ext.o
boot-jobs-$(CONFIG_HUGETLB_PAGE) += gigantic.o
obj-$(CONFIG_PARALLEL_DEFERRED_INIT) += $(boot-jobs-y)

memmap-jobs-$(CONFIG_CMA) += cma.o
memmap-jobs-$(CONFIG_MEMORY_HOTPLUG) += online.o
obj-$(CONFIG_BATCHED_MEMMAP_INIT) += $(memmap-jobs-y)

unmap-jobs-y := policy.o owner.o unmap.o release.o
unmap-jobs-$(CONFIG_BATCHED_UNPIN) += unpin.o
unmap-jobs-$(CONFIG_BATCHED_SHMEM_TRUNCATE) += shmem.o
unmap-jobs-$(CONFIG_HUGETLB_PAGE) += hugetlb.o
obj-$(CONFIG_PARALLEL_UNMAP) += $(unmap-jobs-y)

populate-jobs-y := policy.o context.o steps.o populate.o pin.o shmem_fill.o
populate-jobs-$(CONFIG_TRANSPARENT_HUGEPAGE) += zero.o
populate-jobs-$(CONFIG_HUGETLBFS) += zero.o pool.o hugetlb_fault.o
populate-jobs-$(CONFIG_PARALLEL_FALLOCATE) += fallocate.o
populate-jobs-$(CONFIG_ZONE_DEVICE) += device.o
obj-$(CONFIG_PARALLEL_POPULATE) += $(populate-jobs-y)

obj-$(CONFIG_PARALLEL_FORK) += fork.o
