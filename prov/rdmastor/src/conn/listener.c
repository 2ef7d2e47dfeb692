/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "conn/listener.h"

#include <stdio.h>

#include "base/log.h"
#include "base/os.h"
#include "conn/internal.h"
#include "hw/ports.h"

static const struct rs_private_data no_data;

void rs_caller_refuse(const struct rs_caller *caller, enum rs_refusal refusal,
		      struct rs_private_data data)
{
	const struct rs_hello hello = { .refusal = (uint8_t)refusal };
	struct rs_greeting_wire greeting = rs_greeting_encode(&hello, data);

	if (caller->is_raw)
		rs_cm_reject(caller->id, data.len ? data.bytes : NULL,
			     (uint8_t)data.len);
	else
		rs_cm_reject(caller->id, &greeting, sizeof(greeting));
}

static void forget(struct rs_request *request)
{
	if (request->listener)
		request->listener->unanswered--;
	rs_list_unlink(&request->link);
	free(request);
}

static void reject(struct rs_request *request, struct rs_private_data data)
{
	if (!request->caller.err)
		rs_caller_refuse(&request->caller, RS_REFUSE_NONE, data);
	rs_cm_destroy(request->caller.id);
	forget(request);
}

static enum rs_refusal take_up(struct rs_listener *listener,
			       const struct rs_caller *caller,
			       struct rs_private_data data)
{
	struct rs_switchboard *board = listener->board;
	struct rs_request *request;

	if (listener->is_host_only &&
	    !rs_addr_same_host(&caller->from, &listener->name))
		return RS_REFUSE_BUSY;
	if (listener->unanswered >= listener->backlog) {
		rs_warn("refused %s: answer the requests that wait, or raise FI_BACKLOG\n",
			rs_addr_format(&caller->from).text);
		return RS_REFUSE_BUSY;
	}
	request = malloc(sizeof(*request));
	if (!request)
		return RS_REFUSE_RESOURCES;
	*request = (struct rs_request){ .board = board,
					.listener = listener,
					.caller = *caller };
	request->caller.serial = ++board->serial;
	rs_list_append(&board->requests, &request->link);
	listener->unanswered++;
	if (!listener->announce(listener, request, data))
		return RS_REFUSE_NONE;
	forget(request);
	return RS_REFUSE_RESOURCES;
}

static void on_request(struct rs_listener *listener,
		       const struct rs_cm_event *event)
{
	struct rs_private_data data = { event->data, event->data_len };
	struct rs_caller caller = { .id = event->id,
				    .is_raw = listener->is_raw,
				    .from = event->from,
				    .depths = event->depths };
	enum rs_refusal refusal = RS_REFUSE_VERSION;

	rs_cm_local_addr(caller.id, &caller.to);
	snprintf(caller.device, sizeof(caller.device), "%s",
		 rs_cm_device(caller.id));
	if (rs_cm_is_iwarp(caller.id))
		rs_alert(RS_IWARP_REFUSAL, caller.device);
	else if (event->err ||
		 (!caller.is_raw &&
		  (!caller.depths.ours ||
		   rs_greeting_decode(&caller.hello, &data, event->data))))
		rs_alert(
			"refused %s, which is no FI_EP_MSG of rdmastor's wire version %u: run the same release on both, or ask for FI_PROTO_RDMA_CM_IB_RC\n",
			rs_addr_format_host(&caller.from).text,
			RS_WIRE_VERSION);
	else
		refusal = take_up(listener, &caller, data);
	if (refusal) {
		rs_caller_refuse(&caller, refusal, no_data);
		rs_cm_destroy(caller.id);
	}
}

static void on_withdrawal(struct rs_switchboard *board,
			  const struct rs_cm_event *event)
{
	struct rs_request *request;

	rs_list_for_each(request, &board->requests, struct rs_request, link)
		if (request->caller.id == event->id)
			request->caller.err = -ECONNRESET;
}

static uint64_t attend(void *arg, bool readable)
{
	struct rs_switchboard *board = arg;
	struct rs_cm_event event;

	pthread_mutex_lock(&board->lock);
	if (readable && rs_cm_next_event(&board->cm, &event)) {
		/* A request's identifier inherits its listener's owner. */
		if (event.type == RS_CM_REQUEST)
			on_request(event.owner, &event);
		else
			on_withdrawal(board, &event);
	}
	pthread_mutex_unlock(&board->lock);
	return RS_NEVER;
}

