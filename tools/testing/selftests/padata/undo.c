// SPDX-License-Identifier: GPL-2.0-only
/*
 * Leave the machine as the tests found it, however they end.
 *
 * No teardown runs in a case that aborts, times out or is killed. So a case writes
 * down how to undo each change before it makes it, in a journal that outlives it.
 *
 * The harness forks once for each case, and gives it a process group. Before that
 * fork, and at its exit, the program kills what is left of the last case and plays
 * its journal backwards. If the program is killed itself, a guardian in a session
 * of its own does the same.
 *
 * Linking this file is all that a program has to do.
 */
#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "kselftest.h"
#include "util.h"

/**
 * struct entry - how to undo one change
 * @undo: Returns false if that has failed. Every process has it at the same address.
 * @group: The process group of the case, or 0 outside one.
 * @path: What was changed.
 * @text: What @undo needs besides.
 */
struct entry {
	bool (*undo)(struct entry *entry);
	pid_t group;
	char path[256];
	char text[256 - sizeof(void *) - sizeof(pid_t)];
};

static_assert(sizeof(struct entry) == 512, "a fatal signal can cut a write between two pages");

static int case_journal, program_journal;
static pid_t program, program_group;
static struct pollfd program_end = { .events = POLLIN };
static bool left_changed;

static pid_t case_group(void)
{
	return getpgrp() == program_group ? 0 : getpgrp();
}

static void note_in(int journal, bool (*undo)(struct entry *), const char *path, const char *text)
{
	struct entry entry = { undo, case_group() };

	errno = ENAMETOOLONG;
	must(strlen(path) < sizeof(entry.path) && strlen(text) < sizeof(entry.text), path);
	strcpy(entry.path, path);
	strcpy(entry.text, text);
	must(write(journal, &entry, sizeof(entry)) == sizeof(entry), "writing the journal");

	/* The guardian may have read the journal already. */
	if (poll(&program_end, 1, 0) > 0)
		_exit(KSFT_FAIL);
}

static void note(bool (*undo)(struct entry *), const char *path, const char *text)
{
	note_in(getpgrp() == program_group ? program_journal : case_journal, undo, path, text);
}

static bool read_entry(int journal, long index, struct entry *entry)
{
	return pread(journal, entry, sizeof(*entry), index * sizeof(*entry)) == sizeof(*entry);
}

static bool write_back(struct entry *entry)
{
	return write_text(entry->path, entry->text, strlen(entry->text)) >= 0;
}

void undo_setting(const char *path)
{
	char text[256], *chosen;
	struct stat file;

	if ((strncmp(path, "/proc/sys/", 10) && strncmp(path, "/sys/", 5)) ||
	    strstr(path, "/" OWN_NAME))
		return;

	/* A file that takes commands cannot be read, or is empty. */
	must(!stat(path, &file), path);
	if (!(file.st_mode & 0400))
		return;
	must(read_text(path, text, sizeof(text)) >= 0, path);
	if (!text[0])
		return;

	/* Of a list such as "always [madvise] never", only the choice can be written. */
	chosen = strchr(text, '[');
	note(write_back, path, chosen ? strtok(chosen, "[]") : text);
}

static bool give_command(struct entry *entry)
{
	write_back(entry);
	return true;
}

void undo_by_command(const char *text, const char *path)
{
	note(give_command, path, text);
}

static bool has_word(const char *text, const char *word)
{
	char found[32];

	for (int len; sscanf(text, "%31s%n", found, &len) == 1; text += len)
		if (!strcmp(found, word))
			return true;
	return false;
}

void undo_controllers(const char *root, const char *controllers)
{
	char *path = cg_name(root, "cgroup.subtree_control"), known[256], enabled[256], word[32];

	must(!cg_read(root, "cgroup.controllers", known, sizeof(known)) &&
	     read_text(path, enabled, sizeof(enabled)) >= 0, path);
	for (int len; sscanf(controllers, "%31s%n", word, &len) == 1; controllers += len) {
		word[0] = '-';
		if (has_word(known, word + 1) && !has_word(enabled, word + 1))
			note(write_back, path, word);
	}
	free(path);
}

static bool try_to_remove(const char *path)
{
	struct dirent *child;
	DIR *children;

	if (!rmdir(path) || errno == ENOENT)
		return true;
	if (errno != EBUSY)
		return false;

	cg_killall(path);
	children = opendir(path);
	while (children && (child = readdir(children))) {
		char *name = cg_name(path, child->d_name);

		if (child->d_type == DT_DIR && child->d_name[0] != '.')
			try_to_remove(name);
		free(name);
	}
	if (children)
		closedir(children);
	return false;
}

static bool remove_directory(struct entry *entry)
{
	return eventually(try_to_remove(entry->path));
}

void undo_cgroup(const char *path)
{
	note(remove_directory, path, "");
}

void undo_shared_directory(const char *path)
{
	note_in(program_journal, remove_directory, path, "");
}

