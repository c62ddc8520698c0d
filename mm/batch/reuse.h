/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Taking back write access to many pages once a child has let go of them.
 */
#ifndef __MM_BATCH_REUSE_H
#define __MM_BATCH_REUSE_H

#include "batch.h"

#ifdef CONFIG_MMU

static __always_inline bool reusing_around(void)
{
	return batching(REUSE) && static_branch_likely(&reuse_around_key);
}

bool wp_can_reuse_anon_folio(struct folio *folio, struct vm_area_struct *vma);
void reuse_around(struct vm_fault *vmf);

#endif /* CONFIG_MMU */

#endif /* __MM_BATCH_REUSE_H */
