// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each cgroup's part in the jobs: its counters, and its share of the helpers.
 *
 * The root's share is kernel.padata_max_helpers. A cgroup divides its share evenly
 * among its users, so one that is alone may have it all, and making more children
 * gains it nothing. When a share shrinks, helpers leave after their chunk.
 *
 * A job stays with the cgroup in which it started.
 */
#include <linux/cgroup.h>
#include <linux/sched/helper.h>
#include <linux/seq_file.h>

#include "internal.h"

/* Guards ->nr_jobs, and changes to ->nr_users. */
static DEFINE_SPINLOCK(users_lock);

void padata_mt_cgroup_get(struct padata_mt_run *run)
{
	guard(rcu)();

	/* This fails only if the owner has just moved. */
	do {
		run->cgroup = sched_helper_cgroup(run->owner, run->job->whole_process);
	} while (!cgroup_tryget(run->cgroup));
}

void padata_mt_cgroup_put(struct padata_mt_run *run)
{
	cgroup_put(run->cgroup);
}

/* The root's counters are the system's. */
static void count_in(struct cgroup *cgrp, enum padata_mt_stat stat, long n)
{
	for (int level = 1; level <= cgrp->level; level++)
		atomic_long_add(n, &cgrp->ancestors[level]->padata.stats[stat]);
}

void padata_mt_cgroup_count(struct padata_mt_run *run, enum padata_mt_stat stat, long n)
{
	if (stat == PADATA_MT_HELPERS)
		atomic_add(n, &run->cgroup->padata.own_helpers);

	count_in(run->cgroup, stat, n);
}

void padata_mt_cgroup_count_current(enum padata_mt_stat stat)
{
	guard(rcu)();
	count_in(sched_helper_cgroup(current, false), stat, 1);
}

/* The job wants helpers from now on if @n is 1, and no longer if it is -1. */
void padata_mt_cgroup_add_user(struct padata_mt_run *run, int n)
{
	struct padata_mt_cgroup *own = &run->cgroup->padata;

	guard(spinlock)(&users_lock);

	own->nr_jobs += n;
	if (own->nr_jobs && own->nr_jobs != n)
		return;

	for (struct cgroup *cgrp = run->cgroup; cgrp; cgrp = cgroup_parent(cgrp)) {
		unsigned int before = cgrp->padata.nr_users;

		WRITE_ONCE(cgrp->padata.nr_users, before + n);
		if (before && before + n)
			break;
	}
}

/* The job itself is one of the users. */
static unsigned int divide(unsigned int share, struct cgroup *cgrp)
{
	return max(share / READ_ONCE(cgrp->padata.nr_users), 1U);
}

/* Has the job's cgroup, or an ancestor, too many helpers, with @more? */
bool padata_mt_over_share(struct padata_mt_run *run, unsigned int more)
{
	unsigned int share = READ_ONCE(padata_mt_max_helpers);
	struct cgroup *cgrp = run->cgroup;

	for (int level = 1; level <= cgrp->level; level++) {
		atomic_long_t *stats = cgrp->ancestors[level]->padata.stats;

		share = divide(share, cgrp->ancestors[level - 1]);
		if (atomic_long_read(&stats[PADATA_MT_HELPERS]) + more > share)
			return true;
	}

	return atomic_read(&cgrp->padata.own_helpers) + more > divide(share, cgrp);
}

void padata_mt_cgroup_name(struct padata_mt_run *run, char *buf, size_t size)
{
	cgroup_path(run->cgroup, buf, size);
}

int padata_mt_cgroup_show(struct seq_file *seq, void *v)
{
	struct cgroup *cgrp = seq_css(seq)->cgroup;

	for (int stat = 0; stat < NR_PADATA_MT_STATS; stat++)
		seq_printf(seq, "%s %lu\n", padata_mt_stat_name(stat),
			   atomic_long_read(&cgrp->padata.stats[stat]));
	return 0;
}
