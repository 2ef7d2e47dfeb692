/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/rma.h"

#include "proto/order.h"
#include "proto/send.h"

/*
 * Marks the key of a segment that goes on in the same region as the one before.
 */
#define CONTINUES (UINT64_C(1) << 32)

/* The READ of one region's table, or the QUERY for it. */
struct rs_lookup {
	struct rs_rma *rma;
	struct rs_rw_ctx rw;
	struct rs_iov local;
	struct fi_rma_iov remote;

	struct rs_list awaiting;
	struct rs_response query;
	struct rs_wire_id wire;

	struct rs_piece_entry table[];
};

struct pieces {
	const struct rs_piece_entry *table;
	size_t count;
	/* The address that stands for the first byte. */
	uint64_t base;
};

static struct rs_rma *rma_of(struct rs_rw_ctx *rw)
{
	return rs_container_of(rw, struct rs_rma, rw);
}

static struct rs_channel *channel_of(const struct rs_rma *rma)
{
	return rma->op->send.channel;
}

static void end(struct rs_rma *rma, int err)
{
	rs_list_unlink(&rma->link);
	rs_send_end(rs_channel_proto(channel_of(rma)), rma->op, err);
}

static bool peer_counts(const struct rs_rma *rma)
{
	return channel_of(rma)->conn.peer_features & RS_FEATURE_RMA_EVENT;
}

/*
 * The frame completes after all that was posted, and so can end the operation.
 */
static void notify(struct rs_rma *rma)
{
	rs_list_unlink(&rma->link);
	rma->op->send.step = RS_SEND_NOTIFY;
	rs_channel_request(channel_of(rma), rma->op);
}

static void note_posted(struct rs_channel *channel, struct rs_rma *rma)
{
	if (rma->rw.writes)
		channel->unposted_writes -= rma->is_unposted;
	else
		channel->unposted_reads -= rma->is_unposted;
	rma->is_unposted = false;
}

static void on_posted(struct rs_rw_ctx *rw)
{
	struct rs_rma *rma = rma_of(rw);
	struct rs_send *send = &rma->op->send;

	/* So an inject needs no copy. */
	send->offset = send->end;
	if (rw->writes && (send->flags & RS_FLAG_CQ_DATA || peer_counts(rma)))
		notify(rma);
	note_posted(send->channel, rma);
	rs_order_moved(send->channel);
}

static void on_done(struct rs_rw_ctx *rw)
{
	struct rs_rma *rma = rma_of(rw);

	if (!rw->writes && peer_counts(rma))
		notify(rma);
	else if (rma->op->send.step != RS_SEND_NOTIFY)
		end(rma, 0);
}

size_t rs_rma_list_keys(const struct rs_rma *rma, uint32_t *keys)
{
	size_t count = 0;

	if (!rma->rw.writes || !peer_counts(rma))
		return 0;
	for (size_t i = 0; i < rma->count; i++) {
		if (rma->segments[i].key & CONTINUES)
			continue;
		if (keys)
			keys[count] = htole32((uint32_t)rma->segments[i].key);
		count++;
	}
	return count;
}

static struct rs_rma *new_rma(struct rs_proto *proto,
			      const struct rs_remote *remote)
{
	struct rs_rma *rma = rs_pool_get(&proto->rma_pool);

	if (!rma)
		return NULL;
	*rma = (struct rs_rma){ .segments = rma->few };
	if (remote->count > RS_FEW_SEGMENTS)
		rma->segments = calloc(remote->count, sizeof(*rma->segments));
	if (!rma->segments) {
		rs_pool_put(&proto->rma_pool, rma);
		return NULL;
	}
	for (size_t i = 0; i < remote->count; i++)
		if (remote->segments[i].len)
			rma->segments[rma->count++] = remote->segments[i];
	return rma;
}

