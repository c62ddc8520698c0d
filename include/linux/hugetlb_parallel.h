/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _LINUX_HUGETLB_PARALLEL_H
#define _LINUX_HUGETLB_PARALLEL_H

#include <linux/mm.h>

struct hstate;

typedef void (*hugetlb_free_t)(struct hstate *h, struct folio *folio);

#if defined(CONFIG_PARALLEL_UNMAP) && defined(CONFIG_HUGETLB_PAGE)

void hugetlb_free_parallel(struct hstate *h, struct list_head *folios, hugetlb_free_t free);
unsigned int hugetlb_release_parallel(release_pages_arg arg, unsigned int nr);

#else

static inline void hugetlb_free_parallel(struct hstate *h, struct list_head *folios,
					 hugetlb_free_t free)
{
}

static inline unsigned int hugetlb_release_parallel(release_pages_arg arg, unsigned int nr)
{
	return 0;
}

#endif
#endif /* _LINUX_HUGETLB_PARALLEL_H */
