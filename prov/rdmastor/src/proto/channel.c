/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the engine calls: unpacking frames, and a connection's start and end. */
#include "proto/atomic.h"
#include "proto/budget.h"
#include "proto/order.h"
#include "proto/rndv_rx.h"
#include "proto/rndv_tx.h"
#include "proto/target.h"

static const struct record_rule {
	uint8_t fixed;
	uint8_t flags;
	bool has_payload;
} rules[RS_RECORD_TYPES] = {
	[RS_RECORD_EAGER] = { sizeof(struct rs_wire_eager),
			      RS_ENVELOPE_FLAGS | RS_FLAG_ACK, true },
	[RS_RECORD_MORE] = { sizeof(struct rs_record), 0, true },
	[RS_RECORD_RTS] = { sizeof(struct rs_wire_rts),
			    RS_ENVELOPE_FLAGS | RS_FLAG_RKEY |
				    RS_FLAG_INVALIDATE,
			    false },
	[RS_RECORD_DATA] = { sizeof(struct rs_wire_id), RS_FLAG_LAST, true },
	[RS_RECORD_NOTIFY] = { sizeof(struct rs_wire_notify),
			       RS_FLAG_CQ_DATA | RS_FLAG_FETCH, true },
	[RS_RECORD_ATOMIC] = { sizeof(struct rs_wire_atomic),
			       RS_FLAG_CQ_DATA | RS_FLAG_FETCH, true },
	[RS_RECORD_CTS] = { sizeof(struct rs_wire_range), 0, false },
	[RS_RECORD_RKEY] = { sizeof(struct rs_wire_range), RS_FLAG_INVALIDATE,
			     false },
	[RS_RECORD_FIN] = { sizeof(struct rs_wire_id), 0, false },
	[RS_RECORD_ACK] = { sizeof(struct rs_record), 0, false },
	[RS_RECORD_RESULT] = { sizeof(struct rs_record), 0, true },
	[RS_RECORD_QUERY] = { sizeof(struct rs_wire_id), 0, false },
	[RS_RECORD_TABLE] = { sizeof(struct rs_wire_id), 0, true },
};

/* The bytes that a well-formed record takes up in its frame; otherwise zero. */
static size_t record_span(const struct rs_record *record)
{
	const struct record_rule *rule;

	if (!record->type || record->type >= RS_RECORD_TYPES)
		return 0;
	rule = &rules[record->type];
	if (record->flags & ~rule->flags ||
	    (record->size && !rule->has_payload))
		return 0;
	return rule->fixed +
	       rs_round_up(le16toh(record->size), RS_RECORD_ALIGN);
}

static int dispatch(struct rs_channel *channel, const struct rs_record *record)
{
	size_t size = le16toh(record->size);
	const void *wire = record;

	switch (record->type) {
	case RS_RECORD_EAGER:
		return rs_recv_on_eager(channel, wire, size);
	case RS_RECORD_MORE:
		return rs_recv_on_more(channel, (const char *)(record + 1),
				       size);
	case RS_RECORD_RTS:
		return rs_recv_on_rts(channel, wire);
	case RS_RECORD_DATA:
		return rs_rndv_rx_on_data(channel, wire, size);
	case RS_RECORD_NOTIFY:
		return rs_target_on_notify(channel, wire, size);
	case RS_RECORD_ATOMIC:
		return rs_target_on_atomic(channel, wire, size);
	case RS_RECORD_RESULT:
		return rs_atomic_on_result(channel, record, size);
	case RS_RECORD_QUERY:
		return rs_target_on_query(channel, wire);
	case RS_RECORD_TABLE:
		return rs_rma_on_table(channel, wire, size);
	case RS_RECORD_CTS:
		return rs_rndv_tx_on_cts(channel, wire);
	case RS_RECORD_RKEY:
		return rs_rndv_rx_on_rkey(channel, wire);
	case RS_RECORD_FIN:
		return rs_rndv_tx_on_fin(channel, wire);
	default:
		return rs_send_on_ack(channel, record);
	}
}

static int channel_receive(struct rs_conn *conn, const char *bytes, size_t len)
{
	struct rs_channel *channel = rs_channel_of(conn);
	const char *end = bytes + len;

	if (len % RS_RECORD_ALIGN)
		return -EPROTO;
	if (rs_unlikely(channel->stopped !=
			(conn->peer_notices & RS_NOTICES_HOLDING))) {
		channel->stopped = conn->peer_notices & RS_NOTICES_HOLDING;
		conn->notices &= ~RS_NOTICE_BLOCKED;
		rs_channel_note_requests(channel);
	}

	while (bytes != end) {
		const struct rs_record *record = (const void *)bytes;
		size_t span;
		int err;

		if (record->type == RS_RECORD_EAGER) {
			bytes = rs_recv_plain_run(channel, bytes, end);
			if (bytes == end)
				break;
			record = (const void *)bytes;
		}
		span = record_span(record);
		if (rs_unlikely(!span || span > (size_t)(end - bytes)))
			return -EPROTO;
		err = dispatch(channel, record);
		if (rs_unlikely(err))
			return err;
		bytes += span;
	}
	return 0;
}

