# SPDX-License-Identifier: GPL-2.0-only
CFLAGS += -O2 -Wall -pthread
LOCAL_HDRS += util.h trace.h

TEST_GEN_PROGS := unmap_test accounting_test fairness_test

include ../lib.mk

$(TEST_GEN_PROGS): util.c
$(OUTPUT)/fairness_test: trace.c
