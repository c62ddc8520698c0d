/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PADATA_SELFTEST_UTIL_H
#define PADATA_SELFTEST_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <unistd.h>

#include "cgroup_util.h"
#include "undo.h"

#define MIB		(1024 * 1024UL)
#define PAGE		((size_t)getpagesize())
#define PMD		(PAGE * (PAGE / sizeof(uint64_t)))

#define BATCH_PAGES	"/proc/sys/vm/batch_pages"
#define FAULT_AHEAD	"/proc/sys/vm/fault_ahead"
#define UNMAP_THREADS	"/proc/sys/vm/unmap_threads"
#define MAX_HELPERS	"/proc/sys/kernel/padata_max_helpers"

/* Emulated machines with debug kernels are very slow. */
#define TIMEOUT		300

/* For what catches up in the background. Not a limit on speed. */
#define eventually(condition) ({				\
	int __tries = 3000;					\
								\
	while (!(condition) && --__tries)			\
		usleep(10000);					\
	__tries > 0;						\
})

/* These end the test with a message if they fail. */
void must(bool ok, const char *what);
long read_long(const char *path);
long read_key(const char *key, const char *path);

/* So do these. A setting of the machine gets its value back after the case. */
void write_string(char *text, const char *path);
void write_long(long value, const char *path);

/*
 * This setting says that nothing else runs, and that no CPU is ever late. Only then
 * are the machine's counters the test's own, and is a helper sure to get its share.
 */
#define STEADY	"PADATA_TEST_STEADY=1"
bool is_steady(void);

/*
 * Why the tests cannot run on this machine, or NULL. The first is for those without helpers.
 * Unless the machine is steady, they move the case to a cgroup of its own.
 */
const char *cannot_run_serially(void);
const char *cannot_run(void);
bool thp_available(void);

/* An amount of small pages that gives every helper time to take part. */
size_t large_size(void);

/* A PMD-aligned mapping between two unmapped gaps, not populated. */
char *map_anon(size_t size, bool huge);
void populate(char *mem, size_t size);
void mark(char *mem, size_t size);
void fill(char *mem, size_t size);
bool is_filled(const char *mem, size_t size);
bool is_zero(const char *mem, size_t size);

/* Map a file from its start, readable and writable, in place of something else. */
void map_file(char *at, size_t size, int flags, int fd);

/* Mount on a directory that only this process sees, and change to it. */
void enter_mount(const char *device, const char *type, const char *options);
void leave_mount(void);

/* A new file of this size in the current directory. */
int create_file(const char *name, size_t size);

/* An entry for each page. The caller frees them. */
#define PM_FRAME	((1ULL << 55) - 1)
uint64_t *pagemap_of(pid_t pid, char *mem, size_t size);

void *sleep_forever(void *unused);
int memory_nodes(int *nodes, int max);
void bind_to_node(char *mem, size_t size, int node);
void spread_over_nodes(char *mem, size_t size);

/* Of the test's own jobs. */
long padata_stat(const char *name);

/* Those that were left to their caller because other work had the CPUs or the helpers. */
long crowded_out(void);

/* The test's jobs that were meant to have helpers, whether or not they got any. */
long jobs_wanting_help(void);

/* A steady machine tells how many of this kind got helpers. On another, it is the above. */
long jobs_of(const char *kind);

/* Of the whole machine. */
long vmstat(const char *name);

/* Empty the per-CPU batches and make the counters exact. */
void settle(void);

/* Includes the pages on per-CPU lists. Unless the machine is steady, only a difference counts. */
long free_pages(void);

/* A new top-level cgroup with these controllers, or NULL. It goes after the case. */
char *cgroup_create(char *controllers);

/* As cg_enter_current() and cg_read_key_long(), but failing ends the test. */
void cgroup_enter(const char *cgroup);
long cgroup_key(const char *cgroup, const char *control, const char *key);

/**
 * struct child - a process that prepares something and waits for a signal to go on
 * @pid: Its process id.
 * @in: The pipe from the other process.
 * @out: The pipe to it.
 */
struct child {
	pid_t pid;
	int in;
	int out;
};

/* True in the child. In the parent, returns after the child's child_pause(). */
bool child_start(struct child *child);
void child_pause(struct child *child);
void child_resume(struct child *child);
void child_await_pause(struct child *child);

/* Returns the status, as waitpid() does. */
int child_wait(struct child *child);

#endif /* PADATA_SELFTEST_UTIL_H */
