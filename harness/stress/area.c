// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fill the area with some kind of memory, and take most of it away again.
 */
#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "worker.h"

#define RW		(PROT_READ | PROT_WRITE)
#define ANON		(MAP_PRIVATE | MAP_ANONYMOUS)
#define ARRAY_SIZE(a)	(sizeof(a) / sizeof((a)[0]))

static enum kind { ANONYMOUS, COPIED, MEMFD, DISK, SHARED_ANONYMOUS, SYSV } kind;
static int fd = -1;

size_t size;

void check(const char *from, size_t len)
{
	for (const char *page = from; page < from + len; page += PAGE)
		if (*(const uint64_t *)page != contents(page))
			errx(1, "page %p holds %#lx", page, *(const uint64_t *)page);
}

static void fill(void)
{
	for (char *page = AREA; page < AREA + size; page += PAGE)
		*(uint64_t *)page = contents(page);
}

static void map(char *at, size_t len, int flags, int file)
{
	if (mmap(at, len, RW, flags | MAP_FIXED, file, 0) != at)
		err(1, "mmap");
}

static void map_kind(void)
{
	int id;

	switch (kind) {
	case ANONYMOUS:
		map(AREA, size, ANON, -1);
		break;
	case SHARED_ANONYMOUS:
		map(AREA, size, MAP_SHARED | MAP_ANONYMOUS, -1);
		break;
	case SYSV:
		id = shmget(IPC_PRIVATE, size, 0600);
		if (id < 0 || shmat(id, AREA, 0) != AREA || shmctl(id, IPC_RMID, NULL))
			err(1, "SysV shared memory");
		break;
	default:
		fd = kind == DISK ? open("/disk", O_TMPFILE | O_RDWR, 0600) :
				    memfd_create("area", MFD_CLOEXEC);
		if (fd < 0 || ftruncate(fd, size))
			err(1, "creating a file");
		map(AREA, size, kind == COPIED ? MAP_PRIVATE : MAP_SHARED, fd);
	}
}

/* Advice may fail, as the kernel is being made to fail allocations. */
void build(bool may_be_shared)
{
	static const int advice[] = {
		MADV_PAGEOUT, MADV_COLD, MADV_MERGEABLE, MADV_NOHUGEPAGE, MADV_DONTDUMP,
	};
	static const enum kind shared[] = { COPIED, MEMFD, MEMFD, DISK, SHARED_ANONYMOUS, SYSV };

	kind = may_be_shared && below(2) ? shared[below(ARRAY_SIZE(shared))] : ANONYMOUS;
	size = (4 + below(8)) * MIB + below(512) * PAGE;
	map_kind();
	if (below(2))
		madvise(AREA + below(size / PAGE / 2) * PAGE, size, MADV_HUGEPAGE);
	if (below(2))
		madvise(AREA, size, below(4) ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
	fill();

	for (int i = below(6); i; i--) {
		size_t len = (1 + below(255)) * PAGE;
		char *at = AREA + below((size - len) / PAGE) * PAGE;

		if (below(4))
			madvise(at, len, advice[below(ARRAY_SIZE(advice))]);
		else
			mlock(at, len);
	}

	if (kind == ANONYMOUS && may_be_shared && !below(3))
		start_fault_handler();
}

/* Surplus pages, which the trouble of the moment may not allow. */
void build_hugetlb(void)
{
	int flags = (below(2) ? MAP_PRIVATE : MAP_SHARED) | MAP_ANONYMOUS | MAP_HUGETLB;

	size = (2 + below(6)) * 2 * MIB;
	if (mmap(AREA, size, RW, flags | MAP_FIXED, -1, 0) == AREA &&
	    !madvise(AREA, size, MADV_POPULATE_WRITE)) {
		fill();
		check(AREA, size);
	}
}

/* Discard the pages, but keep the mapping. Returns false if this kind cannot. */
static bool discard(char *at, size_t len, bool others_read_it)
{
	if (kind == ANONYMOUS) {
		if (madvise(at, len, MADV_DONTNEED_LOCKED))
			err(1, "MADV_DONTNEED_LOCKED");
		return true;
	}

	if (kind != MEMFD || others_read_it)
		return false;

	if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at - AREA, len))
		err(1, "punching a hole");
	return true;
}

static void unmap(char *at, size_t len)
{
	switch (below(3)) {
	case 0:
		map(at, len, ANON, -1);
		break;
	case 1:
		map(AREA + 64 * MIB, len, ANON, -1);
		if (mremap(AREA + 64 * MIB, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, at) != at)
			err(1, "mremap");
		break;
	default:
		if (munmap(at, len))
			err(1, "munmap");
	}
}

/* The first and last page stay while those between them go. */
void remove_middle(bool others_read_it)
{
	char *middle = AREA + PAGE, *last = AREA + size - PAGE;
	bool discarded;

	start_user();
	discarded = below(2) && discard(middle, last - middle, others_read_it);
	if (!discarded)
		unmap(middle, last - middle);
	stop_user();

	check(AREA, PAGE);
	check(last, PAGE);

	/* A file keeps what was written to it, even if it has to be read back. */
	if (!discarded && (kind == MEMFD || kind == DISK)) {
		if (fdatasync(fd))
			err(1, "fdatasync");
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
		map(AREA, size, MAP_SHARED, fd);
		check(AREA, size);
	}
}
