/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _LINUX_SCHED_HELPER_H
#define _LINUX_SCHED_HELPER_H

#include <linux/types.h>

struct task_struct;

bool sched_helper_deserved(struct task_struct *owner);
unsigned int sched_helper_quota_cpus(struct task_struct *owner);
bool sched_helper_charge(struct task_struct *owner, u64 runtime);
void sched_helper_lend(struct task_struct *helper);

#endif /* _LINUX_SCHED_HELPER_H */
