// SPDX-License-Identifier: GPL-2.0-only
/*
 * The drivers that pin for a long time, and need no hardware.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/vhost.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#ifdef HAVE_LIBIBVERBS
#include <infiniband/verbs.h>
#endif

#include "pinners.h"

/* The most that io_uring takes in one buffer. */
#define MAX_BUFFER	(1024 * 1024 * 1024UL)
#define MAX_BUFFERS	1024

static int fd = -1;

static bool ring_open(void)
{
	struct io_uring_params params = {};

	fd = syscall(SYS_io_uring_setup, 1, &params);
	return fd >= 0;
}

static bool ring_pin(void *mem, size_t size)
{
	static struct iovec buffers[MAX_BUFFERS];
	int nr = 0;

	if (size > MAX_BUFFERS * MAX_BUFFER) {
		errno = E2BIG;
		return false;
	}

	for (size_t at = 0; at < size; at += MAX_BUFFER)
		buffers[nr++] = (struct iovec) {
			mem + at, size - at < MAX_BUFFER ? size - at : MAX_BUFFER,
		};
	return !syscall(SYS_io_uring_register, fd, IORING_REGISTER_BUFFERS, buffers, nr);
}

static bool ring_unpin(void)
{
	return !syscall(SYS_io_uring_register, fd, IORING_UNREGISTER_BUFFERS, NULL, 0);
}

const struct pinner io_uring_pinner = { "io_uring", ring_open, ring_pin, ring_unpin };

#ifdef HAVE_LIBIBVERBS

static struct ibv_pd *domain;
static struct ibv_mr *region;

static bool rdma_open(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;

	domain = context ? ibv_alloc_pd(context) : NULL;
	return domain;
}

static bool rdma_pin(void *mem, size_t size)
{
	region = ibv_reg_mr(domain, mem, size, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	return region;
}

static bool rdma_unpin(void)
{
	errno = ibv_dereg_mr(region);
	return !errno;
}

const struct pinner rdma_pinner = { "a Soft-RoCE device", rdma_open, rdma_pin, rdma_unpin };

#else

static bool rdma_open(void)
{
	errno = EOPNOTSUPP;
	return false;
}

const struct pinner rdma_pinner = { "to be built with libibverbs", rdma_open };

#endif /* HAVE_LIBIBVERBS */

static bool vdpa_open(void)
{
	__u64 features = 1ULL << VHOST_BACKEND_F_IOTLB_MSG_V2;

	fd = open(getenv("PADATA_TEST_VDPA") ?: "", O_RDWR | O_CLOEXEC);
	return fd >= 0 && !ioctl(fd, VHOST_SET_OWNER) &&
	       !ioctl(fd, VHOST_SET_BACKEND_FEATURES, &features);
}

static struct vhost_msg_v2 vdpa_message = { .type = VHOST_IOTLB_MSG_V2 };

static bool vdpa_pin(void *mem, size_t size)
{
	vdpa_message.iotlb = (struct vhost_iotlb_msg) {
		.size = size, .uaddr = (uintptr_t)mem, .perm = VHOST_ACCESS_RW,
		.type = VHOST_IOTLB_UPDATE,
	};
	return write(fd, &vdpa_message, sizeof(vdpa_message)) > 0;
}

static bool vdpa_unpin(void)
{
	vdpa_message.iotlb.type = VHOST_IOTLB_INVALIDATE;
	return write(fd, &vdpa_message, sizeof(vdpa_message)) > 0;
}

const struct pinner vdpa_pinner = {
	"a spare vhost-vdpa device that pins, in PADATA_TEST_VDPA", vdpa_open, vdpa_pin, vdpa_unpin,
};
