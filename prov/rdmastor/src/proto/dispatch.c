/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The table of upcalls, by which all that comes up from a transport or from
 * core/ enters proto/. Whatever ends an operation may unblock one that is
 * parked, so each such upcall ends by starting those.
 */
#include "proto/atomic.h"
#include "proto/checked.h"
#include "proto/offer.h"
#include "proto/raw.h"
#include "proto/rma.h"
#include "proto/rndv_rx.h"
#include "proto/rndv_tx.h"
#include "proto/rx.h"
#include "proto/send.h"
#include "proto/unexpected.h"

static const struct record_rule {
	uint8_t fixed;
	uint8_t flags;
	bool has_payload;
	rs_record_fn *handle;
} rules[RS_RECORD_TYPES] = {
	[RS_RECORD_EAGER] = { sizeof(struct rs_wire_eager),
			      RS_ENVELOPE_FLAGS | RS_FLAG_ACK, true,
			      rs_rx_on_eager },
	[RS_RECORD_MORE] = { sizeof(struct rs_record), 0, true, rs_rx_on_more },
	[RS_RECORD_ACK] = { sizeof(struct rs_record), 0, false,
			    rs_eager_on_ack },
	[RS_RECORD_RTS] = { sizeof(struct rs_wire_rts),
			    RS_ENVELOPE_FLAGS | RS_RKEY_FLAGS, false,
			    rs_rx_on_rts },
	[RS_RECORD_CTS] = { sizeof(struct rs_wire_range), 0, false,
			    rs_rndv_tx_on_cts },
	[RS_RECORD_RKEY] = { sizeof(struct rs_wire_range), RS_FLAG_INVALIDATE,
			     false, rs_rndv_rx_on_rkey },
	[RS_RECORD_DATA] = { sizeof(struct rs_wire_id), RS_FLAG_LAST, true,
			     rs_rndv_rx_on_data },
	[RS_RECORD_FIN] = { sizeof(struct rs_wire_id), 0, false,
			    rs_rndv_tx_on_fin },
	[RS_RECORD_NOTIFY] = { sizeof(struct rs_wire_notify),
			       RS_FLAG_CQ_DATA | RS_FLAG_FETCH, true,
			       rs_target_on_notify },
	[RS_RECORD_QUERY] = { sizeof(struct rs_wire_id), 0, false,
			      rs_target_on_query },
	[RS_RECORD_TABLE] = { sizeof(struct rs_wire_id), 0, true,
			      rs_rma_on_table },
	[RS_RECORD_ATOMIC] = { sizeof(struct rs_wire_atomic),
			       RS_FLAG_CQ_DATA | RS_FLAG_FETCH, true,
			       rs_target_on_atomic },
	[RS_RECORD_RESULT] = { sizeof(struct rs_record), 0, true,
			       rs_atomic_on_result },
	[RS_RECORD_OFFER] = { sizeof(struct rs_wire_offer), RS_FLAG_TAGGED,
			      false, rs_offer_on_offer },
	[RS_RECORD_REVOKE] = { sizeof(struct rs_record), 0, false,
			       rs_offer_on_revoke },
	[RS_RECORD_DECLINE] = { sizeof(struct rs_record), 0, false,
				rs_offer_on_decline },
	[RS_RECORD_ACCESS] = { sizeof(struct rs_wire_access),
			       RS_FLAG_CQ_DATA | RS_FLAG_FETCH, true,
			       rs_checked_on_access },
	[RS_RECORD_PART] = { sizeof(struct rs_wire_access),
			     RS_FLAG_CQ_DATA | RS_FLAG_FETCH | RS_FLAG_LAST,
			     true, rs_checked_on_part },
	[RS_RECORD_PART_RESULT] = { sizeof(struct rs_record), 0, true,
				    rs_checked_on_part_result },
};

/* The bytes that a well-formed record takes up in its frame; otherwise zero. */
static inline size_t record_span(const struct rs_record *record)
{
	const struct record_rule *rule;

	if (!record->type || record->type >= RS_RECORD_TYPES)
		return 0;
	rule = &rules[record->type];
	if (record->flags & ~rule->flags ||
	    (record->size && !rule->has_payload))
		return 0;
	return rule->fixed +
	       rs_round_up(rs_record_size(record), RS_RECORD_ALIGN);
}

/* Hands the record at *@at to its handler, and moves past it. */
static RS_NEVER_INLINE int dispatch(struct rs_proto_peer *peer, const char **at,
				    const char *end)
{
	struct rs_record record = rs_record_load(*at);
	size_t span = record_span(&record);
	const char *bytes = *at;
	/* The longest fixed part. */
	struct rs_wire_rts copy;

	if (rs_unlikely(!span || span > (size_t)(end - bytes)))
		return -EPROTO;
	if (peer->base.main && record.type != RS_RECORD_CTS &&
	    record.type != RS_RECORD_RKEY)
		return -EPROTO;
	*at += span;
	rs_copy_short(&copy, bytes, rules[record.type].fixed);
	copy.envelope.record = record;
	return rules[record.type].handle(peer, &copy.envelope.record,
					 bytes + rules[record.type].fixed);
}

