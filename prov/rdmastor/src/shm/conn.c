/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A connection's rings and socket, from its creation to its destruction. */
#include "shm/shm.h"

/* A READ keeps the answers behind it waiting, so it is no longer than this. */
#define LARGEST_READ RS_MIB

void rs_shm_conn_open(struct rs_shm_conn *conn)
{
	struct rs_shm_iface *iface = conn->iface;

	rs_list_append(&iface->by_bit[conn->bit], &conn->on_bit);
	/* Its doorbell may have rung already, with no ring to look at. */
	rs_shm_revisit(conn);
	rs_timer_repeat(&iface->sweep, 0);
	conn->base.worker->stats.shm_connections++;
	rs_conn_open(&conn->base);
}

void rs_shm_conn_halt(struct rs_conn *base)
{
	struct rs_shm_conn *conn = rs_shm_conn_of(base);

	conn->cookie = 0;
	if (conn->rings)
		rs_shm_store_state(conn);
	__sync_synchronize();
	if (conn->socket.fd >= 0)
		shutdown(conn->socket.fd, SHUT_RDWR);
}

void rs_shm_conn_release(struct rs_shm_conn *conn)
{
	rs_shm_cm_drop(&conn->iface->cm, &conn->socket);
	rs_shm_segment_unmap(conn->rings, sizeof(*conn->rings));
	rs_shm_segment_unmap(conn->remote_doorbell,
			     sizeof(*conn->remote_doorbell));
	conn->rings = NULL;
	conn->remote_doorbell = NULL;
}

static void destroy(struct rs_conn *base)
{
	struct rs_shm_conn *conn = rs_shm_conn_of(base);

	/* A peer that has had our REP may have sent, though we never opened. */
	if (conn->rings) {
		rs_shm_drain_conn(conn);
		rs_shm_stop_polling(conn);
	}
	while (base->rdmas)
		rs_shm_complete_oldest(conn, base->err);
	rs_shm_complete_frame(conn, &conn->in_doubt, base->err);
	rs_list_remove(&conn->on_bit);
	rs_list_remove(&conn->awaiting);
	conn->iface->shares_used -= !!(conn->size_state & RS_RING_SHARE);
	rs_shm_conn_release(conn);
	rs_iface_serve_waiters(base->iface);
}

/* A hang-up tells of a peer's death, so one that is silent is alive. */
static void keepalive(struct rs_conn *base)
{
	base->had_traffic = true;
}

/* What we have sent stays in the ring, so there is nothing to wait for. */
static int disconnect(struct rs_conn *base)
{
	return -ECONNRESET;
}

static void dump(const struct rs_conn *base, struct rs_snap_peer *record)
{
	const struct rs_shm_conn *conn = rs_shm_conn_of(base);
	const struct rs_ring_writer *tx = &conn->tx;
	uint64_t tail, used;

	record->transport = RS_SNAP_SHM;
	if (!conn->rings)
		return;
	tail = rs_ring_load_tail(tx);
	used = tx->head - tail;
	if (tx->head / RS_RING_SPAN != tail / RS_RING_SPAN)
		used = rs_sub_sat(used, RS_RING_SPAN - tx->end);
	record->ring_size = tx->end + (uint32_t)RS_RING_CONTROL;
	record->ring_used = (uint32_t)rs_min(used, tx->end);
	record->lacks_cma = !conn->pid;
}

static const struct rs_conn_ops conn_ops = {
	.transmit = rs_shm_transmit,
	.send_short = rs_shm_send_short,
	.keepalive = keepalive,
	.disconnect = disconnect,
	.halt = rs_shm_conn_halt,
	.destroy = destroy,
	.waits_for = rs_shm_waits_for,
	.dump = dump,
};

struct rs_shm_conn *rs_shm_conn_get(struct rs_shm_iface *iface,
				    struct rs_peer *peer)
{
	struct rs_conn *base = peer->conn;
	struct rs_shm_conn *conn;

	if (base && base->iface == &iface->base)
		return rs_shm_conn_of(base);
	base = rs_conn_create(&iface->base, peer, &conn_ops, sizeof(*conn));
	if (!base)
		return NULL;
	base->limits = (struct rs_conn_limits){ .read_size = LARGEST_READ,
						.reads = RS_SHM_DEPTH };
	conn = rs_shm_conn_of(base);
	conn->iface = iface;
	conn->socket.fd = -1;
	conn->bit = (uint8_t)(iface->next_bit++ % RS_SHM_BITS);
	rs_list_init(&conn->on_bit);
	rs_list_init(&conn->polled);
	rs_list_init(&conn->awaiting);
	rs_list_init(&conn->in_doubt);
	return conn;
}
