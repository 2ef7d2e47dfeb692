/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A connection's QP, from its creation to its destruction.
 *
 * Destroying it does not wait for flush completions, on which devices differ.
 * It halts the QP, polls what had completed by then, destroys the QP and polls
 * again. Frames that the device acknowledged are thus delivered, and after that
 * no completion can name the connection. The WQEs that are left are then
 * replayed, or fail.
 */
#include <string.h>

#include "base/log.h"
#include "core/progress.h"
#include "rc/rails.h"
#include "rc/replay.h"

static void explain_no_qp(const struct rs_rc_conn *conn, int err)
{
	const struct rs_rail *rail = conn->base.iface->rail;
	const struct rs_peer *peer = conn->base.peer;
	size_t count = conn->iface->by_qp.count + 1;

	if (count > conn->base.worker->options->max_peers)
		rs_alert(
			"no room for %s, connection %zu: raise FI_RDMASTOR_MAX_PEERS\n",
			rs_peer_name(peer), count);
	else if (rail->pools.limit != SIZE_MAX &&
		 (err == -ENOMEM || err == -ENOSPC))
		rs_alert(
			"no room for %s, connection %zu: each pins 52 KiB and a send queue, and RLIMIT_MEMLOCK is %zu KiB; raise it with \"ulimit -l\"\n",
			rs_peer_name(peer), count, rail->pools.limit / RS_KIB);
	else if (err == -ENOSPC)
		rs_alert(
			"no room for %s, connection %zu, in the queues of %s: lower FI_RDMASTOR_PEER_CREDITS, FI_RDMASTOR_CONN_SENDS or FI_RDMASTOR_RX_RESERVE\n",
			rs_peer_name(peer), count,
			rs_device_name(&rail->device));
	else
		rs_alert(
			"cannot create connection %zu, to %s, on %s (%s): free some memory, or see the kernel's log\n",
			count, rs_peer_name(peer),
			rs_device_name(&rail->device), strerror(-err));
}

static void release_queues(struct rs_rc_conn *conn)
{
	struct rs_rc_iface *iface = conn->iface;

	if (!rs_conn_is_raw(&conn->base))
		rs_srq_leave(&iface->srq, &conn->rx_credits, conn->can_receive);
	rs_queues_release(&iface->queues, iface->qp_depth);
}

static int try_create_qp(struct rs_rc_conn *conn)
{
	const struct rs_options *options = conn->base.worker->options;
	unsigned int recv_depth = options->rx_window;
	struct rs_rc_iface *iface = conn->iface;
	int err;

	if (iface->by_qp.count >= options->max_peers)
		return -ENOSPC;
	err = rs_queues_reserve(&iface->queues, iface->qp_depth);
	if (err)
		return err;
	if (rs_conn_is_raw(&conn->base))
		recv_depth = conn->base.peer->ep->recv_depth;
	else
		err = rs_srq_join(&iface->srq, &conn->rx_credits, &conn->qp,
				  conn->base.was_open);
	if (err) {
		rs_queues_release(&iface->queues, iface->qp_depth);
		return err;
	}

	err = rs_qp_create(&conn->qp, &iface->queues, iface->qp_depth,
			   recv_depth, conn);
	if (err)
		release_queues(conn);
	else
		rs_table_insert(&iface->by_qp, &conn->by_qp,
				rs_qp_number(&conn->qp));
	return err;
}

static bool reclaim_memory(struct rs_mr_pools *pools)
{
	rs_guard_inner(&pools->lock);
	return rs_pools_reclaim(pools);
}

int rs_rc_create_qp(struct rs_rc_conn *conn)
{
	struct rs_rc_iface *iface = conn->iface;
	int err;

	rs_assert(!conn->qp.verbs);
	/* On hardware, a QP's rings count against RLIMIT_MEMLOCK too. */
	do {
		err = try_create_qp(conn);
	} while (err == -ENOMEM && reclaim_memory(&iface->base.rail->pools));

	/* Once for a shortage, however many attempts run into it. */
	if (err && err != iface->qp_err)
		explain_no_qp(conn, err);
	iface->qp_err = err;
	return err;
}

