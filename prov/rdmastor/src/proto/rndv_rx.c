/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/rndv_rx.h"

static size_t missing(const struct rs_rndv_rx *rx)
{
	size_t wanted = rs_min(rx->op->entry.len, rx->op->iov.len);

	return wanted - rx->rw.offset;
}

static uint64_t ask_key(const struct rs_channel *channel, uint64_t id)
{
	return rs_hash_pair(id, (uintptr_t)channel);
}

static void stop_waiting(struct rs_rndv_rx *rx)
{
	if (rx->awaits_answer)
		rs_table_remove(&rs_channel_proto(rx->channel)->asks, &rx->ask);
	rx->awaits_answer = false;
}

static void finish(struct rs_rndv_rx *rx, int err)
{
	struct rs_proto *proto = rs_channel_proto(rx->channel);

	stop_waiting(rx);

	rs_list_unlink(&rx->link);
	if (err)
		rs_op_set_err_addr(rx->op, rx->channel->conn.peer);
	rs_recv_end(rx->op, err);
	rs_pool_put(&proto->rndv_rx_pool, rx);
}

/* Not sooner: the application may exit, and the sender would never hear. */
static void on_done_posted(struct rs_response *response)
{
	finish(rs_container_of(response, struct rs_rndv_rx, response), 0);
}

static void ask(struct rs_rndv_rx *rx)
{
	struct rs_proto *proto = rs_channel_proto(rx->channel);

	rx->wire.ask = (struct rs_wire_range){
		.record = rs_record_make(RS_RECORD_CTS, 0, 0, 0),
		.id = htole64(rx->id),
		.start = htole64(rx->rw.offset),
		.len = htole64(missing(rx)),
	};
	rs_channel_respond(rx->channel, &rx->response, &rx->wire,
			   sizeof(rx->wire.ask));
	rs_table_insert(&proto->asks, &rx->ask, ask_key(rx->channel, rx->id));
	rx->awaits_answer = true;
	proto->worker.stats.keys_asked++;
}

/* The sender pins what we ask for, so ask for no more than we can READ. */
static void admit_askers(struct rs_channel *channel)
{
	while (!rs_list_empty(&channel->unasked) &&
	       channel->asking < channel->conn.worker->options->peer_credits) {
		struct rs_rndv_rx *rx = rs_list_pop(&channel->unasked,
						    struct rs_rndv_rx, unasked);

		rx->has_place = true;
		channel->asking++;
		ask(rx);
	}
}

/* All that was on its way has landed. */
static void advance(struct rs_rndv_rx *rx)
{
	struct rs_channel *channel = rx->channel;

	if (missing(rx)) {
		ask(rx);
		return;
	}

	rx->wire.done = (struct rs_wire_id){
		.record = rs_record_make(RS_RECORD_FIN, 0, 0, 0),
		.id = htole64(rx->id),
	};
	rx->response.on_posted = on_done_posted;
	rs_channel_respond(channel, &rx->response, &rx->wire,
			   sizeof(rx->wire.done));
	channel->asking -= rx->has_place;
	admit_askers(channel);
}

static void on_read(struct rs_rw_ctx *rw)
{
	advance(rs_container_of(rw, struct rs_rndv_rx, rw));
}

static void read_range(struct rs_rndv_rx *rx, struct fi_rma_iov range)
{
	rx->range = range;
	rs_rw_start(rx->channel, &rx->rw, &rx->range, 1);
}

/*
 * Our next response says that we are done with the key, and may revoke it. A
 * device without windows may be unable to, and then the sender does.
 */
static void note_key(struct rs_rndv_rx *rx, uint32_t key, unsigned int flags)
{
	bool revokes =
		flags & RS_FLAG_INVALIDATE &&
		rs_proto_pools(rs_channel_proto(rx->channel))->windows.type;

	rx->response.invalidate = revokes ? key : 0;
}

int rs_rndv_rx_start(struct rs_channel *channel, struct rs_op *op,
		     const struct rs_rndv_desc *desc)
{
	struct rs_rndv_rx *rx =
		rs_pool_get(&rs_channel_proto(channel)->rndv_rx_pool);

	if (!rx)
		return -ENOMEM;
	*rx = (struct rs_rndv_rx){ .channel = channel,
				   .op = op,
				   .id = desc->id };
	rs_list_init(&rx->response.link);
	rx->rw.local = &op->iov;
	rx->rw.on_done = on_read;
	note_key(rx, desc->key, desc->flags);
	rs_list_append(&channel->rndv_rxs, &rx->link);

	if (!missing(rx)) {
		advance(rx);
	} else if (desc->flags & RS_FLAG_RKEY) {
		read_range(rx, (struct fi_rma_iov){ desc->addr, missing(rx),
						    desc->key });
	} else {
		rs_list_append(&channel->unasked, &rx->unasked);
		admit_askers(channel);
	}
	return 0;
}

/* The fetch that may take @len bytes in answer to an ASK that has left. */
static struct rs_rndv_rx *find_asker(struct rs_channel *channel,
				     uint64_t wire_id, uint64_t len)
{
	struct rs_table *asks = &rs_channel_proto(channel)->asks;
	uint64_t id = le64toh(wire_id);
	struct rs_node *node = NULL;

	while ((node = rs_table_find(asks, ask_key(channel, id), node))) {
		struct rs_rndv_rx *rx = rs_container_of(node, struct rs_rndv_rx,
							ask);

		if (rx->channel == channel && rx->id == id && len &&
		    len <= missing(rx) && !rs_list_linked(&rx->response.link))
			return rx;
	}
	return NULL;
}

int rs_rndv_rx_on_rkey(struct rs_channel *channel,
		       const struct rs_wire_range *wire)
{
	uint32_t key = le32toh(wire->record.arg);
	uint64_t len = le64toh(wire->len);
	struct rs_rndv_rx *rx = find_asker(channel, wire->id, len);

	if (!rx)
		return -EPROTO;
	stop_waiting(rx);
	note_key(rx, key, wire->record.flags);
	read_range(rx, (struct fi_rma_iov){ le64toh(wire->start), len, key });
	return 0;
}

int rs_rndv_rx_on_data(struct rs_channel *channel,
		       const struct rs_wire_id *wire, size_t size)
{
	struct rs_rndv_rx *rx = find_asker(channel, wire->id, size);

	if (!rx)
		return -EPROTO;
	rs_iov_scatter(&rx->op->iov, rx->rw.offset, wire + 1, size);
	rx->rw.offset += size;
	note_key(rx, 0, 0);
	if (wire->record.flags & RS_FLAG_LAST) {
		stop_waiting(rx);
		advance(rx);
	}
	return 0;
}

void rs_rndv_rx_channel_closed(struct rs_channel *channel, int err)
{
	struct rs_rndv_rx *rx;

	rs_list_for_each_safe(rx, &channel->rndv_rxs, struct rs_rndv_rx, link)
		finish(rx, err);
}
