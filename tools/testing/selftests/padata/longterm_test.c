// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every large long-term pin gets helpers, and faults in no more than it would alone.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "pinners.h"
#include "populate.h"

#define NOBODY		65534

FIXTURE(longterm)
{
	struct snapshot before;
	size_t size;
	char *mem;
	long pins;
};

FIXTURE_VARIANT(longterm)
{
	const struct pinner *pinner;
	/* It has a limit, and unpins in batches. */
	bool is_driver;
	bool holds_mmap_lock;
};

FIXTURE_VARIANT_ADD(longterm, gup_fast) { &gup_fast_pinner };
FIXTURE_VARIANT_ADD(longterm, gup_locked) { &gup_locked_pinner, .holds_mmap_lock = true };
FIXTURE_VARIANT_ADD(longterm, io_uring) { &io_uring_pinner, .is_driver = true };
FIXTURE_VARIANT_ADD(longterm, rdma) { &rdma_pinner, .is_driver = true };
FIXTURE_VARIANT_ADD(longterm, vdpa) { &vdpa_pinner, .is_driver = true, .holds_mmap_lock = true };

static void set_limit(size_t size)
{
	must(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit) { size, RLIM_INFINITY }), "setrlimit");
}

FIXTURE_SETUP(longterm)
{
	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());

	self->size = 2 * large_size();
	self->mem = map_anon(self->size, false);
	self->pins = pins();
	set_limit(RLIM_INFINITY);
	self->before = snapshot();
}

FIXTURE_TEARDOWN(longterm)
{
}

static bool cannot_open(struct __test_metadata *_metadata, const struct pinner *pinner)
{
	if (!pinner->open())
		SKIP(return true, "needs %s", pinner->needs);
	return false;
}

static void expect_pinned_by_helpers(struct __test_metadata *_metadata,
				     FIXTURE_DATA(longterm) * self, const struct pinner *pinner)
{
	ASSERT_TRUE(pinner->pin(self->mem + PAGE, self->size - 2 * PAGE));
	expect_helpers_share(_metadata, self->before);
	EXPECT_TRUE(pins_rose_by(self->pins, self->size / PAGE - 2));
	EXPECT_EQ(resident(self->mem, self->size), self->size - 2 * PAGE);
	EXPECT_TRUE(is_zero(self->mem, self->size));

	/* The pinned pages are the mapped ones, in their order. */
	mark(self->mem, self->size);
	if (pinner->read) {
		char *copy = map_anon(self->size, false);

		ASSERT_TRUE(pinner->read(copy));
		EXPECT_EQ(memcmp(copy, self->mem + PAGE, self->size - 2 * PAGE), 0);
	}

	ASSERT_TRUE(pinner->unpin());
	EXPECT_TRUE(pins_rose_by(self->pins, 0));
	EXPECT_TRUE(is_filled(self->mem, self->size));
}

TEST_F_TIMEOUT(longterm, anonymous, TIMEOUT)
{
	if (!cannot_open(_metadata, variant->pinner))
		expect_pinned_by_helpers(_metadata, self, variant->pinner);
}

TEST_F_TIMEOUT(longterm, memfd, TIMEOUT)
{
	map_file(self->mem, self->size, MAP_SHARED, new_memfd(self->size, 0));
	if (!cannot_open(_metadata, variant->pinner))
		expect_pinned_by_helpers(_metadata, self, variant->pinner);
}

TEST_F_TIMEOUT(longterm, stops_where_the_pin_fails, TIMEOUT)
{
	size_t good = self->size * 3 / 4;

	if (cannot_open(_metadata, variant->pinner))
		return;

	ASSERT_EQ(mprotect(self->mem + good, PAGE, PROT_READ), 0);
	ASSERT_FALSE(variant->pinner->pin(self->mem, self->size));
	EXPECT_EQ(errno, EFAULT);
	expect_some_help(_metadata, self->before);
	EXPECT_EQ(resident(self->mem, self->size), good);
	EXPECT_TRUE(pins_rose_by(self->pins, 0));
}

static atomic_bool stop;

static void *keep_writing(void *unused)
{
	while (!stop) {
		munmap(mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE);
		usleep(100);
	}
	return NULL;
}

