/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A connection's resources, and the one path by which it ends.
 *
 * Ending does not wait for flush completions, on which devices differ. It
 * halts the queue pair, polls what had completed by then, destroys it and
 * polls again. Frames that the device acknowledged are thus delivered, and
 * after that no completion can name the connection. What is left in the ring
 * then fails.
 */
#include <string.h>

#include "base/log.h"
#include "base/os.h"
#include "base/probe.h"
#include "conn/internal.h"
#include "conn/socket.h"

#define BRIEF_PARTING (500 * RS_MSEC)
#define LONGEST_PARTING (10000 * RS_MSEC)
#define PARTING_RESENDS 4

/* A peer that we know to have been there needs no time to start. */
void rs_conn_allow_time(struct rs_conn *conn)
{
	const struct rs_options *options = conn->worker->options;
	uint64_t msec = options->connect_timeout;

	if (conn->peer->in_doubt)
		msec = rs_min(msec, options->peer_timeout / 2);
	conn->give_up_at = rs_now() + msec * RS_MSEC;
}

struct rs_conn *rs_conn_create(struct rs_worker *worker, struct rs_peer *peer)
{
	uint8_t depth = worker->domain->device.limits.read_depth;
	size_t size = worker->ops->conn_size;
	struct rs_conn *conn =
		calloc(1, size + worker->send_depth * sizeof(struct rs_wqe));

	if (!conn)
		return NULL;
	conn->worker = worker;
	conn->peer = rs_peer_hold(peer);
	conn->number = ++worker->conns_made;
	conn->fewest_credits = RS_MIN_RX_CREDITS;
	conn->stalled_on = RS_FOR_POLL;
	conn->rdma_lacks = RS_FOR_POLL;
	conn->depths = (struct rs_read_depths){ depth, depth };
	conn->ring = (struct rs_wqe *)((char *)conn + size);
	for (unsigned int i = 0; i < worker->send_depth; i++)
		conn->ring[i].conn = conn;
	rs_conn_allow_time(conn);
	rs_tx_credits_init(&conn->tx_credits);
	rs_list_init(&conn->ready);
	rs_list_init(&conn->starved);
	rs_list_init(&conn->timed);
	rs_list_init(&conn->failed);
	rs_list_append(&worker->conns, &conn->conns);
	worker->ops->init(conn);
	return conn;
}

static void explain_shortage(const struct rs_conn *conn, int err)
{
	const struct rs_worker *worker = conn->worker;
	const struct rs_domain *domain = worker->domain;
	size_t count = worker->by_qp.count + 1;

	if (count > worker->options->max_peers)
		rs_alert(
			"no room for %s, connection %zu: raise FI_RDMASTOR_MAX_PEERS\n",
			rs_conn_name(conn), count);
	else if (domain->pools.limit != SIZE_MAX &&
		 (err == -ENOMEM || err == -ENOSPC))
		rs_alert(
			"no room for %s, connection %zu: each pins 52 KiB and a send queue, and RLIMIT_MEMLOCK is %zu KiB; raise it with \"ulimit -l\"\n",
			rs_conn_name(conn), count,
			domain->pools.limit / RS_KIB);
	else if (err == -ENOSPC)
		rs_alert(
			"no room for %s, connection %zu, in the queues of %s: lower FI_RDMASTOR_PEER_CREDITS, FI_RDMASTOR_CONN_SENDS or FI_RDMASTOR_RX_RESERVE\n",
			rs_conn_name(conn), count,
			rs_device_name(&domain->device));
	else
		rs_alert(
			"cannot create connection %zu, to %s, on %s (%s): free some memory, or see the kernel's log\n",
			count, rs_conn_name(conn),
			rs_device_name(&domain->device), strerror(-err));
}

static void release_queues(struct rs_conn *conn)
{
	struct rs_worker *worker = conn->worker;

	if (!rs_conn_is_raw(conn))
		rs_srq_leave(&worker->srq, &conn->window, conn->live);
	rs_queues_release(&worker->queues, worker->send_depth);
}

static int acquire_queues(struct rs_conn *conn)
{
	struct rs_worker *worker = conn->worker;
	unsigned int recv_depth = worker->options->rx_window;
	int err;

	if (worker->by_qp.count >= worker->options->max_peers)
		return -ENOSPC;
	err = rs_queues_reserve(&worker->queues, worker->send_depth);
	if (err)
		return err;
	if (rs_conn_is_raw(conn))
		recv_depth = conn->peer->socket->recv_depth;
	else
		err = rs_srq_join(&worker->srq, &conn->window, &conn->qp);
	if (err) {
		rs_queues_release(&worker->queues, worker->send_depth);
		return err;
	}

	err = rs_qp_create(&conn->qp, &worker->queues, worker->send_depth,
			   recv_depth, conn);
	if (err)
		release_queues(conn);
	else
		rs_table_insert(&worker->by_qp, &conn->by_qp,
				rs_qp_number(&conn->qp));
	return err;
}

