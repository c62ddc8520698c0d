// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "kselftest.h"
#include "util.h"

#define MIN_PAGES	"/sys/kernel/debug/unmap_min_pages"
#define VMSTAT		"/proc/vmstat"
#define MAX_NODES	1024
#define LONG_BITS	(8 * sizeof(long))

void must(bool ok, const char *what)
{
	if (ok)
		return;

	ksft_print_msg("%s: %s\n", what, strerror(errno));
	fflush(stdout);
	abort();
}

long read_long(const char *path)
{
	char text[32];

	must(read_text(path, text, sizeof(text)) > 0, path);
	return atol(text);
}

/* The sum of the numbers after @key, over the lines that start with that word. */
long read_key(const char *key, const char *path)
{
	FILE *file = fopen(path, "r");
	char line[256], word[128];
	long sum = 0, value;
	bool found = false;

	must(file, path);
	while (fgets(line, sizeof(line), file)) {
		if (sscanf(line, "%127s %ld", word, &value) == 2 && !strcmp(word, key)) {
			sum += value;
			found = true;
		}
	}
	fclose(file);

	errno = ENOENT;
	must(found, key);
	return sum;
}

void write_string(char *text, const char *path)
{
	undo_setting(path);
	must(write_text(path, text, strlen(text)) >= 0, path);
}

void write_long(long value, const char *path)
{
	char text[32];

	snprintf(text, sizeof(text), "%ld", value);
	write_string(text, path);
}

bool is_steady(void)
{
	return !strcmp(getenv("PADATA_TEST_STEADY") ?: "", "1");
}

static bool enter_own_cgroup(void)
{
	static char *own;

	if (!own) {
		own = cgroup_create("+memory");
		if (own)
			cgroup_enter(own);
	}
	return own;
}

/* Over the top-level cgroups of the case. Without a @key, the file has one number. */
static long sum_of_own_cgroups(const char *control, const char *key)
{
	static char root[PATH_MAX];
	char *pattern;
	glob_t files;
	long sum = 0;

	must(*root || !cg_find_unified_root(root, sizeof(root), NULL), "cgroup v2");
	must(asprintf(&pattern, "%s/" OWN_NAME ".*/%s", root, control) > 0, "asprintf");
	must(!glob(pattern, 0, NULL, &files), pattern);
	for (size_t i = 0; i < files.gl_pathc; i++)
		sum += key ? read_key(key, files.gl_pathv[i]) : read_long(files.gl_pathv[i]);

	globfree(&files);
	free(pattern);
	return sum;
}

const char *cannot_run_serially(void)
{
	if (geteuid())
		return "needs root";
	if (!is_steady() && !enter_own_cgroup())
		return "needs the cgroup v2 memory controller, or " STEADY;
	if (read_key("MemAvailable:", "/proc/meminfo") * 1024 < 10 * large_size())
		return "needs more free memory";
	return NULL;
}

const char *cannot_run(void)
{
	const char *reason = cannot_run_serially();
	cpu_set_t cpus;

	if (reason)
		return reason;
	if (access(UNMAP_THREADS, F_OK))
		return "needs CONFIG_PARALLEL_UNMAP";
	if (read_long(UNMAP_THREADS) == 1 || !read_long(MAX_HELPERS))
		return "helpers are turned off by a sysctl";
	if (!sched_getaffinity(0, sizeof(cpus), &cpus) && CPU_COUNT(&cpus) < 2)
		return "needs two CPUs";
	return NULL;
}

bool thp_available(void)
{
	char mode[64];

	return read_text("/sys/kernel/mm/transparent_hugepage/enabled", mode, sizeof(mode)) > 0 &&
	       !strstr(mode, "[never]");
}

size_t large_size(void)
{
	size_t total = read_key("MemTotal:", "/proc/meminfo") * 1024;

	/* A large machine is also a fast one. */
	if (total > 16 * 1024 * MIB)
		return 1024 * MIB * (total > 64 * 1024 * MIB ? 4 : 1);

	/* A slow one can make the tests shorter by lowering the size floor. */
	return access(MIN_PAGES, R_OK) ? 192 * MIB : 3 * read_long(MIN_PAGES) * PAGE;
}

