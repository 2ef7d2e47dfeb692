/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/rma.h"

#include "mem/region.h"

/* The READ of one scattered region's table. */
struct rs_lookup {
	struct rs_rma *rma;
	struct rs_seq seq;
	struct rs_iov local;
	struct fi_rma_iov remote;
	struct rs_piece_entry table[];
};

static struct rs_rma *rma_of(struct rs_seq *seq)
{
	return rs_container_of(seq, struct rs_rma, seq);
}

static void end(struct rs_rma *rma, int err)
{
	rs_list_cut(&rma->link);
	rs_send_end(rs_channel_ep(rma->op->send.channel), rma->op, err);
}

static void on_done(struct rs_seq *seq)
{
	if (rma_of(seq)->op->send.step != RS_SEND_NOTIFY)
		end(rma_of(seq), 0);
}

/* The frame completes after the WRITEs, and so can end the operation. */
static void notify(struct rs_seq *seq)
{
	struct rs_op *op = rma_of(seq)->op;

	rs_list_cut(&rma_of(seq)->link);
	op->send.step = RS_SEND_NOTIFY;
	rs_channel_request(op->send.channel, op);
}

int rs_rma_create(struct rs_ep *ep, struct rs_op *op,
		  const struct rs_call *call, const struct rs_remote *remote)
{
	struct rs_rma *rma = rs_pool_get(&ep->rma_pool);
	bool writes = call->flags & FI_WRITE;

	if (!rma)
		return -ENOMEM;
	*rma = (struct rs_rma){ .op = op, .segments = rma->few };
	if (remote->count > RS_FEW_SEGMENTS)
		rma->segments = calloc(remote->count, sizeof(*rma->segments));
	if (!rma->segments) {
		rs_pool_put(&ep->rma_pool, rma);
		return -ENOMEM;
	}
	for (size_t i = 0; i < remote->count; i++)
		if (remote->segments[i].len)
			rma->segments[rma->count++] = remote->segments[i];

	rma->seq = (struct rs_seq){
		.local = &op->iov,
		.writes = writes,
		.guards = true,
		.flushes = writes && call->flags & FI_DELIVERY_COMPLETE,

		.on_posted = op->send.flags & RS_FLAG_DATA ? notify : NULL,
		.on_done = on_done,
	};
	if (remote->pin) {
		rs_lock_inner(&rs_ep_mem(ep)->lock);
		rma->seq.pin = rs_pin_hold(remote->pin);
		rs_unlock_inner(&rs_ep_mem(ep)->lock);
	}
	op->entry.flags = FI_RMA | (writes ? FI_WRITE : FI_READ);
	op->send.step = RS_SEND_RDMA;
	op->send.rma = rma;
	return 0;
}

static void free_segments(struct rs_rma *rma)
{
	if (rma->segments != rma->few)
		free(rma->segments);
}

void rs_rma_free(struct rs_ep *ep, struct rs_rma *rma)
{
	if (rma->seq.pin)
		rs_seq_unpin(rs_ep_mem(ep), rma->seq.pin);
	free_segments(rma);
	free(rma->lookup);
	rs_pool_put(&ep->rma_pool, rma);
}

/* Cuts @wanted along a table's pieces. Returns zero unless all of it fits. */
static size_t cut(struct fi_rma_iov wanted, const struct rs_piece_entry *table,
		  struct fi_rma_iov *parts)
{
	uint64_t skip = wanted.addr - le64toh(table[0].addr);
	size_t count = 0;

	for (size_t i = 0; i < rs_key_pieces(wanted.key) && wanted.len; i++) {
		uint64_t len = le64toh(table[i].len);

		if (skip >= len) {
			skip -= len;
			continue;
		}
		parts[count] =
			(struct fi_rma_iov){ le64toh(table[i].addr) + skip,
					     rs_min(len - skip, wanted.len),
					     (uint32_t)le64toh(table[i].key) };
		wanted.len -= parts[count++].len;
		skip = 0;
	}
	return wanted.len ? 0 : count;
}

