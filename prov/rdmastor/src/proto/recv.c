/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Receiving: a message meets its receive either on arrival, or when the
 * receive is posted. Payloads are copied out of a frame at once, so a receive
 * buffer never waits for the application, and credits always flow.
 */
#include "proto/fetch.h"
#include "proto/unexpected.h"

void rs_recv_end(struct rs_ep *ep, struct rs_op *op, int err)
{
	if (rs_unlikely(err)) {
		op->entry.len = 0;
	} else if (rs_unlikely(op->entry.len > op->iov.len) && !op->discards) {
		op->overflow = op->entry.len - op->iov.len;
		op->entry.len = op->iov.len;
		err = -FI_ETRUNC;
	}
	rs_ep_complete(ep, ep->recv_cq, op, err);
}

static inline void describe(struct rs_op *op,
			    const struct rs_envelope *envelope)
{
	op->entry.len = envelope->len;
	op->entry.tag = envelope->tag;
	if (envelope->flags & RS_FLAG_DATA) {
		op->entry.flags |= FI_REMOTE_CQ_DATA;
		op->entry.data = envelope->data;
	}
}

static inline struct rs_op *unposted(struct rs_ep *ep, struct rs_posted *posted)
{
	struct rs_peer *peer = posted->pattern.source;

	if (peer) {
		peer->awaited--;
		rs_peer_put(&ep->engine, peer);
	}
	return rs_container_of(posted, struct rs_op, posted);
}

