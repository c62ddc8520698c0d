// SPDX-License-Identifier: GPL-2.0-only
/*
 * The subject: a process in a new cgroup that makes the calls that it is told to.
 *
 * The observer stays outside, so it is under no limit, takes none of the subject's
 * memory, and can report an OOM kill like any other result.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "diff_scene.h"
#include "pinners.h"

#define THP		"/sys/kernel/mm/transparent_hugepage/"

struct scene scene;
const char *const mount_points[NR_FILES] = { [TMPFS] = "/tmp/plain", [QUOTA_TMPFS] = "/tmp/quota" };

static const char *const cgroups[] = { GROUP, LEAF, OTHER_LEAF };

struct mailbox {
	int started;
	int finished;
	struct step step;
	struct outcome outcome;
};

static struct {
	struct mailbox boxes[NR_THREADS];
	bool readable[MAX_PAGES];
} *shared;

static int pidfd;

size_t draw(size_t low, size_t high)
{
	return low + random() % (high - low + 1);
}

const char *path_in(const char *directory, const char *name)
{
	static char path[128];

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	return path;
}

const char *subject_path(const char *name)
{
	char directory[32];

	sprintf(directory, "/proc/%d", scene.pid);
	return path_in(directory, name);
}

char *read_text(const char *path)
{
	static char text[64 * 1024];
	int fd = open(path, O_RDONLY);
	size_t len = 0;
	ssize_t got;

	while ((got = read(fd, text + len, sizeof(text) - len)) > 0)
		len += got;
	if (got || len == sizeof(text) || close(fd))
		err(1, "reading %s", path);
	text[len] = '\0';
	return text;
}

long value_of(const char *text, const char *key)
{
	size_t len = strlen(key);

	for (const char *at = text; (at = strstr(at, key)); at++)
		if ((at == text || at[-1] == '\n') && strchr(": ", at[len]))
			return atol(at + len + 1);
	errx(1, "the kernel does not report %s", key);
}

long blocks_of(enum file file)
{
	struct stat stat;

	if (fstat(scene.files[file], &stat))
		err(1, "fstat");
	return stat.st_blocks * 512 / PAGE;
}

void run_on(pid_t pid, unsigned long mask)
{
	if (sched_setaffinity(pid, sizeof(mask), (cpu_set_t *)&mask))
		err(1, "sched_setaffinity");
}

static void *serve(void *arg)
{
	struct mailbox *box = arg;
	eventfd_t count;

	while (!eventfd_read(box->started, &count)) {
		struct rusage before, after;
		long result;

		getrusage(RUSAGE_THREAD, &before);
		result = box->step.fn(&box->step);
		if (result == -1)
			result = -errno;
		getrusage(RUSAGE_THREAD, &after);

		box->outcome = (struct outcome) {
			result, after.ru_minflt - before.ru_minflt,
			after.ru_majflt - before.ru_majflt, after.ru_maxrss * 1024 / PAGE,
		};
		eventfd_write(box->finished, 1);
	}

	err(1, "waiting for a step");
}

static void be_subject(void)
{
	struct rlimit unlimited = { RLIM_INFINITY, RLIM_INFINITY };

	/* This copies the program's own pages now, so that they are not charged to the cgroup. */
	if (mlockall(MCL_CURRENT) || munlockall())
		err(1, "mlockall");

	/* The second thread keeps the observer's CPU. */
	start_thread(serve, &shared->boxes[MEDDLER]);
	run_on(0, (1UL << OBSERVER_CPU) - 1);
	if (!gup_fast_pinner.open() || setrlimit(RLIMIT_MEMLOCK, &unlimited) ||
	    setuid(scene.uid) || !io_uring_pinner.open())
		err(1, "preparing to pin");
	serve(&shared->boxes[CALLER]);
}

static int create_on_tmpfs(enum file file, const char *options)
{
	char all[64];
	int fd;

	sprintf(all, "%s,huge=%s", options, scene.huge ? "always" : "never");
	mkdir(mount_points[file], 0700);
	if (mount("tmpfs", mount_points[file], "tmpfs", 0, all))
		err(1, "mounting a tmpfs with %s", all);

	fd = open(path_in(mount_points[file], "file"), O_RDWR | O_CREAT, 0600);
	if (fchown(fd, scene.uid, -1))
		err(1, "creating a file in %s", mount_points[file]);
	return fd;
}

