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

_Static_assert(sizeof(struct rs_hello_wire) <= RS_CM_DATA_SIZE,
	       "the hello must fit a request's private data");

static struct rs_hello_wire make_hello(struct rs_engine *engine,
				       enum rs_refusal refusal)
{
	const struct rs_hello hello = {
		.refusal = (uint8_t)refusal,
		.port = rs_addr_port(&engine->name),
		.incarnation = engine->incarnation,
		.serial = ++engine->serial,
		.flush_key = engine->domain->pools.flush_page->rkey,
		.traits = engine->traits,
	};

	return rs_hello_encode(&hello);
}

static bool allows_reads(const struct rs_cm_event *event)
{
	return event->depths.ours && event->depths.theirs;
}

static int meet(struct rs_conn *conn, const struct rs_hello *hello,
		const struct rs_cm_event *event)
{
	conn->peer->incarnation = hello->incarnation;
	conn->peer->serial = hello->serial;
	return rs_conn_meet(conn, hello, event->depths);
}

int rs_peer_connect(struct rs_engine *engine, struct rs_peer *peer)
{
	if (engine->fault)
		return engine->fault;
	if (peer->socket)
		return -ENOTCONN;
	peer->conn = rs_conn_create(engine, peer);
	if (!peer->conn)
		return -ENOMEM;
	peer->conn->state = RS_CONN_AWAITS_ATTEMPT;
	rs_route_expect(peer->conn);
	rs_conn_set_deadline(peer->conn, 0);
	rs_service_call(engine);
	return 0;
}

static bool is_needed(const struct rs_conn *conn)
{
	return conn->wants || (conn->peer->in_doubt && conn->peer->awaited);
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
	struct rs_hello_wire hello = make_hello(conn->engine, RS_REFUSE_NONE);
	struct rs_cm_params params;

	if (create_qp(conn))
		return;
	params = rs_conn_params(conn, &hello, sizeof(hello));
	step(conn, rs_cm_connect(conn->id, &conn->qp, &params),
	     RS_CONN_AWAITS_REPLY);
}

