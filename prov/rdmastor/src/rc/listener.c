/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "rc/listener.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/os.h"
#include "hw/ports.h"

void rs_explain_binding(const union rs_addr *name, int err)
{
	if (err == -EADDRINUSE)
		rs_alert("%s is in use: choose another port, or 0 for any\n",
			 rs_addr_format(name).text);
	/* The kernel says this too where either holder is a wildcard. */
	else if (err == -EADDRNOTAVAIL && rs_addr_port(name))
		rs_alert(
			"%s is in use or not this host's: choose another port, or an address that \"fi_info -p rdmastor -v\" lists\n",
			rs_addr_format(name).text);
	else
		rs_alert(
			"cannot take address %s (%s): use one that \"fi_info -p rdmastor -v\" lists for the domain's device\n",
			rs_addr_format(name).text, strerror(-err));
}

int rs_connreq_read(struct rs_connreq_info *info, enum rs_ep_type type,
		    const struct rs_cm_event *event,
		    struct rs_private_data *user)
{
	*info = (struct rs_connreq_info){ .id = event->id,
					  .type = type,
					  .from = event->from,
					  .depths = event->depths };
	return event->err ?
		       event->err :
		       rs_cm_data_decode(type, event, &info->cm_data, user);
}

void rs_connreq_refuse(const struct rs_connreq_info *info,
		       const struct rs_cm_data *ours,
		       struct rs_private_data user)
{
	uint8_t bytes[RS_CM_DATA_SIZE];
	uint8_t len = rs_cm_data_encode(info->type, ours, user, bytes);

	rs_cm_reject(info->id, len ? bytes : NULL, len);
}

static void forget(struct rs_connreq *request)
{
	if (request->listener)
		request->listener->unanswered--;
	rs_list_unlink(&request->link);
	free(request);
}

static void reject(struct rs_connreq *request, struct rs_private_data data)
{
	if (!request->info.err)
		rs_connreq_refuse(&request->info, &(struct rs_cm_data){ 0 },
				  data);
	rs_cm_destroy(request->info.id);
	forget(request);
}

static enum rs_reject_reason queue_request(struct rs_listener *listener,
					   const struct rs_connreq_info *info,
					   struct rs_private_data data)
{
	struct rs_cm_thread *cm_thread = listener->cm_thread;
	struct rs_connreq *request;

	if (listener->is_host_only &&
	    !rs_addr_same_host(&info->from, &listener->name))
		return RS_REJECT_BUSY;
	if (listener->unanswered >= listener->backlog) {
		rs_warn("refused %s: answer the requests that wait, or raise FI_BACKLOG\n",
			rs_addr_format(&info->from).text);
		return RS_REJECT_BUSY;
	}
	request = malloc(sizeof(*request));
	if (!request)
		return RS_REJECT_RESOURCES;
	*request = (struct rs_connreq){ .cm_thread = cm_thread,
					.listener = listener,
					.info = *info };
	request->info.serial = ++cm_thread->serial;
	rs_list_append(&cm_thread->requests, &request->link);
	listener->unanswered++;
	if (!listener->announce(listener, request, data))
		return RS_REJECT_NONE;
	forget(request);
	return RS_REJECT_RESOURCES;
}

static void on_request(struct rs_listener *listener,
		       const struct rs_cm_event *event)
{
	struct rs_cm_data ours = { .reason = RS_REJECT_VERSION };
	struct rs_connreq_info info;
	struct rs_private_data user;
	int err = rs_connreq_read(&info, listener->type, event, &user);

	rs_cm_local_addr(info.id, &info.to);
	snprintf(info.device, sizeof(info.device), "%s", rs_cm_device(info.id));
	if (rs_cm_is_iwarp(info.id))
		rs_alert(RS_IWARP_REFUSAL, info.device);
	else if (err)
		rs_alert(
			"refused %s, which is no FI_EP_MSG of rdmastor's wire version %u: run the same release on both, or ask for FI_PROTO_RDMA_CM_IB_RC\n",
			rs_addr_format_host(&info.from).text, RS_WIRE_VERSION);
	else
		ours.reason = (uint8_t)queue_request(listener, &info, user);
	if (ours.reason) {
		rs_connreq_refuse(&info, &ours, RS_NO_DATA);
		rs_cm_destroy(info.id);
	}
}

