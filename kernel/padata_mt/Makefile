# SPDX-License-Identifier: GPL-2.0-only
obj-y := job.o plan.o helper.o watch.o reserve.o control.o
obj-$(CONFIG_CGROUPS) += cgroup.o
obj-$(CONFIG_PADATA_MT_KUNIT_TEST) += tests/
