/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Freeing hugetlb folios on several CPUs.
 */
#ifndef _LINUX_HUGETLB_UNMAP_H
#define _LINUX_HUGETLB_UNMAP_H

#include <linux/mm.h>

struct hstate;

typedef void (*hugetlb_free_t)(struct hstate *h, struct folio *folio, bool atomic);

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

#endif /* _LINUX_HUGETLB_UNMAP_H */
