/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_MEMORY_H
#define PROGRAMS_MEMORY_H

#include "util.h"

/* The file of the kinds of memory that have one, in the current directory. */
#define FILE_NAME	"teardown.data"

extern char *mem;
extern size_t size, resident_bytes;

void choose_memory(const char *name);
bool memory_is(const char *name);
void list_memory(FILE *to);
void number_pages(uint64_t *numbers, bool shuffled);
uint64_t *page_numbers(bool shuffled);
void write_pages(const uint64_t *numbers, size_t nr);
void map(void);
void map_unadvised(void);
void populate(void);
void unmap(void);

#endif
