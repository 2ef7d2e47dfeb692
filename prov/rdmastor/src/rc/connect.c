/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Making a connection, for every type of endpoint. It runs on the progress
 * thread, so a process that makes no calls still connects and accepts.
 *
 * An attempt resolves the address and the route, and exchanges REQ, REP and
 * RTU. Neither end sends before it knows that the other has taken the attempt
 * up. So one can be dropped at any point and nothing is lost.
 *
 * A connectionless endpoint accepts by itself. A REQ from a peer to which we
 * look connected means that the peer has lost its end, or is a new process;
 * unless it is an old REQ that was overtaken, which its serial number shows.
 */
#include <string.h>

#include "base/log.h"
#include "base/probe.h"
#include "core/connect.h"
#include "core/progress.h"
#include "rc/rc.h"
#include "rc/transport.h"

static bool is_rdm(const struct rs_rc_conn *conn)
{
	return rs_peer_is_rdm(conn->base.peer);
}

static struct rs_cm_data our_cm_data(struct rs_rc_iface *iface,
				     const struct rs_cm_ep *ep)
{
	return (struct rs_cm_data){
		.port = rs_addr_port(&ep->name),
		.incarnation = iface->base.worker->incarnation,
		.serial = ++iface->serial,
		.flush_key = iface->base.rail->pools.flush_page->rkey,
		.features = ep->features,
	};
}

/*
 * Returns whether another attempt may follow. It may not if the peer's frames
 * turn out to have come through on this one.
 */
static bool drop_attempt(struct rs_rc_conn *conn)
{
	rs_rc_disconnect_qp(conn);
	if (conn->base.stats.received)
		rs_conn_fail(&conn->base, -ECONNRESET);
	return conn->base.state != RS_CONN_FAILED;
}

static void attempt_failed(struct rs_rc_conn *conn, int err)
{
	if (!is_rdm(conn))
		rs_conn_fail(&conn->base, err);
	else if (drop_attempt(conn))
		rs_conn_retry(&conn->base, err);
}

/* Moves on to wait in @state, if the step that leads there went well. */
static void step(struct rs_rc_conn *conn, int err, enum rs_rc_cm_state state)
{
	if (conn->base.state == RS_CONN_FAILED)
		return;
	if (err) {
		attempt_failed(conn, err);
		return;
	}
	conn->cm_state = state;
	rs_timer_set(&conn->base.timer, rs_route_deadline(conn));
}

static void attempt(struct rs_rc_conn *conn)
{
	struct rs_peer *peer = conn->base.peer;
	int err;

	RS_PROBE(connect_start, conn, &peer->name, conn->base.attempts);
	err = rs_cm_resolve_addr(&conn->iface->cm, &peer->ep->name, &peer->name,
				 conn, &conn->id);
	if (!err && !is_rdm(conn))
		rs_cm_local_addr(conn->id, &peer->ep->name);
	step(conn, err, RS_RC_RESOLVING_ADDR);
}

static int resolve_route(struct rs_rc_conn *conn)
{
	const struct rs_device *device = &conn->base.iface->rail->device;
	struct rs_peer *peer = conn->base.peer;

	if (is_rdm(conn))
		return rs_route_resolve(conn);
	rs_cm_local_addr(conn->id, &peer->ep->name);
	if (rs_cm_is_on(conn->id, device))
		return rs_route_resolve(conn);
	rs_alert(
		"%s is reached through %s, not %s: open the domain that fi_getinfo gives for it\n",
		rs_peer_name(peer), rs_cm_device(conn->id),
		rs_device_name(device));
	return -ENETUNREACH;
}

/* Returns zero, or -EAGAIN if the shortage may pass, or what ended @conn. */
static int create_qp(struct rs_rc_conn *conn)
{
	int err = rs_rc_create_qp(conn);

	/* Transfers that hold the locked memory will let go. */
	if (err == -ENOMEM && rs_pools_any_pinned()) {
		attempt_failed(conn, err);
		return -EAGAIN;
	}
	if (err) {
		conn->base.had_no_room = true;
		rs_conn_fail(&conn->base, err);
	}
	return err;
}

/* Sends the REQ or the REP. */
static int send_cm_data(struct rs_rc_conn *conn,
			int (*send)(struct rdma_cm_id *id, struct rs_qp *qp,
				    const struct rs_cm_params *params))
{
	const struct rs_cm_ep *ep = conn->base.peer->ep;
	const struct rs_cm_data ours = our_cm_data(conn->iface, ep);
	struct rs_cm_params params = rs_rc_cm_params(conn);
	uint8_t bytes[RS_CM_DATA_SIZE];

	params.data_len = rs_cm_data_encode(
		conn->base.worker->type, &ours,
		(struct rs_private_data){ ep->data, ep->data_len }, bytes);
	params.data = params.data_len ? bytes : NULL;
	return send(conn->id, &conn->qp, &params);
}

