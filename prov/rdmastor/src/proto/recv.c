/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A message arrives, and meets its receive or waits for one. Payloads are
 * copied out of a frame at once, so a receive buffer never waits for the
 * application, and credits always flow.
 */
#include "proto/recv.h"

#include "proto/budget.h"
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
		rs_stock_end_part(op, err);
	else
		rs_op_finish(op, &op->outlet->recvs, err);
}

/* A stranger's message arrives whole, and then ends with the error. */
void rs_recv_name_source(struct rs_op *op, struct rs_peer *peer)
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
		rs_recv_name_source(op, channel->conn.peer);
	rs_op_finish(op, &outlet->recvs, -op->err);
	rs_budget_charge_cq(channel);
	return 0;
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

/*
 * Replaces the stock in *@found with the message's own receive, or with NULL.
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
		/* A multi-receive buffer has room for any number of these. */
		if (op && op->whole && !envelope->len)
			rs_budget_charge_cq(channel);
		if (is_spent) {
			rs_recv_unpost(rs_channel_ep(channel), stock);
			err = rs_stock_drop(stock, channel->outlet, 0);
		}
		*found = op;
		if (op || err)
			return err;
		*found = find_receive(channel, envelope);
	}
	if (*found)
		rs_recv_unpost(rs_channel_ep(channel), *found);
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
		rs_recv_unpost(rs_channel_ep(channel), op);
	/* An endpoint that is closing takes nothing from the others. */
	else if (channel->outlet->closing)
		*found = NULL;
	else
		err = draw(channel, envelope, found);
	if (*found)
		rs_recv_describe(*found, envelope, channel->conn.peer);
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

static inline bool is_whole_message(const struct rs_record *record)
{
	return record->type == RS_RECORD_EAGER &&
	       !(record->flags & ~RS_ENVELOPE_FLAGS) &&
	       le16toh(record->size) == le32toh(record->arg);
}

const char *rs_recv_plain_run(struct rs_channel *channel, const char *at,
			      const char *end)
{
	const struct rs_outlet *outlet = channel->outlet;
	struct rs_ep *ep = rs_channel_ep(channel);
	struct rs_list done;

	if (rs_unlikely(is_flowing(&channel->inflow) || outlet->identify ||
			!rs_outlet_takes_runs(outlet, &outlet->recvs,
					      RS_COUNTS_RECV)))
		return at;
	rs_list_init(&done);
	while (at != end) {
		const struct rs_wire_eager *wire = (const void *)at;
		size_t len = le16toh(wire->record.size);
		struct rs_envelope envelope;
		struct rs_op *op;

		if (rs_unlikely(!is_whole_message(&wire->record) ||
				rs_eager_span(len) > (size_t)(end - at)))
			break;
		envelope = open_envelope(wire, len);
		op = find_receive(channel, &envelope);
		if (rs_unlikely(!op || !op->is_plain || len > op->iov.len))
			break;
		at += rs_eager_span(len);
		ep->engine.stats.eager_received++;
		rs_recv_unpost(ep, op);
		rs_recv_note_envelope(op, &envelope);
		memcpy(op->iov.piece->iov_base, wire + 1, len);
		if (rs_unlikely(op->quiet))
			rs_op_put(outlet->recvs.cq, op);
		else
			rs_list_append(&done, &op->link);
	}
	rs_ops_complete(outlet->recvs.cq, &done, &done);
	return at;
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
			envelope.len > RS_MAX_EAGER_LIMIT ||
			is_flowing(&channel->inflow)))
		return -EPROTO;
	ep->engine.stats.eager_received++;

	if (rs_unlikely(match(channel, &envelope, &op)))
		return -ENOMEM;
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

void rs_recv_channel_closed(struct rs_channel *channel, int err)
{
	if (is_flowing(&channel->inflow) && channel->inflow.recv) {
		rs_op_blame(channel->inflow.recv, channel->conn.peer);
		rs_recv_end(channel->inflow.recv, err);
	}
	rs_unexpected_channel_closed(channel, err);
}
