/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Releasing the pages of an mmu_gather on several CPUs.
 */
#ifndef __MM_PARALLEL_UNMAP_RELEASE_H
#define __MM_PARALLEL_UNMAP_RELEASE_H

struct mmu_gather;

/* May release all the pages of a gather, whose TLB entries have been flushed. */
void release_parallel(struct mmu_gather *tlb);

#endif /* __MM_PARALLEL_UNMAP_RELEASE_H */