struct rs_cm_params rs_rc_cm_params(const struct rs_rc_conn *conn)
{
	const struct rs_options *options = conn->base.worker->options;

	return (struct rs_cm_params){
		.depths = conn->depths,
		/* A raw peer need not have credits. */
		.rnr_retry = rs_conn_is_raw(&conn->base) ?
				     RS_RNR_INFINITE :
				     (uint8_t)options->rnr_retry,
		.ack_timeout = options->ack_timeout * RS_MSEC,
		.longest_ack_timeout = rs_keepalive_retry_time(options) /
				       (RS_RETRY_COUNT + 1),
		.is_soft_roce =
			conn->base.iface->rail->device.limits.is_soft_roce,
	};
}

int rs_rc_start_qp(struct rs_rc_conn *conn, const struct rs_cm_data *theirs,
		   struct rs_read_depths depths)
{
	uint8_t most = conn->base.iface->rail->device.limits.read_depth;
	bool is_raw = rs_conn_is_raw(&conn->base);
	struct rs_peer *peer = conn->base.peer;
	struct rs_cm_params params;
	int err;

	if (theirs->purpose == RS_CM_CONNECT) {
		peer->features = theirs->features;
		peer->self->incarnation = theirs->incarnation;
		peer->self->serial = theirs->serial;
		conn->session.serial = theirs->serial;
		conn->remote_port = theirs->port;
	}
	conn->flush_key = theirs->flush_key;
	conn->depths.ours = (uint8_t)rs_min(depths.ours, most);
	conn->depths.theirs = (uint8_t)rs_min(depths.theirs, most);
	/* A raw peer may allow no READ at all, and still takes the rest. */
	conn->rdma_limit = is_raw ? conn->iface->send_depth : conn->depths.ours;
	conn->can_receive = true;
	conn->inline_limit = (unsigned int)rs_min(conn->qp.inline_size,
						  RS_SMALL_FRAME);

	params = rs_rc_cm_params(conn);
	err = rs_cm_start_qp(conn->id, &conn->qp, &params);
	if (err)
		return err;
	conn->base.limits = (struct rs_conn_limits){
		.read_size = conn->qp.largest_read,
		.write_size = conn->qp.largest_write,
		.reads = conn->depths.ours,
		.retransmit_time = conn->qp.resend_time,
		.can_bind = !conn->qp.repeats_binds &&
			    !conn->base.bind_has_failed,
	};
	return is_raw ? rs_rc_post_early_recvs(conn) :
			rs_srq_fill(&conn->iface->srq, &conn->rx_credits);
}

static int disconnect(struct rs_conn *base)
{
	return rs_cm_disconnect(rs_rc_conn_of(base)->id);
}

static void halt(struct rs_conn *base)
{
	struct rs_qp *qp = &rs_rc_conn_of(base)->qp;

	if (qp->verbs)
		rs_qp_halt(qp);
}

void rs_rc_disconnect_qp(struct rs_rc_conn *conn)
{
	struct rs_conn *base = &conn->base;

	conn->cm_state = RS_RC_NO_ATTEMPT;
	if (conn->qp.verbs) {
		if (base->state != RS_CONN_FAILED)
			rs_qp_halt(&conn->qp);
		rs_rc_drain(base->iface);
		if (base->state == RS_CONN_FAILED || conn->session.id)
			base->worker->upcalls->halted(base->peer);
		rs_qp_destroy(&conn->qp);
		rs_rc_drain(base->iface);
		rs_table_remove(&conn->iface->by_qp, &conn->by_qp);
		release_queues(conn);
	}
	rs_route_end(conn);
	if (conn->id)
		rs_cm_destroy(conn->id);
	conn->id = NULL;
	conn->crossed_serial = 0;
	conn->can_receive = false;
	conn->id_holds_port = false;
}

/* Our own port being down, or a changed path, looks like a dead peer. */
static void explain_timeout(struct rs_rc_conn *conn)
{
	/* One that could be resumed has had its explanation; see resume.c. */
	if (conn->base.broken.is_reported)
		return;
	if (!conn->base.was_open ||
	    !rs_device_port(&conn->base.iface->rail->device, conn->resume.port)
		     .is_inactive) {
		rs_route_invalidate(conn);
		return;
	}
	conn->base.err = -ENETDOWN;
	/* The device has blamed the oldest WQE for the time-out. */
	conn->head->base.err = 0;
}