struct rs_op *rs_rma_create(struct rs_proto *proto, const struct rs_call *call,
			    const struct rs_remote *remote)
{
	struct rs_op *op = rs_send_create(call);
	struct rs_rma *rma = op ? new_rma(proto, remote) : NULL;
	struct rs_mr_entry *local_mr = rs_call_pin(proto, call);
	bool writes = !(call->flags & FI_READ);

	if (!rma) {
		if (op)
			rs_op_put(call->ep->sends.cq, op);
		return NULL;
	}
	rma->op = op;
	rma->rw = (struct rs_rw_ctx){
		.local = &op->iov,
		.writes = writes,
		.guards = true,
		.flushes = writes && call->flags & FI_DELIVERY_COMPLETE,
		.on_posted = on_posted,
		.on_done = on_done,
	};
	if (local_mr) {
		rs_lock_inner(&rs_proto_pools(proto)->lock);
		rma->rw.mr = rs_mr_hold(local_mr);
		rs_unlock_inner(&rs_proto_pools(proto)->lock);
	}
	op->entry.flags = FI_RMA | (writes ? FI_WRITE : FI_READ);
	op->counts_as = writes ? RS_COUNTS_WRITE : RS_COUNTS_READ;
	op->send.step = RS_SEND_RDMA;
	op->send.rma = rma;
	return op;
}

int rs_ep_rma(struct rs_proto *proto, const struct rs_call *call,
	      const struct rs_remote *remote)
{
	struct rs_op *op = rs_rma_create(proto, call, remote);

	return op ? rs_send_submit(proto, op, call->peer, call->flags) :
		    rs_send_refuse(proto, -ENOMEM);
}

static void free_segments(struct rs_rma *rma)
{
	if (rma->segments != rma->few)
		free(rma->segments);
}

void rs_rma_free(struct rs_proto *proto, struct rs_rma *rma)
{
	if (rma->rw.mr)
		rs_rw_put_mr(rs_proto_pools(proto), rma->rw.mr);
	free_segments(rma);
	free(rma->lookup);
	free(rma->staging);
	rs_pool_put(&proto->rma_pool, rma);
}

/* Cuts @wanted along a region's pieces. Returns zero unless all of it fits. */
static size_t cut(struct fi_rma_iov wanted, struct pieces pieces,
		  struct fi_rma_iov *parts)
{
	uint64_t skip = wanted.addr - pieces.base;
	size_t count = 0;

	for (size_t i = 0; i < pieces.count && wanted.len; i++) {
		const struct rs_piece_entry *piece = &pieces.table[i];
		uint64_t len = le64toh(piece->len);

		if (skip >= len) {
			skip -= len;
			continue;
		}
		parts[count] = (struct fi_rma_iov){
			le64toh(piece->addr) + skip,
			rs_min(len - skip, wanted.len),
			(uint32_t)le64toh(piece->key) | (count ? CONTINUES : 0)
		};
		wanted.len -= parts[count++].len;
		skip = 0;
	}
	return wanted.len ? 0 : count;
}

/* Replaces the segment that was looked up with its parts. */
static int expand(struct rs_rma *rma, struct pieces pieces)
{
	const struct fi_rma_iov *wanted = &rma->segments[rma->resolved];
	size_t after = rma->count - rma->resolved - 1, parts;
	struct fi_rma_iov *longer = calloc(rma->count + pieces.count,
					   sizeof(*longer));

	if (!longer)
		return -ENOMEM;
	parts = cut(*wanted, pieces, longer + rma->resolved);
	memcpy(longer, rma->segments, rma->resolved * sizeof(*longer));
	memcpy(longer + rma->resolved + parts, wanted + 1,
	       after * sizeof(*longer));
	free_segments(rma);
	rma->segments = longer;
	rma->resolved += parts;
	rma->count = rma->resolved + after;
	return parts ? 0 : -EACCES;
}

static int proceed(struct rs_rma *rma);

static void take_table(struct rs_rma *rma, struct pieces pieces)
{
	int err = expand(rma, pieces);

	free(rma->lookup);
	rma->lookup = NULL;
	if (!err)
		err = proceed(rma);
	if (err)
		end(rma, err);
}

static void on_table_read(struct rs_rw_ctx *rw)
{
	struct rs_lookup *lookup = rs_container_of(rw, struct rs_lookup, rw);

	take_table(
		lookup->rma,
		(struct pieces){ lookup->table,
				 lookup->local.len / sizeof(lookup->table[0]),
				 le64toh(lookup->table[0].addr) });
}

