/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A message arrives, and meets its receive or waits for one. Payloads are
 * copied out of a frame at once, so a receive buffer never waits for the
 * application, and credits always flow.
 */
#include "proto/recv.h"

#include "proto/budget.h"
#include "proto/multi_recv.h"
#include "proto/rndv_rx.h"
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
		rs_multi_recv_complete_part(op, err);
	else
		rs_op_finish(op, &op->ep->recvs, err);
}

/* A stranger's message arrives whole, and then ends with the error. */
void rs_recv_name_source(struct rs_op *op, struct rs_peer *peer)
{
	struct rs_ep *ep = op->ep;

	if (peer->fi_addr == FI_ADDR_NOTAVAIL && !ep->closing)
		ep->identify(ep, peer);
	op->source = peer->fi_addr;
	if (op->source == FI_ADDR_NOTAVAIL && ep->reports_unknown_src) {
		op->err = FI_EADDRNOTAVAIL;
		rs_op_set_err_addr(op, peer);
	}
}

int rs_recv_remote_data(struct rs_channel *channel, uint64_t flags, size_t len,
			uint64_t data)
{
	struct rs_ep *ep = channel->ep;
	struct rs_op *op;

	if (ep->closing)
		return 0;
	op = rs_op_get(ep->recvs.cq);
	if (!op)
		return -ENOMEM;
	*op = (struct rs_op){ .entry = { .flags = flags | FI_REMOTE_WRITE |
						  FI_REMOTE_CQ_DATA,
					 .len = len,
					 .data = data },
			      .ep = ep,
			      .counts_as = RS_COUNTS_NOWHERE,
			      .source = FI_ADDR_NOTAVAIL };
	if (ep->identify)
		rs_recv_name_source(op, channel->conn.peer);
	rs_op_finish(op, &ep->recvs, -op->err);
	rs_budget_charge_cq(channel);
	return 0;
}

static inline struct rs_op *find_receive(struct rs_channel *channel,
					 const struct rs_envelope *envelope)
{
	struct rs_posted *posted = rs_match_find(
		rs_proto_matcher(rs_channel_proto(channel),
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
	while (*found && (*found)->is_multi) {
		struct rs_op *multi = *found, *op = NULL;
		bool is_spent = true;
		int err = 0;

		if (!rs_multi_recv_is_too_full(multi, envelope->len)) {
			op = rs_multi_recv_take(multi, channel->ep,
						envelope->len, &is_spent);
			err = op ? 0 : -ENOMEM;
		}
		/* A multi-receive buffer has room for any number of these. */
		if (op && op->whole && !envelope->len)
			rs_budget_charge_cq(channel);
		if (is_spent) {
			rs_recv_unpost(rs_channel_proto(channel), multi);
			err = rs_multi_recv_release(multi, channel->ep, 0);
		}
		*found = op;
		if (op || err)
			return err;
		*found = find_receive(channel, envelope);
	}
	if (*found)
		rs_recv_unpost(rs_channel_proto(channel), *found);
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
	if (rs_likely(op && !op->is_multi))
		rs_recv_unpost(rs_channel_proto(channel), op);
	/* An endpoint that is closing takes nothing from the others. */
	else if (channel->ep->closing)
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

static inline bool is_flowing(const struct rs_eager_rx *eager_rx)
{
	return eager_rx->offset < eager_rx->len;
}

static void flow_in(struct rs_channel *channel, const void *payload,
		    size_t size)
{
	struct rs_eager_rx *eager_rx = &channel->eager_rx;

	if (eager_rx->recv)
		rs_iov_scatter(&eager_rx->recv->iov, eager_rx->offset, payload,
			       size);
	else
		memcpy(eager_rx->unexpected->payload + eager_rx->offset,
		       payload, size);
	eager_rx->offset += size;
	if (is_flowing(eager_rx))
		return;
	if (eager_rx->wants_ack) {
		channel->acks_due++;
		channel->conn.pending |= RS_PENDING_RESPONSE;
	}
	if (eager_rx->recv)
		rs_recv_end(eager_rx->recv, 0);
	else
		rs_unexpected_detach(eager_rx->unexpected);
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
	const struct rs_ep *ep = channel->ep;
	struct rs_proto *proto = rs_channel_proto(channel);
	struct rs_list done;

	if (rs_unlikely(is_flowing(&channel->eager_rx) || ep->identify ||
			!rs_ep_can_batch(ep, &ep->recvs, RS_COUNTS_RECV)))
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
		proto->worker.stats.eager_received++;
		rs_recv_unpost(proto, op);
		rs_recv_note_envelope(op, &envelope);
		memcpy(op->iov.piece->iov_base, wire + 1, len);
		if (rs_unlikely(op->quiet))
			rs_op_put(ep->recvs.cq, op);
		else
			rs_list_append(&done, &op->link);
	}
	rs_ops_complete(ep->recvs.cq, &done, &done);
	return at;
}

int rs_recv_on_eager(struct rs_channel *channel,
		     const struct rs_wire_eager *wire, size_t size)
{
	struct rs_envelope envelope = open_envelope(wire,
						    le32toh(wire->record.arg));
	struct rs_unexpected *unexpected = NULL;
	struct rs_proto *proto = rs_channel_proto(channel);
	struct rs_op *op;

	if (rs_unlikely(size > envelope.len ||
			envelope.len > RS_MAX_EAGER_LIMIT ||
			is_flowing(&channel->eager_rx)))
		return -EPROTO;
	proto->worker.stats.eager_received++;

	if (rs_unlikely(match(channel, &envelope, &op)))
		return -ENOMEM;
	if (!op) {
		unexpected = rs_unexpected_add(channel, &envelope, NULL);
		if (!unexpected)
			return -ENOMEM;
	}
	channel->eager_rx = (struct rs_eager_rx){
		op, unexpected, 0, envelope.len, envelope.flags & RS_FLAG_ACK
	};
	flow_in(channel, wire + 1, size);
	return 0;
}

int rs_recv_on_more(struct rs_channel *channel, const char *payload,
		    size_t size)
{
	if (!size || size > channel->eager_rx.len - channel->eager_rx.offset)
		return -EPROTO;
	flow_in(channel, payload, size);
	return 0;
}

int rs_recv_on_rts(struct rs_channel *channel, const struct rs_wire_rts *wire)
{
	struct rs_envelope envelope = open_envelope(&wire->envelope,
						    le64toh(wire->len));
	const struct rs_rndv_desc desc = {
		.id = le64toh(wire->id),
		.addr = le64toh(wire->addr),
		.key = le32toh(wire->envelope.record.arg),
		.flags = envelope.flags & (RS_FLAG_RKEY | RS_FLAG_INVALIDATE),
	};
	struct rs_proto *proto = rs_channel_proto(channel);
	struct rs_op *op;
	int err;

	if (is_flowing(&channel->eager_rx))
		return -EPROTO;
	proto->worker.stats.rendezvous_received++;

	if (rs_unlikely(match(channel, &envelope, &op)))
		return -ENOMEM;
	if (!op)
		return rs_unexpected_add(channel, &envelope, &desc) ? 0 :
								      -ENOMEM;
	err = rs_rndv_rx_start(channel, op, &desc);
	if (err)
		rs_recv_end(op, err);
	return err;
}

void rs_recv_channel_closed(struct rs_channel *channel, int err)
{
	if (is_flowing(&channel->eager_rx) && channel->eager_rx.recv) {
		rs_op_set_err_addr(channel->eager_rx.recv, channel->conn.peer);
		rs_recv_end(channel->eager_rx.recv, err);
	}
	rs_unexpected_channel_closed(channel, err);
}
