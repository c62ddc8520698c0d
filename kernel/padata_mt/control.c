// SPDX-License-Identifier: GPL-2.0-only
/*
 * What user space sees of multithreaded jobs: the cap, the counters and the
 * trace events.
 */
#define pr_fmt(fmt) "padata: " fmt

#include <linux/debugfs.h>
#include <linux/kobject.h>
#include <linux/sysctl.h>
#include <linux/sysfs.h>

#include "control.h"

#define CREATE_TRACE_POINTS
#include <trace/events/padata.h>

unsigned int padata_mt_max_helpers __read_mostly;
bool padata_mt_lend_priority __read_mostly = true;
atomic_long_t padata_mt_stats[NR_PADATA_MT_STATS];

static ssize_t stat_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf);

#define STAT(name) __ATTR(name, 0444, stat_show, NULL)

static struct kobj_attribute stat_attrs[NR_PADATA_MT_STATS] = {
	[PADATA_MT_PARALLEL]		= STAT(parallel),
	[PADATA_MT_SERIAL_CPUS]		= STAT(serial_cpus),
	[PADATA_MT_SERIAL_PRIORITY]	= STAT(serial_priority),
	[PADATA_MT_SERIAL_QUOTA]	= STAT(serial_quota),
	[PADATA_MT_SERIAL_CAP]		= STAT(serial_cap),
	[PADATA_MT_SERIAL_NOMEM]	= STAT(serial_nomem),
	[PADATA_MT_SERIAL_BUSY]		= STAT(serial_busy),
	[PADATA_MT_SERIAL_RESCTRL]	= STAT(serial_resctrl),
	[PADATA_MT_SERIAL_SCHED_EXT]	= STAT(serial_ext),
	[PADATA_MT_SERIAL_MAPPING]	= STAT(serial_mapping),
	[PADATA_MT_CALLER_CHUNKS]	= STAT(caller_chunks),
	[PADATA_MT_HELPER_CHUNKS]	= STAT(helper_chunks),
	[PADATA_MT_REMOTE_CHUNKS]	= STAT(remote_chunks),
	[PADATA_MT_HELPER_USEC]		= STAT(helper_usec),
	[PADATA_MT_LOANS]		= STAT(loans),
	[PADATA_MT_RESCUES]		= STAT(rescues),
	[PADATA_MT_LATE_HELPERS]	= STAT(late_helpers),
	[PADATA_MT_HELPERS]		= STAT(helpers),
};

static ssize_t stat_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%lu\n", atomic_long_read(&padata_mt_stats[attr - stat_attrs]));
}

const char *padata_mt_stat_name(enum padata_mt_stat stat)
{
	return stat_attrs[stat].attr.name;
}

/*
 * The handler for a sysctl that is a number of threads, as an unsigned int.
 * Says in the log when it refuses a value or clamps it to the possible CPUs.
 */
int padata_mt_proc_threads(const struct ctl_table *table, int dir, void *buffer,
			   size_t *lenp, loff_t *ppos)
{
	unsigned int *threads = table->data;
	unsigned long value;
	int err;

	if (!SYSCTL_USER_TO_KERN(dir))
		return proc_douintvec(table, dir, buffer, lenp, ppos);

	/* Like other numeric sysctls, ignore the rest of a split write. */
	if (*ppos)
		goto out;

	err = kstrtoul(strim(buffer), 10, &value);
	if (err == -ERANGE) {
		value = ULONG_MAX;
	} else if (err) {
		pr_warn_ratelimited("%s: ignoring a value that is not a number of threads, keeping %u\n",
				    table->procname, READ_ONCE(*threads));
		return err;
	}

	if (value > num_possible_cpus()) {
		value = num_possible_cpus();
		pr_info_ratelimited("%s: more than the possible CPUs, clamped to %lu\n",
				    table->procname, value);
	}

	WRITE_ONCE(*threads, value);
out:
	*ppos += *lenp;
	return 0;
}

static int proc_max_helpers(const struct ctl_table *table, int dir, void *buffer, size_t *lenp,
			    loff_t *ppos)
{
	if (!IS_ENABLED(CONFIG_PREEMPT_RT) || !SYSCTL_USER_TO_KERN(dir))
		return padata_mt_proc_threads(table, dir, buffer, lenp, ppos);

	pr_info_ratelimited("%s: stays 0, as PREEMPT_RT has helpers only while it boots\n",
			    table->procname);
	*ppos += *lenp;
	return 0;
}

static const struct ctl_table padata_mt_sysctls[] = {
	{
		.procname	= "padata_max_helpers",
		.data		= &padata_mt_max_helpers,
		.maxlen		= sizeof(padata_mt_max_helpers),
		.mode		= 0644,
		.proc_handler	= proc_max_helpers,
	},
};

static int __init padata_mt_control_init(void)
{
	struct kobject *kobj;
	int err = 0;

	register_sysctl_init("kernel", padata_mt_sysctls);

	/* To measure what lending is worth. */
	debugfs_create_bool("padata_lend_priority", 0600, NULL, &padata_mt_lend_priority);

	kobj = kobject_create_and_add("padata", kernel_kobj);
	if (!kobj)
		return -ENOMEM;

	for (int i = 0; i < NR_PADATA_MT_STATS && !err; i++)
		err = sysfs_create_file(kobj, &stat_attrs[i].attr);

	return err;
}
subsys_initcall(padata_mt_control_init);