static int read_table(struct rs_rma *rma, uint64_t key)
{
	size_t len = rs_key_pieces(key) * sizeof(struct rs_piece_entry);
	struct rs_lookup *lookup = calloc(1, sizeof(*lookup) + len);

	if (!lookup)
		return -ENOMEM;
	lookup->rma = rma;
	lookup->remote = (struct fi_rma_iov){ 0, len, (uint32_t)key };
	rs_iov_set(&lookup->local, &(struct iovec){ lookup->table, len }, 1);
	lookup->rw.local = &lookup->local;
	lookup->rw.on_done = on_table_read;
	rma->lookup = lookup;
	rs_rw_start(channel_of(rma), &lookup->rw, &lookup->remote, 1);
	return 0;
}

static void on_query_posted(struct rs_response *query)
{
	struct rs_lookup *lookup = rs_container_of(query, struct rs_lookup,
						   query);

	rs_list_append(&channel_of(lookup->rma)->queries, &lookup->awaiting);
}

static int ask_for_table(struct rs_rma *rma, uint64_t key)
{
	struct rs_lookup *lookup = calloc(1, sizeof(*lookup));

	if (!lookup)
		return -ENOMEM;
	lookup->rma = rma;
	lookup->query.on_posted = on_query_posted;
	lookup->wire = (struct rs_wire_id){
		rs_record_make(RS_RECORD_QUERY, 0, 0, 0), htole64(key)
	};
	rma->lookup = lookup;
	rs_channel_respond(channel_of(rma), &lookup->query, &lookup->wire,
			   sizeof(lookup->wire));
	return 0;
}

int rs_rma_on_table(struct rs_channel *channel, const struct rs_wire_id *wire,
		    size_t size)
{
	const struct pieces pieces = { (const void *)(wire + 1),
				       size / sizeof(*pieces.table),
				       le64toh(wire->id) };

	if (rs_list_empty(&channel->queries) || size % sizeof(*pieces.table) ||
	    pieces.count > RS_REGION_PIECES)
		return -EPROTO;
	take_table(
		rs_list_pop(&channel->queries, struct rs_lookup, awaiting)->rma,
		pieces);
	return 0;
}

static int proceed(struct rs_rma *rma)
{
	struct rs_channel *channel = channel_of(rma);

	for (; rma->resolved < rma->count; rma->resolved++) {
		uint64_t key = rma->segments[rma->resolved].key;

		if (channel->conn.peer_features & RS_FEATURE_CHOSEN_KEYS)
			return ask_for_table(rma, key);
		/* No region has such a key. Its lower half alone might pass. */
		if (rs_key_pieces(key) > RS_REGION_PIECES)
			rma->segments[rma->resolved].key =
				(uint32_t)FI_KEY_NOTAVAIL;
		else if (rs_key_pieces(key))
			return read_table(rma, key);
	}
	rs_rw_start(channel, &rma->rw, rma->segments, rma->count);
	return 0;
}

int rs_rma_begin(struct rs_channel *channel, struct rs_rma *rma)
{
	int err = proceed(rma);

	if (err)
		return err;
	rs_list_append(&channel->rmas, &rma->link);
	/* A send is one request, so nothing later can overtake it. */
	rma->is_unposted = !rs_rw_is_send(&rma->rw);
	if (rma->rw.writes)
		channel->unposted_writes += rma->is_unposted;
	else
		channel->unposted_reads += rma->is_unposted;
	channel->reads += !rma->rw.writes;
	channel->receives_used += rma->takes_receive;
	return 0;
}

void rs_rma_ended(struct rs_channel *channel, struct rs_rma *rma)
{
	note_posted(channel, rma);
	channel->reads -= !rma->rw.writes;
}

void rs_rma_channel_closed(struct rs_channel *channel, int err)
{
	struct rs_rma *rma;

	rs_list_for_each_safe(rma, &channel->rmas, struct rs_rma, link)
		end(rma, rma->lookup && rma->lookup->rw.err ?
				 rma->lookup->rw.err :
				 err);
}
