// SPDX-License-Identifier: GPL-2.0-only
/*
 * Long-term pins straight from GUP, as any driver can make them.
 */
#include <fcntl.h>
#include <stdint.h>
#include <sys/ioctl.h>

#include "mm/gup_test.h"
#include "pinners.h"

static int fd = -1;

static bool gup_open(void)
{
	fd = open("/sys/kernel/debug/gup_test", O_RDWR | O_CLOEXEC);
	return fd >= 0;
}

static bool gup_pin(void *mem, size_t size, unsigned int flags)
{
	struct pin_longterm_test args = {
		(uintptr_t)mem, size, flags | PIN_LONGTERM_TEST_FLAG_USE_WRITE,
	};

	return !ioctl(fd, PIN_LONGTERM_TEST_START, &args);
}

static bool gup_pin_fast(void *mem, size_t size)
{
	return gup_pin(mem, size, PIN_LONGTERM_TEST_FLAG_USE_FAST);
}

static bool gup_pin_locked(void *mem, size_t size)
{
	return gup_pin(mem, size, 0);
}

static bool gup_unpin(void)
{
	return !ioctl(fd, PIN_LONGTERM_TEST_STOP);
}

static bool gup_read(void *to)
{
	__u64 address = (uintptr_t)to;

	return !ioctl(fd, PIN_LONGTERM_TEST_READ, &address);
}

const struct pinner gup_fast_pinner = {
	"CONFIG_GUP_TEST", gup_open, gup_pin_fast, gup_unpin, gup_read,
};

const struct pinner gup_locked_pinner = {
	"CONFIG_GUP_TEST", gup_open, gup_pin_locked, gup_unpin, gup_read,
};
