// SPDX-License-Identifier: GPL-2.0-only
/*
 * The kinds of memory that are timed.
 */
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "memory.h"

#define SMALL_VMA	(64 * PAGE)

char *mem;
size_t size, resident_bytes;

/* Keeps a memfd alive for longer than its mapping, as programs do. */
static int open_fd = -1;

/* This fails in a kernel without THP. */
static void thp(void)
{
	madvise(mem, size, MADV_HUGEPAGE);
}

static unsigned long allowed_nodes(void)
{
	unsigned long nodes = 0;

	if (syscall(SYS_get_mempolicy, NULL, &nodes, 64, NULL, MPOL_F_MEMS_ALLOWED))
		err(1, "get_mempolicy");
	return nodes;
}

static void set_policy(char *at, size_t len, int mode, unsigned long nodes)
{
	if (syscall(SYS_mbind, at, len, mode, &nodes, 64, 0))
		err(1, "mbind");
}

static void node_runs(void)
{
	unsigned long nodes = allowed_nodes();
	size_t run = size / __builtin_popcountl(nodes) / PAGE * PAGE;

	/* The numbers of the nodes that have memory can have gaps. */
	for (char *at = mem; nodes; nodes &= nodes - 1, at += run)
		set_policy(at, run, MPOL_BIND, nodes & -nodes);
}

static void interleaved(void)
{
	set_policy(mem, size, MPOL_INTERLEAVE, allowed_nodes());
}

static void last_node(void)
{
	set_policy(mem, size, MPOL_BIND, 1UL << (63 - __builtin_clzl(allowed_nodes())));
}

/* Every other piece differs, so each is a VMA. */
static void many_vmas(void)
{
	for (size_t at = 0; at < size; at += 2 * SMALL_VMA)
		advise(mem + at, SMALL_VMA, MADV_DONTDUMP);
}

static void memfd(void)
{
	open_fd = sized(memfd_create("teardown", MFD_CLOEXEC), size);
	map_at(mem, size, MAP_SHARED, open_fd);
}

static void map_file(int flags)
{
	int fd = sized(open(FILE_NAME, O_RDWR | O_CREAT, 0600), size);

	map_at(mem, size, flags, fd);
	close(fd);
}

static void shared_file(void)
{
	map_file(MAP_SHARED);
}

static void private_file(void)
{
	map_file(MAP_PRIVATE);
}

static void unlinked(void)
{
	shared_file();
	unlink(FILE_NAME);
}

/* Read a file that is all one hole into the page cache. Its folios are clean and bare. */
static void cache_file(int advice)
{
	static char sink[MIB];
	int fd;

	unlink(FILE_NAME);
	shared_file();
	fd = open(FILE_NAME, O_RDONLY);
	posix_fadvise(fd, 0, 0, advice);
	while (read(fd, sink, sizeof(sink)) > 0)
		;
	close(fd);
}

/* Without readahead, the folios are small. */
static void cached_file(void)
{
	cache_file(POSIX_FADV_RANDOM);
}

static void cached_large(void)
{
	cache_file(POSIX_FADV_SEQUENTIAL);
}

static void shared_anon(void)
{
	map_at(mem, size, MAP_SHARED | MAP_ANONYMOUS, -1);
}

static void sysv(void)
{
	map_sysv_at(mem, size);
}

static void hugetlb(void)
{
	map_at(mem, size, ANON | MAP_HUGETLB, -1);
}

static void write_all(void)
{
	advise(mem, size, MADV_POPULATE_WRITE);
}

static void read_all(void)
{
	advise(mem, size, MADV_POPULATE_READ);
}

static void write_one(void)
{
	mem[size / 2] = 1;
}

void number_pages(uint64_t *numbers, bool shuffled)
{
	for (size_t i = 0; i < size / PAGE; i++) {
		size_t j = shuffled ? random() % (i + 1) : i;

		numbers[i] = j < i ? numbers[j] : 0;
		numbers[j] = i;
	}
}

/* The caller frees them. */
uint64_t *page_numbers(bool shuffled)
{
	uint64_t *numbers = malloc(size / PAGE * sizeof(*numbers));

	if (!numbers)
		err(1, "malloc");
	number_pages(numbers, shuffled);
	return numbers;
}