static bool relieve(struct rs_mr_pools *pools)
{
	bool helped;

	rs_lock_inner(&pools->lock);
	helped = rs_pools_reclaim(pools);
	rs_unlock_inner(&pools->lock);
	return helped;
}

int rs_conn_create_qp(struct rs_conn *conn)
{
	struct rs_worker *worker = conn->worker;
	int err;

	/* On hardware, queues count against the lock limit too. */
	do {
		err = acquire_queues(conn);
	} while (err == -ENOMEM && relieve(&worker->domain->pools));

	/* Once for a shortage, however many attempts run into it. */
	if (err && err != worker->shortage)
		explain_shortage(conn, err);
	worker->shortage = err;
	return err;
}

struct rs_cm_params rs_conn_params(const struct rs_conn *conn, const void *data,
				   size_t len)
{
	const struct rs_worker *worker = conn->worker;

	return (struct rs_cm_params){
		.data = len ? data : NULL,
		.data_len = (uint8_t)len,
		.depths = conn->depths,
		/* A raw peer need not have credits. */
		.rnr_retry = rs_conn_is_raw(conn) ?
				     RS_RNR_INFINITE :
				     (uint8_t)worker->options->rnr_retry,
		.ack_timeout = worker->options->ack_timeout * RS_MSEC,
		.longest_ack_timeout =
			rs_liveness_longest_ack_timeout(worker->options),
		.is_soft_roce = worker->domain->device.limits.is_soft_roce,
	};
}

int rs_conn_meet(struct rs_conn *conn, const struct rs_cm_data *cm_data,
		 struct rs_read_depths depths)
{
	struct rs_worker *worker = conn->worker;
	uint8_t most = worker->domain->device.limits.read_depth;
	struct rs_cm_params params;
	int err;

	conn->depths.ours = (uint8_t)rs_min(depths.ours, most);
	conn->depths.theirs = (uint8_t)rs_min(depths.theirs, most);
	/* A raw peer may allow no READ at all, and still takes the rest. */
	conn->rdma_limit = rs_conn_is_raw(conn) ? worker->send_depth :
						  conn->depths.ours;
	conn->flush_key = cm_data->flush_key;
	conn->peer_features = cm_data->features;
	conn->live = true;

	params = rs_conn_params(conn, NULL, 0);
	err = rs_cm_start_qp(conn->id, &conn->qp, &params);
	if (err)
		return err;
	return rs_conn_is_raw(conn) ? worker->ops->started(conn) :
				      rs_srq_fill(&worker->srq, &conn->window);
}

void rs_conn_set_deadline(struct rs_conn *conn, uint64_t deadline)
{
	conn->deadline = deadline;
	rs_list_append_once(&conn->worker->timed, &conn->timed);
}

void rs_conn_await(struct rs_conn *conn, enum rs_conn_state state)
{
	conn->state = state;
	rs_conn_set_deadline(conn, rs_route_deadline(conn));
}

void rs_conn_set_backlogged(struct rs_conn *conn, bool backlogged)
{
	struct rs_worker *worker = conn->worker;

	if (conn->backlogged == backlogged)
		return;
	conn->backlogged = backlogged;
	if (backlogged) {
		worker->backlogged++;
		rs_service_hurry(worker);
	} else {
		worker->backlogged--;
	}
}

void rs_conn_open(struct rs_conn *conn)
{
	conn->state = RS_CONN_OPEN;
	conn->opened = true;
	conn->peer->in_doubt = false;
	conn->peer->lost = 0;
	conn->worker->stats.connections++;
	conn->worker->domain->has_news = true;
	RS_PROBE(connect_done, conn, &conn->peer->name);
	rs_list_remove(&conn->timed);
	rs_info("connected to %s\n", rs_conn_name(conn));
	if (conn->worker->ops->opened)
		conn->worker->ops->opened(conn);
	if (conn->peer->socket)
		rs_socket_opened(conn);
}

/* The peer's next message will make a new connection. */
static void detach(struct rs_conn *conn)
{
	if (conn->peer->conn == conn)
		conn->peer->conn = NULL;
}

void rs_conn_fail(struct rs_conn *conn, int err)
{
	if (rs_list_linked(&conn->failed))
		return;
	conn->state = RS_CONN_AWAITS_REAPING;
	conn->err = err;
	detach(conn);
	if (conn->qp.verbs)
		rs_qp_halt(&conn->qp);
	rs_list_remove(&conn->timed);
	rs_list_append(&conn->worker->failed, &conn->failed);
	rs_service_hurry(conn->worker);
}

/*
 * With CLOSING, it is worth outlasting a few lost packets. Without, the other
 * end has probably been killed, and that should be known soon. A raw connection
 * has no way to tell.
 */
static void allow_time_to_part(struct rs_conn *conn, unsigned int notices)
{
	uint64_t span = BRIEF_PARTING;

	if (notices & RS_NOTICE_CLOSING || rs_conn_is_raw(conn))
		span = rs_min(rs_max(PARTING_RESENDS * conn->qp.resend_time,
				     2 * BRIEF_PARTING),
			      LONGEST_PARTING);
	rs_conn_set_deadline(conn, rs_now() + span);
}

