/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PADATA_SELFTEST_PINNERS_H
#define PADATA_SELFTEST_PINNERS_H

#include <stdbool.h>
#include <stddef.h>

/**
 * struct pinner - a way to pin memory for a long time, one range at a time
 * @needs: What the machine must have.
 * @open: Comes first. Like the others, it returns false and sets errno if it fails.
 * @pin: Pins for reading and writing.
 * @unpin: Returns when the pins are gone.
 * @read: Optional. Copies the pinned pages, and not what is mapped now.
 */
struct pinner {
	const char *needs;
	bool (*open)(void);
	bool (*pin)(void *mem, size_t size);
	bool (*unpin)(void);
	bool (*read)(void *to);
};

/* pin_user_pages_fast(), and pin_user_pages() under mmap_lock. */
extern const struct pinner gup_fast_pinner, gup_locked_pinner;

extern const struct pinner io_uring_pinner, rdma_pinner, vdpa_pinner;

#endif /* PADATA_SELFTEST_PINNERS_H */
