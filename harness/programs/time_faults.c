// SPDX-License-Identifier: GPL-2.0-only
/*
 * The operations that write to memory a page at a time, as most programs do.
 */
#include <fcntl.h>
#include <signal.h>

#include "memory.h"
#include "operations.h"
#include "window.h"

/* What the C library's heap grows by. */
#define HEAP_STEP	(128 * 1024UL)

/* Sparse use writes one page in so many. */
#define SPARSE		16

enum order { UPWARDS, DOWNWARDS, AT_RANDOM, SPARSELY };

static void note_resident(void)
{
	unsigned char *pages = malloc(size / PAGE);

	if (!pages || mincore(mem, size, pages))
		err(1, "mincore");

	resident_bytes = 0;
	for (size_t i = 0; i < size / PAGE; i++)
		resident_bytes += (pages[i] & 1) * PAGE;
	free(pages);
}

static void time_writes(enum order order)
{
	uint64_t *pages = page_numbers(order == AT_RANDOM);
	size_t nr = size / PAGE;

	if (order == SPARSELY)
		nr /= SPARSE;
	for (size_t i = 0; i < nr && order != AT_RANDOM; i++)
		pages[i] = order == DOWNWARDS ? nr - 1 - i : order == SPARSELY ? i * SPARSE : i;

	start();
	write_pages(pages, nr);
	stop();
	note_resident();
	free(pages);
}

static void time_first_writes(enum order order)
{
	map_unadvised();
	time_writes(order);
	unmap();
}

static void do_write(void)
{
	time_first_writes(UPWARDS);
}

static void do_write_down(void)
{
	time_first_writes(DOWNWARDS);
}

static void do_write_random(void)
{
	time_first_writes(AT_RANDOM);
}

static void do_write_sparse(void)
{
	time_first_writes(SPARSELY);
}

static void do_write_heap(void)
{
	uint64_t *pages = page_numbers(false);

	sbrk(-(uintptr_t)sbrk(0) % PAGE);
	mem = sbrk(0);
	start();
	for (size_t at = 0; at + HEAP_STEP <= size; at += HEAP_STEP) {
		if (sbrk(HEAP_STEP) != mem + at)
			err(1, "sbrk");
		write_pages(pages + at / PAGE, HEAP_STEP / PAGE);
	}
	stop();

	brk(mem + size);
	note_resident();
	brk(mem);
	free(pages);
}

static void do_read_into(void)
{
	int fd = open("/dev/zero", O_RDONLY);

	map_unadvised();
	start();
	for (size_t at = 0; at < size; ) {
		ssize_t got = read(fd, mem + at, size - at);

		if (got <= 0)
			err(1, "reading /dev/zero");
		at += got;
	}
	stop();
	note_resident();
	unmap();
	close(fd);
}

static void time_writes_after_fork(enum order order, bool child_lives)
{
	pid_t pid;

	map_unadvised();
	populate();
	pid = start_child();
	if (!pid)
		sleep_forever(NULL);

	if (child_lives)
		time_writes(order);
	kill(pid, SIGKILL);
	reap(pid, true);
	if (!child_lives)
		time_writes(order);
	unmap();
}

static void do_write_shared(void)
{
	time_writes_after_fork(UPWARDS, true);
}

static void do_write_shared_random(void)
{
	time_writes_after_fork(AT_RANDOM, true);
}

static void do_write_reused(void)
{
	time_writes_after_fork(UPWARDS, false);
}

static void do_write_reused_random(void)
{
	time_writes_after_fork(AT_RANDOM, false);
}

const struct operation fault_operations[] = {
	{ "write", do_write },
	{ "write-down", do_write_down },
	{ "write-random", do_write_random },
	{ "write-sparse", do_write_sparse },
	{ "write-heap", do_write_heap },
	{ "read-into", do_read_into },
	{ "write-shared", do_write_shared },
	{ "write-shared-random", do_write_shared_random },
	{ "write-reused", do_write_reused },
	{ "write-reused-random", do_write_reused_random },
	{}
};
