// SPDX-License-Identifier: GPL-2.0-only
/*
 * A call that fails part of the way takes no more than single faults would have,
 * and fails with their error.
 */
#include <fcntl.h>
#include <linux/mount.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "cpus.h"
#include "pinners.h"
#include "populate.h"
#include "uffd.h"

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL	102
#endif

#ifndef UFFDIO_POISON
struct uffdio_poison {
	struct uffdio_range range;
	__u64 mode;
	__s64 updated;
};

#define UFFDIO_POISON	_IOWR(UFFDIO, 8, struct uffdio_poison)
#endif

#define NOBODY		65534
#define QUOTA		MIB

FIXTURE(refusal)
{
	size_t size;
	char *mem;
};

FIXTURE_SETUP(refusal)
{
	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());

	self->size = 2 * large_size();
	self->mem = map_anon(self->size, false);
}

FIXTURE_TEARDOWN(refusal)
{
}

/* @spoil makes the fault on one page fail with @error, or returns false. */
static void expect_stop_at(struct __test_metadata *_metadata, FIXTURE_DATA(refusal) * self,
			   bool (*spoil)(char *page), int error)
{
	/* One of these ends a chunk, so that another thread is well into the next. */
	for (size_t end = self->size / 2; end < self->size / 2 + 8 * MIB; end += 2 * MIB) {
		char *mem = map_anon(self->size, false);

		if (!spoil(mem + end - PAGE))
			SKIP(return, "the kernel cannot make such a page");

		EXPECT_EQ(madvise(mem, self->size, MADV_POPULATE_WRITE) ? errno : 0, error);
		EXPECT_EQ(resident(mem, end - PAGE), end - PAGE);
		EXPECT_EQ(resident(mem + end, self->size - end), 0);
		ASSERT_EQ(munmap(mem, self->size), 0);
	}
}

static bool guard(char *page)
{
	return !madvise(page, PAGE, MADV_GUARD_INSTALL);
}

TEST_F_TIMEOUT(refusal, nothing_beyond_a_guard_page, TIMEOUT)
{
	expect_stop_at(_metadata, self, guard, EFAULT);
}

/* This marks only the entry, and costs the machine no page. */
static bool poison(char *page)
{
	struct uffdio_poison poison = { .range = { (uintptr_t)page, PAGE } };
	int fd = uffd_open(page, PAGE, UFFDIO_REGISTER_MODE_MISSING, 0, 0);
	bool done = !ioctl(fd, UFFDIO_POISON, &poison);

	/* The three parts of the mapping become one again. */
	close(fd);
	return done;
}

TEST_F_TIMEOUT(refusal, nothing_beyond_a_poisoned_page, TIMEOUT)
{
	expect_stop_at(_metadata, self, poison, EHWPOISON);
}

TEST_F_TIMEOUT(refusal, no_mapping_beyond_a_failed_pin, TIMEOUT)
{
	const struct pinner *pinners[] = { &gup_fast_pinner, &gup_locked_pinner };

	/* The second page is past the end of the file. */
	map_file(self->mem, 2 * PAGE, MAP_SHARED, new_memfd(PAGE, 0));
	for (int i = 0; i < ARRAY_SIZE(pinners); i++) {
		if (!pinners[i]->open())
			SKIP(return, "needs %s", pinners[i]->needs);

		EXPECT_EQ(pinners[i]->pin(self->mem, self->size) ? 0 : errno, EFAULT);
		EXPECT_EQ(resident(self->mem, self->size), PAGE);
	}
}

static void lose_capabilities(void)
{
	must(!setresuid(NOBODY, NOBODY, NOBODY), "setresuid");
}

/* io_uring pins first and accounts afterwards, so the end of the file comes first. */
TEST_F_TIMEOUT(refusal, io_uring_buffer_with_two_faults, TIMEOUT)
{
	struct child child;
	int status;

	map_file(self->mem, self->size, MAP_SHARED, new_memfd(PAGE, 0));
	if (child_start(&child)) {
		must(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { MIB, MIB }), "setrlimit");
		child_pause(&child);
		lose_capabilities();
		if (!io_uring_pinner.open())
			_exit(EOPNOTSUPP);
		_exit(io_uring_pinner.pin(self->mem, self->size) ? 0 : errno);
	}

	child_resume(&child);
	status = child_wait(&child);
	if (status == W_EXITCODE(EOPNOTSUPP, 0))
		SKIP(return, "needs io_uring, for every user");
	EXPECT_EQ(status, W_EXITCODE(EFAULT, 0));
}

static bool tmpfs_has_quotas(void)
{
	int fd = syscall(SYS_fsopen, "tmpfs", 0);
	bool has = !syscall(SYS_fsconfig, fd, FSCONFIG_SET_FLAG, "usrquota", NULL, 0);

	close(fd);
	return has;
}

static size_t allocated(int fd)
{
	struct stat file;

	must(!fstat(fd, &file), "fstat");
	return file.st_blocks * 512;
}

struct remap {
	char *mem;
	size_t size;
	int from;
	int to;
};

static void *remap_after_first_page(void *arg)
{
	struct remap *remap = arg;

	while (!allocated(remap->from))
		usleep(50);
	map_file(remap->mem, remap->size, MAP_SHARED, remap->to);
	return NULL;
}

/*
 * A writer that waits for mmap_lock stops a job. To go unnoticed, this one must come and
 * go between two steps. So it waits during the first, and then takes the caller's CPU.
 */
static int populate_during(struct remap *remap)
{
	struct sched_param param = { .sched_priority = 1 };
	int cpu = sched_getcpu();
	pthread_t thread;
	cpu_set_t cpus;

	must(!sched_getaffinity(0, sizeof(cpus), &cpus), "sched_getaffinity");
	map_file(remap->mem, remap->size, MAP_SHARED, remap->from);
	run_on(0, cpu_pair(cpu, cpu));
	must(!pthread_create(&thread, NULL, remap_after_first_page, remap) &&
	     !pthread_setschedparam(thread, SCHED_FIFO, &param), "starting a realtime thread");
	lose_capabilities();
	run_on(0, cpus);
	return madvise(remap->mem, remap->size, MADV_POPULATE_WRITE) ? errno : 0;
}

/* A helper has the capability to exceed a quota. */
TEST_F_TIMEOUT(refusal, quota_of_a_file_that_is_mapped_meanwhile, TIMEOUT)
{
	char options[64];

	if (!tmpfs_has_quotas())
		SKIP(return, "needs CONFIG_TMPFS_QUOTA");

	snprintf(options, sizeof(options), "huge=never,usrquota,usrquota_block_hardlimit=%lu",
		 QUOTA);
	enter_mount("tmpfs", "tmpfs", options);

	for (int i = 0; i < 8; i++) {
		struct remap remap = {
			self->mem, self->size, new_memfd(self->size, 0),
			create_file("file", self->size),
		};
		struct child child;

		ASSERT_EQ(fchown(remap.to, NOBODY, NOBODY), 0);
		if (child_start(&child)) {
			child_pause(&child);
			_exit(populate_during(&remap));
		}

		child_resume(&child);
		EXPECT_EQ(child_wait(&child), W_EXITCODE(EFAULT, 0));
		EXPECT_EQ(allocated(remap.to), QUOTA);
		close(remap.from);
		close(remap.to);
		ASSERT_EQ(unlink("file"), 0);
	}
}

TEST_HARNESS_MAIN
