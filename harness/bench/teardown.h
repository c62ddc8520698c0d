/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef BENCH_TEARDOWN_H
#define BENCH_TEARDOWN_H

#include <err.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#define PAGE		4096UL
#define PMD		(512 * PAGE)
#define ARRAY_SIZE(a)	(sizeof(a) / sizeof((a)[0]))

/* The file of the kinds of memory that have one, in the current directory. */
#define FILE_NAME	"teardown.data"

static inline int64_t now(clockid_t clock)
{
	struct timespec time;

	if (clock_gettime(clock, &time))
		err(1, "clock_gettime");
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline void write_number(const char *path, long value)
{
	FILE *file = fopen(path, "w");

	if (!file || fprintf(file, "%ld", value) < 0 || fclose(file))
		err(1, "%s", path);
}

/* memory.c */
extern char *mem;
extern size_t size;
void choose_memory(const char *name);
void map(void);
void populate(void);
void unmap(void);

/* neighbours.c */
void start_neighbours(int nr_busy);
int64_t neighbours_cpu_ns(void);
void watch_wakeups(bool on);
int64_t stop_neighbours(void);

#endif /* BENCH_TEARDOWN_H */
