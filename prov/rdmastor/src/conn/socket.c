/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "conn/socket.h"

#include <string.h>

#include "base/log.h"
#include "base/os.h"
#include "base/probe.h"
#include "conn/internal.h"

_Static_assert(sizeof(struct rs_greeting_wire) <= RS_CM_DATA_SIZE,
	       "the greeting must fit a request's private data");

int rs_socket_open(struct rs_socket *socket, struct rs_engine *engine)
{
	if (engine->fault)
		return engine->fault;
	socket->peer = rs_peer_create();
	if (!socket->peer)
		return -ENOMEM;
	socket->peer->socket = socket;
	socket->conn = rs_conn_create(engine, socket->peer);
	if (socket->conn)
		return 0;
	rs_socket_close(socket, engine);
	return -ENOMEM;
}

void rs_socket_close(struct rs_socket *socket, struct rs_engine *engine)
{
	rs_peer_put(engine, socket->peer);
	socket->peer = NULL;
}

static void keep_data(struct rs_socket *socket, struct rs_private_data data)
{
	if (data.len)
		memcpy(socket->data, data.bytes, data.len);
	socket->data_len = data.len;
}

/* Sends the request or the reply, with the data that was kept for it. */
static int speak(struct rs_conn *conn,
		 int (*send)(struct rdma_cm_id *id, struct rs_qp *qp,
			     const struct rs_cm_params *params))
{
	struct rs_socket *socket = conn->peer->socket;
	const struct rs_hello hello = {
		.flush_key = conn->engine->domain->pools.flush_page->rkey,
		.traits = socket->traits,
	};
	const struct rs_private_data data = { socket->data, socket->data_len };
	struct rs_greeting_wire greeting = rs_greeting_encode(&hello, data);
	struct rs_cm_params params =
		rs_conn_is_raw(conn) ?
			rs_conn_params(conn, data.bytes, data.len) :
			rs_conn_params(conn, &greeting, sizeof(greeting));

	return send(conn->id, &conn->qp, &params);
}

/* Moves on to wait in @state, if the step that leads there went well. */
static void step(struct rs_conn *conn, int err, enum rs_conn_state state)
{
	if (err)
		rs_conn_fail(conn, err);
	else
		rs_conn_await(conn, state);
}

static void begin(struct rs_socket *socket, const union rs_addr *dest,
		  struct rs_private_data data)
{
	struct rs_conn *conn = socket->conn;

	socket->peer->name = *dest;
	keep_data(socket, data);
	rs_conn_allow_time(conn);
	rs_conn_set_deadline(conn, conn->give_up_at);
	rs_service_call(conn->engine);
}

static int resolve_address(struct rs_conn *conn)
{
	struct rs_socket *socket = conn->peer->socket;
	int err = rs_cm_resolve_addr(&conn->engine->cm, &socket->name,
				     &conn->peer->name, conn, &conn->id);

	RS_PROBE(connect_start, conn, &conn->peer->name, conn->attempts);
	if (!err)
		rs_cm_local_addr(conn->id, &socket->name);
	return err;
}

/* The application's one attempt is not to be spent on a stale record. */
static bool tries_again(struct rs_conn *conn, const struct rs_cm_event *event)
{
	if (!event->err || !conn->route.is_in_doubt ||
	    conn->peer->socket->has_claim)
		return false;
	rs_conn_drop_link(conn);
	if (!conn->err)
		step(conn, resolve_address(conn), RS_CONN_AWAITS_ADDR);
	return true;
}

void rs_socket_connect(struct rs_socket *socket, struct rdma_cm_id *id,
		       const union rs_addr *dest, struct rs_private_data data)
{
	struct rs_conn *conn = socket->conn;
	struct rs_cm *cm = &conn->engine->cm;
	int err = id ? rs_cm_migrate_id(cm, id, conn) : 0;

	begin(socket, dest, data);
	rs_route_expect(conn);
	socket->has_claim = id;
	conn->id = id;
	step(conn, err ? err : resolve_address(conn), RS_CONN_AWAITS_ADDR);
}

void rs_socket_accept(struct rs_socket *socket, const struct rs_caller *caller,
		      struct rs_private_data data)
{
	struct rs_conn *conn = socket->conn;
	int err = caller->err;

	begin(socket, &caller->from, data);
	conn->id = caller->id;
	if (!err)
		err = rs_conn_create_qp(conn);
	if (!err)
		err = rs_conn_meet(conn, &caller->hello, caller->depths);
	if (!err)
		err = speak(conn, rs_cm_accept);
	socket->data_len = 0;
	if (err && !caller->err)
		rs_caller_refuse(caller, RS_REFUSE_RESOURCES,
				 (struct rs_private_data){ 0 });
	step(conn, err, RS_CONN_AWAITS_CONFIRMATION);
}

static int on_address(struct rs_conn *conn)
{
	const struct rs_device *device = &conn->engine->domain->device;

	rs_cm_local_addr(conn->id, &conn->peer->socket->name);
	if (rs_cm_is_on(conn->id, device))
		return rs_route_begin(conn);
	rs_alert(
		"%s is reached through %s, not %s: open the domain that fi_getinfo gives for it\n",
		rs_conn_name(conn), rs_cm_device(conn->id),
		rs_device_name(device));
	return -ENETUNREACH;
}