static int receive(struct rs_peer *base, const char *bytes, size_t len)
{
	unsigned int stopped = base->remote_notices & RS_NOTICES_HOLDING;
	struct rs_proto_peer *peer = rs_proto_peer(base);
	const char *end = bytes + len;

	if (len % RS_RECORD_ALIGN)
		return -EPROTO;
	if (rs_unlikely(peer->tx.stopped != stopped)) {
		peer->tx.stopped = stopped;
		base->notices &= ~RS_NOTICE_BLOCKED;
		rs_peer_update_requests(peer);
	}

	while (bytes != end) {
		const char *next;
		int err;

		if (*bytes == RS_RECORD_EAGER) {
			bytes = rs_rx_plain_batch(peer, bytes, end);
			if (bytes == end)
				break;
		}
		next = bytes;
		err = dispatch(peer, &next, end);
		if (rs_unlikely(err))
			return err;
		bytes = next;
	}
	rs_send_resume(peer);
	return 0;
}

/* Both ends start each rendezvous anew, so its old steps are left out. */
static bool is_void(const struct rs_wqe *wqe, const struct rs_record *record)
{
	const struct rs_wire_notify *notify = (const void *)record;

	if (record->type == RS_RECORD_NOTIFY)
		return wqe->kind == RS_WQE_REQUEST &&
		       rs_rma_was_refused(wqe, le64toh(notify->id));
	return record->type == RS_RECORD_CTS ||
	       record->type == RS_RECORD_RKEY ||
	       record->type == RS_RECORD_DATA ||
	       record->type == RS_RECORD_OFFER ||
	       record->type == RS_RECORD_REVOKE ||
	       record->type == RS_RECORD_DECLINE;
}

static size_t refill_frame(struct rs_wqe *wqe, char *to, const char *from,
			   size_t len)
{
	size_t filled = 0;

	for (size_t at = 0, span; at < len; at += span) {
		const struct rs_record *record = (const void *)(from + at);
		struct rs_record *copy = (void *)(to + filled);

		span = record_span(record);
		if (is_void(wqe, record))
			continue;
		memcpy(copy, record, span);
		if (copy->type == RS_RECORD_RTS)
			copy->flags &= (uint8_t)~RS_RKEY_FLAGS;
		filled += span;
	}
	return filled;
}

static void responses_posted(struct rs_peer *base)
{
	struct rs_list *packed = &rs_proto_peer(base)->tx.packed;

	while (!rs_list_empty(packed)) {
		struct rs_response *response =
			rs_list_pop(packed, struct rs_response, link);

		if (response->on_posted)
			response->on_posted(response);
	}
}

/* Raw binds and local invalidations go first, as operations wait for them. */
static bool next_rdma(struct rs_peer *base, struct rs_wqe *wqe,
		      struct rs_rdma *rdma)
{
	struct rs_proto_peer *peer = rs_proto_peer(base);

	if (!rs_list_empty(&peer->tx.binds)) {
		wqe->rdma.rw = NULL;
		wqe->rdma.bind = rs_list_pop(&peer->tx.binds, struct rs_bind,
					     link);
		wqe->rdma.bind->wqe = wqe;
		rdma->opcode = RS_OP_BIND_MW;
	} else if (!rs_rw_next(peer, wqe, rdma)) {
		return false;
	}
	rs_send_resume(peer);
	rs_peer_update_rdma(peer);
	return true;
}

/* What ends on a stripe may leave work to the main connection, or unblock it.
 */
static void wake_main(const struct rs_peer *stripe)
{
	rs_send_resume(rs_proto_peer(stripe->main));
	rs_conn_set_ready(stripe->main->conn);
}

static void bound(struct rs_peer *base, struct rs_wqe *wqe)
{
	if (wqe->conn->state != RS_CONN_OPEN || !wqe->rdma.bind)
		return;
	wqe->rdma.bind->done(wqe->rdma.bind);
	if (base->main)
		wake_main(base);
}

static void complete(struct rs_peer *base, struct rs_wqe *wqe, int err)
{
	struct rs_proto_peer *peer = rs_proto_peer(base);

	if (wqe->kind == RS_WQE_REQUEST)
		rs_tx_complete_all(peer, &wqe->ops, err);
	else if (wqe->rdma.rw)
		rs_rw_complete(peer, wqe, err);
	else
		bound(base, wqe);
	rs_send_resume(peer);
}

static void delivered(struct rs_peer *base, size_t count)
{
	rs_eager_delivered(rs_proto_peer(base), count);
	rs_send_resume(rs_proto_peer(base));
}

static void rkey_changed(struct rs_rkey *rkey)
{
	struct rs_proto_peer *peer = rs_rndv_tx_on_rkey_change(rkey);

	if (!peer)
		return;
	rs_send_resume(peer);
	rs_conn_tx_progress(peer->base.conn);
}

