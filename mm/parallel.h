/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the rest of mm calls of mm/parallel/. The tests of size are inline, so
 * that a small operation makes no call, and they are false if the option is off.
 */
#ifndef __MM_PARALLEL_H
#define __MM_PARALLEL_H

#include <linux/mm.h>
#include <linux/mm_parallel.h>
#include <linux/shmem_fs.h>

#include "batch.h"
#include "internal.h"

struct deferred_blocks;

/**
 * struct deferred_init - the deferred struct page init of one node
 * @nid: The node.
 * @zone: Its deferred zone, or NULL if it has none.
 * @start_ns: When its thread started.
 * @nr_pages: The pages initialised so far.
 * @nr_threads: The threads that did some of them.
 */
struct deferred_init {
	int nid;
	struct zone *zone;
	u64 start_ns;
	atomic_long_t nr_pages;
	unsigned int nr_threads;
};

void deferred_init_begin(struct deferred_init *di, int nid);
void deferred_init_run(struct deferred_init *di, struct zone *zone,
		       unsigned long start_pfn, unsigned long end_pfn);
void deferred_init_end(struct deferred_init *di);
unsigned long deferred_init_memmap_chunk(unsigned long start_pfn, unsigned long end_pfn,
					 struct zone *zone, bool can_resched,
					 struct deferred_blocks *held);

unsigned long __cma_activate_blocks(unsigned long pfn, unsigned long end_pfn);

static __always_inline unsigned long cma_activate_blocks(unsigned long pfn, unsigned long end_pfn)
{
	return IS_ENABLED(CONFIG_BATCHED_MEMMAP_INIT) ? __cma_activate_blocks(pfn, end_pfn) : 0;
}

void __page_ext_init_parallel(int (*init_section)(unsigned long pfn, int nid));

static __always_inline void page_ext_init_parallel(int (*init_section)(unsigned long pfn, int nid))
{
	if (IS_ENABLED(CONFIG_PARALLEL_DEFERRED_INIT))
		__page_ext_init_parallel(init_section);
}

/*
 * Anonymous memory and the plain page cache, but nothing that a driver manages.
 * Must give the same answer for as long as unmap_vmas() runs.
 */
static inline bool vma_unmaps_in_parallel(struct vm_area_struct *vma)
{
	if (vma_test_any_mask(vma, VMA_SPECIAL_FLAGS))
		return false;
	if (vma_is_anonymous(vma))
		return true;
	if (!vma->vm_file || vma_is_dax(vma))
		return false;

	/* SysV shared memory wraps the operations of its shmem file. */
	return vma->vm_ops->map_pages == filemap_map_pages ||
	       shmem_mapping(vma->vm_file->f_mapping);
}

void __zap_vma_range(struct mmu_gather *tlb, struct vm_area_struct *vma,
		     unsigned long start, unsigned long end, struct zap_details *details);
bool __unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
			   struct zap_details *details);
bool __unmap_vma_parallel(struct mmu_gather *tlb, struct vm_area_struct *vma,
			  unsigned long start, unsigned long end, struct zap_details *details);

/* What can be said without looking at the page tables. */
static inline bool range_may_be_large(struct mm_struct *mm, unsigned long start,
				      unsigned long end)
{
	return unmap_is_large(PHYS_PFN(end - start)) && unmap_is_large(get_mm_rss(mm));
}

/*
 * Returns true if it has unmapped every VMA for which vma_unmaps_in_parallel()
 * is true, and false if it has unmapped none.
 */
static inline bool unmap_vmas_parallel(struct mmu_gather *tlb, struct unmap_desc *unmap,
				       struct zap_details *details)
{
	return IS_ENABLED(CONFIG_PARALLEL_UNMAP) &&
	       range_may_be_large(unmap->first->vm_mm, unmap->vma_start, unmap->vma_end) &&
	       __unmap_vmas_parallel(tlb, unmap, details);
}

/* Returns true if it has unmapped the range, and false if it has unmapped nothing. */
static inline bool unmap_vma_parallel(struct mmu_gather *tlb, struct vm_area_struct *vma,
				      unsigned long start, unsigned long end,
				      struct zap_details *details)
{
	return IS_ENABLED(CONFIG_PARALLEL_UNMAP) && details && details->may_split &&
	       range_may_be_large(vma->vm_mm, start, end) && vma_unmaps_in_parallel(vma) &&
	       __unmap_vma_parallel(tlb, vma, start, end, details);
}

/* May release all the pages of a gather, whose TLB entries have been flushed. */
void release_parallel(struct mmu_gather *tlb);

void __shmem_truncate_parallel(struct address_space *mapping, pgoff_t start, pgoff_t end,
			       unsigned long nr_pages);

/* shmem_truncate_batched() on several CPUs. Returns false if it has done nothing. */
static inline bool shmem_truncate_parallel(struct address_space *mapping, pgoff_t start,
					   pgoff_t end)
{
	unsigned long nr_pages = shmem_pages_in(mapping, start, end);

	if (!batching(SHMEM_TRUNCATE) || !nr_pages || !unmap_is_large(nr_pages))
		return false;

	__shmem_truncate_parallel(mapping, start, end, nr_pages);
	return true;
}

/* The work that is worth two threads, in page table entries to copy. */
extern unsigned long fork_min_pages;

struct fork_copy;

int copy_pte_range(struct vm_area_struct *dst_vma, struct vm_area_struct *src_vma, pmd_t *dst_pmd,
		   pmd_t *src_pmd, unsigned long addr, unsigned long end, unsigned long *stopped);
struct fork_copy *__fork_copy_begin(struct mm_struct *dst_mm, struct mm_struct *src_mm);
int fork_copy_add(struct fork_copy *copy, struct vm_area_struct *dst, struct vm_area_struct *src);
int fork_copy_finish(struct fork_copy *copy);

