/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Putting one frame in the ring. It is delivered from then on, since the peer
 * can read it even after our death. A peer that halts marks the ring CLOSED and
 * then reads what is there, so only a frame that meets that mark is in doubt.
 */
#include "base/iov.h"
#include "shm/shm.h"

void rs_shm_take_state(struct rs_shm_conn *conn, unsigned int state)
{
	struct rs_peer *peer = conn->base.peer;
	static const char no_records[1];

	conn->remote_state = state & RS_SHM_TOLD;
	rs_shm_resize(conn);
	if (peer->remote_notices == (state & RS_NOTICES))
		return;
	peer->remote_notices = state & RS_NOTICES;
	conn->base.worker->upcalls->receive(peer, no_records, 0);
}

static RS_NEVER_INLINE bool follow_state(struct rs_shm_conn *conn,
					 unsigned int state)
{
	if (!(state & RS_RING_CLOSED)) {
		if (!(state & RS_RING_POLLED))
			rs_shm_ring_doorbell(conn);
		/* So even a sender that never polls hears STOP. */
		if ((state & RS_SHM_TOLD) != conn->remote_state)
			rs_shm_take_state(conn, state);
		return true;
	}
	rs_conn_fail(&conn->base, -ECONNRESET);
	return rs_ring_load_tail(&conn->tx) == conn->tx.head;
}

RS_ALWAYS_INLINE bool post(struct rs_shm_conn *conn,
			   enum rs_shm_frame_type type, size_t len,
			   bool is_in_burst)
{
	struct rs_stats *stats = &conn->base.worker->stats;
	unsigned int state;

	rs_ring_publish(&conn->tx, type, len, is_in_burst);
	if (is_in_burst)
		rs_ring_prefetch(&conn->tx);
	stats->frames_sent++;
	stats->shm_frames_sent++;
	__sync_synchronize();
	state = atomic_load_explicit(&conn->tx.ring->state,
				     memory_order_acquire);
	return rs_likely(state == (conn->remote_state | RS_RING_POLLED)) ||
	       follow_state(conn, state);
}

bool rs_shm_post(struct rs_shm_conn *conn, enum rs_shm_frame_type type,
		 size_t len)
{
	return post(conn, type, len, false);
}

bool rs_shm_send_short(struct rs_conn *base, uint64_t first, uint64_t second,
		       uint64_t third, const void *payload, size_t len)
{
	struct rs_shm_conn *conn = rs_shm_conn_of(base);
	uint64_t *words = (void *)rs_ring_payload(&conn->tx);
	size_t frame_len = 3 * sizeof(*words) +
			   rs_round_up(len, sizeof(*words));
	size_t span = rs_ring_span(frame_len);
	bool is_in_burst = conn->polls_at_send == base->worker->polls;

	if (rs_unlikely(rs_ring_free(&conn->tx, span) < span))
		return false;
	words[0] = first;
	words[1] = second;
	words[2] = third;
	/* Padding shows the peer only what it has been sent before. */
	rs_copy_short(words + 3, payload, len);
	conn->polls_at_send = base->worker->polls;
	return post(conn, RS_SHM_RECORDS, frame_len, is_in_burst);
}
