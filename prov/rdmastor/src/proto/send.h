/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Submitting a send, an RMA operation or an atomic. Each is queued on its peer,
 * and then the transport pulls. So one path serves one that leaves at once, one
 * that waits for credits, and one that waits for the connection to open.
 *
 * A plain send is compiled inline, so that an entry point keeps its arguments
 * in registers, and tests only the flags that it can have.
 */
#ifndef RS_PROTO_SEND_H
#define RS_PROTO_SEND_H

#include "proto/eager.h"

#define RS_SPECIAL_SEND (FI_FENCE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

/*
 * For a call that fails. What FI_MORE has held back leaves now, as it may hold
 * what the call lacked. Returns @err.
 */
RS_COLD int rs_send_refuse(struct rs_proto *proto, int err);
/* For any protocol. On failure it frees @op, and does nothing else. */
int rs_send_submit(struct rs_proto_peer *peer, struct rs_op *op,
		   uint64_t flags);
/* The same for a message, whose protocol it chooses. */
int rs_send_message(struct rs_proto_peer *peer, struct rs_op *op,
		    uint64_t flags);
/* An inject, and a completion at once. A later failure has no context. */
int rs_ep_send_and_complete(struct rs_proto *proto, const struct rs_call *call);
/* Fills in all but @room->size. */
void rs_peer_room(const struct rs_proto_peer *peer,
		  struct fi_rdmastor_room *room);

/* The slow half of the next function. */
void rs_send_unpark(struct rs_proto_peer *peer);

/* Starts the parked operations that now may. It sends nothing. */
static inline void rs_send_resume(struct rs_proto_peer *peer)
{
	if (rs_unlikely(peer->order.parked_count))
		rs_send_unpark(peer);
}

RS_ALWAYS_INLINE struct rs_op *
rs_send_create(const struct rs_call *call, const struct rs_protocol *protocol)
{
	struct rs_op *op = rs_op_create(call->ep, call->ep->sends.cq, call->iov,
					call->count);
	uint64_t flags = call->flags;

	if (rs_unlikely(!op))
		return NULL;
	op->entry = (struct fi_cq_tagged_entry){
		.op_context = call->context,
		.flags = FI_SEND | (flags & (FI_MSG | FI_TAGGED)),
		.data = flags & FI_REMOTE_CQ_DATA ? call->data : 0,
		.tag = call->tag,
	};
	op->counts_as = RS_COUNTS_SEND;
	op->is_plain = false;
	op->quiet = !(flags & FI_COMPLETION);
	op->send = (struct rs_send){
		.protocol = protocol,
		.flags = (flags & FI_TAGGED ? RS_FLAG_TAGGED : 0) |
			 (flags & FI_REMOTE_CQ_DATA ? RS_FLAG_CQ_DATA : 0),
		.end = op->iov.len,
	};
	if (rs_unlikely(flags & RS_SPECIAL_SEND)) {
		op->send.flags |= flags & FI_DELIVERY_COMPLETE ? RS_FLAG_ACK :
								 0;
		op->send.fence = flags & FI_FENCE;
		op->send.awaits_match = flags & FI_MATCH_COMPLETE;
	}
	return op;
}

/* An inject does this before it is queued, after which it cannot be refused. */
static inline int rs_send_reserve_copy(struct rs_proto *proto, struct rs_op *op)
{
	op->send.copy = rs_copy_alloc(proto, op->iov.len);
	return op->send.copy ? 0 : -ENOMEM;
}

/* An inject that is wholly in frames when its call returns needs no copy. */
static inline void rs_send_copy_if_waiting(struct rs_op *op)
{
	const struct iovec copy = { op->send.copy, op->iov.len };

	if (op->send.offset == op->send.end)
		return;
	rs_iov_gather(&op->iov, 0, copy.iov_base, copy.iov_len);
	rs_iov_set(&op->iov, &copy, 1);
}

/* Whether a message needs no connecting, no parking and no poll for room. */
static inline bool rs_send_is_simple(const struct rs_proto *proto,
				     const struct rs_proto_peer *peer)
{
	if (!peer->base.accepts_sends || peer->order.held)
		return false;
	return peer->tx.request_count ?
		       peer->tx.request_count < RS_SEND_BACKLOG :
		       peer->base.conn->sends <
			       proto->worker.options->conn_sends;
}

RS_ALWAYS_INLINE int rs_ep_send(struct rs_proto *proto,
				const struct rs_call *call)
{
	struct rs_op *op = rs_send_create(call, &rs_eager_protocol);
	struct rs_proto_peer *peer = rs_proto_peer(call->peer);
	uint64_t flags = call->flags;

	if (rs_unlikely(!op))
		return rs_send_refuse(proto, -ENOMEM);
	if (rs_unlikely(flags & RS_SPECIAL_SEND ||
			!rs_iov_is_plain(call->iov, call->count) ||
			op->iov.len > RS_INJECT_SIZE))
		return rs_send_message(peer, op, flags);
	op->is_plain = true;
	if (rs_unlikely(!rs_send_is_simple(proto, peer) ||
			(flags & FI_INJECT && rs_send_reserve_copy(proto, op))))
		return rs_send_message(peer, op, flags);

	proto->worker.stats.eager_sent++;
	proto->worker.stats.bytes_sent += op->iov.len;
	op->send.peer = peer;
	peer->base.unfinished++;
	if (peer->base.pending & RS_PENDING_REQUEST &&
	    !rs_worker_holds_bursts(&proto->worker)) {
		/* It leaves with those before it, which await a credit. */
		rs_list_append(&peer->tx.requests, &op->link);
		peer->tx.request_count++;
	} else {
		rs_peer_queue_request(peer, op);
		rs_conn_submit(peer->base.conn, flags & FI_MORE);
	}
	if (flags & FI_INJECT)
		rs_send_copy_if_waiting(op);
	return 0;
}

#endif
