// SPDX-License-Identifier: GPL-2.0-only
/*
 * vm.batch_pages, the switch for everything in mm/batch/, and those for what page faults do.
 */
#include <linux/sysctl.h>

#include "batch.h"

DEFINE_STATIC_KEY_TRUE(batch_pages_key);
DEFINE_STATIC_KEY_TRUE(fault_ahead_key);
DEFINE_STATIC_KEY_TRUE(reuse_around_key);

static int switch_handler(const struct ctl_table *table, int dir, void *buffer, size_t *lenp,
			  loff_t *ppos)
{
	int err;

	if (mm_parallel_off && SYSCTL_USER_TO_KERN(dir) && strpbrk(buffer, "123456789")) {
		pr_warn_ratelimited("%s: stays 0, as the kernel was booted with mm_parallel=off\n",
				    table->procname);
		return -EINVAL;
	}

	/* A value from a file may end in CRLF. */
	if (SYSCTL_USER_TO_KERN(dir))
		strreplace(buffer, '\r', ' ');

	err = proc_do_static_key(table, dir, buffer, lenp, ppos);
	if (err == -EINVAL)
		pr_warn_ratelimited("%s: ignoring a value that is neither 0 nor 1\n",
				    table->procname);
	return err;
}

#define SWITCH(name) \
	{ .procname = #name, .data = &name##_key.key, .mode = 0644, .proc_handler = switch_handler }

static const struct ctl_table batch_sysctls[] = {
	SWITCH(batch_pages),
#ifdef CONFIG_BATCHED_FAULT_AHEAD
	SWITCH(fault_ahead),
#endif
#ifdef CONFIG_BATCHED_REUSE
	SWITCH(reuse_around),
#endif
};

static int __init batch_init(void)
{
	if (mm_parallel_off) {
		static_branch_disable(&batch_pages_key);
		static_branch_disable(&fault_ahead_key);
		static_branch_disable(&reuse_around_key);
	}

	register_sysctl_init("vm", batch_sysctls);
	return 0;
}
early_initcall(batch_init);
