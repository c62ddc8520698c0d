/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Each cgroup's part in the jobs.
 */
#ifndef _KERNEL_PADATA_MT_CGROUP_H
#define _KERNEL_PADATA_MT_CGROUP_H

#include <linux/padata_mt_stat.h>

struct padata_mt_run;

#ifdef CONFIG_PADATA_MT_CGROUP
void padata_mt_cgroup_get(struct padata_mt_run *run);
void padata_mt_cgroup_put(struct padata_mt_run *run);
void padata_mt_cgroup_count(struct padata_mt_run *run, enum padata_mt_stat stat, long n);
void padata_mt_cgroup_count_current(enum padata_mt_stat stat);
void padata_mt_cgroup_name(struct padata_mt_run *run, char *buf, size_t size);
void padata_mt_cgroup_add_user(struct padata_mt_run *run, int n);
bool padata_mt_over_share(struct padata_mt_run *run, unsigned int more);
#else
static inline void padata_mt_cgroup_get(struct padata_mt_run *run) { }
static inline void padata_mt_cgroup_put(struct padata_mt_run *run) { }
static inline void padata_mt_cgroup_count(struct padata_mt_run *run, int stat, long n) { }
static inline void padata_mt_cgroup_count_current(int stat) { }
static inline void padata_mt_cgroup_name(struct padata_mt_run *run, char *buf, size_t size) { }
static inline void padata_mt_cgroup_add_user(struct padata_mt_run *run, int n) { }

static inline bool padata_mt_over_share(struct padata_mt_run *run, unsigned int more)
{
	return false;
}
#endif

#endif /* _KERNEL_PADATA_MT_CGROUP_H */
