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
#include "proto/peer.h"

#define RS_ATOMIC_TARGETS 4
/* Of operands and values to compare together, and of results. */
#define RS_ATOMIC_BYTES 16256

/* The record, ready to be copied into a frame, and its length there. */
struct rs_atomic {
	size_t span;
	struct rs_wire_atomic wire;
};

/* The rs_call has the buffer for results, and FI_READ if there are any. */
struct rs_atomic_call {
	unsigned int type;
	unsigned int op;
	struct rs_iov operands;
	struct rs_iov compares;
	const struct fi_rma_ioc *targets;
	size_t target_count;
};

/* The operands are copied, so all calls are as good as injects. */
int rs_ep_atomic(struct rs_proto *proto, const struct rs_call *call,
		 const struct rs_atomic_call *atomic);

rs_record_fn rs_atomic_on_result;

#endif
