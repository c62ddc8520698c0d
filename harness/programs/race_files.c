// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copy pages in, map and evict them, while other threads look at them. Each page has its
 * contents in its first and its last word, so one that shows too early is noticed.
 */
#include <stdatomic.h>
#include <sys/param.h>

#include "area.h"
#include "race_files.h"
#include "uffd.h"

#define LAST_WORD	(PAGE / sizeof(uint64_t) - 1)

static atomic_bool done;
static char *data;
static int fd;

static size_t any_page(void)
{
	return below(size / PAGE) * PAGE;
}

static void make_data(void)
{
	size = (4 + below(8)) * MIB;
	data = AREA + 64 * MIB;
	map_at(data, size, ANON, -1);
	madvise(data, size, MADV_POPULATE_WRITE);

	for (size_t at = 0; at < size; at += PAGE) {
		uint64_t *words = (uint64_t *)(data + at);

		words[0] = contents(AREA + at);
		words[LAST_WORD] = words[0];
	}
}

static void check_page(const uint64_t *words, size_t at)
{
	if (words[0] != contents(AREA + at) || words[LAST_WORD] != words[0])
		errx(1, "page %p holds %#lx and %#lx", AREA + at, words[0], words[LAST_WORD]);
}

static void *read_mapping(void *arg)
{
	while (!done) {
		size_t at = any_page();

		check_page((uint64_t *)(AREA + at), at);
		usleep(below(3000));
	}
	return arg;
}

static void run_beside(void (*work)(void), void *(*first)(void *), void *(*second)(void *))
{
	pthread_t threads[] = { start_thread(first, NULL), start_thread(second, NULL) };

	work();
	done = true;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
}

/* As the handler of faults does in a post-copy migration. */
static void *copy_here_and_there(void *arg)
{
	while (!done) {
		size_t at = any_page();

		uffd_copy(fd, AREA + at, data + at, MIN(size - at, (1 + below(20)) * PAGE), 0);
		if (!below(8))
			madvise(data + any_page(), PAGE, MADV_PAGEOUT);
		usleep(below(200000));
	}
	return arg;
}

static void copy_all(void)
{
	for (size_t at = 0; at < size; ) {
		long copied = uffd_copy(fd, AREA + at, data + at, size - at, 0);

		if (copied < 0 && copied != -EEXIST && copied != -EAGAIN && copied != -ENOMEM)
			errx(1, "UFFDIO_COPY failed with %ld", copied);
		at += copied > 0 ? copied : copied == -EEXIST ? (long)PAGE : 0;
	}

	/* The other thread may have added a page to the file and then failed. */
	for (size_t at = 0; at < size; at += PAGE)
		while (uffd_copy(fd, AREA + at, data + at, PAGE, 0) == -ENOMEM)
			;
}

/* The reader waits for each page that is missing. */
void copy_beside_readers(void)
{
	make_data();
	map_at(AREA, size, below(2) ? ANON : MAP_SHARED | MAP_ANONYMOUS, -1);
	fd = uffd_register(AREA, size, UFFDIO_REGISTER_MODE_MISSING);
	if (fd < 0)
		err(1, "userfaultfd");

	run_beside(copy_all, read_mapping, copy_here_and_there);
	check(AREA, size);
}

/* A new file grows only by pages that are whole. */
static void *read_file(void *arg)
{
	uint64_t words[LAST_WORD + 1];

	while (!done) {
		off_t end = lseek(fd, 0, SEEK_END) / PAGE * PAGE, at = end - (1 + below(64)) * PAGE;

		if (at >= 0 && pread(fd, words, PAGE, at) == PAGE)
			check_page(words, at);
		usleep(below(3000));
	}
	return arg;
}

static void *swap_out_data(void *arg)
{
	for (; !done; usleep(below(50000)))
		madvise(data + any_page(), PAGE, MADV_PAGEOUT);
	return arg;
}

static void write_all(void)
{
	for (size_t at = 0; at < size; ) {
		ssize_t written = pwrite(fd, data + at, MIN(size - at, 1 + below(3 * MIB)), at);

		if (written < 0 && errno != ENOMEM)
			err(1, "writing a file");
		at += MAX(written, 0);
	}
}

void write_beside_readers(void)
{
	make_data();
	fd = memfd_create("area", 0);
	run_beside(write_all, read_file, swap_out_data);
	map_at(AREA, size, MAP_SHARED, fd);
	check(AREA, size);
}

static void *evict_file(void *arg)
{
	for (; !done; usleep(below(100000))) {
		size_t at = any_page();

		madvise(AREA + at, below((size - at) / PAGE + 1) * PAGE, MADV_DONTNEED);
		posix_fadvise(fd, below(2) ? any_page() : 0, 0, POSIX_FADV_DONTNEED);
	}
	return arg;
}

static void populate_again_and_again(void)
{
	for (int round = 0; round < 4; round++) {
		for (size_t at = 0; at < size; at += 32 * PAGE)
			readahead(fd, at, 32 * PAGE);
		madvise(AREA, size, MADV_POPULATE_READ);
		advise(AREA, size, MADV_DONTNEED);
	}
}

/* The file goes, with what is cached of it, when the process ends. */
void map_beside_eviction(void)
{
	make_data();
	fd = open("/disk", O_TMPFILE | O_RDWR, 0600);
	write_all();
	if (fsync(fd))
		err(1, "fsync");

	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	map_at(AREA, size, below(2) ? MAP_SHARED : MAP_PRIVATE, fd);
	run_beside(populate_again_and_again, read_mapping, evict_file);
	check(AREA, size);
}
