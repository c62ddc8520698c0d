// SPDX-License-Identifier: GPL-2.0-only
/*
 * Helpers share the growing of a hugetlb pool, and the zeroing of pages taken from it.
 */
#include <fcntl.h>
#include <linux/memfd.h>
#include <linux/mman.h>
#include <signal.h>
#include <sys/stat.h>

#include "pinners.h"
#include "populate.h"

#define POOL		"/sys/kernel/mm/hugepages/hugepages-2048kB/"
#define GIGANTIC_POOL	"/sys/kernel/mm/hugepages/hugepages-1048576kB/"
#define HUGE		(2 * MIB)
#define GIGANTIC	(1024 * MIB)

/* More than one batch, and not a multiple of it. */
#define NR_HUGE		75

static char *map_fd(int fd, size_t size)
{
	char *mem = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	must(mem != MAP_FAILED, "mapping huge pages");
	return mem;
}

/* Pages return to the pool as they are. */
static void dirty_the_pool(size_t size, unsigned int flags)
{
	int fd = new_memfd(size, MFD_HUGETLB | flags);
	char *mem = map_fd(fd, size);

	mark(mem, size);
	must(!munmap(mem, size) && !close(fd), "munmap");
}

FIXTURE(filled_pool)
{
	size_t size;
	int fd;
};

FIXTURE_SETUP(filled_pool)
{
	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());
	if (access(POOL, F_OK) || read_long(POOL "nr_hugepages") ||
	    read_long(POOL "nr_overcommit_hugepages"))
		SKIP(return, "needs 2 MiB hugetlb pages, with no pool yet");

	write_long(NR_HUGE, POOL "nr_hugepages");
	self->size = NR_HUGE * HUGE;
	dirty_the_pool(self->size, MFD_HUGE_2MB);
	self->fd = new_memfd(self->size, MFD_HUGETLB | MFD_HUGE_2MB);
}

FIXTURE_TEARDOWN_PARENT(filled_pool)
{
	EXPECT_TRUE(eventually(read_long(POOL "free_hugepages") == NR_HUGE));
	EXPECT_EQ(read_long(POOL "resv_hugepages"), 0);
}

static bool memcg_counts_hugetlb(void)
{
	char mounts[8192];

	return read_text("/proc/mounts", mounts, sizeof(mounts)) > 0 &&
	       strstr(mounts, "memory_hugetlb_accounting");
}

TEST_F_TIMEOUT(filled_pool, zeroes_only_what_is_new, TIMEOUT)
{
	char *mem = map_fd(self->fd, self->size), *kept = mem + 20 * HUGE;
	struct snapshot before;

	mark(kept, HUGE);
	before = snapshot();
	ASSERT_EQ(fallocate(self->fd, 0, 0, self->size), 0);
	expect_helpers_share(_metadata, before);

	EXPECT_EQ(read_long(POOL "free_hugepages"), 0);
	EXPECT_EQ(read_long(POOL "resv_hugepages"), 0);
	EXPECT_TRUE(is_zero(mem, kept - mem));
	EXPECT_TRUE(is_filled(kept, HUGE));
	EXPECT_TRUE(is_zero(kept + HUGE, mem + self->size - kept - HUGE));
}

TEST_F_TIMEOUT(filled_pool, pool_runs_out, TIMEOUT)
{
	struct snapshot before = snapshot();
	struct stat file;

	EXPECT_EQ(fallocate(self->fd, 0, 0, 2 * self->size), -1);
	EXPECT_EQ(errno, ENOSPC);
	expect_helpers_share(_metadata, before);

	ASSERT_EQ(fstat(self->fd, &file), 0);
	EXPECT_EQ(file.st_size, self->size);
	EXPECT_EQ(file.st_blocks * 512, self->size);
	EXPECT_TRUE(is_zero(map_fd(self->fd, self->size), self->size));
}

TEST_F_TIMEOUT(filled_pool, surplus_pages_are_serial, TIMEOUT)
{
	int fd = new_memfd(self->size, MFD_HUGETLB | MFD_HUGE_2MB);
	struct snapshot before = snapshot();

	/* The pool stays free, but all of it is reserved. */
	map_fd(self->fd, self->size);
	write_long(NR_HUGE, POOL "nr_overcommit_hugepages");
	ASSERT_EQ(fallocate(fd, 0, 0, self->size), 0);
	EXPECT_EQ(padata_stat("helper_chunks"), before.helper_chunks);
	EXPECT_EQ(read_long(POOL "surplus_hugepages"), NR_HUGE);
}

/* With no page to spare, a fault that missed a page in flight would get SIGBUS. */
TEST_F_TIMEOUT(filled_pool, races_with_faults, TIMEOUT)
{
	char *mem = map_fd(self->fd, self->size);
	struct child child;

	if (child_start(&child)) {
		child_pause(&child);
		mark(mem, self->size);
		_exit(0);
	}

	child_resume(&child);
	EXPECT_EQ(fallocate(self->fd, 0, 0, self->size), 0);
	EXPECT_EQ(child_wait(&child), 0);
	EXPECT_TRUE(is_filled(mem, self->size));
}