/*
 * The goodbye can overtake the acknowledgement of a frame that the peer has
 * long consumed. Halting at once would report that frame as lost.
 */
void rs_conn_hear_goodbye(struct rs_conn *conn)
{
	/* The peer's CLOSING has come before it, but may not be polled. */
	rs_worker_drain(conn->worker);
	if (conn->state != RS_CONN_OPEN || !rs_conn_has_work(conn)) {
		rs_conn_fail(conn, -ECONNRESET);
		return;
	}
	conn->state = RS_CONN_AWAITS_COMPLETIONS;
	detach(conn);
	allow_time_to_part(conn, conn->peer_notices);
	rs_conn_set_backlogged(conn, true);
}

static void say_goodbye(struct rs_conn *conn)
{
	if (rs_cm_disconnect(conn->id)) {
		rs_conn_fail(conn, -ECONNRESET);
		return;
	}
	conn->state = RS_CONN_AWAITS_GOODBYE;
	detach(conn);
	allow_time_to_part(conn, conn->notices_told);
	rs_service_call(conn->worker);
}

/*
 * CLOSING tells the peer that we have not died. It is worth waiting for a
 * busy peer's service thread to return a credit, or for the device to send it
 * again, and no longer.
 */
void rs_conn_take_leave(struct rs_conn *conn)
{
	if (conn->worker->ops->awaits_table(conn))
		return;
	if (conn->notices_told & RS_NOTICE_CLOSING || rs_conn_is_raw(conn)) {
		say_goodbye(conn);
	} else if (!(conn->notices & RS_NOTICE_CLOSING)) {
		conn->notices |= RS_NOTICE_CLOSING;
		allow_time_to_part(conn, conn->notices);
		rs_service_call(conn->worker);
		rs_conn_tx_progress(conn);
	}
}

void rs_conn_cut_short(struct rs_conn *conn)
{
	bool has_delivered = conn->notices & RS_NOTICE_CLOSING ||
			     conn->state > RS_CONN_OPEN;

	rs_conn_fail(conn, has_delivered ? -ECONNRESET : -ETIMEDOUT);
}

bool rs_conn_peer_has_left(const struct rs_conn *conn)
{
	if (!conn->opened)
		return conn->nobody_listens;
	return conn->peer_notices & RS_NOTICE_CLOSING ||
	       (rs_conn_is_raw(conn) && conn->err == -ECONNRESET);
}

void rs_conn_drop_link(struct rs_conn *conn)
{
	struct rs_worker *worker = conn->worker;

	conn->state = RS_CONN_AWAITS_REAPING;
	if (conn->qp.verbs) {
		if (!rs_list_linked(&conn->failed))
			rs_qp_halt(&conn->qp);
		rs_worker_drain(worker);
		if (rs_list_linked(&conn->failed))
			worker->ops->halted(conn);
		rs_qp_destroy(&conn->qp);
		rs_worker_drain(worker);
		rs_table_remove(&worker->by_qp, &conn->by_qp);
		release_queues(conn);
	}
	rs_route_end(conn);
	if (conn->id)
		rs_cm_destroy(conn->id);
	conn->id = NULL;
	conn->live = false;
}

/* Our own port, or a path that has changed, looks like a silent peer. */
static void explain_silence(struct rs_conn *conn)
{
	if (!conn->opened ||
	    !rs_device_port_is_down(&conn->worker->domain->device,
				    rs_cm_port(conn->id))) {
		rs_route_blame(conn);
		return;
	}
	conn->err = -ENETDOWN;
	/* The device has blamed the oldest request for the time-out. */
	conn->ring[conn->oldest].err = 0;
}

void rs_conn_destroy(struct rs_conn *conn)
{
	struct rs_worker *worker = conn->worker;

	if (conn->err == -ETIMEDOUT)
		explain_silence(conn);
	rs_conn_drop_link(conn);
	while (rs_conn_has_work(conn))
		rs_conn_retire_oldest(conn, conn->err);
	worker->ops->closed(conn, conn->err);
	if (conn->peer->socket)
		rs_socket_ended(conn);
	else
		rs_liveness_judge(conn);

	RS_PROBE(connection_end, conn, &conn->peer->name, -conn->err);
	/* A reset is how a peer that closes takes its leave. */
	if (conn->err != -ECONNRESET)
		worker->stats.connections_failed++;
	rs_info("connection to %s ended: %s\n", rs_conn_name(conn),
		strerror(-conn->err));

	rs_conn_set_backlogged(conn, false);
	rs_list_remove(&conn->tx_credits.waiting);
	rs_list_remove(&conn->ready);
	rs_list_remove(&conn->starved);
	rs_list_remove(&conn->failed);
	rs_list_remove(&conn->conns);
	rs_peer_put(worker, conn->peer);
	free(conn);
}