char *map_anon(size_t size, bool huge)
{
	size_t total = size + 3 * PMD;
	char *area = mmap(NULL, total, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	char *mem = area + 2 * PMD - (uintptr_t)area % PMD;

	must(area != MAP_FAILED, "mmap");
	must(!munmap(area, mem - area), "munmap");
	must(!munmap(mem + size, area + total - (mem + size)), "munmap");
	/* Fails without THP, and then no advice is needed. */
	madvise(mem, size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	return mem;
}

/* In pieces too small for a job, which the tests would count. */
void populate(char *mem, size_t size)
{
	for (size_t at = 0; at < size; at += 2 * MIB)
		must(!madvise(mem + at, MIN(size - at, 2 * MIB), MADV_POPULATE_WRITE),
		     "MADV_POPULATE_WRITE");
}

/* Each page starts with the complement of its address. */
void mark(char *mem, size_t size)
{
	for (char *page = mem; page < mem + size; page += PAGE)
		*(uintptr_t *)page = ~(uintptr_t)page;
}

void fill(char *mem, size_t size)
{
	populate(mem, size);
	mark(mem, size);
}

bool is_filled(const char *mem, size_t size)
{
	for (const char *page = mem; page < mem + size; page += PAGE)
		if (*(const uintptr_t *)page != ~(uintptr_t)page)
			return false;
	return true;
}

bool is_zero(const char *mem, size_t size)
{
	for (const char *page = mem; page < mem + size; page += PAGE)
		if (*(const uintptr_t *)page)
			return false;
	return true;
}

void map_file(char *at, size_t size, int flags, int fd)
{
	must(mmap(at, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd, 0) == at, "mmap");
}

void enter_mount(const char *device, const char *type, const char *options)
{
	must(!unshare(CLONE_NEWNS), "unshare");
	must(!mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "making mounts private");
	must(!mount(device, "/tmp", type, 0, options), device);
	must(!chdir("/tmp"), "chdir");
}

void leave_mount(void)
{
	must(!chdir("/") && !umount("/tmp"), "umount");
}

int create_file(const char *name, size_t size)
{
	int fd = open(name, O_RDWR | O_CREAT | O_EXCL, 0600);

	must(fd >= 0 && !ftruncate(fd, size), name);
	return fd;
}

uint64_t *pagemap_of(pid_t pid, char *mem, size_t size)
{
	ssize_t len = size / PAGE * sizeof(uint64_t);
	uint64_t *entries = malloc(len);
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/pagemap", pid);
	fd = open(path, O_RDONLY);
	must(entries && pread(fd, entries, len, (uintptr_t)mem / PAGE * sizeof(uint64_t)) == len,
	     path);
	close(fd);
	return entries;
}

void *sleep_forever(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

/* Returns how many of the nodes that we may allocate from it has listed. */
int memory_nodes(int *nodes, int max)
{
	unsigned long mask[MAX_NODES / LONG_BITS] = {};
	int nr = 0;

	syscall(SYS_get_mempolicy, NULL, mask, MAX_NODES, NULL, MPOL_F_MEMS_ALLOWED);
	for (int node = 0; node < MAX_NODES && nr < max; node++)
		if (mask[node / LONG_BITS] & 1UL << node % LONG_BITS)
			nodes[nr++] = node;
	return nr;
}

/* For the pages that are faulted in from now on. */
void bind_to_node(char *mem, size_t size, int node)
{
	unsigned long mask[MAX_NODES / LONG_BITS] = {};

	mask[node / LONG_BITS] = 1UL << node % LONG_BITS;
	must(!syscall(SYS_mbind, mem, size, MPOL_BIND, mask, MAX_NODES + 1, 0), "mbind");
}

/* A job has helpers only where its memory is. So bind equal parts to up to four nodes. */
void spread_over_nodes(char *mem, size_t size)
{
	int nodes[4], nr = memory_nodes(nodes, ARRAY_SIZE(nodes));
	size_t part = size / 12;

	for (int i = 0; nr && i < 12; i++)
		bind_to_node(mem + i * part, part, nodes[i * nr / 12]);
}

long padata_stat(const char *name)
{
	char path[PATH_MAX];

	if (!is_steady())
		return sum_of_own_cgroups("cpu.stat.helpers", name);

	snprintf(path, sizeof(path), "/sys/kernel/padata/%s", name);
	return read_long(path);
}

static long left_to_caller(void)
{
	return padata_stat("serial_busy") + padata_stat("serial_cap");
}

long crowded_out(void)
{
	return is_steady() ? 0 : left_to_caller();
}

long jobs_wanting_help(void)
{
	return padata_stat("parallel") + left_to_caller();
}

long jobs_of(const char *kind)
{
	char counter[32];

	snprintf(counter, sizeof(counter), "%s_parallel", kind);
	return is_steady() ? vmstat(counter) : jobs_wanting_help();
}

long vmstat(const char *name)
{
	return read_key(name, VMSTAT);
}

void settle(void)
{
	int node;

	/* Moving no pages still drains the LRU batches of all CPUs. */
	syscall(SYS_move_pages, 0, 0, NULL, &node, NULL, 0);
	write_string("1", "/proc/sys/vm/stat_refresh");
}

/* In one reading: between two, a per-CPU list can take or return hundreds of pages. */
static long free_in_zones(void)
{
	FILE *file = fopen("/proc/zoneinfo", "r");
	long sum = 0, value;
	char line[256];

	must(file, "/proc/zoneinfo");
	while (fgets(line, sizeof(line), file))
		if (sscanf(line, " pages free %ld", &value) == 1 ||
		    sscanf(line, " count: %ld", &value) == 1)
			sum += value;
	fclose(file);
	return sum;
}

long free_pages(void)
{
	return is_steady() ? free_in_zones() : -(sum_of_own_cgroups("memory.current", NULL) / PAGE);
}

char *cgroup_create(char *controllers)
{
	char root[PATH_MAX], *cgroup;
	static int serial;

	if (cg_find_unified_root(root, sizeof(root), NULL))
		return NULL;

	undo_controllers(root, controllers);
	if (cg_write(root, "cgroup.subtree_control", controllers))
		return NULL;

	must(asprintf(&cgroup, "%s/" OWN_NAME ".%d.%d", root, getpid(), serial++) > 0, "asprintf");
	undo_cgroup(cgroup);
	must(!cg_create(cgroup), cgroup);
	return cgroup;
}

void cgroup_enter(const char *cgroup)
{
	must(!cg_enter_current(cgroup), cgroup);
}

long cgroup_key(const char *cgroup, const char *control, const char *key)
{
	long value = cg_read_key_long(cgroup, control, key);

	must(value >= 0, key);
	return value;
}

bool child_start(struct child *child)
{
	int down[2], up[2];

	must(!pipe(down) && !pipe(up), "pipe");
	fflush(stdout);
	child->pid = fork();
	must(child->pid >= 0, "fork");
	child->in = child->pid ? up[0] : down[0];
	child->out = child->pid ? down[1] : up[1];
	close(child->pid ? up[1] : down[1]);
	close(child->pid ? down[0] : up[0]);

	if (!child->pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		return true;
	}

	child_await_pause(child);
	return false;
}

void child_await_pause(struct child *child)
{
	char byte;

	errno = EPIPE;
	must(read(child->in, &byte, 1) == 1, "waiting for the other process");
}

void child_resume(struct child *child)
{
	must(write(child->out, "", 1) == 1, "waking the other process");
}

void child_pause(struct child *child)
{
	child_resume(child);
	child_await_pause(child);
}

int child_wait(struct child *child)
{
	int status;

	must(waitpid(child->pid, &status, 0) == child->pid, "waitpid");
	close(child->in);
	close(child->out);
	return status;
}
