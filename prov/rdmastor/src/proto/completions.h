/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A completion queue is a list of finished operations, so it cannot overflow,
 * and completing one can neither fail nor allocate. It also owns the pool that
 * they come from, since completions may outlive their endpoint.
 *
 * An application that is about to sleep arms the queue. The next completion
 * then makes its descriptor readable. Both happen under the lock, so none can
 * fall between the last look and the sleep.
 */
#ifndef RS_PROTO_COMPLETIONS_H
#define RS_PROTO_COMPLETIONS_H

#include <stdatomic.h>

#include "base/lock.h"
#include "base/pool.h"
#include "proto/op.h"

struct rs_completions {
	struct rs_lock lock;
	struct rs_list done;
	struct rs_pool ops;

	/* An eventfd, or -1 if nobody may wait. */
	int fd;
	bool rung;
	/* The service thread reads it without the lock. */
	atomic_bool armed;
};

/* @shared is as for rs_lock_init(). */
int rs_completions_open(struct rs_completions *cq, pthread_mutex_t *shared,
			bool can_wait);
void rs_completions_close(struct rs_completions *cq);

/* These two need the queue's lock. */
void rs_completions_arm(struct rs_completions *cq);
void rs_completions_ring(struct rs_completions *cq);

/* The rest are for a caller that holds an endpoint's lock. */
static inline struct rs_op *rs_op_get(struct rs_completions *cq)
{
	struct rs_op *op;

	rs_lock_inner(&cq->lock);
	op = rs_pool_get(&cq->ops);
	rs_unlock_inner(&cq->lock);
	return op;
}

static inline void rs_op_put(struct rs_completions *cq, struct rs_op *op)
{
	rs_lock_inner(&cq->lock);
	rs_pool_put(&cq->ops, op);
	rs_unlock_inner(&cq->lock);
}

/* From here on, another thread may read and free @op. */
static inline void rs_op_complete(struct rs_completions *cq, struct rs_op *op,
				  int err)
{
	op->err = -err;
	rs_lock_inner(&cq->lock);
	rs_list_append(&cq->done, &op->link);
	if (rs_unlikely(atomic_load_explicit(&cq->armed, memory_order_relaxed)))
		rs_completions_ring(cq);
	rs_unlock_inner(&cq->lock);
}

#endif