static long do_nothing(const struct step *step)
{
	return 0;
}

void scene_begin(size_t nr_pages, bool huge)
{
	static uid_t next_uid = 1000;

	shared = mmap(NULL, sizeof(*shared), RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		err(1, "mmap");

	/* A ring counts against its user's limit until some time after the exit. */
	scene = (struct scene) {
		.nr_pages = nr_pages, .huge = huge, .uid = next_uid++,
		.limited = draw(0, 1) ? LEAF : GROUP, .readable = shared->readable,
	};

	for (size_t i = 0; i < ARRAY_SIZE(cgroups); i++)
		if (mkdir(cgroups[i], 0700))
			err(1, "%s", cgroups[i]);
	write_file(GROUP "/cgroup.subtree_control", "+memory +cpuset");
	write_file(GROUP "/memory.swap.max", "0");

	scene.files[MEMFD] = memfd_create("differential", 0);
	scene.files[TMPFS] = create_on_tmpfs(TMPFS, "size=1G");
	scene.files[QUOTA_TMPFS] = create_on_tmpfs(QUOTA_TMPFS, "usrquota");
	for (int i = 0; i < NR_FILES; i++)
		sized(scene.files[i], nr_pages * PAGE);

	for (int i = 0; i < NR_THREADS; i++)
		shared->boxes[i] = (struct mailbox) { eventfd(0, 0), eventfd(0, 0) };

	fflush(stdout);
	scene.pid = start_child();
	if (!scene.pid)
		be_subject();
	pidfd = syscall(SYS_pidfd_open, scene.pid, 0);
	for (int i = 0; i < NR_THREADS; i++)
		step_must(i, &(struct step) { do_nothing });
	write_file(LEAF "/cgroup.procs", "%d", scene.pid);

	if (huge) {
		write_file(THP "enabled", "always");
		write_file(THP "shmem_enabled", "always");
	}
}

void scene_end(void)
{
	/* The subject's child is then the observer's, as that is a subreaper. */
	write_file(GROUP "/cgroup.kill", "1");
	while (wait(NULL) > 0)
		;

	close(pidfd);
	for (int i = 0; i < NR_THREADS; i++) {
		close(shared->boxes[i].started);
		close(shared->boxes[i].finished);
	}
	munmap(shared, sizeof(*shared));

	for (int i = 0; i < NR_FILES; i++)
		if (close(scene.files[i]) || (mount_points[i] && umount(mount_points[i])))
			err(1, "removing a file");
	for (size_t i = ARRAY_SIZE(cgroups); i--;)
		if (rmdir(cgroups[i]))
			err(1, "removing %s", cgroups[i]);

	write_file(THP "enabled", "madvise");
	write_file(THP "shmem_enabled", "never");
}

void step_start(enum thread thread, const struct step *step)
{
	shared->boxes[thread].step = *step;
	eventfd_write(shared->boxes[thread].started, 1);
}

bool step_await(enum thread thread, int ms, struct outcome *outcome)
{
	struct mailbox *box = &shared->boxes[thread];
	struct pollfd events[] = { { box->finished, POLLIN }, { pidfd, POLLIN } };
	eventfd_t count;

	if (!poll(events, ARRAY_SIZE(events), ms))
		return false;

	if (events[0].revents) {
		eventfd_read(box->finished, &count);
		*outcome = box->outcome;
		return true;
	}

	if (!scene.ended)
		reap(scene.pid, true);
	scene.ended = true;
	*outcome = (struct outcome) {};
	return true;
}

struct outcome step_run(enum thread thread, const struct step *step)
{
	struct outcome outcome;

	step_start(thread, step);
	step_await(thread, -1, &outcome);
	return outcome;
}

void step_must(enum thread thread, const struct step *step)
{
	long result = step_run(thread, step).result;

	if (result < 0 || scene.ended)
		errx(1, "setting up the subject: %s", scene.ended ? "killed" : strerror(-result));
}
