/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Atomics, at their initiator. The peer's processor carries them out, since a
 * device has only two, of one size, and those are not atomic against the rest.
 *
 * Each is one record, which keeps its place among the messages. Each gets a
 * RESULT, so that a refusal is heard, and results come in the same order.
 */
#ifndef RS_PROTO_ATOMIC_H
#define RS_PROTO_ATOMIC_H

#include "proto/arith.h"
#include "proto/channel.h"

#define RS_ATOMIC_TARGETS 4
/* Of operands and values to compare together, and of results. */
#define RS_ATOMIC_BYTES 16256
/* What a connection's atomics may cost their target at a time. */
#define RS_RESULT_BYTES (256 * RS_KIB)

struct rs_atomic {
	size_t span;
	struct rs_wire_atomic wire;
};

/* The call's own buffer is that for the results, and it has FI_READ if so. */
struct rs_atomic_call {
	unsigned int type;
	unsigned int op;
	struct rs_iov operands;
	struct rs_iov compares;
	const struct fi_rma_ioc *targets;
	size_t target_count;
};

static inline size_t rs_atomic_cost(const struct rs_op *op)
{
	return RS_SMALL_COPY + op->iov.len;
}

/* The operands are copied, so all calls are as good as injects. */
int rs_ep_atomic(struct rs_proto *proto, const struct rs_call *call,
		 const struct rs_atomic_call *atomic);

void rs_atomic_free(struct rs_proto *proto, struct rs_atomic *atomic);
int rs_atomic_on_result(struct rs_channel *channel,
			const struct rs_record *record, size_t size);

#endif
