# SPDX-License-Identifier: GPL-2.0-only
CFLAGS += -O2 -Wall -pthread -I$(top_srcdir)
LOCAL_HDRS += expect.h trace.h util.h

TEST_GEN_PROGS := accounting_test device_test fairness_test file_test
TEST_GEN_PROGS += shmem_test unmap_test zeroing_test

include ../lib.mk

$(TEST_GEN_PROGS): util.c
$(OUTPUT)/fairness_test: trace.c
