/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Starting and ending a send. Every send joins its connection's queue and then
 * pumps it, so one path serves a message that leaves at once, one that waits
 * for credits, and one that waits for the connection to open.
 */
#include "proto/offer.h"

void rs_send_end(struct rs_ep *ep, struct rs_op *op, int err)
{
	if (rs_unlikely(op->send.copy))
		rs_copy_free(ep, op->send.copy, op->iov.len);
	if (rs_unlikely(err) && ep->engine.closing)
		ep->undelivered += op->send.step == RS_SEND_EAGER;
	rs_op_complete(ep->send_cq, op, err);
}

static inline struct rs_op *new_send(struct rs_ep *ep,
				     const struct rs_call *call)
{
	struct rs_op *op = rs_pool_get(ep->ops);
	bool has_data = call->flags & FI_REMOTE_CQ_DATA;

	if (rs_unlikely(!op))
		return NULL;
	op->entry = (struct fi_cq_tagged_entry){
		.op_context = call->context,
		.flags = FI_SEND | (call->flags & (FI_MSG | FI_TAGGED)),
		.data = has_data ? call->data : 0,
		.tag = call->tag,
	};
	op->quiet = !(call->flags & FI_COMPLETION);
	op->overflow = 0;
	rs_iov_set(&op->iov, call->iov, call->count);
	op->send.step = RS_SEND_EAGER;
	op->send.flags = (call->flags & FI_TAGGED ? RS_FLAG_TAGGED : 0) |
			 (has_data ? RS_FLAG_DATA : 0);
	op->send.offset = 0;
	op->send.end = op->iov.len;
	op->send.copy = NULL;
	return op;
}

/* Frees the caller's buffer from a send that no frame has taken yet. */
static int keep_copy(struct rs_ep *ep, struct rs_op *op)
{
	struct iovec copy = { rs_copy_alloc(ep, op->iov.len), op->iov.len };

	if (!copy.iov_base)
		return -ENOMEM;
	rs_iov_gather(&op->iov, 0, copy.iov_base, copy.iov_len);
	rs_iov_set(&op->iov, &copy, 1);
	op->send.copy = copy.iov_base;
	return 0;
}

/* Whether there is no connection, or a poll might make room on it. */
static inline bool needs_preparing(struct rs_conn *conn)
{
	size_t waiting;

	if (!conn)
		return true;
	waiting = rs_channel_of(conn)->request_count;
	if (waiting)
		return waiting >= RS_SEND_BACKLOG;
	return conn->sends == conn->engine->options->conn_sends &&
	       rs_conn_worth_a_poll(conn);
}

static int prepare_channel(struct rs_ep *ep, struct rs_peer *peer)
{
	if (peer->conn)
		rs_engine_progress(&ep->engine);
	if (!peer->conn)
		return rs_peer_connect(&ep->engine, peer);
	return rs_channel_of(peer->conn)->request_count < RS_SEND_BACKLOG ?
		       0 :
		       -FI_EAGAIN;
}

int rs_ep_send(struct rs_ep *ep, const struct rs_call *call)
{
	struct rs_stats *stats = &ep->engine.stats;
	struct rs_peer *peer = call->peer;
	struct rs_channel *channel;
	struct rs_op *op;
	int err;

	if (rs_unlikely(needs_preparing(peer->conn))) {
		err = prepare_channel(ep, peer);
		if (err)
			return err;
	}
	channel = rs_channel_of(peer->conn);
	op = new_send(ep, call);
	if (rs_unlikely(!op))
		return -ENOMEM;

	if (op->iov.len > ep->engine.options->eager_limit) {
		err = rs_offer_create(channel, op);
		if (err)
			goto undo;
	}
	rs_channel_request(channel, op);
	rs_conn_pump(&channel->conn);

	if (call->flags & FI_INJECT && op->send.offset < op->send.end) {
		err = keep_copy(ep, op);
		if (err) {
			rs_channel_unrequest(channel, op);
			goto undo;
		}
	}
	if (op->send.step == RS_SEND_EAGER)
		stats->eager_sent++;
	else
		stats->rendezvous_sent++;
	stats->bytes_sent += op->iov.len;
	return 0;

undo:
	rs_pool_put(ep->ops, op);
	return err;
}

int rs_ep_send_and_complete(struct rs_ep *ep, const struct rs_call *call)
{
	struct rs_op *receipt = new_send(ep, call);
	struct rs_call inject = *call;
	int err;

	if (!receipt)
		return -ENOMEM;
	inject.context = NULL;
	inject.flags = (call->flags & ~FI_COMPLETION) | FI_INJECT;
	err = rs_ep_send(ep, &inject);
	if (err)
		rs_pool_put(ep->ops, receipt);
	else
		rs_op_complete(ep->send_cq, receipt, 0);
	return err;
}