void rs_channel_init(struct rs_conn *conn)
{
	struct rs_channel *channel = rs_channel_of(conn);

	channel->ep = rs_peer_ep(rs_channel_proto(channel), conn->peer);
	rs_list_init(&channel->requests);
	rs_list_init(&channel->pushes);
	rs_list_init(&channel->responses);
	rs_list_init(&channel->packed);
	rs_list_init(&channel->rw_ctxs);
	rs_list_init(&channel->binds);
	rs_list_init(&channel->parked);
	rs_list_init(&channel->atomics);
	rs_list_init(&channel->queries);
	rs_list_init(&channel->rmas);
	rs_list_init(&channel->unacked);
	rs_list_init(&channel->incomplete);
	rs_list_init(&channel->rndv_txs);
	rs_list_init(&channel->rndv_rxs);
	rs_list_init(&channel->unasked);
}

static void channel_opened(struct rs_conn *conn)
{
	rs_order_moved(rs_channel_of(conn));
}

static void channel_responded(struct rs_conn *conn)
{
	struct rs_list *packed = &rs_channel_of(conn)->packed;

	while (!rs_list_empty(packed)) {
		struct rs_response *response =
			rs_list_pop(packed, struct rs_response, link);

		if (response->on_posted)
			response->on_posted(response);
	}
}

bool rs_channel_next_rdma(struct rs_conn *conn, struct rs_wqe *wqe,
			  struct rs_send_wr *wr)
{
	struct rs_channel *channel = rs_channel_of(conn);

	if (rs_list_empty(&channel->binds))
		return rs_rw_next(channel, wqe, wr);
	wqe->rdma.rw = NULL;
	wqe->rdma.bind = rs_list_pop(&channel->binds, struct rs_bind, link);
	rs_rkey_build_bind(wqe->rdma.bind->rkey, wr);
	rs_channel_note_rdma(channel);
	return true;
}

static void channel_retire(struct rs_conn *conn, struct rs_wqe *wqe, int err)
{
	struct rs_channel *channel = rs_channel_of(conn);

	if (wqe->kind == RS_WQE_REQUEST)
		rs_send_end_frame(channel, &wqe->messages, err);
	else if (wqe->rdma.rw)
		rs_rw_retire(channel, wqe, err);
	else if (!err)
		rs_rndv_tx_bound(wqe->rdma.bind);
}

size_t rs_channel_unfinished(struct rs_conn *conn)
{
	const struct rs_channel *channel = rs_channel_of(conn);

	return channel->begun + rs_list_length(&channel->parked);
}

bool rs_channel_awaits_table(struct rs_conn *conn)
{
	return !rs_list_empty(&rs_channel_of(conn)->queries);
}

static void channel_halted(struct rs_conn *conn)
{
	rs_rndv_tx_channel_halted(rs_channel_of(conn));
}

static void channel_closed(struct rs_conn *conn, int err)
{
	struct rs_channel *channel = rs_channel_of(conn);

	rs_reply_channel_closed(channel);
	rs_send_channel_closed(channel, err);
	rs_rndv_rx_channel_closed(channel, err);
	rs_recv_channel_closed(channel, err);
}

void rs_channel_peer_lost(struct rs_worker *worker, struct rs_peer *peer,
			  int err)
{
	rs_recv_fail_posted(rs_container_of(worker, struct rs_proto, worker),
			    peer, err);
}

void rs_channel_engine_broken(struct rs_worker *worker)
{
	rs_channel_peer_lost(worker, NULL, worker->fault);
}

const struct rs_upcalls rs_channel_ops = {
	.conn_size = sizeof(struct rs_channel),
	.init = rs_channel_init,
	.opened = channel_opened,
	.fill = rs_pack_frame,
	.responded = channel_responded,
	.next_rdma = rs_channel_next_rdma,
	.retire = channel_retire,
	.receive = channel_receive,
	.unfinished = rs_channel_unfinished,
	.awaits_table = rs_channel_awaits_table,
	.halted = channel_halted,
	.closed = channel_closed,
	.broken = rs_channel_engine_broken,
	.peer_lost = rs_channel_peer_lost,
	.rkey_changed = rs_rndv_tx_rkey_changed,
	.run_timers = rs_budget_review,
	.is_awaited = rs_worker_is_awaited,
	.describe = rs_proto_dump,
	.add_waits = rs_channel_add_waits,
};