/* Replaces the segment that was looked up with its parts. */
static int expand(struct rs_rma *rma)
{
	const struct fi_rma_iov *wanted = &rma->segments[rma->resolved];
	size_t after = rma->count - rma->resolved - 1, parts;
	struct fi_rma_iov *longer = calloc(
		rma->count + rs_key_pieces(wanted->key), sizeof(*longer));

	if (!longer)
		return -ENOMEM;
	parts = cut(*wanted, rma->lookup->table, longer + rma->resolved);
	memcpy(longer, rma->segments, rma->resolved * sizeof(*longer));
	memcpy(longer + rma->resolved + parts, wanted + 1,
	       after * sizeof(*longer));
	free_segments(rma);
	rma->segments = longer;
	rma->count = rma->resolved + parts + after;
	return parts ? 0 : -EACCES;
}

static int proceed(struct rs_rma *rma);

static void on_table(struct rs_seq *seq)
{
	struct rs_rma *rma = rs_container_of(seq, struct rs_lookup, seq)->rma;
	int err = expand(rma);

	free(rma->lookup);
	rma->lookup = NULL;
	if (!err)
		err = proceed(rma);
	if (err)
		end(rma, err);
}

static int look_up(struct rs_rma *rma, uint64_t key)
{
	size_t len = rs_key_pieces(key) * sizeof(struct rs_piece_entry);
	struct rs_lookup *lookup = calloc(1, sizeof(*lookup) + len);

	if (!lookup)
		return -ENOMEM;
	lookup->rma = rma;
	lookup->remote = (struct fi_rma_iov){ 0, len, (uint32_t)key };
	rs_iov_set(&lookup->local, &(struct iovec){ lookup->table, len }, 1);
	lookup->seq.local = &lookup->local;
	lookup->seq.on_done = on_table;
	rma->lookup = lookup;
	rs_seq_start(rma->op->send.channel, &lookup->seq, &lookup->remote, 1);
	return 0;
}

static int proceed(struct rs_rma *rma)
{
	for (; rma->resolved < rma->count; rma->resolved++) {
		uint64_t key = rma->segments[rma->resolved].key;

		/* No region has such a key. Its lower half alone might pass. */
		if (rs_key_pieces(key) > RS_REGION_PIECES)
			rma->segments[rma->resolved].key =
				(uint32_t)FI_KEY_NOTAVAIL;
		else if (rs_key_pieces(key))
			return look_up(rma, key);
	}
	rs_seq_start(rma->op->send.channel, &rma->seq, rma->segments,
		     rma->count);
	return 0;
}

int rs_rma_begin(struct rs_channel *channel, struct rs_rma *rma)
{
	int err = proceed(rma);

	if (!err)
		rs_list_append(&channel->rmas, &rma->link);
	return err;
}

int rs_rma_on_notify(struct rs_channel *channel,
		     const struct rs_wire_notify *wire)
{
	struct rs_ep *ep = rs_channel_ep(channel);
	struct rs_op *op;

	if (!ep->recv_cq)
		return 0;
	op = rs_op_get(ep->recv_cq);
	if (!op)
		return -ENOMEM;
	*op = (struct rs_op){ .entry = { .flags = FI_RMA | FI_REMOTE_WRITE |
						  FI_REMOTE_CQ_DATA,
					 .len = le64toh(wire->len),
					 .data = le64toh(wire->data) } };
	rs_ep_complete(ep, ep->recv_cq, op, 0);
	return 0;
}

void rs_rma_channel_closed(struct rs_channel *channel, int err)
{
	struct rs_rma *rma;

	rs_list_for_each_safe(rma, &channel->rmas, struct rs_rma, link)
		end(rma, rma->lookup && rma->lookup->seq.err ?
				 rma->lookup->seq.err :
				 err);
}
