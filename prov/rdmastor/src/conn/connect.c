/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A connectionless endpoint's connections. They are made on the service thread,
 * so a process that makes no calls still connects and accepts.
 *
 * Neither end sends before it knows that the other has taken up the link. So
 * an attempt can be dropped at any point and nothing is lost. When two requests
 * cross, the one from the higher name wins, and the other end moves its queue
 * to the link that it accepts.
 *
 * A request from a peer to which we look connected means that the peer has
 * lost its end, or is a new process; unless it is an old request that was
 * overtaken, which its serial number shows.
 */
#include <string.h>

#include "base/log.h"
#include "base/os.h"
#include "base/probe.h"
#include "conn/internal.h"

#define FIRST_BACKOFF_MSEC UINT64_C(10)
#define BACKOFF_DOUBLINGS 7

_Static_assert(sizeof(struct rs_rdm_cm_wire) <= RS_CM_DATA_SIZE,
	       "the hello must fit a request's private data");

static struct rs_rdm_cm_wire make_hello(struct rs_worker *worker,
					enum rs_reject_reason reason)
{
	const struct rs_cm_data cm_data = {
		.reason = (uint8_t)reason,
		.port = rs_addr_port(&worker->name),
		.incarnation = worker->incarnation,
		.serial = ++worker->serial,
		.flush_key = worker->domain->pools.flush_page->rkey,
		.features = worker->features,
	};

	return rs_rdm_cm_encode(&cm_data);
}

static bool allows_reads(const struct rs_cm_event *event)
{
	return event->depths.ours && event->depths.theirs;
}

static int meet(struct rs_conn *conn, const struct rs_cm_data *cm_data,
		const struct rs_cm_event *event)
{
	conn->peer->incarnation = cm_data->incarnation;
	conn->peer->serial = cm_data->serial;
	return rs_conn_meet(conn, cm_data, event->depths);
}

int rs_peer_connect(struct rs_worker *worker, struct rs_peer *peer)
{
	if (worker->fault)
		return worker->fault;
	if (peer->socket)
		return -ENOTCONN;
	peer->conn = rs_conn_create(worker, peer);
	if (!peer->conn)
		return -ENOMEM;
	peer->conn->state = RS_CONN_AWAITS_ATTEMPT;
	rs_route_expect(peer->conn);
	rs_conn_set_deadline(peer->conn, 0);
	rs_service_call(worker);
	return 0;
}

static bool is_needed(const struct rs_conn *conn)
{
	return conn->pending || (conn->peer->in_doubt && conn->peer->awaited);
}

static void give_up(struct rs_conn *conn, int err)
{
	conn->unreachable = is_needed(conn);
	if (conn->unreachable && !conn->peer->lost)
		rs_alert(
			"cannot connect to %s (%s): check that it is running, that its address is on an RDMA port, and FI_RDMASTOR_CONNECT_TIMEOUT\n",
			rs_conn_name(conn), strerror(-err));
	rs_conn_fail(conn, err);
}

/*
 * Drops an attempt's link. Returns whether the connection can take another:
 * not if the peer's frames turn out to have come through on this one.
 */
static bool drop_attempt(struct rs_conn *conn)
{
	rs_conn_drop_link(conn);
	if (conn->heard)
		rs_conn_fail(conn, -ECONNRESET);
	return !rs_list_linked(&conn->failed);
}

static void retry(struct rs_conn *conn, int err)
{
	uint64_t pause = FIRST_BACKOFF_MSEC * RS_MSEC
			 << rs_min(conn->attempts++, BACKOFF_DOUBLINGS);
	uint64_t when = rs_now() + pause / 2 + rs_random() % (pause / 2);

	if (!drop_attempt(conn))
		return;
	if (!is_needed(conn) || when >= conn->give_up_at ||
	    (conn->peer->lost &&
	     (err == -EHOSTUNREACH || err == -ENETUNREACH))) {
		give_up(conn, err);
		return;
	}
	conn->state = RS_CONN_AWAITS_ATTEMPT;
	rs_conn_set_deadline(conn, when);
}

/* Moves on to wait in @state, if the step that leads there went well. */
static void step(struct rs_conn *conn, int err, enum rs_conn_state state)
{
	if (err)
		retry(conn, err);
	else
		rs_conn_await(conn, state);
}

/* Returns zero, or what ended the attempt or the connection. */
static int create_qp(struct rs_conn *conn)
{
	int err = rs_conn_create_qp(conn);

	/* Transfers that hold the lock limit will let go. */
	if (err == -ENOMEM && rs_pools_any_pinned()) {
		retry(conn, err);
		return -EAGAIN;
	}
	if (err)
		rs_conn_fail(conn, err);
	return err;
}