static void on_withdrawal(struct rs_cm_thread *cm_thread,
			  const struct rs_cm_event *event)
{
	struct rs_connreq *request;

	rs_list_for_each(request, &cm_thread->requests, struct rs_connreq, link)
		if (request->info.id == event->id)
			request->info.err = -ECONNRESET;
}

static uint64_t run(void *arg, bool readable)
{
	struct rs_cm_thread *cm_thread = arg;
	struct rs_cm_event event;

	rs_guard_mutex(&cm_thread->lock);
	if (readable && rs_cm_next_event(&cm_thread->cm, &event)) {
		/* A request's identifier inherits its listener's owner. */
		if (event.type == RS_CM_REQUEST)
			on_request(event.owner, &event);
		else
			on_withdrawal(cm_thread, &event);
	}
	return RS_NEVER;
}

void rs_cm_thread_destroy(struct rs_cm_thread *cm_thread)
{
	struct rs_connreq *request;

	if (cm_thread->thread)
		rs_thread_stop(cm_thread->thread);
	rs_list_for_each_safe(request, &cm_thread->requests, struct rs_connreq,
			      link)
		reject(request, RS_NO_DATA);
	rs_cm_close(&cm_thread->cm);
}

/* After a failure, the next call carries on from the step that failed. */
static int start(struct rs_cm_thread *cm_thread)
{
	int err = cm_thread->cm.channel ? 0 : rs_cm_open(&cm_thread->cm);

	if (!err && !cm_thread->thread)
		err = rs_thread_start(&cm_thread->thread, run, cm_thread);
	if (!err && !cm_thread->is_watched)
		err = rs_thread_watch(cm_thread->thread,
				      rs_cm_fd(&cm_thread->cm), NULL);
	cm_thread->is_watched = !err;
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
	struct rs_cm_thread *cm_thread = listener->cm_thread;
	int err;

	rs_guard_mutex(&cm_thread->lock);
	err = start(cm_thread);
	if (!err)
		err = rs_cm_migrate_id(&cm_thread->cm, listener->id, listener);
	if (!err)
		err = rs_cm_listen(listener->id);
	return err;
}

void rs_listener_close(struct rs_listener *listener)
{
	struct rs_cm_thread *cm_thread = listener->cm_thread;
	struct rs_connreq *request;

	rs_guard_mutex(&cm_thread->lock);
	if (listener->id)
		rs_cm_destroy(listener->id);
	rs_list_for_each(request, &cm_thread->requests, struct rs_connreq, link)
		if (request->listener == listener)
			request->listener = NULL;
}

static struct rs_connreq *find(struct rs_cm_thread *cm_thread,
			       const struct fid *handle, uint64_t serial)
{
	struct rs_connreq *request;

	rs_list_for_each(request, &cm_thread->requests, struct rs_connreq, link)
		if (&request->handle == handle &&
		    (!serial || request->info.serial == serial))
			return request;
	return NULL;
}

int rs_connreq_peek(struct rs_cm_thread *cm_thread, const struct fid *handle,
		    struct rs_connreq_info *info)
{
	rs_guard_mutex(&cm_thread->lock);
	const struct rs_connreq *request = find(cm_thread, handle, 0);

	if (request)
		*info = request->info;
	return request ? 0 : -EINVAL;
}

int rs_connreq_reject(struct rs_cm_thread *cm_thread, const struct fid *handle,
		      uint64_t serial, struct rs_private_data data)
{
	rs_guard_mutex(&cm_thread->lock);
	struct rs_connreq *request = find(cm_thread, handle, serial);

	if (request)
		reject(request, data);
	return request ? 0 : -EINVAL;
}

int rs_connreq_take(struct rs_cm_thread *cm_thread, const struct fid *handle,
		    struct rs_connreq_info *info, struct rs_cm *cm, void *owner)
{
	rs_guard_mutex(&cm_thread->lock);
	struct rs_connreq *request = find(cm_thread, handle, info->serial);
	int err = request ? rs_cm_migrate_id(cm, request->info.id, owner) :
			    -EINVAL;

	if (!err) {
		*info = request->info;
		forget(request);
	}
	return err;
}
