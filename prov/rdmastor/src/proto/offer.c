/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/offer.h"

/* Up to here, copying a part is cheaper than granting it. */
#define WORTH_A_KEY (16 * RS_KIB)

/* NOLINTNEXTLINE(misc-redundant-expression): the two may part. */
_Static_assert(RS_INJECT_CEILING <= WORTH_A_KEY &&
		       RS_INJECT_CEILING <= RS_BUF_SIZE,
	       "an inject's buffer is never pinned");
/* After this much, pinning gets another try. */
#define LARGEST_PUSH RS_MIB

static struct rs_channel *channel_of(const struct rs_offer *offer)
{
	return offer->op->send.channel;
}

static void change_grant(struct rs_offer *offer,
			 void (*change)(struct rs_mr_pools *pools,
					struct rs_rkey *rkey))
{
	struct rs_mr_pools *pools = rs_ep_pools(offer->ep);

	rs_lock_inner(&pools->lock);
	change(pools, &offer->rkey);
	rs_unlock_inner(&pools->lock);
}

static int open_grant(struct rs_offer *offer, size_t offset, struct iovec part)
{
	struct rs_mr_pools *pools = rs_ep_pools(offer->ep);
	int err;

	rs_lock_inner(&pools->lock);
	err = rs_rkey_open(pools, &offer->rkey, rs_range_of(part),
			   RS_ACCESS_REMOTE_READ, RS_RKEY_FOR_TRANSFER);
	rs_unlock_inner(&pools->lock);

	offer->granted_from = offset;
	if (offer->rkey.state == RS_RKEY_AWAITS_QP) {
		rs_list_append(&channel_of(offer)->binds, &offer->bind.link);
		rs_channel_note_rdma(channel_of(offer));
	}
	return err;
}

static void revoke_key(struct rs_offer *offer)
{
	if (rs_list_linked(&offer->bind.link)) {
		rs_list_remove(&offer->bind.link);
		rs_channel_note_rdma(channel_of(offer));
	}
	change_grant(offer, rs_rkey_revoke);
}

/* Keys in headers may take half of the budget; matched sends get the rest. */
static bool keys_are_plentiful(const struct rs_ep *ep, size_t len)
{
	return ep->header_keys < ep->engine.options->header_keys &&
	       ep->header_key_bytes + len <=
		       rs_pools_transfer_budget(rs_ep_pools(ep)) / 2;
}

static void try_header_key(struct rs_offer *offer)
{
	const struct rs_iov *iov = &offer->op->iov;
	struct iovec whole = rs_iov_at(iov, 0);
	struct rs_ep *ep = offer->ep;

	if (whole.iov_len != iov->len || !keys_are_plentiful(ep, iov->len) ||
	    iov->len > RS_MAX_MR_SIZE || open_grant(offer, 0, whole))
		return;
	offer->counts_as_header_key = true;
	ep->header_keys++;
	ep->header_key_bytes += iov->len;
	if (rs_rkey_busy(&offer->rkey)) {
		offer->state = RS_OFFER_AWAITS_HEADER_KEY;
		channel_of(offer)->unready++;
	}
}

static void stop_awaiting_header_key(struct rs_offer *offer)
{
	offer->state = RS_OFFER_AWAITS_FRAME;
	channel_of(offer)->unready--;
	rs_channel_note_requests(channel_of(offer));
}

static void finish(struct rs_offer *offer)
{
	struct rs_ep *ep = offer->ep;

	if (offer->counts_as_header_key) {
		ep->header_keys--;
		ep->header_key_bytes -= offer->op->iov.len;
	}
	rs_list_remove(&offer->link);
	rs_table_remove(&ep->offers, &offer->node);
	offer->op->outlet->offers--;
	rs_send_end(ep, offer->op, offer->err);
	rs_pool_put(&ep->offer_pool, offer);
}

static unsigned int key_flags(const struct rs_offer *offer)
{
	return rs_rkey_is_mw2(&offer->rkey) ? RS_FLAG_INVALIDATE : 0;
}

