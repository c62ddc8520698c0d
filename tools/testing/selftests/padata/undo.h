/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PADATA_SELFTEST_UNDO_H
#define PADATA_SELFTEST_UNDO_H

/* In the name of every directory that the tests make. What is in one goes with it. */
#define OWN_NAME	"padata_test"

/*
 * Call these before the change that they undo. That happens once the case is over,
 * however it ends, and the latest change is undone first.
 */

/* Put back the present value, if @path is a setting. write_string() calls this. */
void undo_setting(const char *path);

/* For a file that takes commands. It is no error if there is nothing left to do. */
void undo_by_command(const char *text, const char *path);

/* Take these controllers, such as "+cpu +memory", back out of the root if they are not in it. */
void undo_controllers(const char *root, const char *controllers);

/* Remove a cgroup with its processes and its children. */
void undo_cgroup(const char *path);

/* Remove the top-level cgroup OWN_NAME of a v1 hierarchy, and the hierarchy if it is new. */
void undo_v1_cgroup(const char *controller);

/* Remove a directory that the cases share, once the whole program is over. */
void undo_shared_directory(const char *path);

#endif /* PADATA_SELFTEST_UNDO_H */
