/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The requests that come through a socket; see core/listener.h. */
#include "shm/shm.h"
#include "shm/transport.h"

struct rs_shm_listener {
	struct rs_shm_cm cm;
	struct rs_cm_source source;
	/* Set once the CM thread watches it. */
	struct rs_listener *owner;
};

struct connreq {
	struct rs_connreq base;
	struct rs_shm_req req;
};

static const struct rs_shm_req *req_of(const struct rs_connreq *request)
{
	return &rs_container_of(request, struct connreq, base)->req;
}

static void reject(struct rs_connreq *request, struct rs_private_data data)
{
	rs_shm_cm_reject(req_of(request)->fd, RS_REJECT_NONE, data);
}

static int take(struct rs_connreq *request, struct rs_peer *peer)
{
	return rs_shm_create_conn(peer);
}

static void accept_req(struct rs_connreq *request, struct rs_peer *peer)
{
	rs_shm_accept(rs_shm_conn_of(peer->conn), req_of(request));
}

static const struct rs_connreq_ops connreq_ops = { reject, take, accept_req };

static enum rs_reject_reason on_request(struct rs_shm_cm *cm,
					const struct rs_shm_req *req)
{
	struct rs_listener *owner =
		rs_container_of(cm, struct rs_shm_listener, cm)->owner;
	struct connreq *request = malloc(sizeof(*request));
	enum rs_reject_reason reason;

	if (!request)
		return RS_REJECT_RESOURCES;
	*request = (struct connreq){ .base.ops = &connreq_ops,
				     .base.info = { .type = owner->type,
						    .from = req->message.from,
						    .to = req->message.to },
				     .req = *req };
	reason = rs_listener_queue(owner, &request->base,
				   rs_shm_cm_user_data(&req->message));
	if (reason)
		free(request);
	return reason;
}

static void on_input(struct rs_cm_source *source)
{
	rs_shm_cm_poll(
		&rs_container_of(source, struct rs_shm_listener, source)->cm);
}

int rs_shm_listener_create(struct rs_shm_listener **out, union rs_addr *name,
			   bool is_alone)
{
	struct rs_shm_listener *listener = calloc(1, sizeof(*listener));
	int err;

	if (!listener)
		return -ENOMEM;
	listener->source.on_input = on_input;
	listener->cm.on_request = on_request;
	listener->cm.has_fallback = !is_alone;
	err = rs_shm_cm_open(&listener->cm);
	if (!err)
		err = rs_shm_cm_bind(&listener->cm, RS_SHM_MSG_SPACE, name);
	if (err)
		rs_shm_listener_destroy(listener);
	else
		*out = listener;
	return err;
}

int rs_shm_listener_start(struct rs_shm_listener *listener,
			  struct rs_listener *owner)
{
	if (!listener->owner) {
		int err = rs_cm_thread_watch(owner->cm_thread,
					     &listener->source,
					     listener->cm.epoll_fd);

		if (err)
			return err;
		listener->owner = owner;
	}
	return rs_shm_cm_listen(&listener->cm);
}

void rs_shm_listener_destroy(struct rs_shm_listener *listener)
{
	if (listener->owner)
		rs_cm_thread_unwatch(listener->owner->cm_thread,
				     &listener->source);
	rs_shm_cm_close(&listener->cm);
	free(listener);
}
