/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Starting and ending a send or an RMA operation. Each joins a queue of its
 * connection and then pumps it, so one path serves one that leaves at once, one
 * that waits for credits, and one that waits for the connection to open.
 *
 * A fence parks its operation, and all later ones, until the count of those
 * that have begun falls to zero.
 */
#include "proto/offer.h"
#include "proto/rma.h"

static inline void release(struct rs_ep *ep, struct rs_op *op)
{
	if (rs_unlikely(op->send.copy))
		rs_copy_free(ep, op->send.copy, op->iov.len);
	if (rs_unlikely(op->send.rma))
		rs_rma_free(ep, op->send.rma);
}

static inline int begin(struct rs_channel *channel, struct rs_op *op)
{
	struct rs_engine *engine = channel->conn.engine;
	int err = 0;

	op->send.channel = channel;
	if (rs_unlikely(op->send.rma))
		err = rs_rma_begin(channel, op->send.rma);
	else if (op->iov.len > engine->options->eager_limit)
		err = rs_offer_begin(channel, op);
	else
		rs_channel_request(channel, op);

	if (rs_unlikely(err)) {
		op->send.channel = NULL;
		return err;
	}
	channel->begun++;
	channel->held += op->send.rma != NULL;
	return 0;
}

/* For an operation that no channel counts. */
static inline void report(struct rs_ep *ep, struct rs_op *op, int err)
{
	if (rs_unlikely(err)) {
		/* The device may have said more about this one than the rest.
		 */
		if (op->send.rma && op->send.rma->seq.err)
			err = op->send.rma->seq.err;
		ep->undelivered += ep->engine.closing &&
				   op->send.step == RS_SEND_EAGER;
	}
	release(ep, op);
	rs_ep_complete(ep, ep->send_cq, op, err);
}

/* After a @failure, what may have relied on it must not go ahead. */
static void lift_fence(struct rs_channel *channel, int failure)
{
	struct rs_op *op;

	rs_list_for_each_safe(op, &channel->fenced, struct rs_op, link) {
		if (!failure && op->send.fence && channel->begun)
			return;
		rs_list_cut(&op->link);
		channel->held--;
		if (!failure)
			failure = begin(channel, op);
		if (failure) {
			rs_op_blame(op, channel->conn.peer);
			report(rs_channel_ep(channel), op, failure);
		}
	}
}

void rs_send_end(struct rs_ep *ep, struct rs_op *op, int err)
{
	struct rs_channel *channel = op->send.channel;
	bool is_rma = op->send.rma;

	if (rs_unlikely(err) && channel)
		rs_op_blame(op, channel->conn.peer);
	report(ep, op, err);
	if (rs_unlikely(!channel))
		return;
	channel->held -= is_rma;
	channel->begun--;
	if (rs_likely(rs_list_empty(&channel->fenced)))
		return;
	if (channel->conn.err)
		lift_fence(channel, channel->conn.err);
	else
		lift_fence(channel, err ? -FI_ECANCELED : 0);
}

int rs_send_on_ack(struct rs_channel *channel, const struct rs_record *record)
{
	for (uint32_t count = le32toh(record->arg); count; count--) {
		if (rs_list_empty(&channel->unacked))
			return -EPROTO;
		rs_send_end(rs_channel_ep(channel),
			    rs_list_pop(&channel->unacked, struct rs_op, link),
			    0);
	}
	return 0;
}

void rs_send_channel_closed(struct rs_channel *channel, int err)
{
	struct rs_ep *ep = rs_channel_ep(channel);
	struct rs_op *op;

	rs_list_for_each_safe(op, &channel->unacked, struct rs_op, link)
		rs_send_end(ep, op, err);
	/* A send that has an offer ends with it, queued or not. */
	rs_list_for_each_safe(op, &channel->requests, struct rs_op, link)
		if (op->send.step == RS_SEND_EAGER ||
		    op->send.step == RS_SEND_NOTIFY)
			rs_send_end(ep, op, err);
	rs_rma_channel_closed(channel, err);
	rs_offer_channel_closed(channel, err);

	lift_fence(channel, err);
}

static inline struct rs_op *new_send(struct rs_ep *ep,
				     const struct rs_call *call)
{
	struct rs_op *op = rs_op_get(ep->send_cq);
	uint64_t flags = call->flags;

	if (rs_unlikely(!op))
		return NULL;
	op->entry = (struct fi_cq_tagged_entry){
		.op_context = call->context,
		.flags = FI_SEND | (flags & (FI_MSG | FI_TAGGED)),
		.data = flags & FI_REMOTE_CQ_DATA ? call->data : 0,
		.tag = call->tag,
	};
	op->quiet = !(flags & FI_COMPLETION);
	op->culprit.sa.sa_family = AF_UNSPEC;
	op->overflow = 0;
	rs_iov_set(&op->iov, call->iov, call->count);
	op->send = (struct rs_send){
		.flags = (flags & FI_TAGGED ? RS_FLAG_TAGGED : 0) |
			 (flags & FI_REMOTE_CQ_DATA ? RS_FLAG_DATA : 0) |
			 (flags & FI_DELIVERY_COMPLETE ? RS_FLAG_ACK : 0),
		.fence = flags & FI_FENCE,
		.end = op->iov.len,
	};
	return op;
}

