/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_OPERATIONS_H
#define PROGRAMS_OPERATIONS_H

/* How often the small operations repeat in one window. */
#define SMALL_LOOPS	200

struct operation {
	const char *name;
	void (*run)(void);
};

/* Each ends with an entry that has no name. */
extern const struct operation unmap_operations[], populate_operations[], fork_operations[],
			      fault_operations[], file_operations[], host_operations[],
			      limit_operations[];

#endif
