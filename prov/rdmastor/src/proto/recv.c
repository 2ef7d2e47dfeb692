/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Receiving: a message meets its receive either on arrival, or when the
 * receive is posted. Payloads are copied out of a frame at once, so a receive
 * buffer never waits for the application, and credits always flow.
 */
#include "proto/fetch.h"
#include "proto/stock.h"
#include "proto/unexpected.h"

void rs_recv_end(struct rs_op *op, int err)
{
	if (rs_unlikely(err)) {
		op->entry.len = 0;
	} else if (rs_unlikely(op->entry.len > op->iov.len) && !op->discards) {
		op->overflow = op->entry.len - op->iov.len;
		op->entry.len = op->iov.len;
		err = -FI_ETRUNC;
	} else {
		err = -op->err;
	}
	if (rs_unlikely(op->whole))
		rs_stock_end_part(op);
	rs_op_finish(op, &op->outlet->recvs, err);
}

/* A stranger's message arrives whole, and then ends with the error. */
static void name_source(struct rs_op *op, struct rs_peer *peer)
{
	struct rs_outlet *outlet = op->outlet;

	if (peer->label == RS_NO_LABEL && !outlet->closing)
		outlet->identify(outlet, peer);
	op->source = peer->label;
	if (op->source == RS_NO_LABEL && outlet->reports_strangers) {
		op->err = FI_EADDRNOTAVAIL;
		rs_op_blame(op, peer);
	}
}

static inline void describe(struct rs_op *op,
			    const struct rs_envelope *envelope,
			    struct rs_peer *peer)
{
	op->entry.len = envelope->len;
	op->entry.tag = envelope->tag;
	if (envelope->flags & RS_FLAG_DATA) {
		op->entry.flags |= FI_REMOTE_CQ_DATA;
		op->entry.data = envelope->data;
	}
	if (rs_unlikely(op->outlet->identify))
		name_source(op, peer);
}

int rs_recv_remote_data(struct rs_channel *channel, uint64_t flags, size_t len,
			uint64_t data)
{
	struct rs_outlet *outlet = channel->outlet;
	struct rs_op *op;

	if (outlet->closing)
		return 0;
	op = rs_op_get(outlet->recvs.cq);
	if (!op)
		return -ENOMEM;
	*op = (struct rs_op){ .entry = { .flags = flags | FI_REMOTE_WRITE |
						  FI_REMOTE_CQ_DATA,
					 .len = len,
					 .data = data },
			      .outlet = outlet,
			      .counts_as = RS_COUNTS_NOWHERE,
			      .source = RS_NO_LABEL };
	if (outlet->identify)
		name_source(op, channel->conn.peer);
	rs_op_finish(op, &outlet->recvs, -op->err);
	return 0;
}

static inline void unpost(struct rs_ep *ep, struct rs_op *op)
{
	struct rs_peer *peer = op->posted.pattern.source;

	rs_match_unpost(rs_ep_matcher(ep, op->entry.flags & FI_TAGGED),
			&op->posted);
	if (peer) {
		peer->awaited--;
		rs_peer_put(&ep->engine, peer);
	}
}

static inline struct rs_op *find_receive(struct rs_channel *channel,
					 const struct rs_envelope *envelope)
{
	struct rs_posted *posted =
		rs_match_find(rs_ep_matcher(rs_channel_ep(channel),
					    envelope->flags & RS_FLAG_TAGGED),
			      envelope->tag, channel->conn.peer);

	return posted ? rs_container_of(posted, struct rs_op, posted) : NULL;
}

/* Replaces the stock in *@found with the message's own receive, or with NULL.
 */
static int draw(struct rs_channel *channel, const struct rs_envelope *envelope,
		struct rs_op **found)
{
	while (*found && (*found)->is_stock) {
		struct rs_op *stock = *found, *op = NULL;
		bool is_spent = true;
		int err = 0;

		if (!rs_stock_is_too_full(stock, envelope->len)) {
			op = rs_stock_draw(stock, channel->outlet,
					   envelope->len, &is_spent);
			err = op ? 0 : -ENOMEM;
		}
		if (is_spent) {
			unpost(rs_channel_ep(channel), stock);
			err = rs_stock_drop(stock, channel->outlet, 0);
		}
		*found = op;
		if (op || err)
			return err;
		*found = find_receive(channel, envelope);
	}
	if (*found)
		unpost(rs_channel_ep(channel), *found);
	return 0;
}

