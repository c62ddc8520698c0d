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
#define SMALL_LOOPS	200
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

/* Returns -1 if this kernel has no such file. */
static inline long read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	long value = -1;

	if (file && (fscanf(file, "%ld", &value) != 1 || fclose(file)))
		errx(1, "%s does not hold a number", path);
	return value;
}

static inline void write_number(const char *path, long value)
{
	FILE *file = fopen(path, "w");

	if (!file || fprintf(file, "%ld", value) < 0 || fclose(file))
		err(1, "%s", path);
}

/* csv.c */
void print_csv_header(void);
void print_csv_row(const char *operation, const char *memory, int64_t wall_ns, int64_t cpu_ns);

/* memory.c */
extern char *mem;
extern size_t size;
void choose_memory(const char *name);
void list_memory(FILE *to);
void map(void);
void populate(void);
void unmap(void);

/* neighbours.c */
void start_neighbours(void);
void watch_neighbours(void);
void unwatch_neighbours(int64_t *cpu_ns);
void stop_neighbours(int64_t *late_ns);

/* take.c */
void do_populate(void);
void do_random_writes(void);
void take_pinned(void);
void do_pin(void);
void do_small_pin(void);
void do_fallocate(void);
void do_fallocate_gigantic(void);
void do_enable_pmem(void);

/* teardown.c: what is between these is timed. */
void start(void);
void stop(void);

#endif /* BENCH_TEARDOWN_H */
