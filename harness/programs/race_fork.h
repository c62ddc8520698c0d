/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_RACE_FORK_H
#define PROGRAMS_RACE_FORK_H

void fork_beside_writes(void);

#endif