/* Gives the receive that takes a message, or NULL. */
static inline int match(struct rs_channel *channel,
			const struct rs_envelope *envelope,
			struct rs_op **found)
{
	struct rs_op *op = find_receive(channel, envelope);
	int err = 0;

	*found = op;
	if (rs_likely(op && !op->is_stock))
		unpost(rs_channel_ep(channel), op);
	/* An endpoint that is closing takes nothing from the others. */
	else if (channel->outlet->closing)
		*found = NULL;
	else
		err = draw(channel, envelope, found);
	if (*found)
		describe(*found, envelope, channel->conn.peer);
	return err;
}

static inline struct rs_envelope open_envelope(const struct rs_wire_eager *wire,
					       size_t len)
{
	unsigned int flags = wire->record.flags;

	return (struct rs_envelope){
		.tag = flags & RS_FLAG_TAGGED ? le64toh(wire->tag) : 0,
		.data = le64toh(wire->data),
		.len = len,
		.flags = flags,
	};
}

static inline bool is_flowing(const struct rs_inflow *inflow)
{
	return inflow->offset < inflow->len;
}

static void flow_in(struct rs_channel *channel, const void *payload,
		    size_t size)
{
	struct rs_inflow *inflow = &channel->inflow;

	if (inflow->recv)
		rs_iov_scatter(&inflow->recv->iov, inflow->offset, payload,
			       size);
	else
		memcpy(inflow->unexpected->payload + inflow->offset, payload,
		       size);
	inflow->offset += size;
	if (is_flowing(inflow))
		return;
	if (inflow->wants_ack) {
		channel->acks_due++;
		channel->conn.wants |= RS_WANT_RESPONSE;
	}
	if (inflow->recv)
		rs_recv_end(inflow->recv, 0);
	else
		rs_unexpected_detach(inflow->unexpected);
}

int rs_recv_on_eager(struct rs_channel *channel,
		     const struct rs_wire_eager *wire, size_t size)
{
	struct rs_envelope envelope = open_envelope(wire,
						    le32toh(wire->record.arg));
	struct rs_unexpected *unexpected = NULL;
	struct rs_ep *ep = rs_channel_ep(channel);
	struct rs_op *op;

	if (rs_unlikely(size > envelope.len ||
			envelope.len > RS_EAGER_CEILING ||
			is_flowing(&channel->inflow)))
		return -EPROTO;
	ep->engine.stats.eager_received++;

	if (rs_unlikely(match(channel, &envelope, &op)))
		return -ENOMEM;
	if (rs_likely(op && size == envelope.len &&
		      !(envelope.flags & RS_FLAG_ACK))) {
		rs_iov_scatter(&op->iov, 0, wire + 1, size);
		rs_recv_end(op, 0);
		return 0;
	}
	if (!op) {
		unexpected = rs_unexpected_add(channel, &envelope, NULL);
		if (!unexpected)
			return -ENOMEM;
	}
	channel->inflow = (struct rs_inflow){ op, unexpected, 0, envelope.len,
					      envelope.flags & RS_FLAG_ACK };
	flow_in(channel, wire + 1, size);
	return 0;
}

int rs_recv_on_more(struct rs_channel *channel, const char *payload,
		    size_t size)
{
	if (!size || size > channel->inflow.len - channel->inflow.offset)
		return -EPROTO;
	flow_in(channel, payload, size);
	return 0;
}

int rs_recv_on_offer(struct rs_channel *channel,
		     const struct rs_wire_offer *wire)
{
	struct rs_envelope envelope = open_envelope(&wire->envelope,
						    le64toh(wire->len));
	const struct rs_ticket ticket = {
		.id = le64toh(wire->id),
		.addr = le64toh(wire->addr),
		.key = le32toh(wire->envelope.record.arg),
		.flags = envelope.flags & (RS_FLAG_KEY | RS_FLAG_INVALIDATE),
	};
	struct rs_ep *ep = rs_channel_ep(channel);
	struct rs_op *op;
	int err;

	if (is_flowing(&channel->inflow))
		return -EPROTO;
	ep->engine.stats.rendezvous_received++;

	if (rs_unlikely(match(channel, &envelope, &op)))
		return -ENOMEM;
	if (!op)
		return rs_unexpected_add(channel, &envelope, &ticket) ? 0 :
									-ENOMEM;
	err = rs_fetch_start(channel, op, &ticket);
	if (err)
		rs_recv_end(op, err);
	return err;
}

