// SPDX-License-Identifier: GPL-2.0-only
/*
 * Turn a fast path off when a live patch replaces a function that it mirrors.
 *
 * The fix would otherwise miss every page that the fast path handles. The path stays
 * off until the next boot, even if the live patch is removed.
 */
#include <linux/bitops.h>
#include <linux/mm_livepatch.h>
#include <linux/mm_parallel.h>
#include <linux/printk.h>
#include <linux/string.h>
#include <linux/sysfs.h>

#define STALE_FORMAT	"%s is off: a live patch has replaced %s().\n"

/**
 * struct twin - a fast path that mirrors other functions
 * @option: Its Kconfig option, or NULL if it is not built.
 * @originals: Those functions, and all that the compiler may have inlined one into.
 * @replaced: The first of them that a live patch has replaced.
 */
struct twin {
	const char *option;
	const char *const *originals;
	const char *replaced;
};

static struct twin twins[NR_MM_TWINS] = {
#include "originals.h"
};

static const char *find_original(const struct twin *twin, const char *symbol)
{
	/* The compiler adds suffixes such as ".isra.0". */
	size_t len = strcspn(symbol, ".");

	for (const char *const *name = twin->originals; *name; name++)
		if (strlen(*name) == len && !memcmp(*name, symbol, len))
			return *name;
	return NULL;
}

/* The caller holds klp_mutex. */
void mm_livepatch_replaces(const char *symbol)
{
	for (int i = 0; i < NR_MM_TWINS; i++) {
		struct twin *twin = &twins[i];

		if (!twin->option || twin->replaced)
			continue;

		WRITE_ONCE(twin->replaced, find_original(twin, symbol));
		if (twin->replaced) {
			set_bit(i, &mm_stale_twins);
			pr_notice("padata series: " STALE_FORMAT, twin->option, twin->replaced);
		}
	}
}

/* Adds a line for each fast path that is off to a sysfs file, and returns its new length. */
int mm_livepatch_show(char *buf, int len)
{
	for (int i = 0; i < NR_MM_TWINS; i++) {
		const char *replaced = READ_ONCE(twins[i].replaced);

		if (replaced)
			len += sysfs_emit_at(buf, len, STALE_FORMAT, twins[i].option, replaced);
	}
	return len;
}
