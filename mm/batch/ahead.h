/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Letting a write fault do the work of those that would follow it.
 */
#ifndef __MM_BATCH_AHEAD_H
#define __MM_BATCH_AHEAD_H

#include "own_write.h"

#ifdef CONFIG_MMU

/* A run of writes is noticed once it is this many pages long. */
#define STREAK_SEEN_AFTER	8

static __always_inline bool faulting_ahead(void)
{
	return batching(FAULT_AHEAD) && static_branch_likely(&fault_ahead_key);
}

/* A hint, which spares most other faults a call. @vmf->pte is mapped. */
static __always_inline bool fault_may_be_in_streak(struct vm_fault *vmf)
{
	unsigned int index = pte_index(vmf->address), behind;
	bool upwards;

	if (!faulting_ahead())
		return false;

	/* A streak may be entering the table. Its first fault there cannot run ahead. */
	if (index <= 1 || index >= PTRS_PER_PTE - 2)
		return true;

	upwards = entry_is_writable(vmf->pte - 1);
	if (upwards == entry_is_writable(vmf->pte + 1))
		return false;

	behind = upwards ? index - STREAK_SEEN_AFTER : index + STREAK_SEEN_AFTER;
	return behind < PTRS_PER_PTE && entry_is_writable(vmf->pte - index + behind);
}

void fault_ahead(struct vm_fault *vmf);

#endif /* CONFIG_MMU */

#endif /* __MM_BATCH_AHEAD_H */