void rs_explain_foreign(const struct rs_conn *conn,
			const struct rs_hello *hello, int err)
{
	if (err == -EPROTONOSUPPORT)
		rs_alert(
			"%s speaks wire version %u and we speak %u: run the same rdmastor release on both\n",
			rs_conn_name(conn), hello->version, RS_WIRE_VERSION);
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

static void fail_as_foreign(struct rs_conn *conn, const struct rs_hello *hello,
			    int err)
{
	rs_explain_foreign(conn, hello, err);
	rs_conn_fail(conn, err);
}

static void on_reply(struct rs_conn *conn, const struct rs_cm_event *event)
{
	struct rs_hello hello;
	int err = rs_hello_decode(&hello, event->data);

	if (err || !allows_reads(event)) {
		fail_as_foreign(conn, &hello, err ? err : -EPROTO);
		return;
	}
	err = meet(conn, &hello, event);
	if (!err)
		err = rs_cm_establish(conn->id);
	if (err) {
		retry(conn, err);
		return;
	}
	rs_conn_open(conn);
	rs_conn_pump(conn);
}

/* A close does not wait for the return of a peer that it has seen leave. */
static bool may_start_late(const struct rs_conn *conn)
{
	return !conn->peer->in_doubt &&
	       !(conn->engine->closing && conn->peer->incarnation);
}

static void on_rejection(struct rs_conn *conn, const struct rs_cm_event *event)
{
	struct rs_hello hello;
	int err = rs_hello_decode(&hello, event->data);

	conn->nobody_listens = event->nobody_listens;
	if (err == -EPROTONOSUPPORT) {
		fail_as_foreign(conn, &hello, err);
	} else if (hello.refusal == RS_REFUSE_RESOURCES) {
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

static void refuse(struct rs_engine *engine, struct rdma_cm_id *id,
		   enum rs_refusal refusal)
{
	struct rs_hello_wire hello = make_hello(engine, refusal);

	rs_cm_reject(id, &hello, sizeof(hello));
	rs_cm_destroy(id);
}

static enum rs_refusal judge(const struct rs_engine *engine,
			     const struct rs_peer *peer,
			     const struct rs_hello *hello)
{
	if (hello->incarnation == peer->incarnation &&
	    hello->serial < peer->serial)
		return RS_REFUSE_STALE;
	if (engine->fault || (engine->closing && !peer->conn))
		return RS_REFUSE_BUSY;
	if (peer->conn && peer->conn->state == RS_CONN_AWAITS_REPLY &&
	    rs_addr_compare(&engine->name, &peer->name) > 0)
		return RS_REFUSE_CROSSED;
	return RS_REFUSE_NONE;
}

/* The connection that will take the link which @peer has asked for. */
static struct rs_conn *make_way(struct rs_engine *engine, struct rs_peer *peer)
{
	struct rs_conn *old = peer->conn;

	/*
	 * Talking to itself, an endpoint holds both ends, and sends from one.
	 */
	if (!rs_addr_compare(&engine->name, &peer->name))
		return rs_conn_create(engine, peer);

	if (old && old->state < RS_CONN_OPEN && drop_attempt(old))
		return old;
	if (old) {
		rs_conn_fail(old, -ECONNRESET);
		rs_engine_reap(engine);
	}
	/* Reaping may have made one, to inquire after the peer. */
	if (!peer->conn)
		peer->conn = rs_conn_create(engine, peer);
	return peer->conn;
}

static enum rs_refusal accept_from(struct rs_engine *engine,
				   struct rs_peer *peer,
				   const struct rs_hello *hello,
				   const struct rs_cm_event *event)
{
	struct rs_conn *conn = make_way(engine, peer);
	struct rs_hello_wire answer;
	struct rs_cm_params params;
	int err;

	if (!conn)
		return RS_REFUSE_RESOURCES;
	err = create_qp(conn);
	if (err)
		return err == -EAGAIN ? RS_REFUSE_BUSY : RS_REFUSE_RESOURCES;
	/* The peer sends once it has our reply, so give this link its time. */
	rs_conn_allow_time(conn);
	conn->id = event->id;
	rs_cm_set_owner(conn->id, conn);
	err = meet(conn, hello, event);
	answer = make_hello(engine, RS_REFUSE_NONE);
	params = rs_conn_params(conn, &answer, sizeof(answer));
	step(conn, err ? err : rs_cm_accept(conn->id, &conn->qp, &params),
	     RS_CONN_AWAITS_CONFIRMATION);
	return RS_REFUSE_NONE;
}

static void on_request(struct rs_engine *engine,
		       const struct rs_cm_event *event)
{
	enum rs_refusal refusal = RS_REFUSE_RESOURCES;
	union rs_addr name = event->from;
	struct rs_hello hello;
	struct rs_peer *peer;

	if (rs_hello_decode(&hello, event->data) || event->err ||
	    !allows_reads(event)) {
		rs_warn("refused %s, which does not speak rdmastor's wire version %u\n",
			rs_addr_format_host(&name).text, RS_WIRE_VERSION);
		refuse(engine, event->id, RS_REFUSE_VERSION);
		return;
	}

	if (engine->is_host_only && !rs_addr_same_host(&name, &engine->name)) {
		refuse(engine, event->id, RS_REFUSE_BUSY);
		return;
	}

	rs_addr_set_port(&name, hello.port);
	peer = rs_peer_lookup(engine, &name);
	if (peer) {
		refusal = judge(engine, peer, &hello);
		if (!refusal)
			refusal = accept_from(engine, peer, &hello, event);
		rs_peer_put(engine, peer);
	}
	if (refusal)
		refuse(engine, event->id, refusal);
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
		rs_conn_pump(conn);
		break;
	case RS_CM_REJECTED:
		on_rejection(conn, event);
		break;
	default:
		retry(conn, event->err);
	}
}

void rs_connect_event(struct rs_engine *engine, const struct rs_cm_event *event)
{
	struct rs_conn *conn = event->owner;

	if (event->type == RS_CM_REQUEST)
		on_request(engine, event);
	else if (event->type == RS_CM_LISTENER_LOST)
		rs_engine_break(engine, "the device was removed");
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
	struct rs_engine *engine = conn->engine;

	RS_PROBE(connect_start, conn, &conn->peer->name, conn->attempts);
	step(conn,
	     rs_cm_resolve_addr(&engine->cm, &engine->name, &conn->peer->name,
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
