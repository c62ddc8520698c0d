// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fill the area with some kind of memory, and unmap most of it again.
 */
#include <fcntl.h>
#include <sys/file.h>

#include "area.h"
#include "pinners.h"
#include "users.h"

static enum kind { ANONYMOUS, COPIED, MEMFD, DISK, SHARED_ANONYMOUS, SYSV } kind;
static int fd = -1;

size_t size;

/* Only one worker does: any close of gup_test drops all its pins, and takes no lock. */
static bool owns_gup_test;

void claim_gup_test(void)
{
	owns_gup_test = !flock(open("/sys/kernel/debug", O_RDONLY), LOCK_EX | LOCK_NB);
}

bool open_pinner(const struct pinner *pinner)
{
	return (owns_gup_test || pinner->open != gup_fast_pinner.open) && pinner->open();
}

void check(const char *from, size_t len)
{
	for (const char *page = from; page < from + len; page += PAGE)
		if (*(const uint64_t *)page != contents(page))
			errx(1, "page %p holds %#lx", page, *(const uint64_t *)page);
}

void fill_area(void)
{
	for (char *page = AREA; page < AREA + size; page += PAGE)
		*(uint64_t *)page = contents(page);
}

/* For a child, which must go on seeing @value in each page's second word until it is killed. */
void watch_snapshot(uint64_t value)
{
	for (;; usleep(50000))
		for (const char *page = AREA; page < AREA + size; page += PAGE)
			if (((const uint64_t *)page)[1] != value)
				errx(1, "a child sees its parent's write to %p", page);
}

static void map_kind(void)
{
	switch (kind) {
	case ANONYMOUS:
		map_at(AREA, size, ANON, -1);
		break;
	case SHARED_ANONYMOUS:
		map_at(AREA, size, MAP_SHARED | MAP_ANONYMOUS, -1);
		break;
	case SYSV:
		map_sysv_at(AREA, size);
		break;
	default:
		fd = kind == DISK ? open("/disk", O_TMPFILE | O_RDWR, 0600) :
				    memfd_create("area", MFD_CLOEXEC);
		map_at(AREA, size, kind == COPIED ? MAP_PRIVATE : MAP_SHARED, sized(fd, size));
	}
}

/* Advice may fail, as the kernel is being made to fail allocations. */
static void build_kind(bool may_have_handler)
{
	static const int advice[] = {
		MADV_PAGEOUT, MADV_COLD, MADV_MERGEABLE, MADV_NOHUGEPAGE, MADV_DONTDUMP,
	};

	size = (4 + below(8)) * MIB + below(512) * PAGE;
	map_kind();
	if (below(2))
		madvise(AREA + below(size / PAGE / 2) * PAGE, size, MADV_HUGEPAGE);
	if (below(2))
		madvise(AREA, size, below(4) ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
	fill_area();

	for (int i = below(6); i; i--) {
		size_t len = (1 + below(255)) * PAGE;
		char *at = AREA + below((size - len) / PAGE) * PAGE;

		if (below(4))
			madvise(at, len, advice[below(ARRAY_SIZE(advice))]);
		else
			mlock(at, len);
	}

	if (kind == ANONYMOUS && may_have_handler && !below(3))
		start_fault_handler(size);
}

void build(bool may_be_shared)
{
	static const enum kind shared[] = { COPIED, MEMFD, MEMFD, DISK, SHARED_ANONYMOUS, SYSV };

	kind = may_be_shared && below(2) ? shared[below(ARRAY_SIZE(shared))] : ANONYMOUS;
	build_kind(may_be_shared);
}

void build_private(void)
{
	kind = below(4) ? ANONYMOUS : COPIED;
	build_kind(true);
}

/* Surplus pages, which the trouble of the moment may not allow. */
void build_hugetlb(void)
{
	int flags = (below(2) ? MAP_PRIVATE : MAP_SHARED) | MAP_ANONYMOUS | MAP_HUGETLB;

	size = (2 + below(6)) * 2 * MIB;
	if (mmap(AREA, size, RW, flags | MAP_FIXED, -1, 0) == AREA &&
	    !madvise(AREA, size, MADV_POPULATE_WRITE)) {
		fill_area();
		check(AREA, size);
	}
}

/* Discard the pages, but keep the mapping. Returns false if this kind cannot. */
static bool discard(char *at, size_t len, bool others_read_it)
{
	if (kind == ANONYMOUS) {
		advise(at, len, MADV_DONTNEED_LOCKED);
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
		map_at(at, len, ANON, -1);
		break;
	case 1:
		map_at(AREA + 64 * MIB, len, ANON, -1);
		if (mremap(AREA + 64 * MIB, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, at) != at)
			err(1, "mremap");
		break;
	default:
		if (munmap(at, len))
			err(1, "munmap");
	}
}

/* The first and last page stay while those between them go. */
void unmap_middle(bool others_read_it)
{
	char *middle = AREA + PAGE, *last = AREA + size - PAGE;
	bool discarded;

	start_user(size);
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
		map_at(AREA, size, MAP_SHARED, fd);
		check(AREA, size);
	}
}