/* Returns what to kvfree() in the end, or NULL if each VMA is for copy_page_range(). */
static __always_inline struct fork_copy *fork_copy_begin(struct mm_struct *dst_mm,
							 struct mm_struct *src_mm)
{
	if (!IS_ENABLED(CONFIG_PARALLEL_FORK) ||
	    get_mm_counter(src_mm, MM_ANONPAGES) < READ_ONCE(fork_min_pages) || mm_parallel_off)
		return NULL;

	return __fork_copy_begin(dst_mm, src_mm);
}

/* The work that is worth two threads, in pages to zero. */
extern unsigned long populate_min_pages;

static inline bool populate_is_large(unsigned long work)
{
	return IS_ENABLED(CONFIG_PARALLEL_POPULATE) && work >= READ_ONCE(populate_min_pages) &&
	       !mm_parallel_off;
}

long __populate_parallel(struct mm_struct *mm, unsigned long start, unsigned long end,
			 unsigned int gup_flags, int *locked);

/*
 * Fault in a leading part of the range and return its number of pages, which
 * may be 0. May drop mmap_lock, and then clears *@locked, but not if it is 0.
 */
static inline long populate_parallel(struct mm_struct *mm, unsigned long start,
				     unsigned long end, unsigned int gup_flags, int *locked)
{
	if (!populate_is_large(PHYS_PFN(end - start)) || !locked)
		return 0;

	return __populate_parallel(mm, start, end, gup_flags, locked);
}

long __get_user_pages(struct mm_struct *mm, unsigned long start, unsigned long nr_pages,
		      unsigned int gup_flags, struct page **pages, int *locked);
void __prefault_for_pin(struct mm_struct *mm, unsigned long start, unsigned long nr_pages,
			bool write, bool held);

/* If @locked, mmap_lock is held and stays so. */
static inline void populate_for_pin(struct mm_struct *mm, unsigned long start,
				    unsigned long nr_pages, unsigned int gup_flags, int locked)
{
	if (populate_is_large(nr_pages) && !(gup_flags & (FOLL_NOFAULT | FOLL_NOWAIT)))
		__prefault_for_pin(mm, start, nr_pages, gup_flags & FOLL_WRITE, locked);
}

/* Adding a page to a file is about an eighth of the work of zeroing it. */
static inline unsigned long shmem_fill_work(struct shmem_fill *fill, unsigned long nr_pages)
{
	return fill->zeroed || want_init_on_alloc(0) ? nr_pages : nr_pages / 8;
}

pgoff_t __shmem_fill_parallel(struct shmem_fill *fill, pgoff_t start, pgoff_t end);

/* For a hole whose ends are aligned to a batch. Returns the index up to which it is filled. */
static inline pgoff_t shmem_fill_parallel(struct shmem_fill *fill, pgoff_t start, pgoff_t end)
{
	if (fill->alone || start >= end || !populate_is_large(shmem_fill_work(fill, end - start)))
		return start;

	return __shmem_fill_parallel(fill, start, end);
}

void __hugetlb_memfd_parallel(struct file *memfd, loff_t start, loff_t last,
			      unsigned int max_folios);

/* Before memfd_pin_folios() of a hugetlb file. */
static inline void hugetlb_memfd_parallel(struct file *memfd, loff_t start, loff_t last,
					  unsigned int max_folios)
{
	if (IS_ENABLED(CONFIG_HUGETLBFS) && populate_is_large(((last - start) >> PAGE_SHIFT) + 1))
		__hugetlb_memfd_parallel(memfd, start, last, max_folios);
}

void clear_contig_highpages(struct page *page, unsigned long addr, unsigned int nr_pages);
bool __folio_zero_parallel(struct folio *folio, unsigned long addr);

/* Returns false if it has left the folio, which is to be mapped at @addr, as it was. */
static inline bool folio_zero_parallel(struct folio *folio, unsigned long addr)
{
	return populate_is_large(folio_nr_pages(folio)) && __folio_zero_parallel(folio, addr);
}

/* Initialising this many struct pages is about the work of zeroing a page. */
#define STRUCT_PAGES_PER_WORK	32

void memmap_init_device_range(struct zone *zone, unsigned long start_pfn,
			      unsigned long end_pfn, struct dev_pagemap *pgmap);
bool __memmap_init_device_parallel(struct zone *zone, unsigned long start_pfn,
				   unsigned long nr_pages, struct dev_pagemap *pgmap);

/* Returns false if it has done nothing. */
static inline bool memmap_init_device_parallel(struct zone *zone, unsigned long start_pfn,
					       unsigned long nr_pages, struct dev_pagemap *pgmap)
{
	return populate_is_large(nr_pages / STRUCT_PAGES_PER_WORK) &&
	       __memmap_init_device_parallel(zone, start_pfn, nr_pages, pgmap);
}

bool __memmap_init_online_parallel(struct zone *zone, unsigned long pfn, unsigned long nr_pages,
				   int migratetype, bool isolate);
unsigned long __online_fresh_blocks(unsigned long pfn, unsigned long nr_pages);

static inline bool memmap_init_online_parallel(struct zone *zone, unsigned long pfn,
					       unsigned long nr_pages, int migratetype,
					       bool isolate)
{
	return IS_ENABLED(CONFIG_BATCHED_MEMMAP_INIT) &&
	       __memmap_init_online_parallel(zone, pfn, nr_pages, migratetype, isolate);
}

static inline unsigned long online_fresh_blocks(unsigned long pfn, unsigned long nr_pages)
{
	return IS_ENABLED(CONFIG_BATCHED_MEMMAP_INIT) ? __online_fresh_blocks(pfn, nr_pages) : 0;
}

#endif /* __MM_PARALLEL_H */