/* Reads a REP or a REJ, and keeps the application's part of it. */
static int read_answer(struct rs_rc_conn *conn, const struct rs_cm_event *event,
		       struct rs_cm_data *theirs)
{
	struct rs_private_data user;
	int err = rs_cm_data_decode(conn->base.worker->type, event, theirs,
				    &user);

	rs_cm_ep_keep_data(conn->base.peer->ep, user);
	return err;
}

static void fail_as_foreign(struct rs_rc_conn *conn,
			    const struct rs_cm_data *theirs, int err)
{
	if (err == -EPROTONOSUPPORT)
		rs_alert(
			"%s speaks wire version %u and we speak %u: run the same rdmastor release on both\n",
			rs_peer_name(conn->base.peer), theirs->version,
			RS_WIRE_VERSION);
	else
		rs_alert(
			"%s is not an rdmastor endpoint of this type: check the address, and FI_PROVIDER there\n",
			rs_peer_name(conn->base.peer));
	rs_conn_fail(&conn->base, err);
}

static void on_reply(struct rs_rc_conn *conn, const struct rs_cm_event *event)
{
	struct rs_cm_data theirs;
	int err = read_answer(conn, event, &theirs);

	if (err) {
		fail_as_foreign(conn, &theirs, err);
		return;
	}
	err = rs_rc_start_qp(conn, &theirs, event->depths);
	if (!err)
		err = rs_cm_establish(conn->id);
	if (err)
		attempt_failed(conn, err);
	else
		rs_rc_conn_open(conn);
}

static void on_rejection(struct rs_rc_conn *conn,
			 const struct rs_cm_event *event)
{
	struct rs_peer *peer = conn->base.peer;
	struct rs_cm_data theirs = { 0 };
	int err = 0;

	peer->ep->data_len = 0;
	conn->base.was_refused = event->nobody_listens;
	if (conn->cm_state == RS_RC_REQ_SENT && !event->nobody_listens)
		err = read_answer(conn, event, &theirs);

	if (err == -EPROTONOSUPPORT) {
		fail_as_foreign(conn, &theirs, err);
	} else if (theirs.reason == RS_REJECT_RESOURCES ||
		   (theirs.reason && !is_rdm(conn))) {
		rs_conn_fail_as_refused(&conn->base);
	} else if (event->nobody_listens && !rs_peer_may_start_late(peer) &&
		   !conn->route.may_be_stale) {
		rs_conn_give_up(&conn->base, event->err);
	} else {
		/* After a crossing, the peer's REQ ends the pause. */
		attempt_failed(conn, event->err);
	}
}

static void on_cm_error(struct rs_rc_conn *conn,
			const struct rs_cm_event *event)
{
	/* The application's one attempt is not to be spent on a stale path. */
	if (!is_rdm(conn) && conn->route.may_be_stale && !conn->id_holds_port) {
		if (drop_attempt(conn))
			attempt(conn);
	} else if (event->type == RS_CM_REJECTED) {
		on_rejection(conn, event);
	} else {
		/* The DREQ has overtaken the RTU, and implies it. */
		if (event->type == RS_CM_DISCONNECTED && !is_rdm(conn) &&
		    conn->cm_state == RS_RC_REP_SENT)
			rs_rc_conn_open(conn);
		attempt_failed(conn, event->err);
	}
}

void rs_rc_on_route_error(struct rs_rc_conn *conn, int err)
{
	rs_route_invalidate(conn);
	on_cm_error(conn,
		    &(struct rs_cm_event){ .type = RS_CM_FAILED, .err = err });
}

static void on_attempt_event(struct rs_rc_conn *conn,
			     const struct rs_cm_event *event)
{
	if (rs_route_take_event(conn, event))
		return;
	switch (event->type) {
	case RS_CM_ADDR_RESOLVED:
		step(conn, resolve_route(conn), RS_RC_RESOLVING_ROUTE);
		break;
	case RS_CM_ROUTE_RESOLVED:
		if (!create_qp(conn))
			step(conn, send_cm_data(conn, rs_cm_connect),
			     RS_RC_REQ_SENT);
		break;
	case RS_CM_REPLY:
		on_reply(conn, event);
		break;
	case RS_CM_ESTABLISHED:
		rs_rc_conn_open(conn);
		break;
	default:
		on_cm_error(conn, event);
	}
	rs_conn_tx_progress(&conn->base);
}

static void on_timeout(struct rs_timer *timer)
{
	struct rs_rc_conn *conn = rs_container_of(timer, struct rs_rc_conn,
						  base.timer);

	if (conn->cm_state == RS_RC_NO_ATTEMPT) {
		attempt(conn);
	} else if (rs_now() >= conn->base.give_up_at) {
		rs_conn_give_up(&conn->base, -ETIMEDOUT);
	} else {
		rs_timer_set(timer, conn->base.give_up_at);
		rs_route_recheck(conn);
	}
}

