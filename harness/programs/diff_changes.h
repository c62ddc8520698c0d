/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROGRAMS_DIFF_CHANGES_H
#define PROGRAMS_DIFF_CHANGES_H

/**
 * struct change - something that is changed while a call takes memory
 * @name: One word.
 * @traits: What the call and the memory must be like.
 * @make: Makes it, so that at most @room more pages may be taken as before.
 * @taken: How many pages have been taken in the way that it ends. This never falls.
 */
struct change {
	const char *name;
	unsigned int traits;
	void (*make)(long room);
	long (*taken)(void);
};

/* The last has no name. */
extern const struct change changes[];

/* Make it during a random call, and print by how much the call overshoots. */
void try_change(const struct change *change);

#endif
