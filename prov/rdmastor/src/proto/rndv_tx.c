/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/rndv_tx.h"

/* Up to here, copying a part is cheaper than granting it. */
#define WORTH_A_KEY (16 * RS_KIB)

/* NOLINTNEXTLINE(misc-redundant-expression): the two may part. */
_Static_assert(RS_INJECT_CEILING <= WORTH_A_KEY &&
		       RS_INJECT_CEILING <= RS_BUF_SIZE,
	       "an inject's buffer is never pinned");
/* After this much, pinning gets another try. */
#define LARGEST_PUSH RS_MIB

static struct rs_channel *channel_of(const struct rs_rndv_tx *tx)
{
	return tx->op->send.channel;
}

static void change_grant(struct rs_rndv_tx *tx,
			 void (*change)(struct rs_mr_pools *pools,
					struct rs_rkey *rkey))
{
	struct rs_mr_pools *pools = rs_proto_pools(tx->proto);

	rs_lock_inner(&pools->lock);
	change(pools, &tx->rkey);
	rs_unlock_inner(&pools->lock);
}

static int open_grant(struct rs_rndv_tx *tx, size_t offset, struct iovec part)
{
	struct rs_mr_pools *pools = rs_proto_pools(tx->proto);
	int err;

	rs_lock_inner(&pools->lock);
	err = rs_rkey_open(pools, &tx->rkey, rs_range_of(part),
			   RS_ACCESS_REMOTE_READ, RS_RKEY_FOR_TRANSFER);
	rs_unlock_inner(&pools->lock);

	tx->granted_from = offset;
	if (tx->rkey.state == RS_RKEY_AWAITS_QP) {
		rs_list_append(&channel_of(tx)->binds, &tx->bind.link);
		rs_channel_note_rdma(channel_of(tx));
	}
	return err;
}

static void revoke_key(struct rs_rndv_tx *tx)
{
	if (rs_list_linked(&tx->bind.link)) {
		rs_list_remove(&tx->bind.link);
		rs_channel_note_rdma(channel_of(tx));
	}
	change_grant(tx, rs_rkey_revoke);
}

/* Keys in headers may take half of the budget; matched sends get the rest. */
static bool keys_are_plentiful(const struct rs_proto *proto, size_t len)
{
	return proto->header_keys < proto->worker.options->header_keys &&
	       proto->header_key_bytes + len <=
		       rs_pools_transfer_budget(rs_proto_pools(proto)) / 2;
}

static void try_header_key(struct rs_rndv_tx *tx)
{
	const struct rs_iov *iov = &tx->op->iov;
	struct iovec whole = rs_iov_at(iov, 0);
	struct rs_proto *proto = tx->proto;

	if (whole.iov_len != iov->len || !keys_are_plentiful(proto, iov->len) ||
	    iov->len > RS_MAX_MR_SIZE || open_grant(tx, 0, whole))
		return;
	tx->counts_as_header_key = true;
	proto->header_keys++;
	proto->header_key_bytes += iov->len;
	if (rs_rkey_busy(&tx->rkey)) {
		tx->state = RS_RNDV_AWAITS_HEADER_KEY;
		channel_of(tx)->unready++;
	}
}

static void stop_awaiting_header_key(struct rs_rndv_tx *tx)
{
	tx->state = RS_RNDV_AWAITS_FRAME;
	channel_of(tx)->unready--;
	rs_channel_note_requests(channel_of(tx));
}

static void finish(struct rs_rndv_tx *tx)
{
	struct rs_proto *proto = tx->proto;

	if (tx->counts_as_header_key) {
		proto->header_keys--;
		proto->header_key_bytes -= tx->op->iov.len;
	}
	rs_list_remove(&tx->link);
	rs_table_remove(&proto->rndv_txs, &tx->node);
	tx->op->ep->rndv_txs--;
	rs_send_end(proto, tx->op, tx->err);
	rs_pool_put(&proto->rndv_tx_pool, tx);
}

static unsigned int key_flags(const struct rs_rndv_tx *tx)
{
	return rs_rkey_is_mw2(&tx->rkey) ? RS_FLAG_INVALIDATE : 0;
}