static void fetch_late(struct rs_channel *channel, struct rs_op *op,
		       const struct rs_ticket *ticket)
{
	int err = rs_fetch_start(channel, op, ticket);

	if (!err) {
		rs_conn_pump(&channel->conn);
		return;
	}
	/* Only the connection's end will tell the sender. */
	rs_recv_end(op, err);
	rs_conn_fail(&channel->conn, err);
}

/* Gives a message that was taken out of matching to its receive. */
static void deliver(struct rs_ep *ep, struct rs_unexpected *message,
		    struct rs_op *op)
{
	struct rs_channel *channel = message->channel;

	describe(op, &message->envelope, message->arrival.source);
	if (message->err) {
		rs_op_blame(op, message->arrival.source);
		rs_recv_end(op, message->err);
	} else if (message->is_offer) {
		fetch_late(channel, op, &message->ticket);
	} else if (channel) {
		rs_iov_scatter(&op->iov, 0, message->payload,
			       channel->inflow.offset);
		channel->inflow.recv = op;
	} else {
		rs_iov_scatter(&op->iov, 0, message->payload,
			       message->envelope.len);
		rs_recv_end(op, 0);
	}
	rs_unexpected_free(ep, message);
}

static inline struct rs_op *new_recv(const struct rs_call *call)
{
	struct rs_op *op = rs_op_get(call->outlet->recvs.cq);

	if (rs_unlikely(!op))
		return NULL;
	op->entry = (struct fi_cq_tagged_entry){
		.op_context = call->context,
		.flags = FI_RECV |
			 (call->flags & (FI_MSG | FI_TAGGED | FI_MULTI_RECV)),
		.tag = call->tag,
	};
	op->outlet = call->outlet;
	op->err = 0;
	op->counts_as = RS_COUNTS_RECV;
	op->is_stock = call->flags & FI_MULTI_RECV || call->outlet->is_shared;
	op->quiet = !(call->flags & FI_COMPLETION);
	op->discards = call->flags & FI_DISCARD;
	op->culprit.sa.sa_family = AF_UNSPEC;
	op->overflow = 0;
	op->source = RS_NO_LABEL;
	op->whole = NULL;
	op->holds = 1;
	rs_iov_set(&op->iov, call->iov, op->discards ? 0 : call->count);
	op->posted.pattern = (struct rs_pattern){ call->tag, call->ignore,
						  call->peer };
	return op;
}

struct rs_op *rs_recv_create(const struct rs_call *call)
{
	return new_recv(call);
}

/*
 * Lets waiting messages draw on @stock. Returns whether that was the end of it,
 * which it also is if memory runs out.
 */
static bool serve_waiting(struct rs_ep *ep, struct rs_op *stock, int *err)
{
	bool tagged = stock->entry.flags & FI_TAGGED, is_spent = false;
	struct rs_unexpected *message;

	while (!is_spent && (message = rs_unexpected_find(
				     ep, tagged, &stock->posted.pattern))) {
		struct rs_outlet *outlet =
			rs_peer_outlet(ep, message->arrival.source);
		struct rs_op *op = NULL;

		if (!rs_stock_is_too_full(stock, message->envelope.len))
			op = rs_stock_draw(stock, outlet, message->envelope.len,
					   &is_spent);
		if (!op && !stock->entry.buf) {
			rs_op_put(stock->outlet->recvs.cq, stock);
			*err = -ENOMEM;
			return true;
		}
		is_spent |= !op;
		if (is_spent)
			*err = rs_stock_drop(stock, outlet, 0);
		if (op) {
			rs_unexpected_take(ep, message);
			deliver(ep, message, op);
		}
	}
	return is_spent;
}

/* Returns whether @op needs no posting. */
static bool take_waiting(struct rs_ep *ep, struct rs_op *op, int *err)
{
	struct rs_unexpected *message;

	if (op->is_stock)
		return serve_waiting(ep, op, err);
	message = rs_unexpected_find(ep, op->entry.flags & FI_TAGGED,
				     &op->posted.pattern);
	if (!message)
		return false;
	rs_unexpected_take(ep, message);
	deliver(ep, message, op);
	return true;
}

