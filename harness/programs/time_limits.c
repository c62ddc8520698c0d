// SPDX-License-Identifier: GPL-2.0-only
/*
 * The least that the hardware must do for a call, whatever the kernel.
 *
 * These work on huge pages, as the kernel's direct map has them.
 */
#include <string.h>

#include "memory.h"
#include "operations.h"
#include "window.h"

#define STRUCT_PAGE_WORDS	8
#define STRUCT_PAGE_SIZE	(STRUCT_PAGE_WORDS * sizeof(uint64_t))

/* The C library would fill more than that with other instructions than the kernel's. */
static void fill(void *area, size_t len)
{
	for (size_t at = 0; at < len; at += PMD)
		explicit_bzero(area + at, len - at < PMD ? len - at : PMD);
}

static void *get_area(size_t len)
{
	void *area = aligned_alloc(PMD, len + -len % PMD);

	if (!area)
		err(1, "aligned_alloc");
	madvise(area, len + -len % PMD, MADV_HUGEPAGE);
	fill(area, len);
	return area;
}

static void time_fill(size_t len)
{
	void *area = get_area(len);

	start();
	fill(area, len);
	stop();
	free(area);
}

static void do_zero(void)
{
	time_fill(size);
}

static void do_write_structs(void)
{
	time_fill(size / PAGE * STRUCT_PAGE_SIZE);
}

/* Change each entry and its struct page, after the memory that they stand for was zeroed. */
static void do_pass(void)
{
	size_t nr = size / PAGE;
	uint64_t *structs = get_area(nr * STRUCT_PAGE_SIZE);
	uint64_t *entries = get_area(nr * sizeof(*entries));
	void *area;

	number_pages(entries, memory_is("scattered"));
	area = get_area(size);

	start();
	for (size_t i = 0; i < nr; i++)
		structs[entries[i]++ * STRUCT_PAGE_WORDS]++;
	stop();

	free(area);
	free(entries);
	free(structs);
}

const struct operation limit_operations[] = {
	{ "limit-zero", do_zero },
	{ "limit-write-structs", do_write_structs },
	{ "limit-pass", do_pass },
	{}
};