static void send_request(struct rs_conn *conn)
{
	struct rs_rdm_cm_wire cm_data = make_hello(conn->worker,
						   RS_REJECT_NONE);
	struct rs_cm_params params;

	if (create_qp(conn))
		return;
	params = rs_conn_params(conn, &cm_data, sizeof(cm_data));
	step(conn, rs_cm_connect(conn->id, &conn->qp, &params),
	     RS_CONN_AWAITS_REPLY);
}

void rs_explain_foreign(const struct rs_conn *conn,
			const struct rs_cm_data *cm_data, int err)
{
	if (err == -EPROTONOSUPPORT)
		rs_alert(
			"%s speaks wire version %u and we speak %u: run the same rdmastor release on both\n",
			rs_conn_name(conn), cm_data->version, RS_WIRE_VERSION);
	else
		rs_alert(
			"%s is not an rdmastor endpoint of this type: check the address, and FI_PROVIDER there\n",
			rs_conn_name(conn));
}

void rs_explain_no_room(const struct rs_conn *conn)
{
	rs_alert(
		"%s has no room for another connection: its log names the limit to raise\n",
		rs_conn_name(conn));
}

static void fail_as_foreign(struct rs_conn *conn,
			    const struct rs_cm_data *cm_data, int err)
{
	rs_explain_foreign(conn, cm_data, err);
	rs_conn_fail(conn, err);
}

static void on_reply(struct rs_conn *conn, const struct rs_cm_event *event)
{
	struct rs_cm_data cm_data;
	int err = rs_rdm_cm_decode(&cm_data, event->data);

	if (err || !allows_reads(event)) {
		fail_as_foreign(conn, &cm_data, err ? err : -EPROTO);
		return;
	}
	err = meet(conn, &cm_data, event);
	if (!err)
		err = rs_cm_establish(conn->id);
	if (err) {
		retry(conn, err);
		return;
	}
	rs_conn_open(conn);
	rs_conn_tx_progress(conn);
}

/* A close does not wait for the return of a peer that it has seen leave. */
static bool may_start_late(const struct rs_conn *conn)
{
	return !conn->peer->in_doubt &&
	       !(conn->worker->closing && conn->peer->incarnation);
}

static void on_rejection(struct rs_conn *conn, const struct rs_cm_event *event)
{
	struct rs_cm_data cm_data;
	int err = rs_rdm_cm_decode(&cm_data, event->data);

	conn->nobody_listens = event->nobody_listens;
	if (err == -EPROTONOSUPPORT) {
		fail_as_foreign(conn, &cm_data, err);
	} else if (cm_data.reason == RS_REJECT_RESOURCES) {
		rs_explain_no_room(conn);
		conn->peer->in_doubt = false;
		conn->peer->lost = 0;
		rs_conn_fail(conn, event->err);
	} else if (event->nobody_listens && !may_start_late(conn) &&
		   !conn->route.is_in_doubt) {
		give_up(conn, event->err);
	} else {
		/* After a crossing, the peer's request ends the pause. */
		retry(conn, event->err);
	}
}

static void refuse(struct rs_worker *worker, struct rdma_cm_id *id,
		   enum rs_reject_reason reason)
{
	struct rs_rdm_cm_wire cm_data = make_hello(worker, reason);

	rs_cm_reject(id, &cm_data, sizeof(cm_data));
	rs_cm_destroy(id);
}

static enum rs_reject_reason judge(const struct rs_worker *worker,
				   const struct rs_peer *peer,
				   const struct rs_cm_data *cm_data)
{
	if (cm_data->incarnation == peer->incarnation &&
	    cm_data->serial < peer->serial)
		return RS_REJECT_STALE;
	if (worker->fault || (worker->closing && !peer->conn))
		return RS_REJECT_BUSY;
	if (peer->conn && peer->conn->state == RS_CONN_AWAITS_REPLY &&
	    rs_addr_compare(&worker->name, &peer->name) > 0)
		return RS_REJECT_CROSSED;
	return RS_REJECT_NONE;
}

/* The connection that will take the link which @peer has asked for. */
static struct rs_conn *make_way(struct rs_worker *worker, struct rs_peer *peer)
{
	struct rs_conn *old = peer->conn;

	/*
	 * Talking to itself, an endpoint holds both ends, and sends from one.
	 */
	if (!rs_addr_compare(&worker->name, &peer->name))
		return rs_conn_create(worker, peer);

	if (old && old->state < RS_CONN_OPEN && drop_attempt(old))
		return old;
	if (old) {
		rs_conn_fail(old, -ECONNRESET);
		rs_worker_destroy_failed(worker);
	}
	/* Reaping may have made one, to inquire after the peer. */
	if (!peer->conn)
		peer->conn = rs_conn_create(worker, peer);
	return peer->conn;
}

