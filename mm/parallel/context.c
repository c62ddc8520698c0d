// SPDX-License-Identifier: GPL-2.0-only
/*
 * Let a helper make page faults in another task's stead: on the same nodes, and
 * on the same account.
 */
#include <linux/cpuset.h>
#include <linux/memcontrol.h>
#include <linux/mempolicy.h>
#include <linux/mm.h>
#include <linux/psi.h>
#include <linux/sched/mm.h>

#include "internal.h"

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

/* Describe the current task, as it takes pages for @mm. Returns false if memory is short. */
bool populate_context_get(struct populate_context *ctx, struct mm_struct *mm)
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

	ctx->memcg = get_mem_cgroup_from_mm(mm);
	ctx->own_memcg = get_mem_cgroup_from_mm(NULL);
	return true;
}

void populate_context_put(struct populate_context *ctx)
{
	current->min_flt += atomic_long_read(&ctx->min_flt);
	current->maj_flt += atomic_long_read(&ctx->maj_flt);
	mem_cgroup_put(ctx->memcg);
	mem_cgroup_put(ctx->own_memcg);
	mpol_put(ctx->policy);
}

/* In a helper, while the task waits. Returns false if memory is short. */
bool populate_context_enter(struct populate_context *ctx, struct populate_saved *saved)
{
	if (!copy_policy(&saved->policy, ctx->policy))
		return false;

	swap_policy(&saved->policy);
	set_mems_allowed(ctx->mems);
	saved->memcg = set_active_memcg(ctx->own_memcg);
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

/* Would a fault of the current thread still land where the task's own would? */
bool populate_context_is_current(struct populate_context *ctx, struct mempolicy *policy)
{
	if (numa_node_id() != ctx->nid && populate_fixed_node(&ctx->mems, policy) == NUMA_NO_NODE)
		return false;

	return task_has_mems(ctx->task, &ctx->mems) && task_has_mems(current, &ctx->mems);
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

#ifdef CONFIG_MEMCG

/* What one level lacks to have room for @nr_pages. */
static long pages_over_limit(struct mem_cgroup *memcg, unsigned long nr_pages)
{
	struct page_counter *used = &memcg->memory;

	return page_counter_read(used) + nr_pages -
	       min(READ_ONCE(used->max), READ_ONCE(used->high));
}

/* An estimate of the page cache that is clean and that nobody has mapped. */
static long spare_cache(struct mem_cgroup *memcg)
{
	long cache, mapped;

	mem_cgroup_flush_stats(memcg);
	cache = memcg_page_state(memcg, NR_INACTIVE_FILE) + memcg_page_state(memcg, NR_ACTIVE_FILE);

	/* What is mapped includes shared memory, which is on other lists. */
	mapped = memcg_page_state(memcg, NR_FILE_MAPPED) - memcg_page_state(memcg, NR_SHMEM);
	return cache - max(mapped, 0L) - memcg_page_state(memcg, NR_FILE_DIRTY) -
	       memcg_page_state(memcg, NR_WRITEBACK);
}

#endif /* CONFIG_MEMCG */

/*
 * In the task itself: reclaim now what its next @nr_pages would, but only page cache,
 * and no more than is spare. Swap and the OOM killer are for its own faults to call upon.
 * Returns false if there is no use in trying again.
 */
bool populate_context_make_room(struct populate_context *ctx, unsigned long nr_pages)
{
#ifdef CONFIG_MEMCG
	for (struct mem_cgroup *memcg = ctx->memcg; memcg; memcg = parent_mem_cgroup(memcg)) {
		long wanted = pages_over_limit(memcg, nr_pages);
		unsigned long pflags, nr_reclaimed;

		if (wanted <= 0)
			continue;

		wanted = min(wanted, spare_cache(memcg));
		if (wanted <= 0)
			return false;

		psi_memstall_enter(&pflags);
		nr_reclaimed = try_to_free_mem_cgroup_pages(memcg, wanted, GFP_KERNEL, 0, NULL);
		psi_memstall_leave(&pflags);
		if (!nr_reclaimed)
			return false;
	}
#endif
	return true;
}

/* A hint: can this much be charged without reclaim, and without being throttled? */
bool memcg_has_room(struct mem_cgroup *memcg, unsigned long nr_pages)
{
#ifdef CONFIG_MEMCG
	for (; memcg; memcg = parent_mem_cgroup(memcg)) {
		if (pages_over_limit(memcg, nr_pages) > 0 ||
		    page_counter_read(&memcg->swap) > READ_ONCE(memcg->swap.high))
			return false;
	}
#endif
	return true;
}

/* A hint: can this much be taken under @policy without meeting a limit, or the OOM killer? */
bool populate_context_has_room(struct populate_context *ctx, struct mempolicy *policy,
			       unsigned long nr_pages)
{
	if (ctx->own_memcg != ctx->memcg && !memcg_has_room(ctx->own_memcg, nr_pages))
		return false;

	return memcg_has_room(ctx->memcg, nr_pages) && nodes_have_room(ctx, policy, nr_pages);
}