static void destroy(struct rs_conn *base)
{
	struct rs_rc_conn *conn = rs_rc_conn_of(base);

	if (base->err == -ETIMEDOUT)
		explain_timeout(conn);
	rs_rc_disconnect_qp(conn);
	while (rs_conn_has_wqes(base))
		rs_rc_complete_oldest(conn, base->err);
	rs_replay_flush(conn, base->err);
	if (rs_rc_is_stripe(conn))
		rs_rails_note_stripe_end(conn);
	rs_rc_drop_late_attempt(conn);
	rs_rc_set_session(conn, 0);
	rs_rails_close(conn);
	rs_queues_release(&conn->iface->queues, base->recv_count);
	rs_list_remove(&conn->buffer_wait);
	rs_rc_serve_waiters(conn->iface);
}

static void dump(const struct rs_conn *base, struct rs_snap_peer *record)
{
	const struct rs_rc_conn *conn = rs_rc_conn_of(base);
	const struct rs_credits *credits = &conn->rx_credits.credits;
	struct rs_snap_level *levels = record->levels;

	if (base->state == RS_CONN_CONNECTING &&
	    (conn->cm_state == RS_RC_RESOLVING_ADDR ||
	     conn->cm_state == RS_RC_RESOLVING_ROUTE))
		record->state = RS_SNAP_RESOLVING;
	if (rs_conn_is_raw(base)) {
		levels[RS_FOR_READS] = rs_snap_level(
			conn->depths.ours, base->reads, conn->extremes.reads);
		return;
	}
	levels[RS_FOR_READS] = rs_snap_level(conn->rdma_limit, base->rdmas,
					     conn->extremes.rdmas);
	levels[RS_FOR_SENDS] = rs_snap_level(base->worker->options->conn_sends,
					     rs_rc_sends_used(conn),
					     conn->extremes.sends);
	levels[RS_FOR_WIRE].free = credits->held;
	levels[RS_FOR_WIRE].lowest = conn->extremes.wire_credits;
	record->window = credits->window;
	record->granted = credits->granted;
	record->replay_bytes = rs_replay_bytes(conn);
}

static bool has_seen_requests(const struct rs_conn *base, uint32_t *last)
{
	const struct rs_rc_conn *conn = rs_rc_conn_of(base);

	*last = rs_rc_last_request(conn);
	return rs_session_unacked(&conn->session) <= conn->session.sent - *last;
}

static const struct rs_conn_ops conn_ops = {
	.transmit = rs_rc_transmit,
	.post_short = rs_rc_post_short,
	.get_buf = rs_rc_get_buf,
	.post_recv = rs_rc_post_recv,
	.has_seen_requests = has_seen_requests,
	.want_stripes = rs_rails_want_stripes,
	.keepalive = rs_rc_keepalive,
	.disconnect = disconnect,
	.halt = halt,
	.destroy = destroy,
	.waits_for = rs_rc_waits_for,
	.dump = dump,
};

struct rs_rc_conn *rs_rc_conn_create(struct rs_rc_iface *iface,
				     struct rs_peer *peer)
{
	uint8_t depth = iface->base.rail->device.limits.read_depth;
	struct rs_rc_conn *conn;
	struct rs_conn *base = rs_conn_create(
		&iface->base, peer, &conn_ops,
		sizeof(*conn) + iface->send_depth * sizeof(*conn->sq));

	if (!base)
		return NULL;
	conn = rs_rc_conn_of(base);
	conn->iface = iface;
	conn->depths = (struct rs_read_depths){ depth, depth };
	conn->extremes.wire_credits = RS_MIN_RX_CREDITS;
	conn->kept_end = &conn->kept;
	conn->head = conn->tail = conn->sq;
	conn->sq_end = conn->sq + iface->send_depth;
	conn->solicits = peer->ep->may_write;
	rs_list_init(&conn->replay);
	rs_list_init(&conn->buffer_wait);
	for (unsigned int i = 0; i < iface->send_depth; i++)
		conn->sq[i].base.conn = base;
	return conn;
}
