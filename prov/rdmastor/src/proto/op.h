/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An operation, from the call that starts it until the application has read
 * its completion. The completion queue is a list of finished operations, so it
 * cannot overflow, and completing one can neither fail nor allocate.
 */
#ifndef RS_PROTO_OP_H
#define RS_PROTO_OP_H

#include <rdma/fi_eq.h>

#include "base/iov.h"
#include "base/pool.h"
#include "proto/match.h"

struct rs_completions {
	struct rs_list done;
	/* The domain's, since completions may outlive their endpoint. */
	struct rs_pool *ops;
};

/* What a send will put in a frame next. */
enum rs_send_step {
	RS_SEND_EAGER,
	RS_SEND_OFFER,
	RS_SEND_PUSH
};

struct rs_op {
	struct rs_list link;
	/* Every CQ format is a prefix of this one. */
	struct fi_cq_tagged_entry entry;
	/* Positive, as the application sees it. */
	int err;
	/* Report it only if it fails. */
	bool quiet;
	/* A receive that wants no payload, and is not truncated by one. */
	bool discards;
	size_t overflow;
	struct rs_iov iov;
	union {
		struct rs_posted posted;
		struct {
			enum rs_send_step step;
			/* The wire's RS_FLAG_TAGGED and RS_FLAG_DATA. */
			unsigned int flags;
			/* The bytes that are still to be put in frames. */
			size_t offset;
			size_t end;
			/* Our own copy of an inject that had to wait. */
			void *copy;
			struct rs_offer *offer;
		} send;
	};
};

static inline void rs_op_complete(struct rs_completions *cq, struct rs_op *op,
				  int err)
{
	if (op->quiet && !err) {
		rs_pool_put(cq->ops, op);
		return;
	}
	op->err = -err;
	rs_list_append(&cq->done, &op->link);
}

#endif
