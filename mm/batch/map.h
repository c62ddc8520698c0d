/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Mapping a run of small folios that are in the page cache.
 */
#ifndef __MM_BATCH_MAP_H
#define __MM_BATCH_MAP_H

#include "batch.h"

#ifdef CONFIG_MMU

unsigned int __map_following(struct vm_fault *vmf, struct xa_state *xas, unsigned long addr,
			     pgoff_t last);

/*
 * For filemap_map_pages(), which has dealt with the page at @xas, @addr and @vmf->pte.
 * Maps some of those after it, up to @last, and moves @xas past them. It may map
 * more beyond @last. Returns how many there are in all.
 */
static inline unsigned int map_following(struct vm_fault *vmf, struct xa_state *xas,
					 unsigned long addr, pgoff_t last)
{
	if (!batching(MAP) || xas->xa_index >= last || !pte_none(ptep_get(vmf->pte + 1)))
		return 0;

	return __map_following(vmf, xas, addr, last);
}

#endif /* CONFIG_MMU */

#endif /* __MM_BATCH_MAP_H */
