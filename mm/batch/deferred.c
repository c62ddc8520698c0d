// SPDX-License-Identifier: GPL-2.0-only
/*
 * Neighbouring struct pages start out alike, but for a list head that points to
 * itself. So once the usual code has set up the first of a run, copy that one.
 *
 * The stores are plain and in no order. PFN walkers do not run yet at boot, and
 * later skip a section until it is marked online, which comes after these.
 */
#include <linux/unroll.h>

#include "../mm_init.h"
#include "batch.h"
#include "deferred.h"

#define PAGE_WORDS	(sizeof(struct page) / sizeof(long))

/* As an array of words, the model stays in registers, and each word is stored once. */
static __always_inline void copy_struct_page(struct page *page, const unsigned long *model,
					     void *next, void *prev)
{
	unrolled_count(16)
	for (int i = 0; i < PAGE_WORDS; i++)
		((unsigned long *)page)[i] = model[i];

	page->lru.next = next;
	page->lru.prev = prev;
#ifdef WANT_PAGE_VIRTUAL
	set_page_address(page, __va(page_to_phys(page)));
#endif
}

/* Make the @nr pages after @first like it. They have its zone, node and section. */
void __meminit memmap_repeat(struct page *first, unsigned long nr)
{
	struct list_head lru = first->lru;
	struct page *page = first + 1, *end = page + nr;
	unsigned long model[PAGE_WORDS];

	memcpy(model, first, sizeof(model));
	if (lru.next == &first->lru) {
		unrolled_count(16)
		for (; page < end; page++)
			copy_struct_page(page, model, &page->lru, &page->lru);
	} else if (lru.prev == &first->lru) {
		/* A tail page has other things in the first half of the list head. */
		unrolled_count(8)
		for (; page < end; page++)
			copy_struct_page(page, model, lru.next, &page->lru);
	} else {
		unrolled_count(8)
		for (; page < end; page++)
			copy_struct_page(page, model, lru.next, lru.prev);
	}
}

/*
 * memmap_repeat(), for pages that are on no list and will not be looked at soon. On x86 these
 * stores pass the cache, and so do not first read each line, which would take as long again.
 */
static void __init memmap_stream(struct page *first, unsigned long nr)
{
	const int lru = offsetof(struct page, lru) / sizeof(long);
	unsigned long model[PAGE_WORDS];

	memcpy(model, first, sizeof(model));
	unrolled_count(8)
	for (struct page *page = first + 1; page <= first + nr; page++) {
		model[lru] = (unsigned long)&page->lru;
		model[lru + 1] = model[lru];

		unrolled_count(16)
		for (int i = 0; i < PAGE_WORDS; i++)
			memcpy_flushcache((unsigned long *)page + i, model + i, sizeof(long));
	}

	/* No lock or other barrier orders such stores. */
	wmb();
}

/* With no references, so that free_fresh_block() need not pass over them again. */
void __init __deferred_init_block(struct page *page, unsigned long pfn, int zid, int nid)
{
	__init_single_page(page, pfn, zid, nid);
	set_page_count(page, 0);
	if (IS_ENABLED(CONFIG_X86_64))
		memmap_stream(page, MAX_ORDER_NR_PAGES - 1);
	else
		memmap_repeat(page, MAX_ORDER_NR_PAGES - 1);
}

#ifdef CONFIG_BATCHED_DEFERRED_INIT_KUNIT_TEST
#include "tests/deferred_kunit.c"
#endif
