/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/completions.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

int rs_completions_open(struct rs_completions *cq, pthread_mutex_t *shared,
			bool can_wait)
{
	rs_lock_init(&cq->lock, shared);
	rs_list_init(&cq->done);
	rs_pool_init(&cq->ops, sizeof(struct rs_op));
	cq->rung = false;
	atomic_init(&cq->armed, false);
	cq->fd = can_wait ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
	return can_wait && cq->fd < 0 ? -errno : 0;
}

void rs_completions_close(struct rs_completions *cq)
{
	struct rs_op *op;

	rs_list_for_each_safe(op, &cq->done, struct rs_op, link)
		rs_pool_put(&cq->ops, op);
	rs_pool_destroy(&cq->ops);
	if (cq->fd >= 0)
		close(cq->fd);
}

void rs_completions_arm(struct rs_completions *cq)
{
	eventfd_t rings;

	if (cq->rung)
		eventfd_read(cq->fd, &rings);
	cq->rung = false;
	atomic_store(&cq->armed, true);
}

void rs_completions_ring(struct rs_completions *cq)
{
	atomic_store(&cq->armed, false);
	cq->rung = true;
	eventfd_write(cq->fd, 1);
}
