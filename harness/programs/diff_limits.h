/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_DIFF_LIMITS_H
#define PROGRAMS_DIFF_LIMITS_H

#include "diff_scene.h"

#define NO_LIMIT	(-1L)

/* What a cgroup has to reclaim. No call goes over its limit by more than three quarters of it. */
#define SPARE_PAGES	1024

/**
 * struct limit - something that the calls run into
 * @name: One word.
 * @nr_walks: How many series of random calls are made near it.
 * @traits: What the calls and the memory must be like for it to apply.
 * @set: Optional. Leave room for this many more pages, or for any number if it is NO_LIMIT.
 * @prepare: Optional. Comes once, before the arena is mapped.
 * @met: Optional. Has the limit had its effect on a call that wanted @nr pages?
 * @slack_pages: Zero if a stock kernel always meets it at the same page. Otherwise, see
 *	struct slack.
 * @slack_events: See there too.
 */
struct limit {
	const char *name;
	int nr_walks;
	unsigned int traits;
	void (*set)(long room);
	void (*prepare)(void);
	bool (*met)(const struct outcome *outcome, long nr);
	long slack_pages;
	long slack_events;
};

/* The last has no name. */
extern const struct limit limits[];

void set_memory_max(long room);
void set_memory_high(long room);
void set_tmpfs_size(long room);
void set_quota(long room);
void set_commit_limit(long room);
void confine_to_node_1(void);

/* In the subject. The policy is step->arg, and the mask of its nodes is step->flags. */
long call_mbind(const struct step *step);

#endif