static enum rs_reject_reason accept_from(struct rs_worker *worker,
					 struct rs_peer *peer,
					 const struct rs_cm_data *cm_data,
					 const struct rs_cm_event *event)
{
	struct rs_conn *conn = make_way(worker, peer);
	struct rs_rdm_cm_wire answer;
	struct rs_cm_params params;
	int err;

	if (!conn)
		return RS_REJECT_RESOURCES;
	err = create_qp(conn);
	if (err)
		return err == -EAGAIN ? RS_REJECT_BUSY : RS_REJECT_RESOURCES;
	/* The peer sends once it has our reply, so give this link its time. */
	rs_conn_allow_time(conn);
	conn->id = event->id;
	rs_cm_set_owner(conn->id, conn);
	err = meet(conn, cm_data, event);
	answer = make_hello(worker, RS_REJECT_NONE);
	params = rs_conn_params(conn, &answer, sizeof(answer));
	step(conn, err ? err : rs_cm_accept(conn->id, &conn->qp, &params),
	     RS_CONN_AWAITS_CONFIRMATION);
	return RS_REJECT_NONE;
}

static void on_request(struct rs_worker *worker,
		       const struct rs_cm_event *event)
{
	enum rs_reject_reason reason = RS_REJECT_RESOURCES;
	union rs_addr name = event->from;
	struct rs_cm_data cm_data;
	struct rs_peer *peer;

	if (rs_rdm_cm_decode(&cm_data, event->data) || event->err ||
	    !allows_reads(event)) {
		rs_warn("refused %s, which does not speak rdmastor's wire version %u\n",
			rs_addr_format_host(&name).text, RS_WIRE_VERSION);
		refuse(worker, event->id, RS_REJECT_VERSION);
		return;
	}

	if (worker->is_host_only && !rs_addr_same_host(&name, &worker->name)) {
		refuse(worker, event->id, RS_REJECT_BUSY);
		return;
	}

	rs_addr_set_port(&name, cm_data.port);
	peer = rs_peer_lookup(worker, &name);
	if (peer) {
		reason = judge(worker, peer, &cm_data);
		if (!reason)
			reason = accept_from(worker, peer, &cm_data, event);
		rs_peer_put(worker, peer);
	}
	if (reason)
		refuse(worker, event->id, reason);
}

static void on_attempt_event(struct rs_conn *conn,
			     const struct rs_cm_event *event)
{
	if (rs_route_take_event(conn, event))
		return;
	if (conn->peer->socket) {
		rs_socket_event(conn, event);
		return;
	}
	switch (event->type) {
	case RS_CM_ADDR_RESOLVED:
		step(conn, rs_route_begin(conn), RS_CONN_AWAITS_ROUTE);
		break;
	case RS_CM_ROUTE_RESOLVED:
		send_request(conn);
		break;
	case RS_CM_REPLY:
		on_reply(conn, event);
		break;
	case RS_CM_ESTABLISHED:
		rs_conn_open(conn);
		rs_conn_tx_progress(conn);
		break;
	case RS_CM_REJECTED:
		on_rejection(conn, event);
		break;
	default:
		retry(conn, event->err);
	}
}

void rs_connect_event(struct rs_worker *worker, const struct rs_cm_event *event)
{
	struct rs_conn *conn = event->owner;

	if (event->type == RS_CM_REQUEST)
		on_request(worker, event);
	else if (event->type == RS_CM_LISTENER_LOST)
		rs_worker_break(worker, "the device was removed");
	else if (conn->state < RS_CONN_OPEN)
		on_attempt_event(conn, event);
	/* A peer ends a link that is not yet confirmed by rejecting it. */
	else if (event->type == RS_CM_DISCONNECTED ||
		 event->type == RS_CM_REJECTED)
		rs_conn_hear_goodbye(conn);
	/*
	 * Linux reports an open connection as unreachable when its neighbour
	 * entry lapses, as in a port flap. The QP's retries decide that.
	 */
	else if (event->err && event->err != -EHOSTUNREACH)
		rs_conn_fail(conn, event->err);
}

static void attempt(struct rs_conn *conn)
{
	struct rs_worker *worker = conn->worker;

	RS_PROBE(connect_start, conn, &conn->peer->name, conn->attempts);
	step(conn,
	     rs_cm_resolve_addr(&worker->cm, &worker->name, &conn->peer->name,
				conn, &conn->id),
	     RS_CONN_AWAITS_ADDR);
}

void rs_connect_timeout(struct rs_conn *conn)
{
	if (conn->state == RS_CONN_AWAITS_ATTEMPT)
		attempt(conn);
	else if (conn->state < RS_CONN_OPEN && rs_now() < conn->give_up_at)
		rs_route_recheck(conn);
	else if (conn->state < RS_CONN_OPEN)
		give_up(conn, -ETIMEDOUT);
	else
		rs_conn_cut_short(conn);
}
