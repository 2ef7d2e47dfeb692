/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A socket is a connected endpoint's one connection, on an engine that it may
 * share with others. The application says when it connects or accepts, and it
 * gets one attempt.
 *
 * Its peer is its own, so that a receive directed at that peer is the socket's
 * alone. The peer has a connection for new messages only while that is open.
 *
 * Callers hold the engine's lock.
 */
#ifndef RS_CONN_SOCKET_H
#define RS_CONN_SOCKET_H

#include "conn/cm_data.h"
#include "conn/listener.h"
#include "conn/worker.h"

enum rs_socket_news {
	RS_SOCKET_CONNECTED,
	/* It never opened. */
	RS_SOCKET_FAILED,
	RS_SOCKET_ENDED,
};

struct rs_socket {
	/* The owner sets these five before it opens the socket. */
	void (*report)(struct rs_socket *socket, enum rs_socket_news update,
		       int err);
	union rs_addr name;
	unsigned int features;
	uint8_t tos;
	/* Raw only: the receives that can be posted. */
	unsigned int recv_depth;

	struct rs_peer *peer;
	/* NULL once it has ended. */
	struct rs_conn *conn;
	/*
	 * It holds a port of the application's choice, which a retry would
	 * lose.
	 */
	bool has_claim;
	/* Ours, until there is an answer. */
	uint8_t data[RS_CM_REPLY_SIZE];
	size_t data_len;
};

int rs_socket_open(struct rs_socket *socket, struct rs_worker *worker);

static inline bool rs_socket_is_unused(const struct rs_socket *socket)
{
	return socket->conn && socket->conn->state == RS_CONN_AWAITS_CALL;
}

/*
 * These two are for an unused socket, and report how they went. They take over
 * the request's identifier, or @id, which holds the socket's name or is NULL.
 */
void rs_socket_connect(struct rs_socket *socket, struct rdma_cm_id *id,
		       const union rs_addr *dest, struct rs_private_data data);
void rs_socket_accept(struct rs_socket *socket,
		      const struct rs_connreq_info *info,
		      struct rs_private_data data);

/*
 * Ends the connection once what is queued has gone, or nothing has for the
 * linger time. It drops the lock to wait.
 */
void rs_socket_stop(struct rs_socket *socket);
/* Once it has stopped, and nothing else refers to its peer. */
void rs_socket_close(struct rs_socket *socket, struct rs_worker *worker);

#endif
