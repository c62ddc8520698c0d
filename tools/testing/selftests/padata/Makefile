# SPDX-License-Identifier: GPL-2.0-only
CFLAGS += -O2 -Wall -pthread -I$(top_srcdir)
LOCAL_HDRS += $(wildcard *.h)

TEST_GEN_PROGS := $(patsubst %.c,%,$(filter-out pin_test.c,$(wildcard *_test.c)))

# libvfio needs libuuid, and this kernel's headers from "make headers".
VFIO_CFLAGS = $(or $(KHDR_INCLUDES),-isystem ../../../../usr/include) -I../../../include
HAVE_LIBVFIO := $(shell echo 'int main(void) { return VFIO_DEVICE_BIND_FLAG_TOKEN; }' | \
	$(if $(LLVM),$(CC),$(CROSS_COMPILE)gcc) $(VFIO_CFLAGS) -include linux/vfio.h \
	-include uuid/uuid.h -x c - -luuid -o /dev/null 2>/dev/null && echo y)

ifeq ($(HAVE_LIBVFIO),y)
TEST_GEN_PROGS += $(patsubst %.c,%,$(wildcard pin_test.c))
else
$(warning pin_test is not built: it needs libuuid and "make headers")
endif

include ../lib.mk
include ../cgroup/lib/libcgroup.mk

$(TEST_GEN_PROGS): util.c undo.c $(LIBCGROUP_O)
$(OUTPUT)/oom_test: trace.c
$(OUTPUT)/fairness_test $(OUTPUT)/cgroup_test $(OUTPUT)/neighbour_test: trace.c
$(OUTPUT)/fault_test: trace.c gup_pinners.c
$(OUTPUT)/longterm_test: gup_pinners.c pinners.c
$(OUTPUT)/hugetlb_test: gup_pinners.c
$(OUTPUT)/populate_test: trace.c
$(OUTPUT)/fork_test: trace.c
$(OUTPUT)/snapshot_test: gup_pinners.c
$(OUTPUT)/refusal_test: gup_pinners.c pinners.c
$(OUTPUT)/stall_test $(OUTPUT)/cache_test: trace.c
$(OUTPUT)/ahead_test: pinners.c

# Without rdma-core, the RDMA cases are skipped. A static program must name its provider.
ifeq ($(CROSS_COMPILE)$(shell pkg-config --exists libibverbs 2>/dev/null && echo y),y)
$(OUTPUT)/longterm_test: private CFLAGS += -DHAVE_LIBIBVERBS
ifneq ($(filter -static,$(USERLDFLAGS)),)
$(OUTPUT)/longterm_test: private CFLAGS += -DRDMA_STATIC_PROVIDERS=rxe
$(OUTPUT)/longterm_test: private LDLIBS += $(shell pkg-config --static --libs libibverbs)
else
$(OUTPUT)/longterm_test: private LDLIBS += $(shell pkg-config --libs libibverbs)
endif
endif

ifeq ($(HAVE_LIBVFIO),y)
include ../vfio/lib/libvfio.mk

$(OUTPUT)/pin_test: $(LIBVFIO_O)
$(OUTPUT)/pin_test $(LIBVFIO_O): private CFLAGS += $(VFIO_CFLAGS)
endif

# The libraries answer to the warning flags of their own directories.
$(LIBCGROUP_O) $(LIBVFIO_O): CFLAGS += -Wno-error
