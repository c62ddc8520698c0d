/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef STRESS_WORKER_H
#define STRESS_WORKER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define PAGE	4096UL
#define MIB	(1024 * 1024UL)

/* Far from where the C library maps anything, so a hole there stays a hole. */
#define AREA	((char *)0x500000000000)

static inline size_t below(size_t limit)
{
	return random() % limit;
}

/* Few enough different contents for KSM to find pages to merge. */
static inline uint64_t contents(const char *page)
{
	return 1 + (uintptr_t)page / PAGE % 509;
}

/* area.c: the memory that a round gives back. */
extern size_t size;
void build(bool may_be_shared);
void build_hugetlb(void);
void check(const char *from, size_t len);
void remove_middle(bool others_read_it);

/* take.c: taking it. */
void allocate_hugetlb(void);
void prefault_while_unmapping(void);
void pin_and_drop(void);

/* users.c: threads that use it meanwhile. */
void start_user(void);
void stop_user(void);
void start_fault_handler(void);

#endif /* STRESS_WORKER_H */