/* A process in User-Mode Linux must not touch the pages itself. */
static void write_by_readv(const uint64_t *numbers, size_t nr)
{
	struct iovec bytes[UIO_MAXIOV];
	static int fd;

	fd = fd ?: open("/dev/zero", O_RDONLY);
	for (size_t done = 0; done < nr; ) {
		int count = 0;

		while (count < UIO_MAXIOV && done < nr)
			bytes[count++] = (struct iovec) { mem + numbers[done++] * PAGE, 1 };
		if (readv(fd, bytes, count) != count)
			err(1, "writing pages");
	}
}

void write_pages(const uint64_t *numbers, size_t nr)
{
	if (getenv("BY_READV"))
		return write_by_readv(numbers, nr);

	for (size_t i = 0; i < nr; i++)
		mem[numbers[i] * PAGE] = 1;
}

/* Pages come off the free lists in order, so this scatters them physically. */
static void write_in_random_order(void)
{
	uint64_t *numbers = page_numbers(true);

	write_by_readv(numbers, size / PAGE);
	free(numbers);
}

/* No two neighbouring pages are of the same kind. */
static void write_every_other(void)
{
	read_all();
	for (size_t at = 0; at < size; at += 2 * PAGE)
		mem[at] = 1;
}

static void lock_all(void)
{
	if (mlock(mem, size))
		err(1, "mlock");
}

/* Pages that hold only zeroes would never reach the swap device. */
static void swap_out_half(void)
{
	write_all();
	for (size_t at = 0; at < size; at += PMD) {
		for (char *page = mem + at; page < mem + at + PMD / 2; page += PAGE)
			memset(page, 1, PAGE);
		advise(mem + at, PMD / 2, MADV_PAGEOUT);
	}
}

static const struct kind {
	const char *name;
	void (*map)(void);
	void (*populate)(void);
} kinds[] = {
	{ "4k", NULL, write_all },
	{ "scattered", NULL, write_in_random_order },
	{ "one-page", NULL, write_one },
	{ "half-zero", NULL, write_every_other },
	{ "mlocked", NULL, lock_all },
	{ "half-swapped", NULL, swap_out_half },
	{ "thp", thp, write_all },
	{ "hugetlb", hugetlb, write_all },
	{ "many-vmas", many_vmas, write_all },
	{ "node-runs", node_runs, write_all },
	{ "interleaved", interleaved, write_all },
	{ "last-node", last_node, write_all },
	{ "memfd", memfd, write_all },
	{ "unlinked", unlinked, write_all },
	{ "shared-anon", shared_anon, write_all },
	{ "sysv", sysv, write_all },
	{ "clean-file", shared_file, read_all },
	{ "cached-file", cached_file, read_all },
	{ "cached-large", cached_large, read_all },
	{ "dirty-file", shared_file, write_all },
	{ "copied-file", private_file, write_all },
	{ "half-copied", private_file, write_every_other },
}, *kind;

void choose_memory(const char *name)
{
	for (kind = kinds; strcmp(name, kind->name); )
		if (++kind == kinds + ARRAY_SIZE(kinds))
			errx(2, "unknown kind of memory %s", name);
}

bool memory_is(const char *name)
{
	return !strcmp(name, kind->name);
}

void list_memory(FILE *to)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		fprintf(to, " %s", kinds[i].name);
}

static void map_with(int advice)
{
	char *area = mmap(NULL, size + PMD, RW, ANON | MAP_NORESERVE, -1, 0);

	if (area == MAP_FAILED)
		err(1, "mmap");
	mem = area + -(uintptr_t)area % PMD;

	madvise(mem, size, advice);
	if (kind->map)
		kind->map();
}

void map(void)
{
	map_with(MADV_NOHUGEPAGE);
}

/* As most programs leave it, so the machine's setting for huge pages applies. */
void map_unadvised(void)
{
	map_with(MADV_NORMAL);
}

void populate(void)
{
	kind->populate();
}

void unmap(void)
{
	if (munmap(mem, size))
		err(1, "munmap");
	if (open_fd >= 0)
		close(open_fd);
	open_fd = -1;
}