int rs_ep_recv(struct rs_ep *ep, const struct rs_call *call)
{
	struct rs_matcher *matcher = rs_ep_matcher(ep, call->flags & FI_TAGGED);
	struct rs_op *op = new_recv(call);
	int err = 0;

	if (rs_unlikely(!op))
		return -ENOMEM;
	if (!rs_list_empty(&matcher->arrivals) && take_waiting(ep, op, &err))
		return err;
	if (rs_unlikely(ep->engine.fault)) {
		/* A buffer that has taken messages has been accepted. */
		if (op->entry.buf)
			return rs_stock_drop(op, op->outlet, ep->engine.fault);
		rs_op_put(op->outlet->recvs.cq, op);
		return ep->engine.fault;
	}
	rs_match_post(matcher, &op->posted);
	if (call->peer) {
		rs_peer_hold(call->peer)->awaited++;
		if (rs_unlikely(call->peer->in_doubt))
			rs_peer_inquire(&ep->engine, call->peer);
	}
	return 0;
}

static void peek(struct rs_ep *ep, struct rs_op *op, bool claim)
{
	struct rs_unexpected *message;

	op->counts_as = RS_COUNTS_NOWHERE;
	/* A loop of peeks always has an entry to read, and so never polls. */
	rs_engine_progress(&ep->engine);
	message = rs_unexpected_find(ep, true, &op->posted.pattern);
	if (!message) {
		rs_recv_end(op,
			    ep->engine.fault ? ep->engine.fault : -FI_ENOMSG);
		return;
	}
	if (op->discards) {
		rs_unexpected_take(ep, message);
		deliver(ep, message, op);
		return;
	}

	message->seen = true;
	if (claim) {
		rs_unexpected_take(ep, message);
		rs_unexpected_claim(ep, message, op->entry.op_context);
	}
	describe(op, &message->envelope, message->arrival.source);
	rs_op_finish(op, &op->outlet->recvs, 0);
}

int rs_ep_probe(struct rs_ep *ep, const struct rs_call *call)
{
	struct rs_op *op = new_recv(call);
	struct rs_unexpected *message;

	if (!op)
		return -ENOMEM;
	if (call->flags & FI_PEEK) {
		peek(ep, op, call->flags & FI_CLAIM);
		return 0;
	}

	message = rs_unexpected_unclaim(ep, call->context);
	if (!message) {
		rs_op_put(op->outlet->recvs.cq, op);
		return -EINVAL;
	}
	deliver(ep, message, op);
	return 0;
}

/* A shared context has no queue, and borrows that of any endpoint which uses
 * it. */
static struct rs_outlet *outlet_to_tell(struct rs_ep *ep,
					const struct rs_op *op)
{
	struct rs_list *conns = &ep->engine.conns;

	if (!op->outlet->is_shared || rs_list_empty(conns))
		return op->outlet;
	return rs_channel_of(rs_list_first(conns, struct rs_conn, conns))
		->outlet;
}

static int withdraw(struct rs_ep *ep, struct rs_op *op, int err)
{
	unpost(ep, op);
	if (op->is_stock)
		return rs_stock_drop(op, outlet_to_tell(ep, op), err);
	rs_recv_end(op, err);
	return 0;
}

int rs_ep_cancel(struct rs_ep *ep, const struct rs_outlet *outlet,
		 const void *context)
{
	struct rs_op *op;

	for (int tagged = 0; tagged < 2; tagged++)
		rs_list_for_each(op, &rs_ep_matcher(ep, tagged)->posted,
				 struct rs_op, posted.order)
			if (op->entry.op_context == context &&
			    op->outlet == outlet)
				return withdraw(ep, op, -FI_ECANCELED);
	return 0;
}

void rs_recv_fail_posted(struct rs_ep *ep, const struct rs_peer *peer, int err)
{
	struct rs_op *op;

	for (int tagged = 0; tagged < 2; tagged++) {
		struct rs_matcher *matcher = rs_ep_matcher(ep, tagged);

		rs_list_for_each_safe(op, &matcher->posted, struct rs_op,
				      posted.order) {
			if (peer && !peer->awaited)
				return;
			if (peer && op->posted.pattern.source != peer)
				continue;
			if (peer)
				rs_op_blame(op, peer);
			withdraw(ep, op, err);
		}
	}
}

void rs_recv_channel_closed(struct rs_channel *channel, int err)
{
	if (is_flowing(&channel->inflow) && channel->inflow.recv) {
		rs_op_blame(channel->inflow.recv, channel->conn.peer);
		rs_recv_end(channel->inflow.recv, err);
	}
	rs_unexpected_channel_closed(channel, err);
}