/* Keeps the application's part of an answer's private data. */
static int read_answer(struct rs_conn *conn, const struct rs_cm_event *event,
		       struct rs_hello *hello)
{
	struct rs_private_data data = { event->data, event->data_len };
	int err = 0;

	*hello = (struct rs_hello){ 0 };
	if (!rs_conn_is_raw(conn))
		err = rs_greeting_decode(hello, &data, event->data);
	keep_data(conn->peer->socket, data);
	return err;
}

static void on_reply(struct rs_conn *conn, const struct rs_cm_event *event)
{
	struct rs_hello hello;
	int err = read_answer(conn, event, &hello);

	if (!err && !rs_conn_is_raw(conn) && !event->depths.ours)
		err = -EPROTO;
	if (err)
		rs_explain_foreign(conn, &hello, err);
	else
		err = rs_conn_meet(conn, &hello, event->depths);
	if (!err)
		err = rs_cm_establish(conn->id);
	if (err)
		rs_conn_fail(conn, err);
	else
		rs_conn_open(conn);
}

static void on_rejection(struct rs_conn *conn, const struct rs_cm_event *event)
{
	struct rs_hello hello;
	int err = 0;

	conn->peer->socket->data_len = 0;
	if (conn->state == RS_CONN_AWAITS_REPLY && !event->nobody_listens) {
		err = read_answer(conn, event, &hello);
		if (err == -EPROTONOSUPPORT)
			rs_explain_foreign(conn, &hello, err);
		else if (hello.refusal)
			rs_explain_no_room(conn);
	}
	rs_conn_fail(conn, err == -EPROTONOSUPPORT ? err : event->err);
}

void rs_socket_event(struct rs_conn *conn, const struct rs_cm_event *event)
{
	int err;

	if (tries_again(conn, event))
		return;
	switch (event->type) {
	case RS_CM_ADDR_RESOLVED:
		step(conn, on_address(conn), RS_CONN_AWAITS_ROUTE);
		break;
	case RS_CM_ROUTE_RESOLVED:
		err = rs_conn_create_qp(conn);
		step(conn, err ? err : speak(conn, rs_cm_connect),
		     RS_CONN_AWAITS_REPLY);
		break;
	case RS_CM_REPLY:
		on_reply(conn, event);
		break;
	case RS_CM_ESTABLISHED:
		rs_conn_open(conn);
		break;
	case RS_CM_DISCONNECTED:
		/*
		 * The goodbye has overtaken the confirmation, and implies it.
		 */
		if (conn->state == RS_CONN_AWAITS_CONFIRMATION)
			rs_conn_open(conn);
		rs_conn_fail(conn, event->err);
		break;
	case RS_CM_REJECTED:
		on_rejection(conn, event);
		break;
	default:
		rs_conn_fail(conn, event->err);
	}
	rs_conn_pump(conn);
}

void rs_socket_opened(struct rs_conn *conn)
{
	struct rs_socket *socket = conn->peer->socket;

	conn->peer->conn = conn;
	/*
	 * Its end will put one of the peer's buffers in doubt, and only frames
	 * clear that; see srq.h. So even a silent connection sends one.
	 */
	if (!rs_conn_is_raw(conn))
		conn->wants |= RS_WANT_RESPONSE;
	socket->report(socket, RS_SOCKET_CONNECTED, 0);
}

void rs_socket_ended(struct rs_conn *conn)
{
	struct rs_peer *peer = conn->peer;
	struct rs_socket *socket = peer->socket;

	socket->conn = NULL;
	/* From here on, a receive that finds no message ends at once. */
	peer->in_doubt = true;
	rs_peer_inquire(conn->engine, peer);

	if (conn->opened || conn->err != -ECONNREFUSED)
		socket->data_len = 0;
	socket->report(socket,
		       conn->opened ? RS_SOCKET_ENDED : RS_SOCKET_FAILED,
		       conn->err);
}

static void begin_parting(struct rs_socket *socket)
{
	struct rs_conn *conn = socket->conn;

	if (!conn || conn->parting || conn->state > RS_CONN_OPEN)
		return;
	if (conn->state < RS_CONN_OPEN) {
		rs_conn_fail(conn, -ECONNRESET);
		return;
	}
	socket->peer->conn = NULL;
	conn->parting = true;
	rs_conn_pump(conn);
}

/* Once all has been delivered, the steps of parting have their own deadlines.
 */
static bool lingers_in_vain(struct rs_conn *conn, struct rs_linger *linger)
{
	struct rs_engine *engine = conn->engine;

	return conn->state == RS_CONN_OPEN &&
	       !(conn->notices & RS_NOTICE_CLOSING) &&
	       rs_linger_is_over(linger, engine, engine->ops->unfinished(conn));
}

void rs_socket_stop(struct rs_socket *socket)
{
	struct rs_linger linger = { 0 };

	begin_parting(socket);
	while (socket->conn) {
		struct rs_engine *engine = socket->conn->engine;

		rs_engine_drain(engine);
		if (lingers_in_vain(socket->conn, &linger))
			rs_conn_cut_short(socket->conn);
		rs_engine_reap(engine);
		if (socket->conn)
			rs_engine_pause(engine);
	}
}
