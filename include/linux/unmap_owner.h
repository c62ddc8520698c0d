/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What exit and fork do so that it is known whose address space is being unmapped.
 */
#ifndef _LINUX_UNMAP_OWNER_H
#define _LINUX_UNMAP_OWNER_H

#include <linux/mm.h>
#include <linux/mm_job.h>
#include <linux/sched.h>

#ifdef CONFIG_PARALLEL_UNMAP

void unmap_owner_get(struct task_struct **task, const struct cpumask **cpus);
void __unmap_owner_note(struct task_struct *tsk, struct mm_struct *mm);
void __unmap_owner_put(void);

static inline void unmap_owner_init_mm(struct mm_struct *mm)
{
	mm->unmap_owner = NULL;
}

static inline void unmap_owner_init_task(struct task_struct *tsk)
{
	tsk->unmap_owner = NULL;
}

static inline bool mm_is_large(struct mm_struct *mm)
{
	unsigned long pages = get_mm_rss(mm);

#ifdef CONFIG_HUGETLB_PAGE
	pages += atomic_long_read(&mm->hugetlb_usage);
#endif
	return unmap_is_large(pages);
}

/* @tsk, the current task, is leaving @mm by exit or exec. */
static inline void unmap_owner_note(struct task_struct *tsk, struct mm_struct *mm)
{
	if (mm && mm_is_large(mm))
		__unmap_owner_note(tsk, mm);
}

/* The current task frees nothing more for its owner, if it has one. */
static inline void unmap_owner_put(void)
{
	if (current->unmap_owner)
		__unmap_owner_put();
}

/* The current task is about to unmap @mm, which has no users. */
static inline void unmap_owner_begin(struct mm_struct *mm)
{
	if (mm->unmap_owner) {
		unmap_owner_put();
		current->unmap_owner = mm->unmap_owner;
	}
}

/* It has done so. If it is exiting, it may have files left to close, and do_exit() puts. */
static inline void unmap_owner_end(void)
{
	if (!(current->flags & PF_EXITING))
		unmap_owner_put();
}

#else

static inline void unmap_owner_init_mm(struct mm_struct *mm) { }
static inline void unmap_owner_init_task(struct task_struct *tsk) { }
static inline void unmap_owner_note(struct task_struct *tsk, struct mm_struct *mm) { }
static inline void unmap_owner_put(void) { }
static inline void unmap_owner_begin(struct mm_struct *mm) { }
static inline void unmap_owner_end(void) { }

#endif /* CONFIG_PARALLEL_UNMAP */

#endif /* _LINUX_UNMAP_OWNER_H */
