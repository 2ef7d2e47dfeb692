/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Finding peers that have died.
 *
 * A connection that has been quiet gets a zero-length WRITE. That needs no
 * credit, and the peer's device answers it, so a peer that computes or is
 * stopped still counts as alive. Silence is counted in looks, not by the clock,
 * or a process that was itself stopped would wake to find all peers dead.
 *
 * A READ or WRITE may take any time, and only the device sees that its packets
 * are being acknowledged. So while one is in flight the device decides, and the
 * QP's ACK time-out is cut so that its retries end within the peer time-out.
 *
 * A connection that ends without the peer's CLOSING proves nothing: a killed
 * process looks the same as a refused access. The peer is then in doubt, and
 * the next attempt to connect decides. A receive that waits for that very peer
 * is reason enough to make one.
 */
#include "base/log.h"
#include "base/os.h"
#include "conn/internal.h"

#define LOOKS_PER_TIMEOUT 10
#define PROBE_AFTER 3
/* It may have died a look before the first quiet one, and looks may be late. */
#define DEAD_AFTER (LOOKS_PER_TIMEOUT - 2)

/* The retries may start as late as the keepalive does. */
uint64_t rs_liveness_longest_ack_timeout(const struct rs_options *options)
{
	uint64_t look = options->peer_timeout * RS_MSEC / LOOKS_PER_TIMEOUT;

	return (LOOKS_PER_TIMEOUT - PROBE_AFTER - 1) * look /
	       (RS_RETRY_COUNT + 1);
}

static void look_at(struct rs_conn *conn)
{
	conn->quiet_looks = conn->lively ? 0 : conn->quiet_looks + 1;
	conn->lively = false;
	/* A raw peer may keep a send waiting, so there too the device decides.
	 */
	if (conn->quiet_looks >= DEAD_AFTER && !conn->rdmas &&
	    !rs_conn_is_raw(conn)) {
		rs_warn("%s has not answered within FI_RDMASTOR_PEER_TIMEOUT\n",
			rs_conn_name(conn));
		rs_conn_fail(conn, -ETIMEDOUT);
	} else if (conn->quiet_looks >= PROBE_AFTER && !conn->sends) {
		rs_conn_probe(conn);
	}
}

void rs_liveness_check(struct rs_worker *worker, uint64_t now)
{
	struct rs_conn *conn;

	if (now < worker->watch.next_check)
		return;
	worker->watch.next_check =
		rs_next_tick(now, worker->options->peer_timeout * RS_MSEC /
					  LOOKS_PER_TIMEOUT);

	/* An answer that nobody has polled is an answer all the same. */
	rs_worker_drain(worker);
	rs_list_for_each(conn, &worker->conns, struct rs_conn, conns)
		if (conn->state == RS_CONN_OPEN)
			look_at(conn);
}

bool rs_liveness_is_silent(const struct rs_conn *conn)
{
	return conn->quiet_looks > PROBE_AFTER;
}

void rs_peer_inquire(struct rs_worker *worker, struct rs_peer *peer)
{
	int err = -ECANCELED;

	if (!peer->socket)
		err = peer->conn ? 0 : rs_peer_connect(worker, peer);
	if (err)
		worker->ops->peer_lost(worker, peer, err);
}

void rs_liveness_judge(struct rs_conn *conn)
{
	struct rs_worker *worker = conn->worker;
	struct rs_peer *peer = conn->peer;

	if (worker->closing || worker->fault ||
	    (peer->conn && peer->conn->state == RS_CONN_OPEN))
		return;
	if (conn->opened)
		peer->in_doubt = !(conn->peer_notices & RS_NOTICE_CLOSING);

	if (conn->unreachable ||
	    (conn->opened && peer->in_doubt && conn->err == -ETIMEDOUT)) {
		peer->in_doubt = true;
		peer->lost = conn->err;
	}
	if (!peer->in_doubt)
		return;
	if (worker->remember)
		worker->remember(worker, peer);
	if (!peer->awaited)
		return;
	/* An inquiry that failed for a reason of our own has shown nothing. */
	if (peer->lost)
		worker->ops->peer_lost(worker, peer, conn->err);
	else if (conn->opened)
		rs_peer_inquire(worker, peer);
}
