/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Putting one frame in the ring. It is delivered from then on, since the peer
 * can read it even after our death. A peer that halts marks the ring CLOSED and
 * then reads what is there, so only a frame that meets that mark is in doubt.
 */
#include "shm/shm.h"

/* These bound a process's memory, however many of its peers are busy. */
#define MAX_LARGE_RINGS 16

void rs_shm_grow_ring(struct rs_shm_conn *conn)
{
	conn->was_busy = true;
	if (conn->is_large || conn->iface->large_rings == MAX_LARGE_RINGS)
		return;
	conn->iface->large_rings++;
	conn->is_large = conn->has_grown = true;
	conn->tx.end = RS_RING_LARGE - RS_RING_CONTROL;
}

void rs_shm_shrink_ring(struct rs_shm_conn *conn)
{
	struct rs_ring_writer *tx = &conn->tx;
	char *start = (char *)tx->ring, *next = rs_ring_payload(tx);
	bool was_busy = conn->was_busy;

	conn->was_busy = false;
	if (was_busy || !conn->has_grown || rs_ring_load_tail(tx) != tx->head)
		return;
	conn->iface->large_rings -= conn->is_large;
	conn->is_large = false;
	tx->end = RS_RING_SMALL - RS_RING_CONTROL;
	/* The page of the next header has to stay until the lap is over. */
	conn->has_grown = next > start + RS_RING_SMALL;
	rs_shm_segment_punch(start + RS_RING_SMALL, next);
	rs_shm_segment_punch(conn->has_grown ? next : start + RS_RING_SMALL,
			     start + RS_RING_SPAN);
}

size_t rs_shm_room(struct rs_shm_conn *conn, size_t len)
{
	size_t room = rs_ring_room(&conn->tx, len);

	if (room != SIZE_MAX && room >= len)
		return room;
	rs_shm_grow_ring(conn);
	return rs_ring_room(&conn->tx, len);
}

void rs_shm_take_notices(struct rs_shm_conn *conn, unsigned int state)
{
	struct rs_conn *base = &conn->base;
	static const char no_records[1];

	if (base->peer->remote_notices == (state & RS_NOTICES))
		return;
	base->peer->remote_notices = state & RS_NOTICES;
	base->worker->upcalls->receive(base->peer, no_records, 0);
}

static RS_NEVER_INLINE bool follow_state(struct rs_shm_conn *conn,
					 unsigned int state)
{
	if (!(state & RS_RING_CLOSED)) {
		if (!(state & RS_RING_POLLED))
			rs_shm_ring_doorbell(conn);
		/* So even a sender that never polls hears STOP. */
		rs_shm_take_notices(conn, state);
		return true;
	}
	rs_conn_fail(&conn->base, -ECONNRESET);
	return rs_ring_load_tail(&conn->tx) == conn->tx.head;
}

RS_ALWAYS_INLINE bool post(struct rs_shm_conn *conn,
			   enum rs_shm_frame_type type, size_t len)
{
	struct rs_stats *stats = &conn->base.worker->stats;
	unsigned int state;

	rs_ring_publish(&conn->tx, type, len);
	stats->frames_sent++;
	stats->shm_frames_sent++;
	__sync_synchronize();
	state = atomic_load_explicit(&conn->tx.ring->state,
				     memory_order_acquire);
	return rs_likely(state == RS_RING_POLLED) || follow_state(conn, state);
}

bool rs_shm_post(struct rs_shm_conn *conn, enum rs_shm_frame_type type,
		 size_t len)
{
	return post(conn, type, len);
}

bool rs_shm_send_short(struct rs_conn *base, const struct rs_short *record)
{
	struct rs_shm_conn *conn = rs_shm_conn_of(base);
	size_t len = sizeof(record->header) + rs_round_up(record->len, 8);
	size_t span = rs_ring_span(len);
	char *to = rs_ring_payload(&conn->tx);

	if (rs_unlikely(rs_ring_free(&conn->tx, span) < span))
		return false;
	/* Padding shows the peer only what it has been sent before. */
	memcpy(to, record->header, sizeof(record->header));
	memcpy(to + sizeof(record->header), record->payload, record->len);
	return post(conn, RS_SHM_RECORDS, len);
}
