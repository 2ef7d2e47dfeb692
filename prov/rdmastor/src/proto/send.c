/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Starting and ending a send, an RMA operation or an atomic. Each joins a queue
 * of its connection and then pumps it, so one path serves one that leaves at
 * once, one that waits for credits, and one that waits for the connection to
 * open.
 */
#include "proto/send.h"

#include "proto/atomic.h"
#include "proto/order.h"
#include "proto/rndv_tx.h"

static inline void release(struct rs_proto *proto, struct rs_op *op)
{
	if (rs_unlikely(op->send.copy))
		rs_copy_free(proto, op->send.copy, op->iov.len);
	if (rs_likely(op->send.step == RS_SEND_EAGER))
		return;
	if (op->send.rma)
		rs_rma_free(proto, op->send.rma);
	if (op->send.atomic)
		rs_atomic_free(proto, op->send.atomic);
}

static inline bool is_rendezvous(const struct rs_worker *worker,
				 const struct rs_op *op)
{
	return op->iov.len > worker->options->eager_limit ||
	       op->send.awaits_match;
}

static int begin_access(struct rs_channel *channel, struct rs_op *op)
{
	int err = 0;

	if (op->send.rma) {
		err = rs_rma_begin(channel, op->send.rma);
	} else {
		channel->result_bytes += rs_atomic_cost(op);
		rs_channel_request(channel, op);
	}
	channel->held += !err && op->send.rma;
	return err;
}

static void end_access(struct rs_channel *channel, struct rs_op *op)
{
	if (op->send.rma) {
		rs_rma_ended(channel, op->send.rma);
		channel->held--;
	} else {
		channel->result_bytes -= rs_atomic_cost(op);
	}
}

static inline int begin(struct rs_channel *channel, struct rs_op *op)
{
	int err = 0;

	op->send.channel = channel;
	if (rs_unlikely(op->send.step != RS_SEND_EAGER))
		err = begin_access(channel, op);
	else if (is_rendezvous(channel->conn.worker, op))
		err = rs_rndv_tx_begin(channel, op);
	else
		rs_channel_request(channel, op);

	if (rs_unlikely(err)) {
		op->send.channel = NULL;
		return err;
	}
	channel->begun++;
	return 0;
}

/*
 * The application takes an inject for done, and may read no more completions
 * once it shuts down, so the close has to report its loss. It is no loss if the
 * receiver has left.
 */
static RS_COLD void note_failure(struct rs_channel *channel, struct rs_op *op,
				 int err)
{
	struct rs_ep *ep = op->ep;
	bool is_inject = op->quiet &&
			 (op->send.copy ||
			  (op->send.atomic && !op->entry.op_context));

	rs_op_set_err_addr(op, channel->conn.peer);
	if (!ep->closing && !(is_inject && channel->conn.parting))
		return;
	/* Every frame had arrived, and only the peer's answer is missing. */
	if (channel->conn.notices & RS_NOTICE_CLOSING)
		return;
	ep->undelivered += is_inject || op->send.step == RS_SEND_EAGER;
	if (is_inject && !rs_conn_peer_has_left(&channel->conn))
		ep->close_error = err;
}

/* For an operation that no channel counts. */
static inline void report(struct rs_proto *proto, struct rs_op *op, int err)
{
	struct rs_ep *ep = op->ep;

	/* The device may have said more about this one than the rest. */
	if (rs_unlikely(err) && op->send.rma && op->send.rma->rw.err)
		err = op->send.rma->rw.err;
	release(proto, op);
	rs_op_finish(op, &ep->sends, err);
}

static void unpark(struct rs_channel *channel, struct rs_op *op)
{
	rs_list_unlink(&op->link);
	channel->held--;
}

static void abandon(struct rs_channel *channel, struct rs_op *op, int err)
{
	note_failure(channel, op, err);
	report(rs_channel_proto(channel), op, err);
}

/* After a failure, what may have relied on it must not go ahead. */
static void cancel_parked(struct rs_channel *channel, int err,
			  bool spares_unfenced)
{
	struct rs_op *op;

	rs_list_for_each_safe(op, &channel->parked, struct rs_op, link) {
		spares_unfenced &= !op->send.fence;
		if (!spares_unfenced) {
			unpark(channel, op);
			abandon(channel, op, err);
		}
	}
}

