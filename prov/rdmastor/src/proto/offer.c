/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/offer.h"

/* Up to here, copying a part is cheaper than granting it. */
#define WORTH_A_KEY (16 * RS_KIB)
/* After this much, pinning gets another try. */
#define LARGEST_PUSH RS_MIB

/* Keys in headers may take half of the budget; matched sends get the rest. */
static bool keys_are_plentiful(const struct rs_ep *ep, size_t len)
{
	return ep->header_keys < ep->engine.options->header_keys &&
	       ep->header_key_bytes + len <=
		       rs_mem_transfer_budget(rs_ep_mem(ep)) / 2;
}

static void try_header_key(struct rs_ep *ep, struct rs_offer *offer)
{
	const struct rs_iov *iov = &offer->op->iov;
	struct iovec whole = rs_iov_at(iov, 0);

	if (whole.iov_len != iov->len || !keys_are_plentiful(ep, iov->len) ||
	    iov->len > RS_LARGEST_PIN ||
	    rs_grant_open(rs_ep_mem(ep), whole, &offer->grant))
		return;
	offer->key_in_header = true;
	ep->header_keys++;
	ep->header_key_bytes += iov->len;
}

int rs_offer_create(struct rs_channel *channel, struct rs_op *op)
{
	struct rs_ep *ep = rs_channel_ep(channel);
	struct rs_offer *offer = rs_pool_get(&ep->offer_pool);

	if (!offer)
		return -ENOMEM;
	*offer = (struct rs_offer){ .channel = channel, .op = op };
	rs_list_init(&offer->range.link);
	rs_list_append(&channel->offers, &offer->link);
	rs_table_insert(&ep->offers, &offer->node, ++ep->last_offer_id);
	op->send.step = RS_SEND_OFFER;
	op->send.offer = offer;
	try_header_key(ep, offer);
	return 0;
}

struct rs_ticket rs_offer_announce(struct rs_offer *offer)
{
	offer->state = RS_OFFER_AWAITS_RECEIVER;
	return (struct rs_ticket){ .id = rs_offer_id(offer),
				   .addr = offer->grant.addr,
				   .key = offer->grant.key,
				   .has_key = offer->key_in_header };
}

void rs_offer_pushed(struct rs_offer *offer)
{
	offer->state = RS_OFFER_AWAITS_RECEIVER;
}

/* The key dies before the application gets its buffer back. */
static void finish(struct rs_offer *offer, int err)
{
	struct rs_ep *ep = rs_channel_ep(offer->channel);

	rs_grant_revoke(rs_ep_mem(ep), &offer->grant);
	if (offer->key_in_header) {
		ep->header_keys--;
		ep->header_key_bytes -= offer->op->iov.len;
	}
	rs_list_remove(&offer->range.link);
	rs_list_cut(&offer->link);
	rs_table_remove(&ep->offers, &offer->node);
	rs_send_end(ep, offer->op, err);
	rs_pool_put(&ep->offer_pool, offer);
}

/* The offer that a record names, if that peer may speak about it now. */
static struct rs_offer *find(struct rs_channel *channel, uint64_t wire_id)
{
	struct rs_node *node = rs_table_find(&rs_channel_ep(channel)->offers,
					     le64toh(wire_id), NULL);
	struct rs_offer *offer;

	if (!node)
		return NULL;
	offer = rs_container_of(node, struct rs_offer, node);
	if (offer->channel != channel ||
	    offer->state != RS_OFFER_AWAITS_RECEIVER ||
	    rs_list_linked(&offer->range.link))
		return NULL;
	return offer;
}

static void send_range(struct rs_offer *offer, size_t len)
{
	offer->range.wire.range = (struct rs_wire_range){
		.record = rs_record_make(RS_RECORD_RANGE, 0, 0,
					 offer->grant.key),
		.id = htole64(rs_offer_id(offer)),
		.start = htole64(offer->grant.addr),
		.len = htole64(len),
	};
	rs_channel_respond(offer->channel, &offer->range,
			   sizeof(struct rs_wire_range));
}

static void push(struct rs_offer *offer, size_t offset, size_t len)
{
	struct rs_op *op = offer->op;

	offer->state = RS_OFFER_AWAITS_FRAME;
	op->send.step = RS_SEND_PUSH;
	op->send.offset = offset;
	op->send.end = offset + len;
	offer->channel->conn.engine->stats.bytes_bounced += len;
	rs_channel_request(offer->channel, op);
}

int rs_offer_on_ask(struct rs_channel *channel,
		    const struct rs_wire_range *wire)
{
	struct rs_mem *mem = rs_ep_mem(rs_channel_ep(channel));
	struct rs_offer *offer = find(channel, wire->id);
	uint64_t offset = le64toh(wire->start), len = le64toh(wire->len);
	struct iovec part;

	if (!offer || offer->key_in_header || !len ||
	    len > rs_left(offer->op->iov.len, offset))
		return -EPROTO;

	/* Asking again says that the previous range has been read. */
	rs_grant_revoke(mem, &offer->grant);
	part = rs_iov_at(&offer->op->iov, offset);
	len = rs_min(len, part.iov_len);
	part.iov_len = rs_min(len, rs_mem_piece(mem));
	if (part.iov_len > WORTH_A_KEY &&
	    !rs_grant_open(mem, part, &offer->grant))
		send_range(offer, part.iov_len);
	else
		push(offer, offset, rs_min(len, LARGEST_PUSH));
	return 0;
}

int rs_offer_on_done(struct rs_channel *channel, const struct rs_wire_id *wire)
{
	struct rs_offer *offer = find(channel, wire->id);

	if (!offer)
		return -EPROTO;
	finish(offer, 0);
	return 0;
}

void rs_offer_channel_closed(struct rs_channel *channel, int err)
{
	struct rs_offer *offer;

	rs_list_for_each_safe(offer, &channel->offers, struct rs_offer, link)
		finish(offer, err);
}
