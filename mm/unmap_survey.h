/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __MM_UNMAP_SURVEY_H
#define __MM_UNMAP_SURVEY_H

#include <linux/mm_types.h>

/**
 * struct unmap_survey - an estimate of what an unmap has to do
 * @work: The work, in small pages that would take as long.
 * @scattered: How much of it is anonymous pages without a physical neighbour.
 * @nr_pmds: The populated PMD entries that it is spread over.
 */
struct unmap_survey {
	unsigned long work;
	unsigned long scattered;
	unsigned long nr_pmds;
};

/**
 * struct unmap_vmas - the VMAs of an unmap that can be zapped in parallel
 * @mm: Their mm.
 * @vma: The VMAs, ascending.
 * @nr: How many there are.
 * @start: The first address to zap.
 * @end: The end of the last.
 */
struct unmap_vmas {
	struct mm_struct *mm;
	struct vm_area_struct **vma;
	unsigned int nr;
	unsigned long start;
	unsigned long end;
};

void unmap_survey(struct unmap_survey *survey, const struct unmap_vmas *vmas,
		  unsigned long enough);
unsigned int unmap_vmas_find(const struct unmap_vmas *vmas, unsigned long addr);
unsigned long unmap_next_populated(const struct unmap_vmas *vmas, unsigned long addr);
int unmap_sample_node(const struct unmap_vmas *vmas, unsigned long addr);

#endif /* __MM_UNMAP_SURVEY_H */