static struct rs_rc_conn *create_and_begin(struct rs_rc_iface *iface,
					   struct rs_peer *peer)
{
	struct rs_rc_conn *conn = rs_rc_conn_create(iface, peer);

	if (conn)
		rs_conn_connecting(&conn->base, on_timeout);
	return conn;
}

/* It takes over the port that a connected endpoint has bound, if any. */
static void attempt_from_port(struct rs_rc_conn *conn, struct rs_rc_port *port)
{
	int err = 0;

	conn->id = port->id;
	conn->id_holds_port = port->id;
	port->id = NULL;
	if (conn->id)
		err = rs_cm_migrate_id(&conn->iface->cm, conn->id, conn);
	if (err)
		rs_conn_fail(&conn->base, err);
	else
		attempt(conn);
}

int rs_rc_connect(struct rs_iface *base, struct rs_peer *peer)
{
	struct rs_rc_conn *conn;

	/* A connected endpoint has its own already, unless shm/ tried first. */
	if (peer->conn && peer->conn->iface == base)
		conn = rs_rc_conn_of(peer->conn);
	else
		conn = rs_rc_conn_create(rs_rc_iface_of(base), peer);
	if (!conn)
		return -ENOMEM;
	rs_conn_connecting(&conn->base, on_timeout);
	rs_route_expect(conn);
	if (is_rdm(conn))
		rs_timer_set(&conn->base.timer, 0);
	else
		attempt_from_port(conn, peer->ep->port);
	return 0;
}

int rs_rc_connreq_read(struct rs_rc_connreq *request, enum rs_ep_type type,
		       const struct rs_cm_event *event,
		       struct rs_private_data *user)
{
	*request = (struct rs_rc_connreq){
		.base.info = { .type = type, .from = event->from },
		.id = event->id,
		.depths = event->depths,
	};
	return event->err ?
		       event->err :
		       rs_cm_data_decode(type, event, &request->cm_data, user);
}

void rs_rc_connreq_refuse(const struct rs_rc_connreq *request,
			  const struct rs_cm_data *ours,
			  struct rs_private_data user)
{
	uint8_t bytes[RS_CM_DATA_SIZE];
	uint8_t len = rs_cm_data_encode(request->base.info.type, ours, user,
					bytes);

	rs_cm_reject(request->id, len ? bytes : NULL, len);
}

/* The connection has a QP, and the request's identifier. */
static int send_reply(struct rs_rc_conn *conn,
		      const struct rs_rc_connreq *request)
{
	int err = rs_rc_start_qp(conn, &request->cm_data, request->depths);

	return err ? err : send_cm_data(conn, rs_cm_accept);
}

void rs_rc_accept(struct rs_connreq *base, struct rs_peer *peer)
{
	const struct rs_rc_connreq *request = rs_rc_connreq_of(base);
	struct rs_rc_conn *conn = rs_rc_conn_of(peer->conn);
	int err;

	rs_conn_connecting(&conn->base, on_timeout);
	conn->id = request->id;
	err = request->err ? request->err : rs_rc_create_qp(conn);
	if (!err)
		err = send_reply(conn, request);
	if (err && !request->err)
		rs_rc_connreq_refuse(
			request,
			&(struct rs_cm_data){ .reason = RS_REJECT_RESOURCES },
			RS_NO_DATA);
	step(conn, err, RS_RC_REP_SENT);
}

static enum rs_reject_reason reason_to_reject(const struct rs_rc_iface *iface,
					      const struct rs_peer *peer,
					      const struct rs_cm_data *theirs)
{
	const struct rs_conn *ours = peer->conn;

	if (theirs->incarnation == peer->incarnation &&
	    theirs->serial < peer->serial)
		return RS_REJECT_STALE;
	if (rs_peer_is_unwelcome(peer))
		return RS_REJECT_BUSY;
	if (ours && ours->iface == &iface->base &&
	    ours->state == RS_CONN_CONNECTING &&
	    rs_rc_conn_of(ours)->cm_state == RS_RC_REQ_SENT &&
	    rs_peer_loses_crossing(peer))
		return RS_REJECT_CROSSED;
	return RS_REJECT_NONE;
}

/*
 * Clears the way for @peer's request, unless a nearer iface has the peer. If
 * our connection had opened, the peer's end of it is gone, so nothing more
 * could complete on it. Destroying it may make another, with no attempt yet.
 */