/* Whether there is no connection, or a poll might make room on it. */
static inline bool needs_preparing(struct rs_conn *conn)
{
	size_t waiting;

	if (!conn)
		return true;
	waiting = rs_channel_backlog(rs_channel_of(conn));
	if (waiting)
		return waiting >= RS_SEND_BACKLOG;
	return conn->sends == conn->engine->options->conn_sends &&
	       rs_conn_worth_a_poll(conn);
}

static int prepare_channel(struct rs_ep *ep, struct rs_peer *peer, bool is_rma)
{
	const struct rs_channel *channel;

	if (peer->conn)
		rs_engine_progress(&ep->engine);
	if (!peer->conn)
		return rs_peer_connect(&ep->engine, peer);
	channel = rs_channel_of(peer->conn);
	/* Messages that the peer has stopped are not in RMA's way. */
	if ((is_rma && channel->stopped ?
		     channel->held :
		     rs_channel_backlog(channel)) >= RS_SEND_BACKLOG)
		return peer->lost ? peer->lost : -FI_EAGAIN;
	return 0;
}

static void take_copy(struct rs_op *op)
{
	const struct iovec copy = { op->send.copy, op->iov.len };

	rs_iov_gather(&op->iov, 0, copy.iov_base, copy.iov_len);
	rs_iov_set(&op->iov, &copy, 1);
}

/* On failure, nothing has happened but that @op is freed. */
static inline int submit(struct rs_ep *ep, struct rs_op *op,
			 const struct rs_call *call)
{
	bool inject = call->flags & FI_INJECT;
	struct rs_channel *channel;
	int err = 0;

	if (rs_unlikely(needs_preparing(call->peer->conn)))
		err = prepare_channel(ep, call->peer, op->send.rma);
	/* Room for a copy comes first, since afterwards there is no way back.
	 */
	if (!err && inject) {
		op->send.copy = rs_copy_alloc(ep, op->iov.len);
		err = op->send.copy ? 0 : -ENOMEM;
	}
	if (rs_unlikely(err))
		goto undo;

	channel = rs_channel_of(call->peer->conn);
	if (rs_unlikely((op->send.fence && channel->begun) ||
			!rs_list_empty(&channel->fenced))) {
		rs_list_append(&channel->fenced, &op->link);
		channel->held++;
	} else {
		err = begin(channel, op);
		if (rs_unlikely(err))
			goto undo;
		rs_conn_pump(&channel->conn);
	}
	if (inject && op->send.offset < op->send.end)
		take_copy(op);
	return 0;

undo:
	release(ep, op);
	rs_op_put(ep->send_cq, op);
	return err;
}

int rs_ep_send(struct rs_ep *ep, const struct rs_call *call)
{
	struct rs_stats *stats = &ep->engine.stats;
	struct rs_op *op = new_send(ep, call);
	size_t len;
	int err;

	if (rs_unlikely(!op))
		return -ENOMEM;
	len = op->iov.len;
	err = submit(ep, op, call);
	if (rs_unlikely(err))
		return err;
	if (len > ep->engine.options->eager_limit)
		stats->rendezvous_sent++;
	else
		stats->eager_sent++;
	stats->bytes_sent += len;
	return 0;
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
		rs_op_put(ep->send_cq, receipt);
	else
		rs_ep_complete(ep, ep->send_cq, receipt, 0);
	return err;
}

int rs_ep_rma(struct rs_ep *ep, const struct rs_call *call,
	      const struct rs_remote *remote)
{
	struct rs_op *op = new_send(ep, call);
	int err = op ? rs_rma_create(ep, op, call, remote) : -ENOMEM;

	if (!err)
		return submit(ep, op, call);
	if (op)
		rs_op_put(ep->send_cq, op);
	return err;
}

void rs_ep_peer_room(struct rs_ep *ep, struct rs_peer *peer,
		     struct fi_rdmastor_room *room)
{
	struct rs_conn *conn = peer->conn;
	const struct rs_channel *channel;
	const struct rs_op *op;

	*room = (struct fi_rdmastor_room){
		.state = peer->lost || ep->engine.fault ?
				 FI_RDMASTOR_PEER_LOST :
				 FI_RDMASTOR_PEER_UNCONNECTED,
		.operations = ep->engine.fault ? 0 : RS_SEND_BACKLOG,
	};
	if (!conn)
		return;

	channel = rs_channel_of(conn);
	room->operations = rs_left(RS_SEND_BACKLOG,
				   rs_channel_backlog(channel));
	room->unfinished = channel->begun;
	rs_list_for_each(op, &channel->fenced, struct rs_op, link)
		room->unfinished++;
	if (conn->state == RS_CONN_OPEN) {
		room->state = FI_RDMASTOR_PEER_CONNECTED;
		if (!conn->wants && !conn->quota.overdue)
			room->transfers = ep->engine.quota.peer_limit -
					  conn->quota.used;
	} else if (!peer->lost) {
		room->state = FI_RDMASTOR_PEER_CONNECTING;
	}
}
