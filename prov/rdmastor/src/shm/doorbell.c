/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * How a writer gets its reader's attention, in up to three steps.
 *
 * A reader polls only a few busy rings itself, and marks those as POLLED. For
 * any other, the writer sets a bit in the reader's doorbell, so that a poll
 * costs the same however many peers are idle. If the reader has armed that to
 * go to sleep, the writer also sends a byte through the socket.
 *
 * At each step one end stores, fences and then loads what the other stores, so
 * at least one of them sees the other. A writer never clears anything in the
 * doorbell, and each wakes the reader for itself, so one that is stopped half
 * way delays no other.
 *
 * A reader whose application computes has armed nothing. A writer that has
 * waited for it too long sends a nudge, and its progress thread takes over.
 */
#include "shm/shm.h"

#define MAX_POLLED 16
/* A peer that reads nothing between two reviews is nudged. */
#define REVIEW_NSEC 50000
#define WAKEUPS_PER_RUN 8

static bool send_wakeup(struct rs_shm_conn *conn, enum rs_shm_wakeup wakeup)
{
	const char byte = (char)wakeup;
	int err = rs_shm_socket_send(conn->socket.fd, &byte, 1, NULL, 0);

	conn->base.worker->stats.shm_wakeups++;
	/* A full socket wakes the peer as well. */
	return !err || err == -EAGAIN;
}

void rs_shm_ring_doorbell(struct rs_shm_conn *conn)
{
	struct rs_shm_doorbell *doorbell = conn->remote_doorbell;
	uint64_t bit = UINT64_C(1) << conn->remote_bit, armed;

	if (!(atomic_load(&doorbell->bits) & bit))
		atomic_fetch_or(&doorbell->bits, bit);
	armed = atomic_load(&doorbell->armed);
	if (armed && armed != conn->woken_from &&
	    send_wakeup(conn, RS_SHM_WAKE))
		conn->woken_from = armed;
}

unsigned int rs_shm_signal(struct rs_shm_conn *conn)
{
	unsigned int state;

	__sync_synchronize();
	state = atomic_load_explicit(&conn->tx.ring->state,
				     memory_order_acquire);
	if (!(state & (RS_RING_POLLED | RS_RING_CLOSED)))
		rs_shm_ring_doorbell(conn);
	return state;
}

void rs_shm_store_state(struct rs_shm_conn *conn)
{
	unsigned int state = conn->base.notices_sent | conn->size_state;

	if (rs_list_linked(&conn->polled))
		state |= RS_RING_POLLED;
	if (!conn->cookie)
		state |= RS_RING_CLOSED;
	atomic_store_explicit(&conn->rx.ring->state, state,
			      memory_order_release);
}

bool rs_shm_start_polling(struct rs_shm_conn *conn)
{
	struct rs_shm_iface *iface = conn->iface;

	conn->idle_polls = 0;
	if (rs_list_linked(&conn->polled))
		return true;
	if (iface->armed || iface->polled_count == MAX_POLLED)
		return false;
	iface->polled_count++;
	rs_list_append(&iface->polled, &conn->polled);
	rs_shm_store_state(conn);
	return true;
}

void rs_shm_ask_for_room(struct rs_shm_conn *conn)
{
	_Atomic uint64_t *awaited = &conn->rx.ring->awaited;

	if (atomic_load_explicit(awaited, memory_order_relaxed) ==
	    conn->tx.head)
		return;
	atomic_store_explicit(awaited, conn->tx.head, memory_order_release);
	rs_shm_signal(conn);
}

void rs_shm_stop_polling(struct rs_shm_conn *conn)
{
	if (!rs_list_linked(&conn->polled))
		return;
	conn->iface->polled_count--;
	rs_list_remove(&conn->polled);
	rs_shm_store_state(conn);
	__sync_synchronize();
	rs_shm_revisit(conn);
	if (conn->is_blocked && conn->base.state == RS_CONN_OPEN)
		rs_shm_ask_for_room(conn);
}

int rs_shm_arm(struct rs_iface *base)
{
	struct rs_shm_iface *iface = rs_shm_iface_of(base);

	while (!rs_list_empty(&iface->polled))
		rs_shm_stop_polling(rs_list_first(&iface->polled,
						  struct rs_shm_conn, polled));
	iface->armed = ++iface->sleeps;
	atomic_store(&iface->doorbell->armed, iface->armed);
	__sync_synchronize();
	return 0;
}

void rs_shm_solicit(struct rs_shm_conn *conn)
{
	conn->solicited = conn->tx.head;
	if (!rs_list_linked(&conn->awaiting)) {
		conn->review_at = 0;
		rs_list_append(&conn->iface->awaiting, &conn->awaiting);
	}
	rs_async_hurry(&conn->base.worker->async);
}

/* Loading the tail takes its line from the peer, so that waits for the time. */
bool rs_shm_review_peer(struct rs_shm_conn *conn, uint64_t now)
{
	bool can_wait = !rs_worker_is_unattended(conn->base.worker);
	uint64_t tail;

	if (!conn->review_at)
		conn->review_at = now + REVIEW_NSEC;
	if (can_wait && now < conn->review_at)
		return true;
	tail = rs_ring_load_tail(&conn->tx);
	if (tail >= conn->solicited || tail + 1 == conn->nudged_at)
		return false;
	if (can_wait && tail != conn->tail_at_review) {
		conn->tail_at_review = tail;
		conn->review_at = now + REVIEW_NSEC;
		return true;
	}
	/* Even if it was woken: its thread stands down if it sees a poll. */
	if (send_wakeup(conn, RS_SHM_NUDGE))
		conn->nudged_at = tail + 1;
	return false;
}

/* After a hang-up nothing more can come, and destroying takes what has. */
void rs_shm_take_wakeups(struct rs_shm_conn *conn)
{
	struct rs_shm_iface *iface = conn->iface;

	for (int i = 0; i < WAKEUPS_PER_RUN; i++) {
		char byte;
		ssize_t len = recv(conn->socket.fd, &byte, 1, 0);

		if (len < 0 && errno == EAGAIN)
			return;
		if (len <= 0) {
			rs_conn_fail(&conn->base, -ECONNRESET);
			return;
		}
		if (byte == RS_SHM_NUDGE)
			rs_worker_set_unattended(conn->base.worker);
		iface->was_woken = true;
	}
}
