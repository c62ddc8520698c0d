/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_POPULATE_CONTEXT_H
#define __MM_POPULATE_CONTEXT_H

#include <linux/mm_types.h>
#include <linux/nodemask.h>

/**
 * struct populate_context - what a page fault takes from the task that makes it
 * @task: The task.
 * @policy: A copy of its memory policy, or NULL.
 * @mems: The nodes that its cpuset allows.
 * @nid: The node that it runs on.
 * @memcg: What its page tables are charged to.
 * @min_flt: The minor faults that helpers have made for it.
 * @maj_flt: The major ones.
 */
struct populate_context {
	struct task_struct *task;
	struct mempolicy *policy;
	nodemask_t mems;
	int nid;
	struct mem_cgroup *memcg;
	atomic_long_t min_flt;
	atomic_long_t maj_flt;
};

/* What a helper had before it entered a context. */
struct populate_saved {
	struct mempolicy *policy;
	struct mem_cgroup *memcg;
	unsigned long min_flt;
	unsigned long maj_flt;
};

bool populate_context_get(struct populate_context *ctx);
void populate_context_put(struct populate_context *ctx);
bool populate_context_enter(struct populate_context *ctx, struct populate_saved *saved);
void populate_context_leave(struct populate_context *ctx, struct populate_saved *saved);
bool populate_context_is_current(struct populate_context *ctx);
bool populate_context_has_room(struct populate_context *ctx, struct vm_area_struct *vma,
			       unsigned long addr, unsigned long nr_pages);

#endif /* __MM_POPULATE_CONTEXT_H */
