// SPDX-License-Identifier: GPL-2.0-only
/*
 * With init_on_free=1, helpers share the zeroing of huge pages.
 */
#include <sys/param.h>

#include "expect.h"

#define POOL		"/proc/sys/vm/nr_hugepages"
#define OVERCOMMIT	"/proc/sys/vm/nr_overcommit_hugepages"

static bool zeroes_on_free(void)
{
	char line[BUF_SIZE];

	must(read_text("/proc/cmdline", line, sizeof(line)) > 0, "/proc/cmdline");
	return strstr(line, "init_on_free=1");
}

FIXTURE(zeroing)
{
	size_t huge_size;
	size_t size;
	long nr;
};

FIXTURE_SETUP(zeroing)
{
	if (cannot_run())
		SKIP(return, "%s", cannot_run());
	if (!zeroes_on_free())
		SKIP(return, "needs init_on_free=1");
	if (access(POOL, F_OK) || read_long(POOL) || read_long(OVERCOMMIT))
		SKIP(return, "needs hugetlb, with no pool yet");

	self->huge_size = read_key("Hugepagesize:", "/proc/meminfo") * 1024;
	/* Zeroing is quick, and the job must outlast the start of its helpers. */
	self->size = MAX(2 * large_size(), 256 * MIB);
	self->nr = self->size / self->huge_size;
	if (self->nr < 8)
		SKIP(return, "needs smaller huge pages");
}

FIXTURE_TEARDOWN(zeroing)
{
}

/* Fresh memory is not zeroed again, so it shows what the freeing left. */
static void expect_zeroed(struct __test_metadata *_metadata, size_t size)
{
	char *mem = map_anon(size, true);

	populate(mem, size);
	EXPECT_TRUE(is_zero(mem, size));
}

static char *map_hugetlb(size_t size, int flags)
{
	char *mem = mmap(NULL, size, PROT_READ | PROT_WRITE,
			 flags | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);

	must(mem != MAP_FAILED, "mapping huge pages");
	fill(mem, size);
	return mem;
}

TEST_F_TIMEOUT(zeroing, thp, TIMEOUT)
{
	char *mem = map_anon(self->size, true);
	struct snapshot before;

	fill(mem, self->size);
	before = snapshot();
	ASSERT_EQ(munmap(mem, self->size), 0);
	expect_freed_in_parallel(_metadata, before, self->size);
	expect_zeroed(_metadata, self->size);
}

TEST_F_TIMEOUT(zeroing, shrinking_the_pool, TIMEOUT)
{
	struct snapshot before;
	char *kept;

	write_long(self->nr + 1, POOL);
	kept = map_hugetlb(self->huge_size, MAP_PRIVATE);

	/* Pages that only return to the pool are not zeroed. */
	before = snapshot();
	ASSERT_EQ(munmap(map_hugetlb(self->size, MAP_PRIVATE), self->size), 0);
	expect_serial(_metadata, before);

	before = snapshot();
	write_long(1, POOL);
	expect_freed_in_parallel(_metadata, before, self->size);
	EXPECT_EQ(read_long(POOL), 1);
	EXPECT_TRUE(is_filled(kept, self->huge_size));
	expect_zeroed(_metadata, self->size);
}

static void exit_with_surplus(struct __test_metadata *_metadata, FIXTURE_DATA(zeroing) * self,
			      int flags)
{
	struct snapshot before;
	struct child child;

	write_long(self->nr, OVERCOMMIT);
	if (child_start(&child)) {
		map_hugetlb(self->size, flags);
		child_pause(&child);
		_exit(0);
	}

	before = snapshot();
	child_resume(&child);
	ASSERT_EQ(child_wait(&child), 0);
	expect_freed(_metadata, before, self->size);

	/* Unmapping a shared page does not free it, and must not be a job too. */
	EXPECT_LE(padata_stat("caller_chunks") - before.caller_chunks +
		  padata_stat("helper_chunks") - before.helper_chunks, self->nr);

	/* Each batch of huge pages is a job. */
	expect_helped(_metadata, before, vmstat("unmap_parallel") - before.parallel ?: 1);
	EXPECT_EQ(read_long(POOL), 0);
	expect_zeroed(_metadata, self->size);
}

TEST_F_TIMEOUT(zeroing, private_surplus, TIMEOUT)
{
	exit_with_surplus(_metadata, self, MAP_PRIVATE);
}

TEST_F_TIMEOUT(zeroing, shared_surplus, TIMEOUT)
{
	exit_with_surplus(_metadata, self, MAP_SHARED);
}

TEST_HARNESS_MAIN
