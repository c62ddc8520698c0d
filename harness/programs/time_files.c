// SPDX-License-Identifier: GPL-2.0-only
/*
 * The operations on pages that have contents: copying them in, mapping and evicting them.
 */
#include <fcntl.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "memory.h"
#include "operations.h"
#include "uffd.h"
#include "window.h"

/* What CRIU copies at once, and about what Firecracker's handler does. */
#define LARGE_CALL	(4 * MIB)
#define SMALL_CALL	(3 * PAGE)

/* What one read fault maps. */
#define FAULT_AROUND	(16 * PAGE)

static char *new_data(size_t len)
{
	char *data = mmap(NULL, len, RW, ANON | MAP_NORESERVE, -1, 0);

	if (data == MAP_FAILED)
		err(1, "mmap");
	madvise(data, len, MADV_NOHUGEPAGE);
	advise(data, len, MADV_POPULATE_WRITE);
	return data;
}

static void time_copies(size_t each)
{
	char *data = new_data(each = MIN(each, size));
	int uffd;

	map();
	uffd = uffd_register(mem, size, UFFDIO_REGISTER_MODE_MISSING);
	if (uffd < 0)
		err(1, "userfaultfd");

	start();
	for (size_t at = 0; at < size; at += each)
		if (uffd_copy(uffd, mem + at, data, MIN(each, size - at), 0) <= 0)
			err(1, "UFFDIO_COPY");
	stop();

	close(uffd);
	unmap();
	munmap(data, each);
}

static void do_uffd_copy(void)
{
	time_copies(LARGE_CALL);
}

static void do_uffd_copy_small(void)
{
	time_copies(SMALL_CALL);
}

static void do_uffd_copy_whole(void)
{
	time_copies(size);
}

/* The file is a memfd or, for any other kind of memory, in the current directory. */
static void time_file_writes(size_t each, int passes)
{
	int fd = memory_is("memfd") ? memfd_create("teardown", 0) :
				      open(".", O_TMPFILE | O_RDWR, 0600);
	char *data = new_data(each = MIN(each, size));

	while (passes--) {
		if (!passes)
			start();
		for (size_t at = 0; at < size; at += each)
			if (pwrite(fd, data, MIN(each, size - at), at) <= 0)
				err(1, "writing a file");

		/* After a quicker first pass, more of RCU's work would fall into the second. */
		if (passes)
			usleep(100000);
	}
	stop();

	close(fd);
	munmap(data, each);
}

static void do_write_file(void)
{
	time_file_writes(LARGE_CALL, 1);
}

static void do_write_file_small(void)
{
	time_file_writes(SMALL_CALL, 1);
}

static void do_overwrite_file(void)
{
	time_file_writes(LARGE_CALL, 2);
}

static void map_resident(void)
{
	map();
	populate();
	advise(mem, size, MADV_DONTNEED);
}

/* A process in User-Mode Linux must not touch the pages itself. This makes the same faults. */
static void read_by_writev(const int ends[2])
{
	struct iovec bytes[UIO_MAXIOV];
	char sink[UIO_MAXIOV];

	for (size_t at = 0; at < size; ) {
		int count = 0;

		for (; count < UIO_MAXIOV && at < size; at += FAULT_AROUND)
			bytes[count++] = (struct iovec) { mem + at, 1 };
		if (writev(ends[1], bytes, count) != count || read(ends[0], sink, count) != count)
			err(1, "reading pages");
	}
}

static void do_read(void)
{
	bool by_kernel = getenv("BY_READV");
	int ends[2];

	if (pipe(ends))
		err(1, "pipe");

	map_resident();
	start();
	if (by_kernel)
		read_by_writev(ends);
	for (size_t at = 0; at < size && !by_kernel; at += PAGE)
		__atomic_load_n(mem + at, __ATOMIC_RELAXED);
	stop();

	unmap();
	close(ends[0]);
	close(ends[1]);
}

static void do_populate_resident(void)
{
	map_resident();
	start();
	advise(mem, size, MADV_POPULATE_READ);
	stop();
	unmap();
}

static void time_eviction(bool of_all_files)
{
	int fd;

	map();
	populate();
	unmap();
	fd = open(FILE_NAME, O_RDONLY);

	start();
	if (of_all_files)
		write_file("/proc/sys/vm/drop_caches", "1");
	else if (posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED))
		errx(1, "this kind of memory has no file to evict");
	stop();
	close(fd);
}

static void do_fadvise(void)
{
	time_eviction(false);
}

static void do_drop_caches(void)
{
	time_eviction(true);
}

const struct operation file_operations[] = {
	{ "uffd-copy", do_uffd_copy },
	{ "uffd-copy-small", do_uffd_copy_small },
	{ "uffd-copy-whole", do_uffd_copy_whole },
	{ "write-file", do_write_file },
	{ "write-file-small", do_write_file_small },
	{ "overwrite-file", do_overwrite_file },
	{ "read", do_read },
	{ "populate-resident", do_populate_resident },
	{ "fadvise", do_fadvise },
	{ "drop-caches", do_drop_caches },
	{}
};
