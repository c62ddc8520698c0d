/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_RACE_POPULATE_H
#define PROGRAMS_RACE_POPULATE_H

void allocate_hugetlb(void);
void populate_over_cache(void);
void populate_while_unmapping(void);
void pin_and_unmap(void);
void take_beside_writes(void);

#endif
