// SPDX-License-Identifier: GPL-2.0-only
/*
 * A live patch that replaces one function, which the guest must then not call.
 */
#include <linux/livepatch.h>
#include <linux/module.h>

static char *function;
module_param(function, charp, 0);

static void replacement(void)
{
	panic("%s() was called\n", function);
}

static struct klp_func funcs[] = { { .new_func = replacement }, { } };
static struct klp_object objs[] = { { .funcs = funcs }, { } };
static struct klp_patch patch = { .mod = THIS_MODULE, .objs = objs };

static int __init live_patch_init(void)
{
	funcs[0].old_name = function;
	return klp_enable_patch(&patch);
}
module_init(live_patch_init);

static void __exit live_patch_exit(void)
{
}
module_exit(live_patch_exit);

MODULE_DESCRIPTION("Replace one function");
MODULE_LICENSE("GPL");
MODULE_INFO(livepatch, "Y");