static void send_range(struct rs_offer *offer)
{
	const struct rs_rkey *rkey = &offer->rkey;

	offer->state = RS_OFFER_AWAITS_RECEIVER;
	offer->wire = (struct rs_wire_range){
		.record = rs_record_make(RS_RECORD_RANGE, key_flags(offer), 0,
					 rkey->key),
		.id = htole64(rs_offer_id(offer)),
		.start = htole64(rkey->range.start),
		.len = htole64(
			rs_min(rs_range_len(rkey->range), offer->asked_len)),
	};
	rs_channel_respond(channel_of(offer), &offer->range, &offer->wire,
			   sizeof(offer->wire));
}

static void push(struct rs_offer *offer, size_t len)
{
	struct rs_op *op = offer->op;

	offer->state = RS_OFFER_AWAITS_FRAME;

	op->send.offset = offer->asked_from;
	op->send.end = offer->asked_from + len;
	offer->ep->engine.stats.bytes_bounced += len;
	rs_list_append(&channel_of(offer)->pushes, &op->link);
	rs_channel_note_requests(channel_of(offer));
}

/* Takes as many steps towards an answer as it can without waiting. */
static void answer(struct rs_offer *offer)
{
	struct iovec part = rs_iov_at(&offer->op->iov, offer->asked_from);
	size_t len = rs_min(offer->asked_len, part.iov_len);
	const struct rs_rkey *rkey = &offer->rkey;

	/* Asking for more says that the previous range has been read. */
	if (offer->granted_from != offer->asked_from)
		revoke_key(offer);

	part.iov_len = rs_min(len, rs_pools_chunk_size(rs_ep_pools(offer->ep)));
	if (rkey->state == RS_RKEY_DEAD && !rkey->err &&
	    part.iov_len > WORTH_A_KEY) {
		if (part.iov_len < rs_min(len, RS_MAX_MR_SIZE))
			rs_ep_pools(offer->ep)->shortages++;
		open_grant(offer, offer->asked_from, part);
	}

	if (rkey->state == RS_RKEY_OPEN)
		send_range(offer);
	else if (rkey->state == RS_RKEY_DEAD)
		push(offer, rs_min(len, LARGEST_PUSH));
}

/* The grant has become open or dead. This may free the offer. */
static void advance(struct rs_offer *offer)
{
	if (offer->state == RS_OFFER_AWAITS_HEADER_KEY)
		stop_awaiting_header_key(offer);
	else if (offer->state == RS_OFFER_AWAITS_RANGE_KEY)
		answer(offer);
	else if (offer->state == RS_OFFER_AWAITS_REVOCATION)
		finish(offer);
}

void rs_offer_rkey_changed(struct rs_rkey *rkey)
{
	struct rs_offer *offer = rs_container_of(rkey, struct rs_offer, rkey);
	struct rs_channel *channel = channel_of(offer);

	advance(offer);
	if (channel)
		rs_conn_pump(&channel->conn);
}

struct rs_offer *rs_offer_create(struct rs_channel *channel, struct rs_op *op)
{
	struct rs_ep *ep = rs_channel_ep(channel);
	struct rs_offer *offer = rs_pool_get(&ep->offer_pool);

	if (!offer)
		return NULL;
	*offer = (struct rs_offer){ .ep = ep,
				    .op = op,
				    .state = RS_OFFER_AWAITS_FRAME,
				    .rkey.bind_done = &ep->engine.bind_done,
				    .bind.rkey = &offer->rkey };
	op->outlet->offers++;
	rs_list_init(&offer->bind.link);
	rs_list_init(&offer->range.link);
	rs_list_append(&channel->offers, &offer->link);
	rs_table_insert(&ep->offers, &offer->node, ++ep->last_offer_id);
	op->is_plain = false;
	op->send.step = RS_SEND_OFFER;
	op->send.offer = offer;
	/* Its DONE says all that an ACK would. */
	op->send.flags &= ~RS_FLAG_ACK;
	return offer;
}

int rs_offer_begin(struct rs_channel *channel, struct rs_op *op)
{
	struct rs_offer *offer = rs_offer_create(channel, op);

	if (!offer)
		return -ENOMEM;
	if (op->iov.len > WORTH_A_KEY || !op->send.awaits_match)
		try_header_key(offer);
	rs_channel_request(channel, op);
	return 0;
}

