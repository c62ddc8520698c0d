// SPDX-License-Identifier: GPL-2.0-only
/*
 * Helpers share fallocate() of a tmpfs file, and one that fails leaves nothing behind.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "populate.h"

FIXTURE(tmpfs)
{
	struct snapshot before;
	char *cgroup;
	size_t size;
	int fd;
};

FIXTURE_SETUP(tmpfs)
{
	char options[64];

	if (cannot_populate())
		SKIP(return, "%s", cannot_populate());

	self->cgroup = cgroup_create("+memory");
	if (!self->cgroup)
		SKIP(return, "needs the cgroup v2 memory controller");

	/* Pages that are not zeroed are an eighth of the work. */
	self->size = 8 * large_size();
	snprintf(options, sizeof(options), "size=%zu,huge=never", 2 * self->size);
	enter_mount("tmpfs", "tmpfs", options);
	self->fd = create_file("file", 0);
	self->before = snapshot();
}

FIXTURE_TEARDOWN(tmpfs)
{
}

/* The file and its file system must agree. */
static void expect_allocated(struct __test_metadata *_metadata, int fd, size_t size)
{
	struct statfs fs;
	struct stat file;

	ASSERT_EQ(fstat(fd, &file), 0);
	ASSERT_EQ(fstatfs(fd, &fs), 0);
	EXPECT_EQ(file.st_blocks * 512, size);
	EXPECT_EQ((fs.f_blocks - fs.f_bfree) * fs.f_bsize, size);
}

static void start_fallocate(FIXTURE_DATA(tmpfs) * self, struct child *child, size_t size)
{
	if (child_start(child)) {
		cgroup_enter(self->cgroup);
		child_pause(child);
		_exit(fallocate(self->fd, 0, 0, size) ? errno : 0);
	}
	child_resume(child);
}

TEST_F_TIMEOUT(tmpfs, fills_only_the_holes, TIMEOUT)
{
	size_t size = 2 * self->size - 8 * MIB;
	struct child child;
	char text[5] = "";

	ASSERT_EQ(pwrite(self->fd, "kept", 4, self->size), 4);
	start_fallocate(self, &child, size);
	ASSERT_EQ(child_wait(&child), 0);
	expect_helpers_share(_metadata, self->before);
	expect_allocated(_metadata, self->fd, size);
	EXPECT_GE(cg_read_long(self->cgroup, "memory.current"), size - PAGE);

	ASSERT_EQ(pread(self->fd, text, 4, self->size), 4);
	EXPECT_STREQ(text, "kept");
}

/* The policy changes twice within a batch, and not at the ends of the mapping. */
TEST_F_TIMEOUT(tmpfs, follows_the_policy_of_each_page, TIMEOUT)
{
	size_t nr = 32, from = self->size / 2;
	char *mem = map_anon(self->size, false);
	int nodes[2];

	if (memory_nodes(nodes, 2) < 2)
		SKIP(return, "needs two nodes with memory");

	map_file(mem, self->size, MAP_SHARED, self->fd);
	bind_to_node(mem, self->size, nodes[1]);
	bind_to_node(mem + from + 9 * PAGE, 11 * PAGE, nodes[0]);
	ASSERT_EQ(fallocate(self->fd, 0, 0, self->size), 0);
	expect_helpers_share(_metadata, self->before);

	for (size_t i = 0; i < nr; i++)
		EXPECT_EQ(node_of(mem + from + i * PAGE), nodes[i < 9 || i >= 20]);
}

TEST_F_TIMEOUT(tmpfs, no_space_keeps_what_was_reserved_before, TIMEOUT)
{
	size_t kept = self->size / 2;

	ASSERT_EQ(fallocate(self->fd, 0, 2 * self->size, kept), 0);
	self->before = snapshot();
	EXPECT_EQ(fallocate(self->fd, 0, 0, 2 * self->size), -1);
	EXPECT_EQ(errno, ENOSPC);
	expect_some_help(_metadata, self->before);
	expect_allocated(_metadata, self->fd, kept);
}

TEST_F_TIMEOUT(tmpfs, memory_limit, TIMEOUT)
{
	struct child child;
	int status;

	ASSERT_EQ(cg_write_numeric(self->cgroup, "memory.max", self->size), 0);
	start_fallocate(self, &child, 2 * self->size);

	/* With swap it gives up, and without it is killed. */
	status = child_wait(&child);
	EXPECT_TRUE(status == SIGKILL || status == W_EXITCODE(ENOMEM, 0));
	expect_some_help(_metadata, self->before);
	expect_allocated(_metadata, self->fd, 0);
}

TEST_F_TIMEOUT(tmpfs, sigkill, TIMEOUT)
{
	long usec = padata_stat("helper_usec");
	struct child child;

	start_fallocate(self, &child, 2 * self->size);
	while (padata_stat("helper_usec") == usec && !waitpid(child.pid, NULL, WNOHANG))
		usleep(1000);
	kill(child.pid, SIGKILL);
	EXPECT_EQ(child_wait(&child), SIGKILL);
	expect_allocated(_metadata, self->fd, 0);
}

TEST_HARNESS_MAIN
