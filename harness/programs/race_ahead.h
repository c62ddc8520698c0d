/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_RACE_AHEAD_H
#define PROGRAMS_RACE_AHEAD_H

void sweep_beside_others(void);

#endif
