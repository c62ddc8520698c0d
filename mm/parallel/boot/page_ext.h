/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Allocating the page_ext tables of boot memory on several CPUs.
 */
#ifndef __MM_PARALLEL_BOOT_PAGE_EXT_H
#define __MM_PARALLEL_BOOT_PAGE_EXT_H

#include <linux/types.h>

void __page_ext_init_parallel(int (*init_section)(unsigned long pfn, int nid));

static __always_inline void page_ext_init_parallel(int (*init_section)(unsigned long pfn, int nid))
{
	if (IS_ENABLED(CONFIG_PARALLEL_DEFERRED_INIT))
		__page_ext_init_parallel(init_section);
}

#endif /* __MM_PARALLEL_BOOT_PAGE_EXT_H */
