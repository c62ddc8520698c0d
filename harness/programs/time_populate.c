// SPDX-License-Identifier: GPL-2.0-only
/*
 * The operations that populate memory.
 */
#include <fcntl.h>
#include <linux/memfd.h>
#include <signal.h>
#include <sys/wait.h>

#include "memory.h"
#include "operations.h"
#include "pinners.h"
#include "vfio.h"
#include "window.h"

#define ND_PMEM	"/sys/bus/nd/drivers/nd_pmem/"

static void do_populate(void)
{
	map();
	start();
	populate();
	stop();
	unmap();
}

static void do_populate_again(void)
{
	map();
	populate();
	start();
	populate();
	stop();
	unmap();
}

/* A child still shares every page, so each must be copied. */
static void do_populate_forked(void)
{
	pid_t pid;

	map();
	populate();
	pid = start_child();
	while (!pid)
		pause();

	start();
	populate();
	stop();

	kill(pid, SIGKILL);
	reap(pid, true);
	unmap();
}

static void do_random_writes(void)
{
	map();
	start();
	for (size_t i = 0; i < 8 * size / PAGE; i++)
		mem[random() % (size / 64) * 64] = 1;
	stop();
	unmap();
}

static bool open_device(void)
{
	return vfio_open(getenv("IOMMUFD"));
}

static bool unpin_for_device(void)
{
	return vfio_unpin(size);
}

static const struct pinner device_pinner = {
	.needs = "the VFIO device whose PCI address is in PADATA_TEST_VFIO",
	.open = open_device,
	.pin = vfio_pin,
	.unpin = unpin_for_device,
};

static void open_pinner(const struct pinner *pinner)
{
	if (!pinner->open())
		err(1, "pinning needs %s", pinner->needs);
}

static void map_and_pin_with(const struct pinner *pinner)
{
	map();
	if (!pinner->pin(mem, size))
		err(1, "pinning");
}

static void time_pin_with(const struct pinner *pinner)
{
	open_pinner(pinner);
	map();
	start();
	if (!pinner->pin(mem, size))
		err(1, "pinning");
	stop();
	if (!pinner->unpin())
		err(1, "unpinning");
	unmap();
}

static void do_pin(void)
{
	time_pin_with(&device_pinner);
}

static void do_pin_io_uring(void)
{
	time_pin_with(&io_uring_pinner);
}

static void do_pin_rdma(void)
{
	time_pin_with(&rdma_pinner);
}

static void pin_for_the_ring(void)
{
	map_and_pin_with(&io_uring_pinner);
}

static void kill_and_unpin_the_ring(pid_t pid)
{
	siginfo_t info;

	if (kill(pid, SIGKILL) || waitid(P_PID, pid, &info, WEXITED | WNOWAIT) ||
	    !io_uring_pinner.unpin())
		err(1, "unpinning");
}

/* A kernel thread would do that some time after the exit, so the parent keeps the ring. */
static void do_kill_pinned_io_uring(void)
{
	open_pinner(&io_uring_pinner);
	time_children(1, pin_for_the_ring, kill_and_unpin_the_ring, NULL);
}

static void pin_for_device(void)
{
	open_pinner(&device_pinner);
	map_and_pin_with(&device_pinner);
}

static void do_kill_pinned(void)
{
	time_kill(pin_for_device);
}

static void pin_for_rdma(void)
{
	open_pinner(&rdma_pinner);
	map_and_pin_with(&rdma_pinner);
}

static void do_kill_pinned_rdma(void)
{
	time_kill(pin_for_rdma);
}

static void do_small_pin(void)
{
	open_pinner(&device_pinner);
	map();
	start();
	for (int i = 0; i < SMALL_LOOPS; i++) {
		if (!vfio_pin(mem + i * 16 * PAGE, 16 * PAGE) || !vfio_unpin(16 * PAGE))
			err(1, "pinning");
	}
	stop();
	unmap();
}

static void time_fallocate(unsigned int flags)
{
	int fd = memfd_create("teardown", flags);

	start();
	if (fd < 0 || fallocate(fd, 0, 0, size))
		err(1, flags ? "allocating from the pool of huge pages" : "fallocate");
	stop();
	close(fd);
}

static void do_fallocate(void)
{
	time_fallocate(memory_is("memfd") ? 0 : MFD_HUGETLB | MFD_HUGE_2MB);
}

static void do_fallocate_gigantic(void)
{
	time_fallocate(MFD_HUGETLB | MFD_HUGE_1GB);
}

/* The size is the device's own. */
static void do_enable_pmem(void)
{
	const char *device = getenv("PMEM");

	if (!device)
		errx(1, "enable-pmem needs a spare nd device, such as pfn0.0, in PMEM");

	write_file(ND_PMEM "unbind", "%s", device);
	start();
	write_file(ND_PMEM "bind", "%s", device);
	stop();
}

const struct operation populate_operations[] = {
	{ "populate", do_populate },
	{ "populate-again", do_populate_again },
	{ "populate-forked", do_populate_forked },
	{ "random-writes", do_random_writes },
	{ "pin", do_pin },
	{ "small-pin", do_small_pin },
	{ "kill-pinned", do_kill_pinned },
	{ "pin-io_uring", do_pin_io_uring },
	{ "kill-pinned-io_uring", do_kill_pinned_io_uring },
	{ "pin-rdma", do_pin_rdma },
	{ "kill-pinned-rdma", do_kill_pinned_rdma },
	{ "fallocate", do_fallocate },
	{ "fallocate-1g", do_fallocate_gigantic },
	{ "enable-pmem", do_enable_pmem },
	{}
};
