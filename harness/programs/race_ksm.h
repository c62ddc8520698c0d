/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_RACE_KSM_H
#define PROGRAMS_RACE_KSM_H

void merge_and_break(void);

#endif
