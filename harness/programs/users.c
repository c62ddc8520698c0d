// SPDX-License-Identifier: GPL-2.0-only
/*
 * Threads that use the area while it is unmapped.
 */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

#include "uffd.h"
#include "users.h"

static atomic_bool gone, stop;
static _Thread_local sigjmp_buf on_fault;
static pthread_t user;
static size_t inner_pages;

static void leave_fault(int signal)
{
	siglongjmp(on_fault, signal);
}

/* Keep some pages in this CPU's TLB. Once they are gone, none may be reached. */
static void *use_pages(void *seed)
{
	for (atomic_uint i = 0; !stop; i++) {
		size_t n = (uintptr_t)seed + i % 64 * 61;
		char *page = AREA + PAGE + n % inner_pages * PAGE;
		bool was_gone = gone;
		uint64_t seen;

		if (sigsetjmp(on_fault, 1))
			continue;

		seen = atomic_load((_Atomic uint64_t *)page);
		if (was_gone ? seen : seen && seen != contents(page))
			errx(1, "page %p holds %#lx %s the unmap", page, seen,
			     was_gone ? "after" : "during");
		/* A write that changes nothing, whichever page it finds there. */
		atomic_fetch_or((_Atomic uint64_t *)page, 0);
		if (i % 64 == 63)
			usleep(500);
	}
	return NULL;
}

void start_user(size_t size)
{
	signal(SIGSEGV, leave_fault);
	inner_pages = size / PAGE - 2;
	user = start_thread(use_pages, (void *)below(1 << 20));
	usleep(below(20000));
}

/* Tell it that the pages are gone, and let it check that for a moment. */
void stop_user(void)
{
	gone = true;
	usleep(5000);
	stop = true;
	pthread_join(user, NULL);
	signal(SIGSEGV, SIG_DFL);
}

/* The page may be gone by now, so all that must work is waking the thread. */
static void *handle_faults(void *arg)
{
	int uffd = (intptr_t)arg;
	struct uffd_msg msg;

	while (read(uffd, &msg, sizeof(msg)) == sizeof(msg)) {
		struct uffdio_range page = { msg.arg.pagefault.address & -PAGE, PAGE };

		if (msg.event != UFFD_EVENT_PAGEFAULT)
			continue;

		if (msg.arg.pagefault.flags & UFFD_PAGEFAULT_FLAG_WP)
			ioctl(uffd, UFFDIO_WRITEPROTECT, &(struct uffdio_writeprotect) { page, 0 });
		else
			ioctl(uffd, UFFDIO_ZEROPAGE, &(struct uffdio_zeropage) { page, 0, 0 });
		ioctl(uffd, UFFDIO_WAKE, &page);
	}
	err(1, "reading from userfaultfd");
}

/* Hear of unmaps and of missing pages, and write-protect half of the area. */
void start_fault_handler(size_t size)
{
	struct uffdio_writeprotect half = {
		.range = { (uintptr_t)AREA, size / 2 & -PAGE },
		.mode = UFFDIO_WRITEPROTECT_MODE_WP,
	};
	intptr_t uffd = uffd_open(AREA, size,
				  UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP,
				  UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE, 0);

	if (uffd < 0 || ioctl(uffd, UFFDIO_WRITEPROTECT, &half))
		err(1, "userfaultfd");
	start_thread(handle_faults, (void *)uffd);
}
