// SPDX-License-Identifier: GPL-2.0-only
/*
 * Populate memory in parallel. Any of it may fail, as allocations are being made to.
 */
#include <fcntl.h>

#include "area.h"
#include "race_populate.h"
#include "vfio.h"

static void check_zero(const char *from, size_t len)
{
	for (const char *page = from; page < from + len; page += PAGE)
		if (*(const uint64_t *)page)
			errx(1, "new page %p holds %#lx", page, *(const uint64_t *)page);
}

void allocate_hugetlb(void)
{
	int fd = memfd_create("area", MFD_HUGETLB);

	size = (2 + below(10)) * 2 * MIB;
	if (!fallocate(fd, 0, 0, size) &&
	    mmap(AREA, size, RW, MAP_SHARED | MAP_FIXED, fd, 0) == AREA &&
	    !madvise(AREA, size, MADV_POPULATE_WRITE))
		check_zero(AREA, size);
}

static void *populate(void *lock)
{
	if (lock)
		mlock(AREA, size);
	else
		madvise(AREA, size, MADV_POPULATE_WRITE);
	return NULL;
}

/* Change the mapping under the helpers. A part that is made inaccessible must stay empty. */
void populate_while_unmapping(void)
{
	unsigned char present[MIB / PAGE];
	pthread_t thread;
	char *part;

	size = (8 + below(16)) * MIB;
	part = AREA + below((size - MIB) / PAGE) * PAGE;
	map_at(AREA, size, ANON, -1);
	thread = start_thread(populate, (void *)below(2));

	usleep(below(300000));
	if (mmap(part, MIB, PROT_NONE, ANON | MAP_FIXED, -1, 0) != part)
		err(1, "mmap");
	pthread_join(thread, NULL);

	if (mincore(part, MIB, present))
		err(1, "mincore");
	for (size_t i = 0; i < sizeof(present); i++)
		if (present[i] & 1)
			errx(1, "page %p was faulted in after it was replaced", part + i * PAGE);
	check_zero(AREA, part - AREA);
}

/* The job script has given this cgroup a memory.high that the page cache reaches. */
void populate_over_cache(void)
{
	int fd = sized(open("/disk", O_TMPFILE | O_RDWR, 0600), 24 * MIB);
	char byte;

	write_file(CGROUPS "cached/cgroup.procs", "0");
	for (off_t at = 0; pread(fd, &byte, 1, at) == 1; at += 16 * PAGE)
		;

	size = (8 + below(8)) * MIB;
	map_at(AREA, size, below(2) ? ANON : MAP_SHARED | MAP_ANONYMOUS, -1);
	populate(NULL);
	check_zero(AREA, size);
}

/* Pin the area with new memory after it. Only one worker at a time gets the device. */
void pin_and_unmap(void)
{
	size_t more = (4 + below(8)) * MIB;

	if (mmap(AREA + size, more, RW, ANON | MAP_FIXED, -1, 0) == MAP_FAILED ||
	    !vfio_open(!below(2)) || !vfio_pin(AREA, size + more))
		return;

	if (below(2))
		munmap(AREA + size, more);
	if (below(2) && !vfio_unpin(size + more))
		err(1, "unpinning");
	check(AREA, size);
}
