/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The phases of the boot that grow with memory, for its "memory init" line.
 */
#ifndef _LINUX_MEM_PHASE_H
#define _LINUX_MEM_PHASE_H

enum mem_phase {
	MEM_PHASE_MEMMAP,
	MEM_PHASE_RESERVED,
	MEM_PHASE_DEFERRED,
	MEM_PHASE_HUGETLB,
	MEM_PHASE_ZONES,
	MEM_PHASE_PAGE_EXT,
	MEM_PHASE_BLOCKS,
	MEM_PHASE_CMA,
	NR_MEM_PHASES
};

#ifdef CONFIG_DEFERRED_STRUCT_PAGE_INIT
void mem_phase_begin(void);
void mem_phase_end(enum mem_phase phase);
#else
static inline void mem_phase_begin(void) { }
static inline void mem_phase_end(enum mem_phase phase) { }
#endif

#endif /* _LINUX_MEM_PHASE_H */
