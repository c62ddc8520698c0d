/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_DIFF_FIGURES_H
#define PROGRAMS_DIFF_FIGURES_H

#include "diff_scene.h"

/* Each CPU may hold this many pages of a cgroup's charge in advance (MEMCG_CHARGE_BATCH). */
#define CHARGE_BATCH	64
#define CHARGE_CACHES	(GUEST_CPUS * CHARGE_BATCH)

/*
 * The most that a cgroup here has of page tables, stacks and slab that are freed only after a
 * grace period: two processes' worth, and the XArrays of its files.
 */
#define KERNEL_PAGES	64

/**
 * struct slack - by how much two runs of a stock kernel may differ after a step
 * @pages: In where the call met its limit. With none, every page is compared.
 * @events: In the counts of memory.events that say how often it did.
 * @forked: The subject has forked, so either process may have the copy of a page of the program.
 * @swept: It has written pages in order, so the number of its faults says nothing.
 * @contents: Counts the wrong pages after a copy that may have left more or less.
 */
struct slack {
	long pages;
	long events;
	bool forked;
	bool swept;
	struct step contents;
};

void figures_init(void);

/* Print what the step has returned and left behind, as name=value or name=value~bound. */
void print_figures(const struct outcome *outcome, const struct slack *slack);

/* The text of a file of GROUP whose statistics are up to date. */
const char *exact_stats(const char *name);

/* The pages of anonymous and shared memory that GROUP has on a node. */
long pages_on_node(int node);

#endif
