// SPDX-License-Identifier: GPL-2.0-only
/*
 * Let a helper make page faults in another task's stead: on the same nodes, and
 * on the same account.
 */
#include <linux/cpuset.h>
#include <linux/memcontrol.h>
#include <linux/mempolicy.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>

#include "context.h"

#ifdef CONFIG_NUMA

/* Each user needs its own, as a cpuset rebinds its tasks' policies in place. */
static bool copy_policy(struct mempolicy **to, struct mempolicy *from)
{
	*to = mpol_dup(from);
	return !IS_ERR(*to);
}

static struct mempolicy *current_policy(void)
{
	return current->mempolicy;
}

static void swap_policy(struct mempolicy **policy)
{
	guard(task_lock)(current);
	swap(current->mempolicy, *policy);
}

bool populate_policy_allows(struct mempolicy *policy, int nid)
{
	if (!policy)
		return true;

	/* A cpuset may be rebinding it, but this is only for a hint. */
	return policy->mode != MPOL_BIND || data_race(node_isset(nid, policy->nodes));
}

/* The node that is tried first, and the order after it, if no CPU could change those. */
static int policy_node(struct mempolicy *policy)
{
	/* If a cpuset is rebinding it, the next step notices. */
	nodemask_t nodes = data_race(policy->nodes);

	/* This stands in for the default policy, and names the node of the CPU. */
	if (policy->mode == MPOL_PREFERRED && policy->flags & MPOL_F_MORON)
		return NUMA_NO_NODE;
	if (policy->home_node != NUMA_NO_NODE)
		return policy->home_node;
	if (nodes_weight(nodes) != 1)
		return NUMA_NO_NODE;

	/* A pin ignores a binding to a node that has only movable memory. */
	if (policy->mode == MPOL_PREFERRED ||
	    (policy->mode == MPOL_BIND && nodes_subset(nodes, node_states[N_HIGH_MEMORY])))
		return first_node(nodes);
	return NUMA_NO_NODE;
}

#else

static bool copy_policy(struct mempolicy **to, struct mempolicy *from)
{
	*to = NULL;
	return true;
}

static struct mempolicy *current_policy(void)
{
	return NULL;
}

static void swap_policy(struct mempolicy **policy)
{
}

bool populate_policy_allows(struct mempolicy *policy, int nid)
{
	return true;
}

static int policy_node(struct mempolicy *policy)
{
	return NUMA_NO_NODE;
}

#endif /* CONFIG_NUMA */

static bool task_has_mems(struct task_struct *task, const nodemask_t *mems)
{
#ifdef CONFIG_CPUSETS
	/* Without the lock, a torn value only looks like a change. */
	return data_race(nodes_equal(task->mems_allowed, *mems));
#else
	return true;
#endif
}

/* Describe the current task. Returns false if memory is short. */
bool populate_context_get(struct populate_context *ctx)
{
	ctx->task = current;
	ctx->nid = numa_node_id();
	ctx->pflags = current->flags & PF_MEMALLOC_PIN;
	atomic_long_set(&ctx->min_flt, 0);
	atomic_long_set(&ctx->maj_flt, 0);
	scoped_guard(task_lock, current)
		ctx->mems = cpuset_current_mems_allowed;

	if (!copy_policy(&ctx->policy, current_policy()))
		return false;

	ctx->memcg = get_mem_cgroup_from_mm(NULL);
	return true;
}

void populate_context_put(struct populate_context *ctx)
{
	current->min_flt += atomic_long_read(&ctx->min_flt);
	current->maj_flt += atomic_long_read(&ctx->maj_flt);
	mem_cgroup_put(ctx->memcg);
	mpol_put(ctx->policy);
}

/* In a helper, while the task waits. Returns false if memory is short. */
bool populate_context_enter(struct populate_context *ctx, struct populate_saved *saved)
{
	if (!copy_policy(&saved->policy, ctx->policy))
		return false;

	swap_policy(&saved->policy);
	set_mems_allowed(ctx->mems);
	saved->memcg = set_active_memcg(ctx->memcg);
	saved->pflags = memalloc_flags_save(ctx->pflags);
	saved->min_flt = current->min_flt;
	saved->maj_flt = current->maj_flt;
	return true;
}

void populate_context_leave(struct populate_context *ctx, struct populate_saved *saved)
{
	nodemask_t mems;

	atomic_long_add(current->min_flt - saved->min_flt, &ctx->min_flt);
	atomic_long_add(current->maj_flt - saved->maj_flt, &ctx->maj_flt);
	set_active_memcg(saved->memcg);
	memalloc_flags_restore(saved->pflags);

	/* Memory hotplug can change the worker's own nodes at any time. */
	for (;;) {
		mems = cpuset_mems_allowed(current);
		if (task_has_mems(current, &mems))
			break;
		set_mems_allowed(mems);
	}

	swap_policy(&saved->policy);
	mpol_put(saved->policy);
}

/* The node that the task's pages go to from whichever CPU, or NUMA_NO_NODE. */
int populate_fixed_node(const nodemask_t *mems, struct mempolicy *policy)
{
	if (nodes_weight(*mems) == 1)
		return first_node(*mems);

	return policy ? policy_node(policy) : NUMA_NO_NODE;
}

static bool task_has_memcg(struct task_struct *task, struct mem_cgroup *memcg)
{
	struct mem_cgroup *now = get_mem_cgroup_from_mm(task->mm);

	mem_cgroup_put(now);
	return now == memcg;
}

/* Would a fault of the current thread still land, and be charged, where the task's own would? */
bool populate_context_is_current(struct populate_context *ctx, struct mempolicy *policy)
{
	if (numa_node_id() != ctx->nid && populate_fixed_node(&ctx->mems, policy) == NUMA_NO_NODE)
		return false;

	return task_has_mems(ctx->task, &ctx->mems) && task_has_mems(current, &ctx->mems) &&
	       task_has_memcg(ctx->task, ctx->memcg);
}

/* What si_mem_available() would estimate for one node. */
static long node_available(int nid)
{
	pg_data_t *pgdat = NODE_DATA(nid);
	long cache = node_page_state(pgdat, NR_ACTIVE_FILE) +
		     node_page_state(pgdat, NR_INACTIVE_FILE);

	return sum_zone_node_page_state(nid, NR_FREE_PAGES) + cache / 2 - pgdat->totalreserve_pages;
}

static bool nodes_have_room(struct populate_context *ctx, struct mempolicy *policy, long nr_pages)
{
	int nid;

	for_each_node_state(nid, N_MEMORY) {
		if (node_isset(nid, ctx->mems) && populate_policy_allows(policy, nid))
			nr_pages -= max(node_available(nid), 0L);
		if (nr_pages < 0)
			break;
	}

	return nr_pages < 0;
}

/* A hint: can this much be taken for @mm without meeting a limit, or the OOM killer? */
bool populate_context_has_room(struct populate_context *ctx, struct mm_struct *mm,
			       struct mempolicy *policy, long nr_pages)
{
	/* The page tables of another process are charged to the task. */
	if (mm && mm != ctx->task->mm && memcg_room(NULL) < nr_pages)
		return false;

	return memcg_room(mm) >= nr_pages && nodes_have_room(ctx, policy, nr_pages);
}
