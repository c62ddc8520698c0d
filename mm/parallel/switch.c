// SPDX-License-Identifier: GPL-2.0-only
/*
 * mm_parallel=off, for whoever suspects that splitting or batching is at fault.
 */
#include <linux/cache.h>
#include <linux/init.h>
#include <linux/kstrtox.h>
#include <linux/mm_parallel.h>
#include <linux/printk.h>
#include <linux/string_choices.h>

bool mm_parallel_off __ro_after_init;
unsigned long mm_stale_twins __read_mostly;

static int __init parse_mm_parallel(char *arg)
{
	bool on;

	if (kstrtobool(arg, &on)) {
		pr_warn("mm_parallel: ignoring \"%s\", which is neither on nor off\n", arg ?: "");
		return 0;
	}

	mm_parallel_off = !on;
	pr_info("mm_parallel: %s\n", str_on_off(on));
	return 0;
}
early_param("mm_parallel", parse_mm_parallel);
