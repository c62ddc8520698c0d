/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_UNMAP_OWNER_H
#define __MM_UNMAP_OWNER_H

#include "unmap_parallel.h"

#ifdef CONFIG_PARALLEL_UNMAP

void __unmap_owner_note(struct task_struct *tsk, struct mm_struct *mm);
void __unmap_owner_free(struct unmap_owner *owner);
void unmap_owner_get(struct mm_struct *mm, struct task_struct **task,
		     const struct cpumask **cpus);

static inline void unmap_owner_init(struct mm_struct *mm)
{
	mm->unmap_owner = NULL;
}

/* @tsk, the current task, is leaving @mm by exit or exec. */
static inline void unmap_owner_note(struct task_struct *tsk, struct mm_struct *mm)
{
	if (mm && mm_unmaps_in_parallel(mm))
		__unmap_owner_note(tsk, mm);
}

static inline void unmap_owner_free(struct mm_struct *mm)
{
	if (mm->unmap_owner)
		__unmap_owner_free(mm->unmap_owner);
}

#else

static inline void unmap_owner_init(struct mm_struct *mm) { }
static inline void unmap_owner_note(struct task_struct *tsk, struct mm_struct *mm) { }
static inline void unmap_owner_free(struct mm_struct *mm) { }

#endif /* CONFIG_PARALLEL_UNMAP */
#endif /* __MM_UNMAP_OWNER_H */
