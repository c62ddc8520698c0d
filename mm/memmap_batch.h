/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Setting up struct pages a run at a time, at boot and when memory is onlined.
 * See Documentation/core-api/boot-time-mm.rst.
 */
#ifndef __MM_MEMMAP_BATCH_H
#define __MM_MEMMAP_BATCH_H

#include <linux/mm.h>

/*
 * Write a struct page once, as __init_single_page() would but for these fields.
 *
 * Nobody can see the page yet. Plain stores let the compiler merge these with
 * the zeroing, which INIT_LIST_HEAD() and atomic_set() would prevent.
 */
static __always_inline void init_page_as(struct page *page, memdesc_flags_t flags,
					 unsigned int page_type, int refcount)
{
	mm_zero_struct_page(page);
	page->flags = flags;
	page->lru.next = &page->lru;
	page->lru.prev = &page->lru;
	page->page_type = page_type;
	page->_refcount = (atomic_t)ATOMIC_INIT(refcount);
#ifdef LAST_CPUPID_NOT_IN_PAGE_FLAGS
	page_cpupid_reset_last(page);
#endif
#ifdef WANT_PAGE_VIRTUAL
	set_page_address(page, __va(page_to_phys(page)));
#endif
}

#ifdef CONFIG_BATCHED_MEMMAP_INIT

bool memmap_is_batched(void);
unsigned long memmap_repeat_page(unsigned long pfn, unsigned long end_pfn);
unsigned long memmap_repeat_reserved(unsigned long pfn, unsigned long end_pfn, int nid);
unsigned long memmap_initialised_end(unsigned long pfn, unsigned long end_pfn);
void memmap_repeat_tail(struct page *tail, unsigned long nr);
unsigned long vmemmap_repeat_pte(pte_t *pte, unsigned long addr, unsigned long end,
				 unsigned long pfn);

unsigned long fresh_block_pages(unsigned long pfn, unsigned long nr_pages);
void prepare_fresh_block(struct page *first);
void free_fresh_blocks(struct page *page, unsigned long nr_pages);
bool free_fresh_block(struct page *page, unsigned int order, enum meminit_context context);

#else

static inline bool memmap_is_batched(void)
{
	return false;
}

static inline unsigned long memmap_repeat_page(unsigned long pfn, unsigned long end_pfn)
{
	return 0;
}

static inline unsigned long memmap_repeat_reserved(unsigned long pfn, unsigned long end_pfn,
						   int nid)
{
	return 0;
}

static inline unsigned long memmap_initialised_end(unsigned long pfn, unsigned long end_pfn)
{
	return end_pfn;
}

static inline void memmap_repeat_tail(struct page *tail, unsigned long nr)
{
}

static inline unsigned long vmemmap_repeat_pte(pte_t *pte, unsigned long addr, unsigned long end,
					       unsigned long pfn)
{
	return addr;
}

static inline bool free_fresh_block(struct page *page, unsigned int order,
				    enum meminit_context context)
{
	return false;
}

#endif /* CONFIG_BATCHED_MEMMAP_INIT */

#endif /* __MM_MEMMAP_BATCH_H */
