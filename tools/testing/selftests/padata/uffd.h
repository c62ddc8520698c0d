/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Giving pages to a range through a userfaultfd.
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
static inline int uffd_register(char *mem, size_t size, uint64_t mode)
{
	struct uffdio_register range = { .range = { (uintptr_t)mem, size }, .mode = mode };
	int uffd = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
	struct uffdio_api api = { .api = UFFD_API };

	if (uffd < 0 || (!ioctl(uffd, UFFDIO_API, &api) && !ioctl(uffd, UFFDIO_REGISTER, &range)))
		return uffd;

	close(uffd);
	return -1;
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
