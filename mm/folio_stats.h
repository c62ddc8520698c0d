/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_FOLIO_STATS_H
#define __MM_FOLIO_STATS_H

#include <linux/mm.h>

/* If so, one update of the node, memcg and lruvec statistics can cover both. */
static inline bool folios_share_stats(const struct folio *a, const struct folio *b)
{
#ifdef CONFIG_MEMCG
	if (a->memcg_data != b->memcg_data)
		return false;
#endif
	return folio_nid(a) == folio_nid(b);
}

#endif /* __MM_FOLIO_STATS_H */
