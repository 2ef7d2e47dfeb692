/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/rndv_rx.h"

#include "proto/complete.h"

static size_t missing(const struct rs_rndv_rx *rx)
{
	return rs_min(rx->op->entry.len, rx->op->iov.len) - rx->rw.offset;
}

static uint64_t cts_key(const struct rs_proto_peer *peer, uint64_t id)
{
	return rs_hash_pair(id, (uintptr_t)peer);
}

static void close_cts(struct rs_rndv_rx *rx)
{
	if (rx->awaits_answer)
		rs_table_remove(&rs_peer_proto(rx->peer)->open_cts, &rx->node);
	rx->awaits_answer = false;
}

static void finish(struct rs_rndv_rx *rx, int err)
{
	close_cts(rx);
	rs_list_unlink(&rx->link);
	if (err)
		rx->op->err_addr = rx->peer->base.name;
	rs_rx_complete(rx->op, err);
	rs_pool_put(&rs_peer_proto(rx->peer)->rndv_rx_pool, rx);
}

/* Not sooner: the application may exit, and the sender would never hear. */
static void on_fin_posted(struct rs_response *response)
{
	finish(rs_container_of(response, struct rs_rndv_rx, response), 0);
}

static void send_cts(struct rs_rndv_rx *rx)
{
	struct rs_proto *proto = rs_peer_proto(rx->peer);

	rx->wire.cts = (struct rs_wire_range){
		.record = rs_record_make(RS_RECORD_CTS, 0, 0, 0),
		.id = htole64(rx->id),
		.start = htole64(rx->rw.offset),
		.len = htole64(missing(rx)),
	};
	rx->response.solicits = true;
	rs_peer_queue_response(rx->peer, &rx->response, &rx->wire,
			       sizeof(rx->wire.cts));
	rs_table_insert(&proto->open_cts, &rx->node, cts_key(rx->peer, rx->id));
	rx->awaits_answer = true;
	proto->worker.stats.keys_asked++;
}

/* The sender registers what we ask for, so ask for no more than we can READ. */
static void admit_cts_waiters(struct rs_proto_peer *peer)
{
	while (!rs_list_empty(&peer->rx.cts_waiters) &&
	       peer->rx.cts_senders <
		       peer->base.worker->options->peer_credits) {
		struct rs_rndv_rx *rx = rs_list_pop(&peer->rx.cts_waiters,
						    struct rs_rndv_rx, waiting);

		rx->sends_cts = true;
		peer->rx.cts_senders++;
		send_cts(rx);
	}
}

/* All that was on its way has landed. */
static void advance(struct rs_rndv_rx *rx)
{
	if (missing(rx)) {
		send_cts(rx);
		return;
	}

	rx->wire.fin = (struct rs_wire_id){
		.record = rs_record_make(RS_RECORD_FIN, 0, 0, 0),
		.id = htole64(rx->id),
	};
	rx->response.on_posted = on_fin_posted;
	rx->response.solicits = false;
	rs_peer_queue_response(rx->peer, &rx->response, &rx->wire,
			       sizeof(rx->wire.fin));
	rx->peer->rx.cts_senders -= rx->sends_cts;
	admit_cts_waiters(rx->peer);
}

static void on_read(struct rs_rw_ctx *rw)
{
	advance(rs_container_of(rw, struct rs_rndv_rx, rw));
}

static void read_range(struct rs_rndv_rx *rx, uint64_t addr, size_t len,
		       uint32_t rkey)
{
	rx->range = (struct fi_rma_iov){ addr, len,
					 rs_peer_has_rail(rx->peer) ? rkey :
								      rx->id };
	rs_rw_start(rx->peer, &rx->rw, &rx->range, 1);
}

/*
 * Our next CTS or FIN says that we are done with @rkey, and may invalidate it.
 * A device without MWs may be unable to, and then the sender revokes it.
 */
static void set_invalidate(struct rs_rndv_rx *rx, uint32_t rkey,
			   unsigned int flags)
{
	bool invalidates =
		flags & RS_FLAG_INVALIDATE &&
		rs_proto_pools(rs_peer_proto(rx->peer))->windows.type;

	rx->response.invalidate = invalidates ? rkey : 0;
}

int rs_rndv_rx_start(struct rs_proto_peer *peer, struct rs_op *op,
		     const struct rs_rndv_desc *desc)
{
	struct rs_rndv_rx *rx = rs_pool_get(&rs_peer_proto(peer)->rndv_rx_pool);

	if (!rx)
		return -ENOMEM;
	*rx = (struct rs_rndv_rx){
		.peer = peer,
		.op = op,
		.id = desc->id,
		.rw = { .local = &op->iov, .is_rndv = true, .on_done = on_read }
	};
	rs_list_init(&rx->response.link);
	set_invalidate(rx, desc->rkey, desc->flags);
	rs_list_append(&peer->rx.rndv_rxs, &rx->link);

	if (!missing(rx)) {
		advance(rx);
	} else if (desc->flags & RS_FLAG_RKEY) {
		read_range(rx, desc->addr, missing(rx), desc->rkey);
	} else {
		rs_list_append(&peer->rx.cts_waiters, &rx->waiting);
		admit_cts_waiters(peer);
	}
	return 0;
}

/* The receive that may take @len bytes in answer to a CTS that has left. */
static struct rs_rndv_rx *find(struct rs_proto_peer *peer, uint64_t wire_id,
			       uint64_t len)
{
	struct rs_table *table = &rs_peer_proto(peer)->open_cts;
	uint64_t id = le64toh(wire_id);
	struct rs_node *node = NULL;

	while ((node = rs_table_find(table, cts_key(peer, id), node))) {
		struct rs_rndv_rx *rx = rs_container_of(node, struct rs_rndv_rx,
							node);

		if (rx->peer == peer && rx->id == id && len &&
		    len <= missing(rx) && !rs_list_linked(&rx->response.link))
			return rx;
	}
	return NULL;
}

int rs_rndv_rx_on_rkey(struct rs_proto_peer *peer,
		       const struct rs_record *record, const void *payload)
{
	const struct rs_wire_range *wire = (const void *)record;
	uint32_t rkey = le32toh(record->arg);
	uint64_t len = le64toh(wire->len);
	struct rs_rndv_rx *rx = find(peer, wire->id, len);

	if (!rx)
		return -EPROTO;
	close_cts(rx);
	set_invalidate(rx, rkey, record->flags);
	read_range(rx, le64toh(wire->start), len, rkey);
	return 0;
}

int rs_rndv_rx_on_data(struct rs_proto_peer *peer,
		       const struct rs_record *record, const void *payload)
{
	const struct rs_wire_id *wire = (const void *)record;
	size_t size = rs_record_size(record);
	struct rs_rndv_rx *rx = find(peer, wire->id, size);

	if (!rx)
		return -EPROTO;
	rs_iov_scatter(&rx->op->iov, rx->rw.offset, payload, size);
	rx->rw.offset += size;
	rx->response.invalidate = 0;
	if (record->flags & RS_FLAG_LAST) {
		close_cts(rx);
		advance(rx);
	}
	return 0;
}

void rs_rndv_rx_flush(struct rs_proto_peer *peer, int err)
{
	struct rs_rndv_rx *rx;

	rs_list_for_each_safe(rx, &peer->rx.rndv_rxs, struct rs_rndv_rx, link)
		finish(rx, err);
}