/* Those that are still being freed count too. It is 0 if there is no such hierarchy. */
static int nr_v1_cgroups(const char *controller)
{
	FILE *file = fopen("/proc/cgroups", "r");
	int hierarchy, nr, found = 0;
	char line[128], name[32];

	while (file && fgets(line, sizeof(line), file))
		if (sscanf(line, "%31s %d %d", name, &hierarchy, &nr) == 3 && hierarchy &&
		    !strcmp(name, controller))
			found = nr;
	if (file)
		fclose(file);
	return found;
}

/* The case's own mount has gone with it. This one is attached nowhere. */
static int mount_v1(const char *controller)
{
	int context = syscall(SYS_fsopen, "cgroup", 0), mount = -1;

	if (!syscall(SYS_fsconfig, context, FSCONFIG_SET_FLAG, controller, NULL, 0) &&
	    !syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		mount = syscall(SYS_fsmount, context, 0, 0);
	close(context);
	return mount;
}

static bool remove_v1_cgroup(struct entry *entry)
{
	bool is_new = entry->text[0], removed;
	char path[64];
	int mount;

	if (!nr_v1_cgroups(entry->path))
		return true;

	/* If it cannot be mounted, the case could not mount it either. */
	mount = mount_v1(entry->path);
	if (mount < 0)
		return !is_new;

	/* A hierarchy goes with its last mount, but only if its root is all that is left. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d/" OWN_NAME, mount);
	removed = eventually(try_to_remove(path) && (!is_new || nr_v1_cgroups(entry->path) == 1));
	close(mount);
	return removed && (!is_new || eventually(!nr_v1_cgroups(entry->path)));
}

void undo_v1_cgroup(const char *controller)
{
	note(remove_v1_cgroup, controller, nr_v1_cgroups(controller) ? "" : "new");
}

/* The harness does not wait for a case that it has killed. */
static bool group_is_gone(pid_t group)
{
	waitpid(-group, NULL, WNOHANG);
	return kill(-group, SIGKILL);
}

static bool end_case(struct entry *entry)
{
	return eventually(group_is_gone(entry->group));
}

/* A setting goes straight back to its first value. */
static bool is_repeated(int journal, long index, struct entry *entry)
{
	struct entry earlier;

	/* These texts add up, and do not replace each other. */
	if (entry->undo != write_back || strstr(entry->path, "subtree_control"))
		return false;

	while (index-- && read_entry(journal, index, &earlier))
		if (!strcmp(earlier.path, entry->path))
			return true;
	return false;
}

static void report(const char *what)
{
	ksft_print_msg("could not clean up %s\n", what);
	fflush(stdout);
	left_changed = true;
}

static void play_backwards(int journal)
{
	struct entry entry;
	long nr = 0;

	/* Nothing may go on changing the machine, or using what is to be removed. */
	for (pid_t ended = 0; journal == case_journal && read_entry(journal, nr, &entry); nr++) {
		if (entry.group != ended && !end_case(&entry))
			report("the processes of a case");
		ended = entry.group;
	}

	for (nr = lseek(journal, 0, SEEK_END) / sizeof(entry); nr--; ) {
		if (read_entry(journal, nr, &entry) && entry.undo &&
		    !is_repeated(journal, nr, &entry) && !entry.undo(&entry))
			report(entry.path);
		must(!ftruncate(journal, nr * sizeof(entry)), "shortening the journal");
	}
}

static void undo_everything(void)
{
	play_backwards(case_journal);
	play_backwards(program_journal);
}

static void before_fork(void)
{
	if (getpid() == program)
		play_backwards(case_journal);
	else if (getpid() == case_group())
		note(NULL, "", ""); /* Even a case that changes nothing must not outlive us. */
}

static void at_exit(void)
{
	if (getpid() != program)
		return;

	undo_everything();
	if (left_changed)
		_exit(KSFT_FAIL);
}

/* It keeps the program's output open, so whoever reads that to its end has waited for it. */
static void guard(void)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	prctl(PR_SET_NAME, "padata_guardian");
	write_text("/proc/self/oom_score_adj", "-1000", 5);
	setsid();

	/* It is nobody's child that a test could wait for. */
	switch (fork()) {
	case -1:
		_exit(KSFT_FAIL);
	case 0:
		while (poll(&program_end, 1, -1) <= 0)
			;
		undo_everything();
	}
	_exit(0);
}

static int new_journal(void)
{
	int fd = memfd_create("padata_journal", MFD_CLOEXEC);

	must(fd >= 0 && !fcntl(fd, F_SETFL, O_APPEND), "making a journal");
	return fd;
}

static void __attribute__((constructor)) start_guardian(void)
{
	int status;
	pid_t pid;

	case_journal = new_journal();
	program_journal = new_journal();
	program = getpid();
	program_group = getpgrp();
	program_end.fd = syscall(SYS_pidfd_open, program, 0);
	must(program_end.fd >= 0, "pidfd_open");

	pid = fork();
	if (!pid)
		guard();
	must(pid > 0 && waitpid(pid, &status, 0) == pid && !status, "starting the guardian");
	must(!pthread_atfork(before_fork, NULL, NULL) && !atexit(at_exit), "pthread_atfork");
}