void rs_send_unpark(struct rs_channel *channel)
{
	while (!rs_list_empty(&channel->parked) && !channel->conn.err) {
		struct rs_op *op = rs_list_first(&channel->parked, struct rs_op,
						 link);
		int err;

		if (rs_order_forbids(channel, op))
			break;
		unpark(channel, op);
		err = begin(channel, op);
		if (err) {
			abandon(channel, op, err);
			cancel_parked(channel, err, false);
		}
	}
	rs_channel_note_requests(channel);
}

void rs_send_end(struct rs_proto *proto, struct rs_op *op, int err)
{
	struct rs_channel *channel = op->send.channel;

	if (rs_unlikely(!channel)) {
		report(proto, op, err);
		return;
	}
	if (rs_unlikely(err))
		note_failure(channel, op, err);
	if (rs_unlikely(op->send.step >= RS_SEND_RDMA))
		end_access(channel, op);
	report(proto, op, err);
	channel->begun--;
	if (rs_unlikely(err) && !channel->conn.err)
		cancel_parked(channel, -FI_ECANCELED, true);
	if (rs_unlikely(err || !rs_list_empty(&channel->parked)))
		rs_send_unpark(channel);
}

/* Ends the plain sends at the front of @sent, as rs_send_end() would. */
static void end_plain_run(struct rs_channel *channel, struct rs_list *sent)
{
	struct rs_cq *cq = channel->ep->sends.cq;
	struct rs_proto *proto = rs_channel_proto(channel);
	struct rs_list *at = sent->next;
	size_t count = 0;

	for (; at != sent; count++) {
		struct rs_op *op = rs_container_of(at, struct rs_op, link);

		if (!op->is_plain)
			break;
		at = at->next;
		if (op->send.copy)
			rs_copy_free(proto, op->send.copy, op->iov.len);
		if (op->quiet) {
			rs_list_unlink(&op->link);
			rs_op_put(cq, op);
		}
	}
	rs_ops_complete(cq, sent, at);
	channel->begun -= count;
	rs_order_moved(channel);
}

void rs_send_end_frame(struct rs_channel *channel, struct rs_list *sent,
		       int err)
{
	const struct rs_ep *ep = channel->ep;

	if (rs_likely(!err && rs_ep_can_batch(ep, &ep->sends, RS_COUNTS_SEND)))
		end_plain_run(channel, sent);
	while (!rs_list_empty(sent))
		rs_send_end(rs_channel_proto(channel),
			    rs_list_pop(sent, struct rs_op, link), err);
}

int rs_send_on_ack(struct rs_channel *channel, const struct rs_record *record)
{
	for (uint32_t count = le32toh(record->arg); count; count--) {
		if (rs_list_empty(&channel->unacked))
			return -EPROTO;
		rs_send_end(rs_channel_proto(channel),
			    rs_list_pop(&channel->unacked, struct rs_op, link),
			    0);
	}
	return 0;
}

static void end_all(struct rs_proto *proto, struct rs_list *ops, int err)
{
	while (!rs_list_empty(ops))
		rs_send_end(proto, rs_list_pop(ops, struct rs_op, link), err);
}

void rs_send_channel_closed(struct rs_channel *channel, int err)
{
	struct rs_proto *proto = rs_channel_proto(channel);

	end_all(proto, &channel->unacked, err);
	end_all(proto, &channel->atomics, err);
	/* Ending one looks at the next, so the queue has to stay true. */
	while (!rs_list_empty(&channel->requests)) {
		struct rs_op *op = rs_list_pop(&channel->requests, struct rs_op,
					       link);

		channel->request_count--;
		/* A send that has an offer ends with it, queued or not. */
		if (op->send.step != RS_SEND_OFFER)
			rs_send_end(proto, op, err);
	}
	rs_rma_channel_closed(channel, err);
	rs_rndv_tx_channel_closed(channel, err);
	cancel_parked(channel, err, false);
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
	return conn->sends == conn->worker->options->conn_sends &&
	       rs_conn_worth_a_poll(conn);
}

static size_t backlog_limit(const struct rs_proto *proto,
			    const struct rs_peer *peer)
{
	return RS_SEND_BACKLOG + rs_peer_ep(proto, peer)->extra_backlog;
}

static int prepare_channel(struct rs_proto *proto, struct rs_peer *peer,
			   bool is_rma)
{
	const struct rs_channel *channel;

	if (peer->conn)
		rs_worker_progress(&proto->worker);
	if (!peer->conn)
		return rs_peer_connect(&proto->worker, peer);
	channel = rs_channel_of(peer->conn);
	/* Messages that the peer has stopped are not in RMA's way. */
	if ((is_rma && channel->stopped ?
		     channel->held :
		     rs_channel_backlog(channel)) >= backlog_limit(proto, peer))
		return peer->lost ? peer->lost : -FI_EAGAIN;
	return 0;
}

