/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_AREA_H
#define PROGRAMS_AREA_H

#include "contents.h"

#define CGROUPS	"/sys/fs/cgroup/"

extern size_t size;

struct pinner;

void claim_gup_test(void);
bool open_pinner(const struct pinner *pinner);
void build(bool may_be_shared);
void build_private(void);
void build_hugetlb(void);
void fill_area(void);
void watch_snapshot(uint64_t value);
void check(const char *from, size_t len);
void unmap_middle(bool others_read_it);

#endif
