/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The passive side of making a connection.
 *
 * A connectionless endpoint accepts by itself. A first REQ from a peer to which
 * we look connected means that the peer has given up its end, or is a new
 * process; unless it is an old REQ that was overtaken, which its serial shows.
 *
 * A REQ to resume, or for a stripe, may come through any rail. It names its
 * connection by the id of the session, which only the two ends know.
 */
#include "base/log.h"
#include "core/connect.h"
#include "core/progress.h"
#include "rc/rails.h"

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
	uint8_t bytes[RS_CM_REPLY_SIZE];
	uint8_t len = rs_cm_data_encode(request->base.info.type, ours, user,
					bytes);

	rs_cm_reject(request->id, len ? bytes : NULL, len);
}

/* The connection has a QP, and the request's identifier. */
static int send_reply(struct rs_rc_conn *conn,
		      const struct rs_rc_connreq *request)
{
	enum rs_cm_purpose purpose = request->cm_data.purpose;
	bool is_new = purpose == RS_CM_CONNECT && !rs_conn_is_raw(&conn->base);
	int err = rs_rc_start_qp(conn, &request->cm_data, request->depths);

	if (err)
		return err;
	if (is_new) {
		/* Neither this nor the peer's can be zero. */
		rs_rc_set_session(conn, rs_random() | 3);
		conn->resume.attempt_began = 0;
	}
	err = rs_rc_send_cm_data(conn, purpose, true);
	if (err && is_new)
		rs_rc_set_session(conn, 0);
	return err;
}

void rs_rc_accept(struct rs_connreq *base, struct rs_peer *peer)
{
	const struct rs_rc_connreq *request = rs_rc_connreq_of(base);
	struct rs_rc_conn *conn = rs_rc_conn_of(peer->conn);
	int err;

	rs_conn_connecting(&conn->base, conn->iface->home->on_conn_timer);
	conn->id = request->id;
	err = request->err ? request->err : rs_rc_create_qp(conn);
	if (!err)
		err = send_reply(conn, request);
	if (err && !request->err)
		rs_rc_connreq_refuse(
			request,
			&(struct rs_cm_data){ .reason = RS_REJECT_RESOURCES },
			RS_NO_DATA);
	rs_rc_step(conn, err, RS_RC_REP_SENT);
}

/*
 * Our REQ turns only one of the peer's away. It left before that REJ did, so a
 * peer that tries again has not had it, or has answered it in vain.
 */
static bool wins_crossing(const struct rs_rc_iface *iface,
			  const struct rs_peer *peer,
			  const struct rs_cm_data *theirs)
{
	struct rs_rc_conn *ours;

	if (!peer->conn || peer->conn->iface != &iface->base ||
	    !rs_peer_loses_crossing(peer))
		return false;
	ours = rs_rc_conn_of(peer->conn);
	if (ours->base.state != RS_CONN_CONNECTING ||
	    ours->cm_state != RS_RC_REQ_SENT || ours->session.id)
		return false;
	if (!ours->crossed_serial) {
		ours->crossed_incarnation = theirs->incarnation;
		ours->crossed_serial = theirs->serial;
	}
	return theirs->incarnation == ours->crossed_incarnation &&
	       theirs->serial <= ours->crossed_serial;
}

static enum rs_reject_reason reason_to_reject(const struct rs_rc_iface *iface,
					      const struct rs_peer *peer,
					      const struct rs_cm_data *theirs)
{
	if (theirs->incarnation == peer->incarnation &&
	    theirs->serial < peer->serial)
		return RS_REJECT_STALE;
	if (rs_peer_is_unwelcome(peer) || iface->is_broken)
		return RS_REJECT_BUSY;
	return wins_crossing(iface, peer, theirs) ? RS_REJECT_CROSSED :
						    RS_REJECT_NONE;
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

	if (old && old->iface->rail &&
	    (old->state != RS_CONN_CONNECTING ||
	     !rs_rc_drop_attempt(rs_rc_conn_of(old)))) {
		rs_conn_fail(old, -ECONNRESET);
		rs_worker_destroy_failed(peer->worker);
	}
	/* A peer on this node comes this way if it tried before we listened. */
	if (!peer->conn && nearest != &iface->base)
		nearest->ops->connect(nearest, peer);
	return !peer->conn || peer->conn->iface == &iface->base;
}

