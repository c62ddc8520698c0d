/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_UTIL_H
#define PROGRAMS_UTIL_H

#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE		4096UL
#define MIB		(1024 * 1024UL)
#define PMD		(512 * PAGE)
#define RW		(PROT_READ | PROT_WRITE)
#define ANON		(MAP_PRIVATE | MAP_ANONYMOUS)
#define ARRAY_SIZE(a)	(sizeof(a) / sizeof((a)[0]))

/* All of these end the program if they fail. */
int64_t now(clockid_t clock);
long read_number(const char *path);
void write_file(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

void map_at(char *at, size_t len, int flags, int fd);
void map_sysv_at(char *at, size_t len);
void advise(char *at, size_t len, int advice);
int sized(int fd, size_t len);

pthread_t start_thread(void *(*fn)(void *), void *arg);
void *sleep_forever(void *unused);
pid_t start_child(void);

/* Returns the child's CPU time in nanoseconds. */
int64_t reap(pid_t pid, bool may_be_killed);

#endif