static inline struct rs_op *match(struct rs_channel *channel,
				  const struct rs_envelope *envelope)
{
	struct rs_ep *ep = rs_channel_ep(channel);
	struct rs_posted *posted = rs_match_take(
		rs_ep_matcher(ep, envelope->flags & RS_FLAG_TAGGED),
		envelope->tag, channel->conn.peer);
	struct rs_op *op;

	if (!posted)
		return NULL;
	op = unposted(ep, posted);
	describe(op, envelope);
	return op;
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
		rs_recv_end(rs_channel_ep(channel), inflow->recv, 0);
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

	op = match(channel, &envelope);
	if (rs_likely(op && size == envelope.len &&
		      !(envelope.flags & RS_FLAG_ACK))) {
		rs_iov_scatter(&op->iov, 0, wire + 1, size);
		rs_recv_end(ep, op, 0);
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

	op = match(channel, &envelope);
	if (!op)
		return rs_unexpected_add(channel, &envelope, &ticket) ? 0 :
									-ENOMEM;
	err = rs_fetch_start(channel, op, &ticket);
	if (err)
		rs_recv_end(ep, op, err);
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
	rs_recv_end(rs_channel_ep(channel), op, err);
	rs_conn_fail(&channel->conn, err);
}

/* Gives a message that was taken out of matching to its receive. */
static void deliver(struct rs_ep *ep, struct rs_unexpected *message,
		    struct rs_op *op)
{
	struct rs_channel *channel = message->channel;

	describe(op, &message->envelope);
	if (message->err) {
		rs_op_blame(op, message->arrival.source);
		rs_recv_end(ep, op, message->err);
	} else if (message->is_offer) {
		fetch_late(channel, op, &message->ticket);
	} else if (channel) {
		rs_iov_scatter(&op->iov, 0, message->payload,
			       channel->inflow.offset);
		channel->inflow.recv = op;
	} else {
		rs_iov_scatter(&op->iov, 0, message->payload,
			       message->envelope.len);
		rs_recv_end(ep, op, 0);
	}
	rs_unexpected_free(ep, message);
}

static inline struct rs_op *new_recv(struct rs_ep *ep,
				     const struct rs_call *call)
{
	struct rs_op *op = rs_op_get(ep->recv_cq);

	if (rs_unlikely(!op))
		return NULL;
	op->entry = (struct fi_cq_tagged_entry){
		.op_context = call->context,
		.flags = FI_RECV | (call->flags & (FI_MSG | FI_TAGGED)),
		.tag = call->tag,
	};
	op->quiet = !(call->flags & FI_COMPLETION);
	op->discards = call->flags & FI_DISCARD;
	op->culprit.sa.sa_family = AF_UNSPEC;
	op->overflow = 0;
	rs_iov_set(&op->iov, call->iov, op->discards ? 0 : call->count);
	op->posted.pattern = (struct rs_pattern){ call->tag, call->ignore,
						  call->peer };
	return op;
}

int rs_ep_recv(struct rs_ep *ep, const struct rs_call *call)
{
	bool tagged = call->flags & FI_TAGGED;
	struct rs_matcher *matcher = rs_ep_matcher(ep, tagged);
	struct rs_op *op = new_recv(ep, call);
	struct rs_unexpected *message;

	if (rs_unlikely(!op))
		return -ENOMEM;
	if (!rs_list_empty(&matcher->arrivals) &&
	    (message = rs_unexpected_find(ep, tagged, &op->posted.pattern))) {
		rs_unexpected_take(ep, message);
		deliver(ep, message, op);
		return 0;
	}
	if (rs_unlikely(ep->engine.fault)) {
		rs_op_put(ep->recv_cq, op);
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

	/* A loop of peeks always has a completion to read, and so never polls.
	 */
	rs_engine_progress(&ep->engine);
	message = rs_unexpected_find(ep, true, &op->posted.pattern);
	if (!message) {
		rs_recv_end(ep, op,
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
	describe(op, &message->envelope);
	rs_ep_complete(ep, ep->recv_cq, op, 0);
}

int rs_ep_probe(struct rs_ep *ep, const struct rs_call *call)
{
	struct rs_op *op = new_recv(ep, call);
	struct rs_unexpected *message;

	if (!op)
		return -ENOMEM;
	if (call->flags & FI_PEEK) {
		peek(ep, op, call->flags & FI_CLAIM);
		return 0;
	}

	message = rs_unexpected_unclaim(ep, call->context);
	if (!message) {
		rs_op_put(ep->recv_cq, op);
		return -EINVAL;
	}
	deliver(ep, message, op);
	return 0;
}

static void withdraw(struct rs_ep *ep, struct rs_matcher *matcher,
		     struct rs_op *op, int err)
{
	rs_match_unpost(matcher, &op->posted);
	rs_recv_end(ep, unposted(ep, &op->posted), err);
}

void rs_ep_cancel(struct rs_ep *ep, const void *context)
{
	struct rs_op *op;

	for (int tagged = 0; tagged < 2; tagged++) {
		struct rs_matcher *matcher = rs_ep_matcher(ep, tagged);

		rs_list_for_each(op, &matcher->posted, struct rs_op,
				 posted.order) {
			if (op->entry.op_context == context) {
				withdraw(ep, matcher, op, -FI_ECANCELED);
				return;
			}
		}
	}
}

void rs_recv_fail_posted(struct rs_ep *ep, const struct rs_peer *peer, int err)
{
	struct rs_op *op;

	for (int tagged = 0; tagged < 2; tagged++) {
		struct rs_matcher *matcher = rs_ep_matcher(ep, tagged);

		rs_list_for_each_safe(op, &matcher->posted, struct rs_op,
				      posted.order) {
			if (peer && op->posted.pattern.source != peer)
				continue;
			if (peer)
				rs_op_blame(op, peer);
			withdraw(ep, matcher, op, err);
		}
	}
}

void rs_recv_channel_closed(struct rs_channel *channel, int err)
{
	if (is_flowing(&channel->inflow) && channel->inflow.recv) {
		rs_op_blame(channel->inflow.recv, channel->conn.peer);
		rs_recv_end(rs_channel_ep(channel), channel->inflow.recv, err);
	}
	rs_unexpected_channel_closed(channel, err);
}
