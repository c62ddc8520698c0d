/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Watching the runs that were filled ahead, until they are known to be in use.
 */
#ifndef __MM_BATCH_UNUSED_H
#define __MM_BATCH_UNUSED_H

#include "alloc.h"

/* A longer run would leave the CPU's own cache before it is written. */
#define MAX_RUN_PAGES	PHYS_PFN(SZ_1M)

struct watched_run;

struct watched_run *watched_run_alloc(unsigned int nr);
unsigned long watch_run(struct watched_run *run, struct new_folios *new,
			struct vm_area_struct *vma, unsigned long fault_addr);
void watch_only(unsigned long name, const unsigned long *unwritten);

#endif /* __MM_BATCH_UNUSED_H */