/* Gives @conn a new QP, and accepts @request with it. */
static enum rs_reject_reason take_up(struct rs_rc_conn *conn,
				     const struct rs_rc_connreq *request)
{
	int err = rs_rc_attempt_qp(conn);

	if (err)
		return err == -EAGAIN ? RS_REJECT_BUSY : RS_REJECT_RESOURCES;
	conn->id = request->id;
	rs_cm_set_owner(conn->id, conn);
	rs_rc_step(conn, send_reply(conn, request), RS_RC_REP_SENT);
	return RS_REJECT_NONE;
}

static enum rs_reject_reason accept_from(struct rs_rc_iface *iface,
					 struct rs_peer *peer,
					 const struct rs_rc_connreq *request)
{
	struct rs_rc_conn *conn = peer->conn ? rs_rc_conn_of(peer->conn) :
					       rs_rc_conn_begin(iface, peer);

	if (!conn)
		return RS_REJECT_RESOURCES;
	/* The peer sends once it has our REP, so give this attempt its time. */
	rs_conn_restart_clock(&conn->base);
	return take_up(conn, request);
}

static enum rs_reject_reason answer(struct rs_rc_iface *iface,
				    struct rs_peer *peer,
				    const struct rs_rc_connreq *request)
{
	enum rs_reject_reason reason = reason_to_reject(iface, peer,
							&request->cm_data);

	if (reason)
		return reason;
	/* What was directed at its predecessor is to fail with the connection.
	 */
	if (peer->conn && peer->conn->was_open &&
	    request->cm_data.incarnation != peer->incarnation)
		peer->conn->is_unreachable = true;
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

static enum rs_reject_reason on_connect(struct rs_rc_iface *home,
					struct rs_rc_connreq *request)
{
	union rs_addr *from = &request->base.info.from;
	struct rs_worker *worker = home->base.worker;
	enum rs_reject_reason reason;
	struct rs_peer *peer;

	if (worker->type != RS_EP_RDM ||
	    rs_addr_compare(&request->base.info.to, &worker->name))
		return RS_REJECT_UNKNOWN;
	if (worker->is_host_only && !rs_addr_same_host(from, &worker->name))
		return RS_REJECT_BUSY;

	rs_addr_set_port(from, request->cm_data.port);
	reason = rs_peer_of_request(worker, *from, request->cm_data.contexts,
				    &peer);
	if (reason)
		return reason;
	reason = answer(home, peer, request);
	rs_peer_put(peer);
	return reason;
}

static enum rs_reject_reason on_resume(struct rs_rc_conn *conn,
				       struct rs_rail_pair pair,
				       const struct rs_rc_connreq *request)
{
	const struct rs_cm_data *theirs = &request->cm_data;
	/* If ours keep failing, the peer may know of a pair that we do not. */
	bool crosses = conn->cm_state == RS_RC_REQ_SENT &&
		       (!conn->base.attempts ||
			rs_pair_equal(pair, conn->pair));
	enum rs_reject_reason reason =
		rs_session_judge(&conn->session, theirs->serial, crosses);
	int err;

	if (reason)
		return reason;
	if (!rs_pair_is_home(pair) && rs_rails_open(conn))
		return RS_REJECT_BUSY;
	/* We may not have noticed yet. The drain may show that it has closed.
	 */
	rs_rc_drain(conn->base.iface);
	if (conn->base.state >= RS_CONN_OPEN)
		rs_conn_break(&conn->base, -ECONNRESET);
	rs_rc_drop_late_attempt(conn);
	if (conn->base.state == RS_CONN_FAILED || !rs_rc_fence(conn) ||
	    rs_rc_take_count(conn, theirs))
		return RS_REJECT_UNKNOWN;
	err = rs_rc_move(conn, pair);
	if (!err)
		return take_up(conn, request);
	rs_rc_resume_later(conn, err);
	return RS_REJECT_BUSY;
}

static enum rs_reject_reason on_stripe(struct rs_rc_conn *main,
				       struct rs_rail_pair pair,
				       const struct rs_rc_connreq *request)
{
	struct rs_rc_conn *conn;
	struct rs_peer *stripe;

	if (main->base.state != RS_CONN_OPEN || main->base.is_closing ||
	    main->base.worker->is_closing || !main->rails ||
	    rs_pair_equal(pair, main->pair))
		return RS_REJECT_BUSY;
	/* The peer has lost its end of any earlier one. */
	rs_for_each_stripe(stripe, main->base.peer) {
		conn = rs_rc_conn_of(stripe->conn);
		if (conn->was_accepted && conn->pair.ours == pair.ours)
			rs_conn_fail(&conn->base, -ECANCELED);
	}
	conn = rs_rc_stripe_begin(main, pair);
	if (!conn)
		return RS_REJECT_BUSY;
	conn->was_accepted = true;
	rs_rails_note_request(conn);
	return take_up(conn, request);
}

static uint8_t find_rail(const struct rs_domain *domain,
			 const union rs_addr *addr)
{
	for (uint8_t i = 1; i < domain->rail_count; i++)
		if (rs_addr_same_host(addr, &domain->rails[i]->port.addr))
			return i;
	return 0;
}

/* ofi_rxm tells its own user nothing, and tries again at once and for ever. */
static void explain_stranger(const struct rs_cm_event *event)
{
	static atomic_flag has_met_rxm = ATOMIC_FLAG_INIT;
	const struct rs_addr_text host = rs_addr_format_host(&event->from);

	if (rs_cm_data_is_rxm(event) && !atomic_flag_test_and_set(&has_met_rxm))
		rs_alert(RS_RXM_REFUSAL, host.text);
	else
		rs_warn("refused %s, which does not speak rdmastor's wire version %u\n",
			host.text, RS_WIRE_VERSION);
}

static enum rs_reject_reason take_request(struct rs_rc_iface *home,
					  const struct rs_cm_event *event,
					  struct rs_rc_connreq *request)
{
	const struct rs_cm_data *theirs = &request->cm_data;
	struct rs_connreq_info *info = &request->base.info;
	struct rs_private_data user;
	struct rs_rail_pair pair;
	struct rs_rc_conn *conn;
	struct rs_node *node;

	if (rs_rc_connreq_read(request, RS_EP_RDM, event, &user)) {
		explain_stranger(event);
		return RS_REJECT_VERSION;
	}
	rs_cm_local_addr(request->id, &info->to);
	if (theirs->purpose == RS_CM_CONNECT)
		return on_connect(home, request);

	node = rs_table_find(&home->sessions, theirs->session, NULL);
	if (!node)
		return RS_REJECT_UNKNOWN;
	conn = rs_container_of(node, struct rs_rc_conn, by_session);
	pair = (struct rs_rail_pair){
		find_rail(home->base.worker->domain, &info->to), theirs->rail
	};
	return theirs->purpose == RS_CM_RESUME ?
		       on_resume(conn, pair, request) :
		       on_stripe(conn, pair, request);
}

void rs_rc_on_request(struct rs_rc_iface *home, const struct rs_cm_event *event)
{
	struct rs_rc_connreq request;
	enum rs_reject_reason reason = take_request(home, event, &request);
	struct rs_cm_data ours;

	if (!reason)
		return;
	ours = rs_rc_our_cm_data(home, home->base.worker->ep);
	ours.reason = (uint8_t)reason;
	rs_rc_connreq_refuse(&request, &ours, RS_NO_DATA);
	rs_cm_destroy(request.id);
}
