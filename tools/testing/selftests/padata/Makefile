# SPDX-License-Identifier: GPL-2.0-only
CFLAGS += -O2 -Wall -pthread -I$(top_srcdir)
LOCAL_HDRS += $(wildcard *.h)

TEST_GEN_PROGS := $(patsubst %.c,%,$(wildcard *_test.c))

include ../lib.mk

$(TEST_GEN_PROGS): util.c
$(OUTPUT)/fairness_test: trace.c
$(OUTPUT)/pin_test: vfio.c