struct rs_ticket rs_offer_announce(struct rs_offer *offer)
{
	struct rs_ticket ticket = { .id = rs_offer_id(offer) };

	if (offer->state == RS_OFFER_AWAITS_HEADER_KEY)
		stop_awaiting_header_key(offer);
	offer->state = RS_OFFER_AWAITS_RECEIVER;
	offer->key_in_header = offer->rkey.state == RS_RKEY_OPEN;
	if (offer->key_in_header) {
		ticket.addr = offer->rkey.range.start;
		ticket.key = offer->rkey.key;
		ticket.flags = RS_FLAG_KEY | key_flags(offer);
	}
	return ticket;
}

void rs_offer_pushed(struct rs_offer *offer)
{
	offer->state = RS_OFFER_AWAITS_RECEIVER;
}

void rs_offer_bound(struct rs_bind *bind)
{
	struct rs_offer *offer = rs_container_of(bind, struct rs_offer, bind);

	/* A completion can still turn up after the window was abandoned. */
	if (offer->rkey.state != RS_RKEY_AWAITS_BIND)
		return;
	change_grant(offer, rs_rkey_bound);
	advance(offer);
}

/* The offer that a record names, if that peer may speak about it now. */
static struct rs_offer *hear_of(struct rs_channel *channel, uint64_t wire_id)
{
	struct rs_ep *ep = rs_channel_ep(channel);
	struct rs_node *node = rs_table_find(&ep->offers, le64toh(wire_id),
					     NULL);
	struct rs_offer *offer;

	if (!node)
		return NULL;
	offer = rs_container_of(node, struct rs_offer, node);
	if (channel_of(offer) != channel ||
	    offer->state != RS_OFFER_AWAITS_RECEIVER ||
	    rs_list_linked(&offer->range.link))
		return NULL;

	/* We take the device's word for it, not the peer's. */
	if (offer->rkey.state == RS_RKEY_OPEN && rs_rkey_is_mw2(&offer->rkey) &&
	    offer->rkey.key == channel->conn.invalidated)
		change_grant(offer, rs_rkey_invalidated);
	return offer;
}

int rs_offer_on_ask(struct rs_channel *channel,
		    const struct rs_wire_range *wire)
{
	struct rs_offer *offer = hear_of(channel, wire->id);
	uint64_t offset = le64toh(wire->start), len = le64toh(wire->len);

	if (!offer || offer->key_in_header || !len ||
	    len > rs_sub_sat(offer->op->iov.len, offset))
		return -EPROTO;
	offer->state = RS_OFFER_AWAITS_RANGE_KEY;
	offer->asked_from = offset;
	offer->asked_len = len;
	offer->rkey.err = 0;
	answer(offer);
	return 0;
}

/* This may free the offer. */
static void end(struct rs_offer *offer)
{
	offer->state = RS_OFFER_AWAITS_REVOCATION;
	revoke_key(offer);
	if (!rs_rkey_busy(&offer->rkey))
		finish(offer);
}

int rs_offer_on_done(struct rs_channel *channel, const struct rs_wire_id *wire)
{
	struct rs_offer *offer = hear_of(channel, wire->id);

	if (!offer)
		return -EPROTO;
	end(offer);
	return 0;
}

void rs_offer_channel_halted(struct rs_channel *channel)
{
	struct rs_offer *offer;

	rs_list_for_each(offer, &channel->offers, struct rs_offer, link)
		if (rs_rkey_is_mw2(&offer->rkey))
			change_grant(offer, rs_rkey_abandon);
}

void rs_offer_channel_closed(struct rs_channel *channel, int err)
{
	while (!rs_list_empty(&channel->offers)) {
		struct rs_offer *offer = rs_list_pop(&channel->offers,
						     struct rs_offer, link);

		/* One that has had its DONE has succeeded. */
		if (offer->state != RS_OFFER_AWAITS_REVOCATION)
			offer->err = err;
		rs_list_remove(&offer->bind.link);
		rs_op_blame(offer->op, channel->conn.peer);
		offer->op->send.channel = NULL;
		end(offer);
	}
}
