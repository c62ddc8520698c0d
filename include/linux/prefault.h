/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _LINUX_PREFAULT_H
#define _LINUX_PREFAULT_H

#include <linux/types.h>

#ifdef CONFIG_PARALLEL_POPULATE
bool prefault_is_worthwhile(unsigned long nr_pages);
void prefault_for_pin(unsigned long start, unsigned long nr_pages, bool write);
void prefault_for_pin_locked(unsigned long start, unsigned long nr_pages, bool write);
#else
static inline bool prefault_is_worthwhile(unsigned long nr_pages)
{
	return false;
}

static inline void prefault_for_pin(unsigned long start, unsigned long nr_pages, bool write)
{
}

static inline void prefault_for_pin_locked(unsigned long start, unsigned long nr_pages, bool write)
{
}
#endif

#endif /* _LINUX_PREFAULT_H */