static void send_range(struct rs_rndv_tx *tx)
{
	const struct rs_rkey *rkey = &tx->rkey;

	tx->state = RS_RNDV_AWAITS_RECEIVER;
	tx->wire = (struct rs_wire_range){
		.record = rs_record_make(RS_RECORD_RKEY, key_flags(tx), 0,
					 rkey->key),
		.id = htole64(rs_rndv_tx_id(tx)),
		.start = htole64(rkey->range.start),
		.len = htole64(
			rs_min(rs_range_len(rkey->range), tx->asked_len)),
	};
	rs_channel_respond(channel_of(tx), &tx->range, &tx->wire,
			   sizeof(tx->wire));
}

static void push(struct rs_rndv_tx *tx, size_t len)
{
	struct rs_op *op = tx->op;

	tx->state = RS_RNDV_AWAITS_FRAME;

	op->send.offset = tx->asked_from;
	op->send.end = tx->asked_from + len;
	tx->proto->worker.stats.bytes_bounced += len;
	rs_list_append(&channel_of(tx)->pushes, &op->link);
	rs_channel_note_requests(channel_of(tx));
}

/* Takes as many steps towards an answer as it can without waiting. */
static void answer(struct rs_rndv_tx *tx)
{
	struct iovec part = rs_iov_at(&tx->op->iov, tx->asked_from);
	size_t len = rs_min(tx->asked_len, part.iov_len);
	const struct rs_rkey *rkey = &tx->rkey;

	/* Asking for more says that the previous range has been read. */
	if (tx->granted_from != tx->asked_from)
		revoke_key(tx);

	part.iov_len = rs_min(len,
			      rs_pools_chunk_size(rs_proto_pools(tx->proto)));
	if (rkey->state == RS_RKEY_DEAD && !rkey->err &&
	    part.iov_len > WORTH_A_KEY) {
		if (part.iov_len < rs_min(len, RS_MAX_MR_SIZE))
			rs_proto_pools(tx->proto)->shortages++;
		open_grant(tx, tx->asked_from, part);
	}

	if (rkey->state == RS_RKEY_OPEN)
		send_range(tx);
	else if (rkey->state == RS_RKEY_DEAD)
		push(tx, rs_min(len, LARGEST_PUSH));
}

/* The grant has become open or dead. This may free the offer. */
static void advance(struct rs_rndv_tx *tx)
{
	if (tx->state == RS_RNDV_AWAITS_HEADER_KEY)
		stop_awaiting_header_key(tx);
	else if (tx->state == RS_RNDV_AWAITS_RANGE_KEY)
		answer(tx);
	else if (tx->state == RS_RNDV_AWAITS_REVOCATION)
		finish(tx);
}

void rs_rndv_tx_rkey_changed(struct rs_rkey *rkey)
{
	struct rs_rndv_tx *tx = rs_container_of(rkey, struct rs_rndv_tx, rkey);
	struct rs_channel *channel = channel_of(tx);

	advance(tx);
	if (channel)
		rs_conn_tx_progress(&channel->conn);
}

struct rs_rndv_tx *rs_rndv_tx_create(struct rs_channel *channel,
				     struct rs_op *op)
{
	struct rs_proto *proto = rs_channel_proto(channel);
	struct rs_rndv_tx *tx = rs_pool_get(&proto->rndv_tx_pool);

	if (!tx)
		return NULL;
	*tx = (struct rs_rndv_tx){ .proto = proto,
				   .op = op,
				   .state = RS_RNDV_AWAITS_FRAME,
				   .rkey.bind_done = &proto->worker.bind_done,
				   .bind.rkey = &tx->rkey };
	op->ep->rndv_txs++;
	rs_list_init(&tx->bind.link);
	rs_list_init(&tx->range.link);
	rs_list_append(&channel->rndv_txs, &tx->link);
	rs_table_insert(&proto->rndv_txs, &tx->node, ++proto->last_rndv_id);
	op->is_plain = false;
	op->send.step = RS_SEND_OFFER;
	op->send.rndv = tx;
	/* Its DONE says all that an ACK would. */
	op->send.flags &= ~RS_FLAG_ACK;
	return tx;
}

int rs_rndv_tx_begin(struct rs_channel *channel, struct rs_op *op)
{
	struct rs_rndv_tx *tx = rs_rndv_tx_create(channel, op);

	if (!tx)
		return -ENOMEM;
	if (op->iov.len > WORTH_A_KEY || !op->send.awaits_match)
		try_header_key(tx);
	rs_channel_request(channel, op);
	return 0;
}