static void opened(struct rs_peer *base)
{
	rs_send_resume(rs_proto_peer(base));
}

static void halted(struct rs_peer *base)
{
	rs_rndv_tx_abandon_mws(rs_proto_peer(base));
	rs_offer_abandon_mw(rs_proto_peer(base));
	rs_mw2_abandon_all(rs_proto_peer(base));
}

static void interrupted(struct rs_peer *base)
{
	struct rs_proto_peer *peer = rs_proto_peer(base);

	rs_offer_drop(peer);
	rs_offer_forget(peer);
	rs_rndv_tx_restart(peer);
	rs_rndv_rx_restart(peer);
	rs_unexpected_forget_rkeys(peer);
	rs_send_resume(peer);
}

/*
 * The lists may still link objects that have been freed, so they are emptied
 * without being walked. Deferred operations become parked ones.
 */
static void reset_peer(struct rs_proto_peer *peer)
{
	struct rs_list *const lists[] = {
		&peer->tx.requests,	   &peer->tx.data,
		&peer->tx.responses,	   &peer->tx.packed,
		&peer->tx.rw_ctxs,	   &peer->tx.binds,
		&peer->in_flight.unacked,  &peer->in_flight.atomics,
		&peer->in_flight.lookups,  &peer->in_flight.rmas,
		&peer->in_flight.rndv_txs, &peer->order.parked,
		&peer->rx.incomplete,	   &peer->rx.rndv_rxs,
		&peer->rx.cts_waiters,
	};
	size_t deferred = rs_list_length(&peer->deferred);

	peer->tx = (struct rs_tx_queues){ 0 };
	peer->rx = (struct rs_rx_state){ 0 };
	peer->order = (struct rs_order_state){ .parked_count = deferred,
					       .held = deferred,
					       .recvs_allowed = UINT64_MAX };
	for (size_t i = 0; i < RS_ARRAY_SIZE(lists); i++)
		rs_list_init(lists[i]);
	rs_list_move_front(&peer->order.parked, &peer->deferred,
			   &peer->deferred);
	peer->base.pending = deferred ? RS_PENDING_LATER : 0;
	peer->base.lookups = 0;
	rs_assert(peer->base.unfinished == deferred);
}

static void init_peer(struct rs_peer *base)
{
	struct rs_proto_peer *peer = rs_proto_peer(base);

	rs_list_init(&peer->deferred);
	rs_list_init(&peer->posted);
	rs_list_init(&peer->mw2s);
	reset_peer(peer);
}

static void fail_requests(struct rs_proto_peer *peer, int err)
{
	while (!rs_list_empty(&peer->tx.requests)) {
		struct rs_op *op = rs_list_first(&peer->tx.requests,
						 struct rs_op, link);

		rs_peer_dequeue_request(peer, op, NULL);
		/* A rendezvous ends with the others, queued or not. */
		if (!op->send.rndv)
			rs_tx_complete(rs_peer_proto(peer), op, err);
	}
}

/* Replies and offers go first, since the rest free objects that share their
 * lists. */
static void closed(struct rs_peer *base, int err)
{
	struct rs_proto_peer *peer = rs_proto_peer(base);

	rs_target_flush(peer);
	rs_checked_flush(peer);
	rs_offer_drop(peer);
	rs_offer_forget(peer);
	rs_tx_complete_all(peer, &peer->in_flight.unacked, err);
	rs_tx_complete_all(peer, &peer->in_flight.atomics, err);
	fail_requests(peer, err);
	rs_rma_flush(peer, err);
	rs_rndv_tx_flush(peer, err);
	rs_tx_cancel_parked(peer, err, NULL);

	rs_rndv_rx_flush(peer, err);
	rs_rx_flush(peer, err);
	rs_unexpected_flush(peer, err);
	rs_raw_flush(peer);
	reset_peer(peer);
	if (base->main) {
		wake_main(base);
		rs_worker_flush_ready(base->worker);
	}
}

static void peer_lost(struct rs_worker *worker, struct rs_peer *peer, int err)
{
	rs_posted_fail(rs_proto_of(worker), peer, err);
}

const struct rs_upcalls rs_proto_upcalls = {
	.fill_frame = rs_pack_frame,
	.responses_posted = responses_posted,
	.next_rdma = next_rdma,
	.complete = complete,
	.delivered = delivered,
	.receive = receive,
	.access = rs_target_access,
	.recv_done = rs_raw_recv_done,
	.halted = halted,
	.interrupted = interrupted,
	.refill_frame = refill_frame,
	.recall_rdma = rs_rw_recall,
	.repeat_rdma = rs_rw_repeat,
	.peer_size = sizeof(struct rs_proto_peer),
	.init_peer = init_peer,
	.opened = opened,
	.closed = closed,
	.peer_lost = peer_lost,
	.rkey_changed = rkey_changed,
};
