/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the boot, exit, fork and hugetlb call of mm/parallel/.
 */
#ifndef _LINUX_MM_PARALLEL_H
#define _LINUX_MM_PARALLEL_H

#include <linux/mm.h>
#include <linux/padata_mt.h>
#include <linux/sched.h>

struct hstate;

/* Booted with mm_parallel=off: split nothing and batch nothing. */
extern bool mm_parallel_off;

#ifdef CONFIG_PARALLEL_DEFERRED_INIT
int boot_job_run(struct padata_mt_job *job);
void hugetlb_gather_parallel(void (*gather)(struct list_head *pages));
#else
static __always_inline int boot_job_run(struct padata_mt_job *job)
{
	return padata_mt_run_alone(job);
}

static __always_inline void hugetlb_gather_parallel(void (*gather)(struct list_head *pages)) { }
#endif

enum mem_phase {
	MEM_PHASE_MEMMAP,
	MEM_PHASE_RESERVED,
	MEM_PHASE_DEFERRED,
	MEM_PHASE_HUGETLB,
	MEM_PHASE_ZONES,
	MEM_PHASE_PAGE_EXT,
	MEM_PHASE_BLOCKS,
	MEM_PHASE_CMA,
	NR_MEM_PHASES
};

#ifdef CONFIG_DEFERRED_STRUCT_PAGE_INIT
void mem_phase_begin(void);
void mem_phase_end(enum mem_phase phase);
#else
static inline void mem_phase_begin(void) { }
static inline void mem_phase_end(enum mem_phase phase) { }
#endif

void memory_blocks_parallel(int (*fn)(unsigned long start, unsigned long end, void *arg),
			    void *arg, unsigned long start, unsigned long end,
			    unsigned int block_size);

#ifdef CONFIG_PARALLEL_UNMAP

/* The work that is worth two threads, in small pages. */
extern unsigned long unmap_min_pages;

static inline bool unmap_is_large(unsigned long work)
{
	return work >= READ_ONCE(unmap_min_pages) && !mm_parallel_off;
}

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

static inline bool unmap_is_large(unsigned long work)
{
	return false;
}

static inline void unmap_owner_init_mm(struct mm_struct *mm) { }
static inline void unmap_owner_init_task(struct task_struct *tsk) { }
static inline void unmap_owner_note(struct task_struct *tsk, struct mm_struct *mm) { }
static inline void unmap_owner_put(void) { }
static inline void unmap_owner_begin(struct mm_struct *mm) { }
static inline void unmap_owner_end(void) { }

#endif /* CONFIG_PARALLEL_UNMAP */

typedef void (*hugetlb_free_t)(struct hstate *h, struct folio *folio);

#if defined(CONFIG_PARALLEL_UNMAP) && defined(CONFIG_HUGETLB_PAGE)

void hugetlb_free_parallel(struct hstate *h, struct list_head *folios, hugetlb_free_t free);
unsigned int __hugetlb_put_parallel(struct encoded_page **pages, unsigned int nr);

/**
 * hugetlb_put_parallel - put the hugetlb folios of an array if there is much to zero
 * @arg: As for release_pages(). The entries that are left move to the front.
 * @nr: The number of entries.
 *
 * Context: May sleep.
 * Return: The number of entries that are left for the caller to put.
 */
static inline unsigned int hugetlb_put_parallel(release_pages_arg arg, unsigned int nr)
{
	return want_init_on_free() ? __hugetlb_put_parallel(arg.encoded_pages, nr) : nr;
}

#else

static inline void hugetlb_free_parallel(struct hstate *h, struct list_head *folios,
					 hugetlb_free_t free)
{
}

static inline unsigned int hugetlb_put_parallel(release_pages_arg arg, unsigned int nr)
{
	return nr;
}

#endif

typedef struct folio *(*hugetlb_alloc_t)(struct hstate *h, gfp_t gfp, int nid, nodemask_t *nodes,
					 nodemask_t *noretry);

#ifdef CONFIG_PARALLEL_POPULATE
unsigned long hugetlb_grow_parallel(struct hstate *h, unsigned long nr, const nodemask_t *allowed,
				    hugetlb_alloc_t alloc, struct list_head *folios);
#else
static inline unsigned long hugetlb_grow_parallel(struct hstate *h, unsigned long nr,
						  const nodemask_t *allowed, hugetlb_alloc_t alloc,
						  struct list_head *folios)
{
	return 0;
}
#endif

struct folio *hugetlbfs_falloc_get(struct vm_area_struct *vma, pgoff_t index);
int hugetlbfs_falloc_add(struct vm_area_struct *vma, pgoff_t index, struct folio *folio);

#ifdef CONFIG_PARALLEL_FALLOCATE
int hugetlb_fallocate_parallel(struct vm_area_struct *vma, pgoff_t *index, pgoff_t end);
#else
static inline int hugetlb_fallocate_parallel(struct vm_area_struct *vma, pgoff_t *index,
					     pgoff_t end)
{
	return 0;
}
#endif

#endif /* _LINUX_MM_PARALLEL_H */
