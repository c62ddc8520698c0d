/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Which faults may make more than their own page writable.
 */
#ifndef __MM_BATCH_OWN_WRITE_H
#define __MM_BATCH_OWN_WRITE_H

#include <linux/mm.h>
#include <linux/userfaultfd_k.h>

#include "batch.h"

#ifdef CONFIG_MMU

/*
 * Is it an access by the process, or by a system call of it? GUP knows how much it needs, and
 * must get no more. Only for KVM are its faults interruptible, and KVM has a notifier.
 */
static inline bool fault_is_own(struct vm_fault *vmf, unsigned int flags)
{
	flags |= FAULT_FLAG_INTERRUPTIBLE;
	return (vmf->flags & (flags | FAULT_FLAG_REMOTE)) == flags;
}

static inline bool fault_is_own_write(struct vm_fault *vmf)
{
	return fault_is_own(vmf, FAULT_FLAG_WRITE);
}

/* If so, somebody counts on a fault for each page that is written. */
static inline bool writes_are_tracked(struct vm_area_struct *vma)
{
	return userfaultfd_armed(vma) || vma_soft_dirty_enabled(vma);
}

/* Reclaim may drop a clean page that is in swap or has had MADV_FREE, so those need their fault. */
static __always_inline bool is_plain_anon(struct folio *folio)
{
	const unsigned long wanted = BIT(PG_lru) | BIT(PG_swapbacked);
	unsigned long mapping = (unsigned long)READ_ONCE(folio->mapping);

	return (flags_of(folio) & (wanted | BIT(PG_swapcache))) == wanted &&
	       (mapping & FOLIO_MAPPING_FLAGS) == FOLIO_MAPPING_ANON;
}

static __always_inline bool entry_is_writable(pte_t *ptep)
{
	pte_t pte = ptep_get_lockless(ptep);

	return pte_present(pte) && pte_write(pte);
}

#endif /* CONFIG_MMU */

#endif /* __MM_BATCH_OWN_WRITE_H */