static char *map_huge(size_t size, int flags)
{
	char *mem = mmap(NULL, size, PROT_READ | PROT_WRITE,
			 flags | MAP_ANONYMOUS | MAP_HUGETLB | MAP_HUGE_2MB, -1, 0);

	must(mem != MAP_FAILED, "mapping huge pages");
	return mem;
}

/* Pages are in use from the start of the mapping, and each is charged to the cgroup. */
static void expect_charged(struct __test_metadata *_metadata, size_t size, int flags, size_t limit,
			   bool (*take)(void *mem, size_t size))
{
	char *cgroup = cgroup_create("+hugetlb +memory");
	struct snapshot before = snapshot();
	struct child child;

	if (!cgroup)
		SKIP(return, "needs the cgroup v2 hugetlb and memory controllers");

	ASSERT_EQ(cg_write_numeric(cgroup, "hugetlb.2MB.max", limit), 0);
	if (child_start(&child)) {
		bool taken;
		char *mem;

		cgroup_enter(cgroup);
		mem = map_huge(size, flags);
		taken = !take || take(mem, size);
		must(limit < size ? !taken && errno == EFAULT : taken, "taking huge pages");
		child_pause(&child);
		_exit(resident(mem, limit) != limit || !is_zero(mem, limit));
	}

	expect_helpers_share(_metadata, before);
	EXPECT_EQ(cg_read_long(cgroup, "hugetlb.2MB.current"), limit);
	if (memcg_counts_hugetlb())
		EXPECT_GE(cg_read_long(cgroup, "memory.current"), limit);
	EXPECT_EQ(cg_read_long(cgroup, "hugetlb.2MB.rsvd.current"),
		  flags & MAP_NORESERVE ? limit : size);
	EXPECT_EQ(read_long(POOL "free_hugepages"), (size - limit) / HUGE);
	EXPECT_EQ(read_long(POOL "resv_hugepages"), (size - limit) / HUGE);

	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
}

static bool populate_write(void *mem, size_t size)
{
	return !madvise(mem, size, MADV_POPULATE_WRITE);
}

TEST_F_TIMEOUT(filled_pool, map_populate, TIMEOUT)
{
	expect_charged(_metadata, self->size, MAP_SHARED | MAP_POPULATE, self->size, NULL);
}

TEST_F_TIMEOUT(filled_pool, populate_without_a_reservation, TIMEOUT)
{
	expect_charged(_metadata, self->size, MAP_PRIVATE | MAP_NORESERVE, self->size,
		       populate_write);
}

TEST_F_TIMEOUT(filled_pool, populate_up_to_the_limit, TIMEOUT)
{
	expect_charged(_metadata, self->size, MAP_PRIVATE, 50 * HUGE, populate_write);
}

TEST_F_TIMEOUT(filled_pool, pin, TIMEOUT)
{
	if (!gup_locked_pinner.open())
		SKIP(return, "needs %s", gup_locked_pinner.needs);

	expect_charged(_metadata, self->size, MAP_PRIVATE, self->size, gup_locked_pinner.pin);
}

TEST_F_TIMEOUT(filled_pool, populate_races_with_faults, TIMEOUT)
{
	char *mem = map_fd(self->fd, self->size);
	struct child child;

	if (child_start(&child)) {
		child_pause(&child);
		for (size_t at = self->size; at; at -= HUGE)
			mark(mem + at - HUGE, HUGE);
		_exit(0);
	}

	child_resume(&child);
	EXPECT_TRUE(populate_write(mem, self->size));
	EXPECT_EQ(child_wait(&child), 0);
	EXPECT_TRUE(is_filled(mem, self->size));
}

static void interrupt(int signal)
{
}

static long pages_in_file(int fd)
{
	struct stat file;

	must(!fstat(fd, &file), "fstat");
	return file.st_blocks * 512 / HUGE;
}

/* A page that is taken and not yet in the file stands for a fault mutex that is held. */
TEST_F_TIMEOUT(filled_pool, throttled_holds_one_page_and_takes_signals, TIMEOUT)
{
	struct child child;
	char *cgroup;
	long taken;

	if (!memcg_counts_hugetlb())
		SKIP(return, "needs cgroup v2 with memory_hugetlb_accounting");

	cgroup = cgroup_create("+memory");
	ASSERT_NE(cgroup, NULL);
	ASSERT_EQ(cg_write_numeric(cgroup, "memory.high", 4 * HUGE), 0);
	if (child_start(&child)) {
		cgroup_enter(cgroup);
		sigaction(SIGUSR1, &(struct sigaction) { .sa_handler = interrupt }, NULL);
		child_pause(&child);
		_exit(fallocate(self->fd, 0, 0, self->size) ? errno : 0);
	}

	child_resume(&child);
	ASSERT_TRUE(eventually(NR_HUGE - read_long(POOL "free_hugepages") >= 7));
	taken = NR_HUGE - read_long(POOL "free_hugepages");
	EXPECT_GE(pages_in_file(self->fd), taken - 1);

	kill(child.pid, SIGUSR1);
	EXPECT_EQ(child_wait(&child), W_EXITCODE(EINTR, 0));
	EXPECT_LE(pages_in_file(self->fd), taken + 2);
}

