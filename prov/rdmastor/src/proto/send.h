/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Submitting a send, an RMA operation or an atomic. Each is queued on its peer,
 * and then the transport pulls. So one path serves one that leaves at once, one
 * that waits for credits, and one that waits for the connection to open.
 *
 * Where the transport can, a plain send with nothing ahead of it goes past the
 * queue, and is complete when its call returns.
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
/*
 * Fails a short send that the peer may have read, and that therefore must not
 * be repeated on the next connection.
 */
RS_COLD int rs_send_fail(struct rs_proto_peer *peer, struct rs_op *op,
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

RS_ALWAYS_INLINE uint64_t rs_send_data(const struct rs_call *call)
{
	return call->flags & FI_REMOTE_CQ_DATA ? call->data : 0;
}

RS_ALWAYS_INLINE void rs_send_set_entry(struct rs_op *op,
					const struct rs_call *call)
{
	op->entry = (struct fi_cq_tagged_entry){
		.op_context = call->context,
		.flags = FI_SEND | (call->flags & (FI_MSG | FI_TAGGED)),
		.data = rs_send_data(call),
		.tag = call->tag,
	};
}

RS_ALWAYS_INLINE unsigned int rs_send_flags(const struct rs_call *call)
{
	return (call->flags & FI_TAGGED ? RS_FLAG_TAGGED : 0) |
	       (call->flags & FI_REMOTE_CQ_DATA ? RS_FLAG_CQ_DATA : 0);
}

RS_ALWAYS_INLINE struct rs_op *
rs_send_create(const struct rs_call *call, const struct rs_protocol *protocol)
{
	struct rs_op *op = rs_op_create(call->ep, call->ep->sends.cq, call->iov,
					call->count);
	uint64_t flags = call->flags;

	if (rs_unlikely(!op))
		return NULL;
	rs_send_set_entry(op, call);
	op->counts_as = RS_COUNTS_SEND;
	op->is_plain = false;
	op->quiet = !(flags & FI_COMPLETION);
	op->send = (struct rs_send){
		.protocol = protocol,
		.flags = rs_send_flags(call),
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

/*
 * The same for an eager one, which may have been freed if it has left. No RMA
 * operation is under way, so nothing can have been queued behind it.
 */
static inline void rs_send_copy_if_queued(const struct rs_proto_peer *peer,
					  struct rs_op *op)
{
	if (peer->tx.requests.prev == &op->link)
		rs_send_copy_if_waiting(op);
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

RS_ALWAYS_INLINE bool rs_send_is_short(const struct rs_proto *proto,
				       const struct rs_call *call)
{
	const struct rs_peer *peer = call->peer;

	if (!peer->sends_short)
		return false;
	return !(call->flags & (RS_SPECIAL_SEND | FI_MORE)) &&
	       rs_iov_is_plain(call->iov, call->count) &&
	       call->iov->iov_len <= RS_INJECT_SIZE &&
	       !(peer->pending | peer->remote_notices) &&
	       !rs_proto_peer(peer)->order.held &&
	       !rs_worker_holds_bursts(&proto->worker);
}

/* Returns whether it has gone. Only its CQ entry needs an rs_op. */
RS_ALWAYS_INLINE bool rs_send_short(struct rs_proto *proto,
				    const struct rs_call *call)
{
	size_t len = call->iov->iov_len;
	const union rs_record_word first = {
		.record = rs_record_make(RS_RECORD_EAGER, rs_send_flags(call),
					 len, len)
	};
	struct rs_ep *ep = call->ep;
	struct rs_conn *conn = call->peer->conn;
	struct rs_op *op = NULL;

	if (call->flags & FI_COMPLETION && !ep->sends.is_muted &&
	    !(op = rs_op_get(ep->sends.cq)))
		return false;
	if (rs_unlikely(!conn->ops->send_short(
		    conn, first.word, htole64(call->tag),
		    htole64(rs_send_data(call)), call->iov->iov_base, len))) {
		if (op)
			rs_op_put(ep->sends.cq, op);
		return false;
	}
	proto->worker.stats.eager_sent++;
	proto->worker.stats.bytes_sent += len;
	if (op) {
		rs_send_set_entry(op, call);
		op->source = FI_ADDR_NOTAVAIL;
		rs_op_complete(ep->sends.cq, op, 0);
	}
	rs_ep_count(ep, RS_COUNTS_SEND, 0);
	return true;
}

RS_ALWAYS_INLINE int rs_ep_send(struct rs_proto *proto,
				const struct rs_call *call)
{
	struct rs_proto_peer *peer = rs_proto_peer(call->peer);
	uint64_t flags = call->flags;
	bool is_short = rs_send_is_short(proto, call);
	struct rs_op *op;

	if (is_short && rs_send_short(proto, call))
		return 0;
	op = rs_send_create(call, &rs_eager_protocol);
	if (rs_unlikely(!op))
		return rs_send_refuse(proto, -ENOMEM);
	if (rs_unlikely(flags & RS_SPECIAL_SEND ||
			!rs_iov_is_plain(call->iov, call->count) ||
			op->iov.len > RS_INJECT_SIZE))
		return rs_send_message(peer, op, flags);
	op->is_plain = true;
	if (rs_unlikely(!rs_send_is_simple(proto, peer) ||
			(flags & FI_INJECT && rs_send_reserve_copy(proto, op))))
		return is_short && peer->base.conn->err ?
			       rs_send_fail(peer, op, flags) :
			       rs_send_message(peer, op, flags);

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
		rs_send_copy_if_queued(peer, op);
	return 0;
}

#endif
