/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The send side of a connection: pulls work until the ring is full. */
#include "shm/shm.h"

#define HAS_RECORDS (RS_PENDING_REQUEST | RS_PENDING_RESPONSE)

static size_t fill(struct rs_shm_conn *conn, struct rs_wqe *wqe, size_t room)
{
	return conn->base.worker->upcalls->fill_frame(
		conn->base.peer, wqe, rs_ring_payload(&conn->tx), room);
}

/* A long atomic cannot be split, and may have to run past the lap's end. */
static size_t fill_long(struct rs_shm_conn *conn, struct rs_wqe *wqe)
{
	size_t span = rs_ring_span(RS_FRAME_ROOM);

	if (rs_ring_free(&conn->tx, span) < span)
		return 0;
	conn->has_grown = true;
	return fill(conn, wqe, RS_FRAME_ROOM);
}

static bool post_records(struct rs_shm_conn *conn)
{
	struct rs_peer *peer = conn->base.peer;
	bool has_responses = peer->pending & RS_PENDING_RESPONSE;
	struct rs_wqe wqe = { .conn = &conn->base, .kind = RS_WQE_REQUEST };
	size_t room = rs_ring_room(&conn->tx, RS_SHM_CHUNK), len;

	if (room == SIZE_MAX)
		return false;
	len = fill(conn, &wqe, room);
	if (peer->pending & HAS_RECORDS) {
		rs_shm_note_cramped(conn);
		if (!len && room >= RS_RING_SPARE - sizeof(union rs_shm_header))
			len = fill_long(conn, &wqe);
	}
	if (!len)
		return false;
	if (!rs_shm_post(conn, RS_SHM_RECORDS, len)) {
		rs_list_move_front(&conn->in_doubt, &wqe.ops, &wqe.ops);
		return false;
	}
	if (wqe.solicits)
		rs_shm_solicit(conn);
	if (has_responses)
		conn->base.worker->upcalls->responses_posted(peer);
	rs_shm_complete_frame(conn, &wqe.ops, 0);
	return true;
}

/* Notices take no room in the ring. CLOSING follows the last answer. */
static void post_notices(struct rs_shm_conn *conn)
{
	struct rs_conn *base = &conn->base;
	unsigned int notices = base->peer->notices;

	if (conn->answer_count)
		notices &= ~RS_NOTICE_CLOSING;
	if (notices == base->notices_sent)
		return;
	base->notices_sent = notices;
	rs_shm_store_state(conn);
	rs_shm_signal(conn);
	/* No completion will bring the next step of closing about. */
	if (notices & RS_NOTICE_CLOSING)
		rs_conn_set_ready(base);
}

static bool is_open(const struct rs_shm_conn *conn)
{
	return conn->base.state == RS_CONN_OPEN;
}

/* Answers, records, and READs and WRITEs take turns. */
void rs_shm_transmit(struct rs_conn *base)
{
	struct rs_shm_conn *conn = rs_shm_conn_of(base);
	const struct rs_peer *peer = base->peer;
	bool moved;

	conn->has_yielded = false;
	do {
		moved = conn->answer_count && rs_shm_post_answer(conn);
		if (peer->pending & HAS_RECORDS && is_open(conn))
			moved |= post_records(conn);
		if (peer->pending & RS_PENDING_RDMA && is_open(conn))
			moved |= rs_shm_post_rdma(conn);
		if (!is_open(conn))
			return;
	} while (moved);

	post_notices(conn);
	conn->is_blocked = conn->answer_count || peer->pending & HAS_RECORDS ||
			   (peer->pending & RS_PENDING_RDMA &&
			    rs_shm_can_post_rdma(conn));
	if (rs_likely(!conn->is_blocked))
		return;
	rs_shm_note_cramped(conn);
	rs_shm_solicit(conn);
	if (!rs_shm_start_polling(conn))
		rs_shm_ask_for_room(conn);
}

enum rs_resource rs_shm_waits_for(const struct rs_conn *base,
				  enum rs_wqe_kind kind)
{
	const struct rs_shm_conn *conn = rs_shm_conn_of(base);

	if (!is_open(conn))
		return RS_FOR_CONNECTION;
	if (conn->is_blocked)
		return RS_FOR_WIRE;
	if (kind != RS_WQE_RDMA || !base->rdmas)
		return RS_FOR_POLL;
	return rs_list_linked(&base->tx_credits.waiting) ? RS_FOR_INTERFACE :
							   RS_FOR_PEER;
}