static bool make_way(struct rs_rc_iface *iface, struct rs_peer *peer)
{
	struct rs_iface *nearest = peer->worker->ifaces;
	struct rs_conn *old = peer->conn;

	if (old && old->iface == &iface->base &&
	    (old->state != RS_CONN_CONNECTING ||
	     !drop_attempt(rs_rc_conn_of(old)))) {
		rs_conn_fail(old, -ECONNRESET);
		rs_worker_destroy_failed(peer->worker);
	}
	/* A peer on this node comes this way if it tried before we listened. */
	if (!peer->conn && nearest != &iface->base)
		nearest->ops->connect(nearest, peer);
	return !peer->conn || peer->conn->iface == &iface->base;
}

static enum rs_reject_reason accept_from(struct rs_rc_iface *iface,
					 struct rs_peer *peer,
					 const struct rs_rc_connreq *request)
{
	struct rs_rc_conn *conn = peer->conn ? rs_rc_conn_of(peer->conn) :
					       create_and_begin(iface, peer);
	int err = conn ? create_qp(conn) : -ENOMEM;

	if (err)
		return err == -EAGAIN ? RS_REJECT_BUSY : RS_REJECT_RESOURCES;
	/* The peer sends once it has our REP, so give this attempt its time. */
	rs_conn_restart_clock(&conn->base);
	conn->id = request->id;
	rs_cm_set_owner(conn->id, conn);
	step(conn, send_reply(conn, request), RS_RC_REP_SENT);
	return RS_REJECT_NONE;
}

static enum rs_reject_reason answer(struct rs_rc_iface *iface,
				    struct rs_peer *peer,
				    const struct rs_rc_connreq *request)
{
	enum rs_reject_reason reason = reason_to_reject(iface, peer,
							&request->cm_data);

	if (reason)
		return reason;
	if (!rs_peer_is_self(peer))
		return make_way(iface, peer) ?
			       accept_from(iface, peer, request) :
			       RS_REJECT_CROSSED;
	peer = rs_peer_create_loopback(peer);
	if (!peer)
		return RS_REJECT_RESOURCES;
	reason = accept_from(iface, peer, request);
	rs_peer_put(peer);
	return reason;
}

static enum rs_reject_reason take_request(struct rs_rc_iface *iface,
					  const struct rs_cm_event *event,
					  struct rs_rc_connreq *request)
{
	union rs_addr *from = &request->base.info.from;
	struct rs_worker *worker = iface->base.worker;
	enum rs_reject_reason reason;
	struct rs_private_data user;
	struct rs_peer *peer;

	if (rs_rc_connreq_read(request, RS_EP_RDM, event, &user)) {
		rs_warn("refused %s, which does not speak rdmastor's wire version %u\n",
			rs_addr_format_host(from).text, RS_WIRE_VERSION);
		return RS_REJECT_VERSION;
	}
	if (worker->is_host_only && !rs_addr_same_host(from, &worker->name))
		return RS_REJECT_BUSY;

	rs_addr_set_port(from, request->cm_data.port);
	peer = rs_peer_lookup(worker, from);
	if (!peer)
		return RS_REJECT_RESOURCES;
	reason = answer(iface, peer, request);
	rs_peer_put(peer);
	return reason;
}

/* At a connectionless endpoint's own listener. */
static void on_request(struct rs_rc_iface *iface,
		       const struct rs_cm_event *event)
{
	struct rs_rc_connreq request;
	enum rs_reject_reason reason = take_request(iface, event, &request);
	struct rs_cm_data ours;

	if (!reason)
		return;
	ours = our_cm_data(iface, iface->base.worker->ep);
	ours.reason = (uint8_t)reason;
	rs_rc_connreq_refuse(&request, &ours, RS_NO_DATA);
	rs_cm_destroy(request.id);
}

void rs_rc_on_cm_event(struct rs_rc_iface *iface,
		       const struct rs_cm_event *event)
{
	struct rs_rc_conn *conn = event->owner;

	if (event->type == RS_CM_REQUEST) {
		on_request(iface, event);
	} else if (event->type == RS_CM_LISTENER_LOST) {
		rs_rc_break(iface, "the device was removed");
	} else if (conn->base.state < RS_CONN_OPEN) {
		on_attempt_event(conn, event);
	} else if (event->type == RS_CM_DISCONNECTED ||
		   event->type == RS_CM_REJECTED) {
		/*
		 * A peer that has not had our RTU disconnects with a REJ. Its
		 * CLOSING has come before either, but may not have been polled.
		 */
		rs_rc_drain(&iface->base);
		rs_conn_on_disconnect(&conn->base);
	} else if (event->err && event->err != -EHOSTUNREACH) {
		/*
		 * Linux calls an open connection unreachable when its neighbour
		 * entry lapses, as in a port flap. The QP's retries decide
		 * that.
		 */
		rs_conn_fail(&conn->base, event->err);
	}
}
