/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The start of a send. It is inline, so that an entry point keeps its arguments
 * in registers, and tests only the flags that it can have.
 */
#ifndef RS_PROTO_SEND_H
#define RS_PROTO_SEND_H

#include "proto/channel.h"

#define RS_SPECIAL_SEND (FI_FENCE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

/* Ends held bursts, which may have what the call lacked. Returns @err. */
RS_COLD int rs_send_refuse(struct rs_proto *proto, int err);
/* Takes any kind. On failure, nothing has happened but that @op is freed. */
int rs_send_submit(struct rs_proto *proto, struct rs_op *op,
		   struct rs_peer *peer, uint64_t flags);
/* The same for a message, which it counts. */
int rs_send_message(struct rs_proto *proto, struct rs_op *op,
		    struct rs_peer *peer, uint64_t flags);

RS_ALWAYS_INLINE struct rs_op *rs_send_create(const struct rs_call *call)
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

/* An inject does this before it is queued, after which there is no way back. */
static inline int rs_send_reserve_copy(struct rs_proto *proto, struct rs_op *op)
{
	op->send.copy = rs_copy_alloc(proto, op->iov.len);
	return op->send.copy ? 0 : -ENOMEM;
}

static inline void rs_send_copy_if_waiting(struct rs_op *op)
{
	const struct iovec copy = { op->send.copy, op->iov.len };

	if (op->send.offset == op->send.end)
		return;
	rs_iov_gather(&op->iov, 0, copy.iov_base, copy.iov_len);
	rs_iov_set(&op->iov, &copy, 1);
}

/* Whether a message needs no connecting, no parking and no poll for room. */
static inline bool rs_send_can_join(struct rs_conn *conn)
{
	const struct rs_channel *channel;

	if (!conn)
		return false;
	channel = rs_channel_of(conn);
	if (channel->held)
		return false;
	return channel->request_count ?
		       channel->request_count < RS_SEND_BACKLOG :
		       conn->sends < conn->worker->options->conn_sends;
}

RS_ALWAYS_INLINE int rs_ep_send(struct rs_proto *proto,
				const struct rs_call *call)
{
	struct rs_op *op = rs_send_create(call);
	struct rs_conn *conn = call->peer->conn;
	struct rs_channel *channel;
	uint64_t flags = call->flags;
	bool is_blocked;

	if (rs_unlikely(!op))
		return rs_send_refuse(proto, -ENOMEM);
	if (rs_unlikely(flags & RS_SPECIAL_SEND ||
			!rs_iov_is_plain(call->iov, call->count) ||
			op->iov.len > RS_INJECT_SIZE))
		return rs_send_message(proto, op, call->peer, flags);
	op->is_plain = true;
	if (rs_unlikely(!rs_send_can_join(conn) ||
			(flags & FI_INJECT && rs_send_reserve_copy(proto, op))))
		return rs_send_message(proto, op, call->peer, flags);

	proto->worker.stats.eager_sent++;
	proto->worker.stats.bytes_sent += op->iov.len;
	channel = rs_channel_of(conn);
	op->send.channel = channel;
	channel->begun++;
	/* Those before it wait for credits, whose return will pump it too. */
	is_blocked = conn->pending & RS_PENDING_REQUEST &&
		     !rs_worker_holds_bursts(&proto->worker);
	if (is_blocked) {
		rs_list_append(&channel->requests, &op->link);
		channel->request_count++;
	} else {
		rs_channel_request(channel, op);
		rs_conn_submit(conn, flags & FI_MORE);
	}
	if (flags & FI_INJECT)
		rs_send_copy_if_waiting(op);
	return 0;
}

#endif
