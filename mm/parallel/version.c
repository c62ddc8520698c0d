// SPDX-License-Identifier: GPL-2.0-only
/*
 * The version of the series, and what was left out to fit it to this kernel.
 */
#include <linux/init.h>
#include <linux/kobject.h>
#include <linux/mm_livepatch.h>
#include <linux/printk.h>
#include <linux/sysfs.h>

#include "fitted.h"

static ssize_t version_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", SERIES_VERSION);
}

static ssize_t left_out_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	int len = sysfs_emit_at(buf, 0, "%s", SERIES_LEFT_OUT);

	return IS_ENABLED(CONFIG_LIVEPATCH) ? mm_livepatch_show(buf, len) : len;
}

static struct kobj_attribute version_attr = __ATTR_RO(version);
static struct kobj_attribute left_out_attr = __ATTR_RO(left_out);

static struct attribute *series_attrs[] = {
	&version_attr.attr,
	&left_out_attr.attr,
	NULL
};

static const struct attribute_group series_group = {
	.name	= "padata_series",
	.attrs	= series_attrs,
};

static int __init series_version_init(void)
{
	pr_info("padata series: version %s, %s\n", SERIES_VERSION,
		SERIES_LEFT_OUT[0] ? "with parts left out" : "with nothing left out");
	return sysfs_create_group(mm_kobj, &series_group);
}
subsys_initcall(series_version_init);