struct rs_rndv_desc rs_rndv_tx_announce(struct rs_rndv_tx *tx)
{
	struct rs_rndv_desc desc = { .id = rs_rndv_tx_id(tx) };

	if (tx->state == RS_RNDV_AWAITS_HEADER_KEY)
		stop_awaiting_header_key(tx);
	tx->state = RS_RNDV_AWAITS_RECEIVER;
	tx->key_in_header = tx->rkey.state == RS_RKEY_OPEN;
	if (tx->key_in_header) {
		desc.addr = tx->rkey.range.start;
		desc.key = tx->rkey.key;
		desc.flags = RS_FLAG_RKEY | key_flags(tx);
	}
	return desc;
}

void rs_rndv_tx_pushed(struct rs_rndv_tx *tx)
{
	tx->state = RS_RNDV_AWAITS_RECEIVER;
}

void rs_rndv_tx_bound(struct rs_bind *bind)
{
	struct rs_rndv_tx *tx = rs_container_of(bind, struct rs_rndv_tx, bind);

	/* A completion can still turn up after the window was abandoned. */
	if (tx->rkey.state != RS_RKEY_AWAITS_BIND)
		return;
	change_grant(tx, rs_rkey_bound);
	advance(tx);
}

/* The offer that a record names, if that peer may speak about it now. */
static struct rs_rndv_tx *hear_of(struct rs_channel *channel, uint64_t wire_id)
{
	struct rs_proto *proto = rs_channel_proto(channel);
	struct rs_node *node = rs_table_find(&proto->rndv_txs, le64toh(wire_id),
					     NULL);
	struct rs_rndv_tx *tx;

	if (!node)
		return NULL;
	tx = rs_container_of(node, struct rs_rndv_tx, node);
	if (channel_of(tx) != channel || tx->state != RS_RNDV_AWAITS_RECEIVER ||
	    rs_list_linked(&tx->range.link))
		return NULL;

	/* We take the device's word for it, not the peer's. */
	if (tx->rkey.state == RS_RKEY_OPEN && rs_rkey_is_mw2(&tx->rkey) &&
	    tx->rkey.key == channel->conn.invalidated)
		change_grant(tx, rs_rkey_invalidated);
	return tx;
}

int rs_rndv_tx_on_cts(struct rs_channel *channel,
		      const struct rs_wire_range *wire)
{
	struct rs_rndv_tx *tx = hear_of(channel, wire->id);
	uint64_t offset = le64toh(wire->start), len = le64toh(wire->len);

	if (!tx || tx->key_in_header || !len ||
	    len > rs_sub_sat(tx->op->iov.len, offset))
		return -EPROTO;
	tx->state = RS_RNDV_AWAITS_RANGE_KEY;
	tx->asked_from = offset;
	tx->asked_len = len;
	tx->rkey.err = 0;
	answer(tx);
	return 0;
}

/* This may free the offer. */
static void end(struct rs_rndv_tx *tx)
{
	tx->state = RS_RNDV_AWAITS_REVOCATION;
	revoke_key(tx);
	if (!rs_rkey_busy(&tx->rkey))
		finish(tx);
}

int rs_rndv_tx_on_fin(struct rs_channel *channel, const struct rs_wire_id *wire)
{
	struct rs_rndv_tx *tx = hear_of(channel, wire->id);

	if (!tx)
		return -EPROTO;
	end(tx);
	return 0;
}

void rs_rndv_tx_channel_halted(struct rs_channel *channel)
{
	struct rs_rndv_tx *tx;

	rs_list_for_each(tx, &channel->rndv_txs, struct rs_rndv_tx, link)
		if (rs_rkey_is_mw2(&tx->rkey))
			change_grant(tx, rs_rkey_abandon);
}

void rs_rndv_tx_channel_closed(struct rs_channel *channel, int err)
{
	while (!rs_list_empty(&channel->rndv_txs)) {
		struct rs_rndv_tx *tx = rs_list_pop(&channel->rndv_txs,
						    struct rs_rndv_tx, link);

		/* One that has had its DONE has succeeded. */
		if (tx->state != RS_RNDV_AWAITS_REVOCATION)
			tx->err = err;
		rs_list_remove(&tx->bind.link);
		rs_op_set_err_addr(tx->op, channel->conn.peer);
		tx->op->send.channel = NULL;
		end(tx);
	}
}
