/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Which rings are large. An iface has a few shares of memory, each enough for
 * both rings of one connection. An end that finds its ring cramped says so, and
 * both ends then take a share if they have one. Only with both may a ring grow,
 * so no process maps more than its shares, however many peers write to it. The
 * shares return after a second or two in which neither end was cramped.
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
	conn->tx.end = RS_RING_SMALL - RS_RING_CONTROL;
	if (cramped && state & conn->remote_state & RS_RING_SHARE) {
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
	conn->was_cramped = true;
	if (!(conn->size_state & RS_RING_CRAMPED))
		update(conn, RS_RING_CRAMPED);
}

/* The page of the next header has to stay until the lap is over. */
static void free_pages(struct rs_shm_conn *conn)
{
	char *start = (char *)conn->tx.ring, *next = rs_ring_payload(&conn->tx);

	conn->has_grown = next > start + RS_RING_SMALL;
	rs_shm_segment_punch(start + RS_RING_SMALL, next);
	rs_shm_segment_punch(conn->has_grown ? next : start + RS_RING_SMALL,
			     start + RS_RING_SPAN);
}

void rs_shm_review_size(struct rs_shm_conn *conn)
{
	struct rs_ring_writer *tx = &conn->tx;

	update(conn, conn->was_cramped ? RS_RING_CRAMPED : 0);
	conn->was_cramped = false;
	if (conn->has_grown && tx->end < RS_RING_SMALL &&
	    rs_ring_load_tail(tx) == tx->head)
		free_pages(conn);
}
