/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_DIFF_CALLS_H
#define PROGRAMS_DIFF_CALLS_H

#include "diff_scene.h"

/* A kernel without guard pages refuses these. */
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL	102
#define MADV_GUARD_REMOVE	103
#endif

/* What a call or a kind of memory is like. A limit or a change names the traits that it needs. */
enum {
	/* It takes every page of its range, */
	TAKES		= 1 << 0,
	/* which counts against RLIMIT_MEMLOCK. */
	LOCKS		= 1 << 1,
	/* Another thread can get mmap_lock before it ends, and it then finds the new mapping. */
	YIELDS		= 1 << 2,
	/* It works on a file, and not on a mapping. */
	ON_FILE		= 1 << 3,
	/* It takes them in the mapping that is there. */
	MAPPED		= 1 << 4,
	/* Its range is a few pages, or the whole arena. */
	TINY		= 1 << 5,
	WHOLE		= 1 << 6,
	/* It leaves a child that shares the pages. */
	FORKS		= 1 << 7,
	/* What it does depends on which pages are present. */
	PEEKS		= 1 << 8,
	/* Its pages come with data, and it has helpers only at times. */
	COPIES		= 1 << 9,
	/* Reclaim cannot free them. */
	PINS		= 1 << 10,
	CALL_TRAITS	= (1 << 11) - 1,

	/* Its pages are those of a file, and are committed one by one as they are taken. */
	IN_FILE		= 1 << 11,
	/* The file is on the tmpfs with a size, or on the one with quotas. */
	SIZED		= 1 << 12,
	QUOTA		= 1 << 13,
	/* It has no inode, or one whose number is the same in every boot. Interleaving uses it. */
	NUMBERED	= 1 << 14,
	/* Helpers may take it. */
	PARALLEL	= 1 << 15,
};

struct call {
	const char *name;
	unsigned int weight;
	long (*fn)(const struct step *step);
	int arg;
	unsigned int traits;
};

struct kind {
	const char *name;
	int flags;
	enum file file;
	unsigned int traits;
};

/* Comes once, before the first subject. */
void calls_init(void);

const struct kind *draw_kind(unsigned int traits);
const struct call *draw_call(unsigned int traits, const struct kind *kind);
struct step step_of(const struct call *call, const struct kind *kind, size_t first, size_t nr);

/* Map the whole arena. */
void map_arena(const struct kind *kind);

/* These run in the subject. */
long call_mmap(const struct step *step);
long call_munmap(const struct step *step);
long call_mprotect(const struct step *step);
long call_madvise(const struct step *step);
long call_sweep(const struct step *step);

/* A hash of the pages that are scene.readable. Those that hold only zeroes add nothing. */
long hash_contents(const struct step *step);

/* How many pages lack their data, of those that a copy to a range or to a new file has left. */
long count_wrong_copies(const struct step *step);
long count_wrong_writes(const struct step *step);

#endif