/* Helpers that have borrowed mmap_lock go on while a writer waits for it. */
TEST_F_TIMEOUT(longterm, beside_a_writer, TIMEOUT)
{
	long changed = vmstat("populate_serial_changed");
	pthread_t thread;

	if (cannot_open(_metadata, variant->pinner))
		return;

	ASSERT_EQ(pthread_create(&thread, NULL, keep_writing, NULL), 0);
	EXPECT_TRUE(variant->pinner->pin(self->mem, self->size));
	stop = true;
	pthread_join(thread, NULL);

	EXPECT_TRUE(pins_rose_by(self->pins, self->size / PAGE));
	if (variant->holds_mmap_lock) {
		expect_some_help(_metadata, self->before);
		if (is_steady())
			EXPECT_EQ(vmstat("populate_serial_changed"), changed);
	}
	EXPECT_TRUE(variant->pinner->unpin());
}

TEST_F_TIMEOUT(longterm, memlock_limit, TIMEOUT)
{
	/* io_uring takes its limit from whoever opens it, and the devices are root's. */
	uid_t opener = variant->pinner == &io_uring_pinner ? NOBODY : 0;

	ASSERT_EQ(setresuid(opener, opener, 0), 0);
	if (cannot_open(_metadata, variant->pinner))
		return;

	set_limit(self->size / 2);
	ASSERT_EQ(setresuid(opener, NOBODY, 0), 0);
	ASSERT_EQ(variant->pinner->pin(self->mem, self->size), !variant->is_driver);
	if (variant->is_driver) {
		/* vhost has one error for every message that fails. */
		EXPECT_EQ(errno, variant->pinner == &vdpa_pinner ? EFAULT : ENOMEM);
		/* io_uring pins a buffer before it counts it. */
		EXPECT_EQ(resident(self->mem, self->size),
			  variant->pinner == &io_uring_pinner ? self->size : 0);
		EXPECT_TRUE(variant->pinner->pin(self->mem, self->size / 2 - 16 * PAGE));
	}
	EXPECT_TRUE(variant->pinner->unpin());
}

TEST_F_TIMEOUT(longterm, unpin_frees, TIMEOUT)
{
	if (cannot_open(_metadata, variant->pinner))
		return;

	/* Huge pages in the middle take another path. */
	madvise(self->mem + 4 * MIB, 2 * MIB, MADV_HUGEPAGE);
	ASSERT_TRUE(variant->pinner->pin(self->mem, self->size));
	ASSERT_EQ(munmap(self->mem, self->size), 0);

	self->before = snapshot();
	ASSERT_TRUE(variant->pinner->unpin());
	expect_freed(_metadata, self->before, self->size);
	/* Scattered pages make several jobs, each too short to judge the helpers' share. */
	EXPECT_EQ(jobs_of("unmap") > self->before.unmaps, variant->is_driver);
	EXPECT_TRUE(pins_rose_by(self->pins, 0));
}

/* Half-way, and when all is pinned. A ring is freed in the background. */
TEST_F_TIMEOUT(longterm, sigkill, TIMEOUT)
{
	for (int finish = 0; finish < 2; finish++) {
		size_t size = finish ? self->size : endless_size();
		long usec = padata_stat("helper_usec");
		struct rusage usage;
		struct child child;
		int status;

		if (child_start(&child)) {
			bool opened = variant->pinner->open();

			child_pause(&child);
			if (opened)
				variant->pinner->pin(map_anon(size, false), size);
			child_pause(&child);
		}

		child_resume(&child);
		if (finish)
			child_await_pause(&child);
		else if (!eventually(padata_stat("helper_usec") > usec))
			SKIP(return, "needs %s", variant->pinner->needs);

		kill(child.pid, SIGKILL);
		ASSERT_EQ(wait4(child.pid, &status, 0, &usage), child.pid);
		EXPECT_EQ(status, SIGKILL);
		EXPECT_LT(usage.ru_maxrss, endless_size() / 1024 * 3 / 4);
		EXPECT_TRUE(eventually(pins_rose_by(self->pins, 0)));
		EXPECT_TRUE(eventually(snapshot().free_pages >=
				       self->before.free_pages - (long)(self->size / PAGE / 2)));
	}
}

TEST_HARNESS_MAIN