static inline bool must_park(const struct rs_channel *channel,
			     const struct rs_op *op)
{
	if (rs_unlikely(!rs_list_empty(&channel->parked)))
		return true;
	return (op->send.fence || op->send.step != RS_SEND_EAGER ||
		channel->ep->order) &&
	       rs_order_forbids(channel, op);
}

int rs_send_refuse(struct rs_proto *proto, int err)
{
	rs_worker_flush_ready(&proto->worker);
	return err;
}

int rs_send_submit(struct rs_proto *proto, struct rs_op *op,
		   struct rs_peer *peer, uint64_t flags)
{
	struct rs_channel *channel;
	int err = 0;

	if (rs_unlikely(needs_preparing(peer->conn)))
		err = prepare_channel(proto, peer, op->send.rma);
	if (!err && flags & FI_INJECT)
		err = rs_send_reserve_copy(proto, op);
	if (rs_unlikely(err))
		goto undo;

	channel = rs_channel_of(peer->conn);
	if (rs_unlikely(must_park(channel, op))) {
		rs_list_append(&channel->parked, &op->link);
		channel->held++;
		rs_channel_note_requests(channel);
		/* The pump may cancel it, and so is the last to touch it. */
		if (flags & FI_INJECT)
			rs_send_copy_if_waiting(op);
		rs_conn_submit(&channel->conn, flags & FI_MORE);
		return 0;
	}
	err = begin(channel, op);
	if (rs_unlikely(err))
		goto undo;
	rs_conn_submit(&channel->conn, flags & FI_MORE);
	if (flags & FI_INJECT)
		rs_send_copy_if_waiting(op);
	return 0;

undo:
	release(proto, op);
	rs_op_put(op->ep->sends.cq, op);
	return rs_send_refuse(proto, err);
}

int rs_send_message(struct rs_proto *proto, struct rs_op *op,
		    struct rs_peer *peer, uint64_t flags)
{
	bool rendezvous = is_rendezvous(&proto->worker, op);
	struct rs_stats *stats = &proto->worker.stats;
	size_t len = op->iov.len;
	int err = rs_send_submit(proto, op, peer, flags);

	if (rs_unlikely(err))
		return err;
	if (rendezvous)
		stats->rendezvous_sent++;
	else
		stats->eager_sent++;
	stats->bytes_sent += len;
	return 0;
}

int rs_ep_send_and_complete(struct rs_proto *proto, const struct rs_call *call)
{
	struct rs_op *receipt = rs_send_create(call);
	struct rs_call inject = *call;
	int err;

	if (!receipt)
		return rs_send_refuse(proto, -ENOMEM);
	inject.context = NULL;
	inject.flags = (call->flags & ~FI_COMPLETION) | FI_INJECT;
	err = rs_ep_send(proto, &inject);
	if (err)
		rs_op_put(call->ep->sends.cq, receipt);
	else
		rs_op_finish(receipt, &call->ep->sends, 0);
	return err;
}

void rs_ep_peer_room(struct rs_proto *proto, struct rs_peer *peer,
		     struct fi_rdmastor_room *room)
{
	struct rs_conn *conn = peer->conn;
	const struct rs_channel *channel;

	*room = (struct fi_rdmastor_room){
		.state = peer->lost || proto->worker.fault ?
				 FI_RDMASTOR_PEER_LOST :
				 FI_RDMASTOR_PEER_UNCONNECTED,
		.operations = proto->worker.fault ? 0 :
						    backlog_limit(proto, peer),
	};
	if (!conn && peer->socket) {
		room->operations = 0;
		if (peer->in_doubt)
			room->state = FI_RDMASTOR_PEER_LOST;
	}
	if (!conn)
		return;

	channel = rs_channel_of(conn);
	room->operations = rs_sub_sat(backlog_limit(proto, peer),
				      rs_channel_backlog(channel));
	room->unfinished = rs_channel_unfinished(conn);
	if (conn->state == RS_CONN_OPEN) {
		room->state = FI_RDMASTOR_PEER_CONNECTED;
		if (!conn->pending && !conn->tx_credits.overdue)
			room->transfers = proto->worker.tx_credits.peer_limit -
					  conn->tx_credits.used;
	} else if (!peer->lost) {
		room->state = FI_RDMASTOR_PEER_CONNECTING;
	}
}
