/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a page fault takes from the task that makes it.
 */
#ifndef __MM_PARALLEL_POPULATE_CONTEXT_H
#define __MM_PARALLEL_POPULATE_CONTEXT_H

#include <linux/mempolicy.h>

#include "../../headroom.h"
#include "../../internal.h"

/**
 * struct populate_context - what a page fault takes from the task that makes it
 * @task: The task.
 * @policy: A copy of its memory policy, or NULL.
 * @mems: The nodes that its cpuset allows.
 * @nid: The node that it runs on.
 * @pflags: Its scope of memalloc_pin_save(), if it is in one.
 * @memcg: What it is charged to. Only the pages that it pins for another process are not.
 * @min_flt: The minor faults that helpers have made for it.
 * @maj_flt: The major ones.
 */
struct populate_context {
	struct task_struct *task;
	struct mempolicy *policy;
	nodemask_t mems;
	int nid;
	unsigned int pflags;
	struct mem_cgroup *memcg;
	atomic_long_t min_flt;
	atomic_long_t maj_flt;
};

/* What a helper had before it entered a context. */
struct populate_saved {
	struct mempolicy *policy;
	struct mem_cgroup *memcg;
	unsigned int pflags;
	unsigned long min_flt;
	unsigned long maj_flt;
};

bool populate_context_get(struct populate_context *ctx);
void populate_context_put(struct populate_context *ctx);
bool populate_context_enter(struct populate_context *ctx, struct populate_saved *saved);
void populate_context_leave(struct populate_context *ctx, struct populate_saved *saved);
bool populate_policy_allows(struct mempolicy *policy, int nid);
int populate_fixed_node(const nodemask_t *mems, struct mempolicy *policy);
bool populate_context_is_current(struct populate_context *ctx, struct mempolicy *policy);
bool populate_context_has_room(struct populate_context *ctx, struct mm_struct *mm,
			       struct mempolicy *policy, long nr_pages);

#endif /* __MM_PARALLEL_POPULATE_CONTEXT_H */
