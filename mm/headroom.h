/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How far the limits on taking memory are.
 *
 * What happens at a limit is made for one page at a time: how much is reclaimed,
 * how long a task is throttled, which events are counted, and who is killed. So
 * code that takes many pages at once steps aside well before it gets there.
 *
 * A room is the pages that are left below a limit. It is only a hint, and is
 * negative beyond the limit.
 */
#ifndef __MM_HEADROOM_H
#define __MM_HEADROOM_H

#include <linux/memcontrol.h>
#include <linux/mman.h>
#include <linux/quotaops.h>
#include <linux/shmem_fs.h>
#include <linux/sizes.h>

/* The most that is taken between two looks at the limits. It lies in one page table. */
#define POPULATE_STEP_SIZE	SZ_2M
#define POPULATE_STEP_PAGES	(POPULATE_STEP_SIZE >> PAGE_SHIFT)

/* For each CPU: its cache of memcg charges, and as much again for page tables. */
#define HEADROOM_RESERVE	128L

/* The room in which every CPU can take @nr_pages at once. */
static inline long headroom_needed(unsigned long nr_pages)
{
	return num_online_cpus() * (nr_pages + HEADROOM_RESERVE);
}

/* The most that every CPU can take at once in this room. */
static inline unsigned long headroom_share(long room)
{
	return max(room / (long)num_online_cpus() - HEADROOM_RESERVE, 0L);
}

/* Before a charge meets reclaim or throttling. @mm is as for mem_cgroup_charge(). */
static inline long memcg_room(struct mm_struct *mm)
{
	long room = LONG_MAX;
#ifdef CONFIG_MEMCG
	struct mem_cgroup *memcg = get_mem_cgroup_from_mm(mm);

	for (struct mem_cgroup *at = memcg; at && !mem_cgroup_is_root(at);
	     at = parent_mem_cgroup(at)) {
		long limit = min(READ_ONCE(at->memory.max), READ_ONCE(at->memory.high));

		room = min_t(long, room, limit - page_counter_read(&at->memory));
		if (!cgroup_subsys_on_dfl(memory_cgrp_subsys))
			room = min_t(long, room,
				     READ_ONCE(at->memsw.max) - page_counter_read(&at->memsw));
		else if (page_counter_read(&at->swap) > READ_ONCE(at->swap.high))
			room = -1;
	}

	mem_cgroup_put(memcg);
#endif
	return room;
}

/* Before strict overcommit refuses any process. */
static inline long commit_room(void)
{
	if (READ_ONCE(sysctl_overcommit_memory) != OVERCOMMIT_NEVER)
		return LONG_MAX;

	return vm_commit_limit() - percpu_counter_read_positive(&vm_committed_as) -
	       ((sysctl_admin_reserve_kbytes + sysctl_user_reserve_kbytes) >> (PAGE_SHIFT - 10));
}

static inline pgoff_t inode_size_in_pages(struct inode *inode)
{
	return DIV_ROUND_UP_ULL(i_size_read(inode), PAGE_SIZE);
}

/* Before a shmem file is refused a block. With quotas, that can be at any time. */
static inline long shmem_room(struct inode *inode)
{
	struct shmem_sb_info *sbinfo = inode->i_sb->s_fs_info;
	/* A remount can change it, which a single allocation does not lock out either. */
	long size = data_race(sbinfo->max_blocks) ?: LONG_MAX;

	if (sb_any_quota_loaded(inode->i_sb))
		return 0;

	return min_t(long, size - percpu_counter_read_positive(&sbinfo->used_blocks),
		     commit_room());
}

#endif /* __MM_HEADROOM_H */
