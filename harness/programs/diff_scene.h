/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_DIFF_SCENE_H
#define PROGRAMS_DIFF_SCENE_H

#include "util.h"

/* Every call works within the arena, and maps a file at the offset that it has there. */
#define ARENA		((char *)(1UL << 32))
#define MAX_PAGES	(96 * MIB / PAGE)

/* The subject starts in LEAF. GROUP counts for both of its children. */
#define GROUP		"/sys/fs/cgroup/differential"
#define LEAF		GROUP "/first"
#define OTHER_LEAF	GROUP "/second"

/* A disk that is never written to. */
#define DISK		"/dev/zram1"

/* Node 0 has the CPUs below this one, and node 1 has this one. */
#define OBSERVER_CPU	3
#define GUEST_CPUS	(OBSERVER_CPU + 1)

enum file { MEMFD, TMPFS, QUOTA_TMPFS, NR_FILES, NO_FILE = NR_FILES };

/* The second thread is for changing the mapping under the first. */
enum thread { CALLER, MEDDLER, NR_THREADS };

/**
 * struct step - something for the subject to do
 * @fn: Does it, and returns a result, or -1 with errno set.
 * @arg: Its flags or advice.
 * @flags: How to map memory.
 * @file: The file to map or to change.
 * @first: The first page of the range.
 * @nr: Its number of pages.
 * @dice: For any other choice.
 */
struct step {
	long (*fn)(const struct step *step);
	int arg;
	int flags;
	enum file file;
	size_t first;
	size_t nr;
	unsigned int dice;
};

/* A failure's result is the negated errno. The faults are those of the step alone. */
struct outcome {
	long result;
	long minor_faults;
	long major_faults;
	long max_rss;
};

/**
 * struct scene - a process that makes the calls, and all that it uses
 * @nr_pages: The size of the arena and, at first, of each file.
 * @huge: Every kind of memory gets transparent huge pages.
 * @pid: The subject.
 * @uid: Its user, who is new and has no privileges.
 * @ended: The subject has been killed.
 * @limited: The cgroup that gets the limits, which is LEAF or GROUP.
 * @next_page: The first page of the step that is to come.
 * @files: The open files.
 * @readable: Shared with the subject. Which pages it can read without a fault.
 */
struct scene {
	size_t nr_pages;
	bool huge;
	pid_t pid;
	uid_t uid;
	bool ended;
	const char *limited;
	size_t next_page;
	int files[NR_FILES];
	bool *readable;
};

extern struct scene scene;
extern const char *const mount_points[NR_FILES];

/* A number from @low to @high. No choice may depend on what the kernel has done. */
size_t draw(size_t low, size_t high);

/* The path lasts until the next call. */
const char *path_in(const char *directory, const char *name);
const char *subject_path(const char *name);

/* The text lasts until the next call. */
char *read_text(const char *path);

/* The number after the word that starts a line. It must be there. */
long value_of(const char *text, const char *key);

/* What the file has allocated, in pages. */
long blocks_of(enum file file);

/* Bit n of @mask stands for CPU n. */
void run_on(pid_t pid, unsigned long mask);

void scene_begin(size_t nr_pages, bool huge);
void scene_end(void);

void step_start(enum thread thread, const struct step *step);

/* Returns false if the step is still under way after @ms. A negative time has no end. */
bool step_await(enum thread thread, int ms, struct outcome *outcome);
struct outcome step_run(enum thread thread, const struct step *step);

/* For a step that sets something up, and so must succeed. */
void step_must(enum thread thread, const struct step *step);

#endif
