/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Which rings are large. An iface has a few shares of memory, each enough for
 * both rings of one connection. An end that finds its ring cramped says so, and
 * both ends then take a share if they have one. Only with both may a ring grow,
 * so no process maps more than its shares, however many peers write to it. The
 * shares return after a few seconds in which neither end was cramped.
 */
#include "shm/shm.h"

#define SHARES 12

/* Sets our RS_RING_CRAMPED to @cramped, and takes or returns our share. */
static void update(struct rs_shm_conn *conn, unsigned int cramped)
{
	struct rs_shm_iface *iface = conn->iface;
	unsigned int state = cramped;

	iface->shares_used -= !!(conn->size_state & RS_RING_SHARE);
	if ((cramped || conn->remote_state & RS_RING_CRAMPED) &&
	    iface->shares_used < SHARES) {
		iface->shares_used++;
		state |= RS_RING_SHARE;
	}
	if (cramped && conn->was_cramped &&
	    state & conn->remote_state & RS_RING_SHARE) {
		conn->tx.end = RS_RING_LARGE - RS_RING_CONTROL;
		conn->has_grown = true;
	}
	if (state != conn->size_state) {
		conn->size_state = state;
		rs_shm_store_state(conn);
	}
}

void rs_shm_resize(struct rs_shm_conn *conn)
{
	update(conn, conn->size_state & RS_RING_CRAMPED);
}

void rs_shm_note_cramped(struct rs_shm_conn *conn)
{
	if (conn->was_cramped)
		return;
	conn->was_cramped = true;
	update(conn, RS_RING_CRAMPED);
}

/* We stay cramped, and both ends keep their share, until the pages are free. */
bool rs_shm_review_size(struct rs_shm_conn *conn)
{
	struct rs_ring_writer *tx = &conn->tx;
	char *start = (char *)tx->ring;

	if (conn->was_cramped) {
		rs_shm_resize(conn);
		conn->was_cramped = false;
		return false;
	}
	if (conn->has_grown) {
		tx->end = RS_RING_SMALL - RS_RING_CONTROL;
		if (rs_ring_load_tail(tx) != tx->head)
			return false;
		if (tx->head % RS_RING_SPAN >= tx->end)
			return true;
		rs_shm_segment_punch(start + RS_RING_SMALL,
				     start + RS_RING_SPAN);
		conn->has_grown = false;
	}
	update(conn, 0);
	return false;
}
