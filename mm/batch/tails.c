// SPDX-License-Identifier: GPL-2.0-only
/*
 * Check and clear the tail pages of a folio that is freed, four at a time. Included by
 * mm/batch/free.c.
 */
#include <linux/unroll.h>

/* The first tail pages hold fields of their folio. From here on, all are alike. */
#define FIRST_PLAIN_TAIL	4

/* Is the page a tail of this folio? Adds its flags, and what must be zero, to the sums. */
static __always_inline bool read_tail(const struct page *page, unsigned long compound_info,
				      bool plain, unsigned long *flags, unsigned long *nonzero)
{
	if ((plain && page->mapping != TAIL_MAPPING) || page->compound_info != compound_info ||
	    page->page_type != UINT_MAX)
		return false;

	*flags |= *flags_word(page);
	*nonzero |= page->private | folio_memcg_data((const struct folio *)page) |
		    (unsigned int)page_ref_count(page);
	return true;
}

/* Would free_tail_page_prepare() and free_page_is_bad() find nothing wrong in @nr pages? */
static __always_inline bool tails_are_good(const struct page *page, const int nr,
					   unsigned long compound_info, bool plain)
{
	unsigned long flags = 0, nonzero = 0;

	unrolled_full
	for (int i = 0; i < nr; i++)
		if (!read_tail(page + i, compound_info, plain, &flags, &nonzero))
			return false;

	return !nonzero && !(flags & PAGE_FLAGS_CHECK_AT_FREE);
}

/* The same for what the first tail pages hold. */
static __always_inline bool folio_fields_are_good(const struct folio *folio)
{
	if (!IS_ENABLED(CONFIG_NO_PAGE_MAPCOUNT) && atomic_read(&folio->_nr_pages_mapped))
		return false;
#ifdef CONFIG_MM_ID
	if (folio->_mm_id_mapcount[0] != -1 || folio->_mm_id_mapcount[1] != -1)
		return false;
#endif
	if (!IS_ENABLED(CONFIG_HUGETLB_PAGE) && folio_page(folio, 3)->mapping != TAIL_MAPPING)
		return false;

	return !folio_large_mapcount(folio) && atomic_read(&folio->_entire_mapcount) == -1 &&
	       !atomic_read(&folio->_pincount) && list_empty(&folio->_deferred_list);
}

static __always_inline void clear_tail(struct page *page)
{
	page->mapping = NULL;
	clear_compound_head(page);
	*flags_word(page) &= ~PAGE_FLAGS_CHECK_AT_PREP;
}

static __always_inline void clear_tails(struct page *page, const int nr)
{
	unrolled_full
	for (int i = 0; i < nr; i++)
		clear_tail(page + i);
}

/* Stops before a bad page, which is left for __free_pages_prepare() to report. */
unsigned int __prepare_tails(struct page *head, unsigned int order)
{
	unsigned long compound_info = head[1].compound_info;
	struct page *page, *end = head + (1 << order);

	if (is_check_pages_enabled() &&
	    !(compound_head(head + 1) == head && folio_fields_are_good((struct folio *)head) &&
	      tails_are_good(head + 1, FIRST_PLAIN_TAIL - 1, compound_info, false)))
		return 1;
	clear_tails(head + 1, FIRST_PLAIN_TAIL - 1);

	for (page = head + FIRST_PLAIN_TAIL; page < end; page += 4) {
		if (is_check_pages_enabled() && !tails_are_good(page, 4, compound_info, true))
			break;
		/* Or the compiler keeps the flags that it has read, and runs out of registers. */
		barrier();
		clear_tails(page, 4);
	}

	return page - head;
}
