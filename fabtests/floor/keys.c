/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "floor/keys.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/program.h"

#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

void floor_keys_open(struct floor_keys *keys, const struct floor_port *port)
{
	struct ibv_qp_cap capacity = { FLOOR_KEYS, 1, 1, 1, 0 };

	*keys = (struct floor_keys){ .cq = floor_cq_create(port, FLOOR_KEYS) };
	keys->qp = floor_qp_create(port, keys->cq, NULL, &capacity);
	floor_qp_connect(port, keys->qp, keys->qp);
	for (size_t i = 0; i < FLOOR_KEYS; i++)
		keys->windows[i] = floor_need(
			"ibv_alloc_mw", ibv_alloc_mw(port->pd, IBV_MW_TYPE_1));
}

/* Its completion advances @step. */
static void post_bind(struct floor_keys *keys, uint32_t transfer,
		      struct ibv_mw_bind_info target, uint32_t *step)
{
	struct ibv_mw_bind request = { (uintptr_t)step, IBV_SEND_SIGNALED,
				       target };

	floor_check("ibv_bind_mw",
		    ibv_bind_mw(keys->qp, keys->windows[transfer % FLOOR_KEYS],
				&request));
}

void floor_keys_bind_next(struct floor_keys *keys, struct ibv_mr *mr,
			  const void *buffer, size_t size)
{
	struct ibv_mw_bind_info target = { mr, (uintptr_t)buffer, size,
					   IBV_ACCESS_REMOTE_READ };

	post_bind(keys, keys->binding++, target, &keys->bound);
}

void floor_keys_revoke_next(struct floor_keys *keys, struct ibv_mr *mr)
{
	struct ibv_mw_bind_info nothing = { .mr = mr };

	post_bind(keys, keys->revoking++, nothing, &keys->revoked);
}

bool floor_keys_poll(struct floor_keys *keys)
{
	struct ibv_wc wc[FLOOR_KEYS];
	int count = floor_cq_poll(keys->cq, wc, FLOOR_KEYS);

	for (int i = 0; i < count; i++)
		++*(uint32_t *)(uintptr_t)wc[i].wr_id;
	return count;
}

int floor_monitor_open(void)
{
	struct uffdio_api api = { .api = UFFD_API,
				  .features = UFFD_FEATURE_EVENT_UNMAP };
	int monitor = (int)syscall(SYS_userfaultfd,
				   O_CLOEXEC | UFFD_USER_MODE_ONLY);

	floor_check("userfaultfd",
		    monitor < 0 ? monitor : ioctl(monitor, UFFDIO_API, &api));
	return monitor;
}

/* The kernel says EAGAIN for a pending event before it refuses the range. */
void floor_monitor_probe(int monitor)
{
	struct uffdio_writeprotect nothing = { 0 };

	if (!ioctl(monitor, UFFDIO_WRITEPROTECT, &nothing) || errno != EINVAL)
		ft_fail("the kernel did not refuse an empty range");
}