TEST(gigantic)
{
	struct snapshot before;
	char *mem;

	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());
	if (access(GIGANTIC_POOL, F_OK) || read_long(GIGANTIC_POOL "free_hugepages") != 1)
		SKIP(return, "needs exactly one free 1 GiB page");

	dirty_the_pool(GIGANTIC, MFD_HUGE_1GB);
	mem = map_fd(new_memfd(GIGANTIC, MFD_HUGETLB | MFD_HUGE_1GB), GIGANTIC);

	before = snapshot();
	mem[GIGANTIC / 2 + 100] = 1;
	expect_helpers_share(_metadata, before);
	EXPECT_TRUE(is_zero(mem, GIGANTIC));
}

FIXTURE(pool)
{
	long nr;
	int nodes[2];
};

/* Without init_on_alloc, a page that joins the pool counts as this many times less work. */
#define UNZEROED	32
#define MIN_PAGES	"/sys/kernel/debug/populate_min_pages"

/* Three times the size floor even then, and an odd number. */
static long pages_for_a_job(void)
{
	size_t floor = access(MIN_PAGES, R_OK) ? 16 * MIB : read_long(MIN_PAGES) * PAGE;

	return 3 * floor * UNZEROED / HUGE | 1;
}

FIXTURE_SETUP(pool)
{
	int nodes[3];

	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());
	if (access(POOL, F_OK) || read_long(POOL "nr_hugepages"))
		SKIP(return, "needs 2 MiB hugetlb pages, with no pool yet");
	if (memory_nodes(nodes, 3) != 2)
		SKIP(return, "needs exactly two nodes with memory");

	self->nr = pages_for_a_job();
	if (self->nr * HUGE > endless_size())
		SKIP(return, "needs more memory");

	memcpy(self->nodes, nodes, sizeof(self->nodes));
}

FIXTURE_TEARDOWN(pool)
{
}

static const char *node_pool(int node)
{
	static char path[128];

	snprintf(path, sizeof(path),
		 "/sys/devices/system/node/node%d/hugepages/hugepages-2048kB/nr_hugepages", node);
	return path;
}

TEST_F_TIMEOUT(pool, grows_evenly_and_loses_nothing, TIMEOUT)
{
	struct snapshot before = snapshot();

	write_long(self->nr, POOL "nr_hugepages");
	expect_helpers_share(_metadata, before);
	EXPECT_EQ(read_long(POOL "free_hugepages"), self->nr);
	EXPECT_EQ(labs(read_long(node_pool(self->nodes[0])) -
		       read_long(node_pool(self->nodes[1]))), 1);

	write_long(0, POOL "nr_hugepages");
	EXPECT_GE(snapshot().free_pages, before.free_pages - SLACK_PAGES(0));
}

TEST_F_TIMEOUT(pool, grows_on_one_node, TIMEOUT)
{
	struct snapshot before = snapshot();

	write_long(self->nr, node_pool(self->nodes[1]));
	expect_helpers_share(_metadata, before);
	EXPECT_EQ(read_long(node_pool(self->nodes[0])), 0);
	EXPECT_EQ(read_long(node_pool(self->nodes[1])), self->nr);
}

TEST_F_TIMEOUT(pool, keeps_to_the_cpuset, TIMEOUT)
{
	char *cgroup = cgroup_create("+cpuset");
	struct snapshot before = snapshot();
	struct child child;

	if (!cgroup)
		SKIP(return, "needs cgroup v2 with cpusets");

	ASSERT_EQ(cg_write_numeric(cgroup, "cpuset.mems", self->nodes[1]), 0);
	if (child_start(&child)) {
		cgroup_enter(cgroup);
		child_pause(&child);
		write_long(self->nr, POOL "nr_hugepages");
		_exit(0);
	}

	child_resume(&child);
	EXPECT_EQ(child_wait(&child), 0);
	expect_some_help(_metadata, before);
	EXPECT_EQ(read_long(node_pool(self->nodes[0])), 0);
	EXPECT_EQ(read_long(node_pool(self->nodes[1])), self->nr);
}

/* It asks for more than there is, and what it has by then stays in the pool. */
TEST_F_TIMEOUT(pool, stops_at_a_signal, TIMEOUT)
{
	long allocated = vmstat("htlb_buddy_alloc_success");
	struct child child;

	if (child_start(&child)) {
		child_pause(&child);
		write_long(1L << 40, POOL "nr_hugepages");
		_exit(0);
	}

	child_resume(&child);
	ASSERT_TRUE(eventually(vmstat("htlb_buddy_alloc_success") > allocated + 8));
	kill(child.pid, SIGKILL);
	EXPECT_EQ(child_wait(&child), SIGKILL);
	EXPECT_EQ(read_long(POOL "free_hugepages"), vmstat("htlb_buddy_alloc_success") - allocated);
	EXPECT_LT(read_long(POOL "free_hugepages") * HUGE, endless_size());
}

TEST_HARNESS_MAIN
