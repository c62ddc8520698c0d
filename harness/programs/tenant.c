// SPDX-License-Identifier: GPL-2.0-only
/*
 * What else runs on a server. It breaks up an eighth of the memory into single pages,
 * and then goes on in the background, starting jobs and batches of every kind.
 */
#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include "util.h"

#define BUSY_SIZE	(24 * MIB)

static char *map_small_pages(size_t size, int flags)
{
	char *mem = mmap(NULL, size, RW, MAP_ANONYMOUS | flags, -1, 0);

	advise(mem, size, MADV_NOHUGEPAGE);
	return mem;
}

/* Pages come off the free lists in order, so each that is freed lies between two that stay. */
static void fragment(size_t size)
{
	char *kept = map_small_pages(size, MAP_PRIVATE);
	char *freed = map_small_pages(size, MAP_PRIVATE);
	unsigned long all_nodes = ~0UL;

	if (syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &all_nodes, 9))
		err(1, "set_mempolicy");

	advise(kept, size, MADV_DONTFORK);
	for (size_t at = 0; at < size; at += PAGE) {
		kept[at] = 1;
		freed[at] = 1;
	}
	munmap(freed, size);
	syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0);
}

static void take_fork_and_free(int flags)
{
	char *mem = map_small_pages(BUSY_SIZE, flags);
	pid_t child;

	advise(mem, BUSY_SIZE, MADV_POPULATE_WRITE);
	child = start_child();
	if (!child)
		_exit(0);
	reap(child, false);
	munmap(mem, BUSY_SIZE);
}

int main(void)
{
	int ready[2];

	if (pipe(ready))
		err(1, "pipe");
	if (fork()) {
		close(ready[1]);
		return read(ready[0], &(char) { 0 }, 1) != 1;
	}

	fragment(sysconf(_SC_PHYS_PAGES) / 16 * PAGE);
	if (write(ready[1], "", 1) != 1)
		err(1, "write");

	for (;;) {
		take_fork_and_free(MAP_PRIVATE);
		take_fork_and_free(MAP_SHARED);
	}
}
