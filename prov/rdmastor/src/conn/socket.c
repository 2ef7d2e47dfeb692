/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "conn/socket.h"

#include <string.h>

#include "base/log.h"
#include "base/os.h"
#include "base/probe.h"
#include "conn/internal.h"

_Static_assert(sizeof(struct rs_msg_cm_wire) <= RS_CM_DATA_SIZE,
	       "the greeting must fit a request's private data");

int rs_socket_open(struct rs_socket *socket, struct rs_worker *worker)
{
	if (worker->fault)
		return worker->fault;
	socket->peer = rs_peer_create();
	if (!socket->peer)
		return -ENOMEM;
	socket->peer->socket = socket;
	socket->conn = rs_conn_create(worker, socket->peer);
	if (socket->conn)
		return 0;
	rs_socket_close(socket, worker);
	return -ENOMEM;
}

void rs_socket_close(struct rs_socket *socket, struct rs_worker *worker)
{
	rs_peer_put(worker, socket->peer);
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
	const struct rs_cm_data cm_data = {
		.flush_key = conn->worker->domain->pools.flush_page->rkey,
		.features = socket->features,
	};
	const struct rs_private_data data = { socket->data, socket->data_len };
	struct rs_msg_cm_wire greeting = rs_msg_cm_encode(&cm_data, data);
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
	rs_service_call(conn->worker);
}

static int resolve_address(struct rs_conn *conn)
{
	struct rs_socket *socket = conn->peer->socket;
	int err = rs_cm_resolve_addr(&conn->worker->cm, &socket->name,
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
	struct rs_cm *cm = &conn->worker->cm;
	int err = id ? rs_cm_migrate_id(cm, id, conn) : 0;

	begin(socket, dest, data);
	rs_route_expect(conn);
	socket->has_claim = id;
	conn->id = id;
	step(conn, err ? err : resolve_address(conn), RS_CONN_AWAITS_ADDR);
}

void rs_socket_accept(struct rs_socket *socket,
		      const struct rs_connreq_info *info,
		      struct rs_private_data data)
{
	struct rs_conn *conn = socket->conn;
	int err = info->err;

	begin(socket, &info->from, data);
	conn->id = info->id;
	if (!err)
		err = rs_conn_create_qp(conn);
	if (!err)
		err = rs_conn_meet(conn, &info->cm_data, info->depths);
	if (!err)
		err = speak(conn, rs_cm_accept);
	socket->data_len = 0;
	if (err && !info->err)
		rs_connreq_refuse(info, RS_REJECT_RESOURCES,
				  (struct rs_private_data){ 0 });
	step(conn, err, RS_CONN_AWAITS_CONFIRMATION);
}

static int on_address(struct rs_conn *conn)
{
	const struct rs_device *device = &conn->worker->domain->device;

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
		       struct rs_cm_data *cm_data)
{
	struct rs_private_data data = { event->data, event->data_len };
	int err = 0;

	*cm_data = (struct rs_cm_data){ 0 };
	if (!rs_conn_is_raw(conn))
		err = rs_msg_cm_decode(cm_data, &data, event->data);
	keep_data(conn->peer->socket, data);
	return err;
}

static void on_reply(struct rs_conn *conn, const struct rs_cm_event *event)
{
	struct rs_cm_data cm_data;
	int err = read_answer(conn, event, &cm_data);

	if (!err && !rs_conn_is_raw(conn) && !event->depths.ours)
		err = -EPROTO;
	if (err)
		rs_explain_foreign(conn, &cm_data, err);
	else
		err = rs_conn_meet(conn, &cm_data, event->depths);
	if (!err)
		err = rs_cm_establish(conn->id);
	if (err)
		rs_conn_fail(conn, err);
	else
		rs_conn_open(conn);
}

static void on_rejection(struct rs_conn *conn, const struct rs_cm_event *event)
{
	struct rs_cm_data cm_data;
	int err = 0;

	conn->peer->socket->data_len = 0;
	if (conn->state == RS_CONN_AWAITS_REPLY && !event->nobody_listens) {
		err = read_answer(conn, event, &cm_data);
		if (err == -EPROTONOSUPPORT)
			rs_explain_foreign(conn, &cm_data, err);
		else if (cm_data.reason)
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
	rs_conn_tx_progress(conn);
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
		conn->pending |= RS_PENDING_RESPONSE;
	socket->report(socket, RS_SOCKET_CONNECTED, 0);
}

void rs_socket_ended(struct rs_conn *conn)
{
	struct rs_peer *peer = conn->peer;
	struct rs_socket *socket = peer->socket;

	socket->conn = NULL;
	/* From here on, a receive that finds no message ends at once. */
	peer->in_doubt = true;
	rs_peer_inquire(conn->worker, peer);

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
	rs_conn_tx_progress(conn);
}

/* Once all has been delivered, the steps of parting have their own deadlines.
 */
static bool lingers_in_vain(struct rs_conn *conn, struct rs_linger *linger)
{
	struct rs_worker *worker = conn->worker;

	return conn->state == RS_CONN_OPEN &&
	       !(conn->notices & RS_NOTICE_CLOSING) &&
	       rs_linger_is_over(linger, worker, worker->ops->unfinished(conn));
}

void rs_socket_stop(struct rs_socket *socket)
{
	struct rs_linger linger = { 0 };

	begin_parting(socket);
	while (socket->conn) {
		struct rs_worker *worker = socket->conn->worker;

		rs_worker_drain(worker);
		if (lingers_in_vain(socket->conn, &linger))
			rs_conn_cut_short(socket->conn);
		rs_worker_destroy_failed(worker);
		if (socket->conn)
			rs_worker_pause(worker);
	}
}
