/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_RACE_FILES_H
#define PROGRAMS_RACE_FILES_H

void copy_beside_readers(void);
void write_beside_readers(void);
void map_beside_eviction(void);

#endif
