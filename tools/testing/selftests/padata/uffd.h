/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Registering a range with a userfaultfd, and giving it pages.
 */
#ifndef PADATA_SELFTEST_UFFD_H
#define PADATA_SELFTEST_UFFD_H

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns a new userfaultfd that has the range, or -1 with errno set. */
static inline int uffd_open(char *mem, size_t size, uint64_t mode, uint64_t features, int flags)
{
	struct uffdio_register range = { .range = { (uintptr_t)mem, size }, .mode = mode };
	struct uffdio_api api = { .api = UFFD_API, .features = features };
	int uffd = syscall(SYS_userfaultfd, O_CLOEXEC | flags);

	if (uffd < 0 || (!ioctl(uffd, UFFDIO_API, &api) && !ioctl(uffd, UFFDIO_REGISTER, &range)))
		return uffd;

	close(uffd);
	return -1;
}

/* One that needs no privilege, and hears of no fault that the kernel makes. */
static inline int uffd_register(char *mem, size_t size, uint64_t mode)
{
	return uffd_open(mem, size, mode, 0, UFFD_USER_MODE_ONLY);
}

/* Returns the bytes that are copied, or a negated errno. */
static inline long uffd_copy(int uffd, char *to, const char *from, size_t size, uint64_t mode)
{
	struct uffdio_copy copy = {
		.dst = (uintptr_t)to, .src = (uintptr_t)from, .len = size, .mode = mode,
	};

	return ioctl(uffd, UFFDIO_COPY, &copy) && !copy.copy ? -errno : copy.copy;
}

#endif /* PADATA_SELFTEST_UFFD_H */