void rs_switchboard_init(struct rs_switchboard *board)
{
	*board = (struct rs_switchboard){ .lock = PTHREAD_MUTEX_INITIALIZER };
	rs_list_init(&board->requests);
}

void rs_switchboard_destroy(struct rs_switchboard *board)
{
	struct rs_request *request;

	if (board->thread)
		rs_thread_stop(board->thread);
	rs_list_for_each_safe(request, &board->requests, struct rs_request,
			      link)
		reject(request, no_data);
	rs_cm_close(&board->cm);
}

/* What a failure leaves half done, the next call goes on from. */
static int start(struct rs_switchboard *board)
{
	int err = board->cm.channel ? 0 : rs_cm_open(&board->cm);

	if (!err && !board->thread)
		err = rs_thread_start(&board->thread, attend, board);
	if (!err && !board->is_watched)
		err = rs_thread_watch(board->thread, rs_cm_fd(&board->cm),
				      NULL);
	board->is_watched = !err;
	return err;
}

int rs_listener_bind(struct rs_listener *listener, const union rs_addr *name)
{
	union rs_addr bound = *name;
	struct rdma_cm_id *id;
	int err;

	if (listener->id && !rs_addr_compare(name, &listener->name))
		return 0;
	rs_ports_replace_loopback(&bound);
	err = rs_cm_create_bound_id(&bound, &id);
	if (err) {
		rs_explain_binding(name, err);
		return err;
	}
	if (listener->id)
		rs_cm_destroy(listener->id);
	listener->id = id;
	listener->name = bound;
	listener->is_host_only = rs_addr_is_loopback(name);
	return 0;
}

int rs_listener_listen(struct rs_listener *listener)
{
	struct rs_switchboard *board = listener->board;
	int err;

	pthread_mutex_lock(&board->lock);
	err = start(board);
	if (!err)
		err = rs_cm_migrate_id(&board->cm, listener->id, listener);
	if (!err)
		err = rs_cm_listen(listener->id);
	pthread_mutex_unlock(&board->lock);
	return err;
}

void rs_listener_close(struct rs_listener *listener)
{
	struct rs_switchboard *board = listener->board;
	struct rs_request *request;

	pthread_mutex_lock(&board->lock);
	if (listener->id)
		rs_cm_destroy(listener->id);
	rs_list_for_each(request, &board->requests, struct rs_request, link)
		if (request->listener == listener)
			request->listener = NULL;
	pthread_mutex_unlock(&board->lock);
}

/* Locks the switchboard, whatever it finds. */
static struct rs_request *lock_and_find(struct rs_switchboard *board,
					const struct fid *handle,
					uint64_t serial)
{
	struct rs_request *request;

	pthread_mutex_lock(&board->lock);
	rs_list_for_each(request, &board->requests, struct rs_request, link)
		if (&request->handle == handle &&
		    (!serial || request->caller.serial == serial))
			return request;
	return NULL;
}

int rs_request_peek(struct rs_switchboard *board, const struct fid *handle,
		    struct rs_caller *caller)
{
	const struct rs_request *request = lock_and_find(board, handle, 0);

	if (request)
		*caller = request->caller;
	pthread_mutex_unlock(&board->lock);
	return request ? 0 : -EINVAL;
}

int rs_request_reject(struct rs_switchboard *board, const struct fid *handle,
		      uint64_t serial, struct rs_private_data data)
{
	struct rs_request *request = lock_and_find(board, handle, serial);
	int err = request ? 0 : -EINVAL;

	if (!err)
		reject(request, data);
	pthread_mutex_unlock(&board->lock);
	return err;
}

int rs_request_take(struct rs_switchboard *board, const struct fid *handle,
		    struct rs_caller *caller, struct rs_cm *cm, void *owner)
{
	struct rs_request *request = lock_and_find(board, handle,
						   caller->serial);
	int err = request ? rs_cm_migrate_id(cm, request->caller.id, owner) :
			    -EINVAL;

	if (!err) {
		*caller = request->caller;
		forget(request);
	}
	pthread_mutex_unlock(&board->lock);
	return err;
}
