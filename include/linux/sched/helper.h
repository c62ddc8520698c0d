/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _LINUX_SCHED_HELPER_H
#define _LINUX_SCHED_HELPER_H

#include <linux/types.h>

struct cgroup;
struct cpumask;
struct task_struct;

/* With @whole, the limits are those of the task's threaded domain, not of its own cgroup. */
struct cgroup *sched_helper_cgroup(struct task_struct *owner, bool whole);
void sched_helper_cpuset(struct task_struct *owner, bool whole, struct cpumask *cpus);
bool sched_helper_deserved(struct task_struct *owner, bool whole);
bool sched_helper_under_ext(void);
unsigned int sched_helper_quota_cpus(struct task_struct *owner, bool whole);
bool sched_helper_charge(struct task_struct *owner, bool whole, u64 runtime);
void sched_helper_weaken(void);
bool sched_helper_has_rivals(void);
void sched_helper_adopt(struct task_struct *owner);
void sched_helper_end(void);
unsigned int sched_helper_better_cpu(struct task_struct *helper, const struct cpumask *cpus);
void sched_helper_lift(struct task_struct *helper);
bool sched_helper_is_weaker(struct task_struct *helper, struct task_struct *from);
void sched_helper_match(struct task_struct *owner, unsigned int nr_helpers);
void sched_helper_lend(struct task_struct *helper, struct task_struct *from);

#endif /* _LINUX_SCHED_HELPER_H */
