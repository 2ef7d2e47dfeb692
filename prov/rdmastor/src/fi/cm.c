/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* An endpoint's name, and the calls and events of a connected one. */
#include "fi/ep.h"

int rs_fi_make_name(const struct rs_fi_domain *domain, const void *from,
		    size_t len, union rs_addr *name)
{
	union rs_addr given;

	*name = domain->addr;
	if (!from)
		return 0;
	if (rs_addr_set(&given, from, len) ||
	    given.sa.sa_family != name->sa.sa_family)
		return -FI_EINVAL;
	if (!rs_addr_is_any(&given) && !rs_addr_is_loopback(&given))
		*name = given;
	rs_addr_set_port(name, rs_addr_port(&given));
	return 0;
}

bool rs_fi_names_loopback(const void *from, size_t len)
{
	union rs_addr name;

	return !rs_addr_set(&name, from, len) && rs_addr_is_loopback(&name);
}

static void report(struct rs_socket *socket, enum rs_socket_news news, int err)
{
	struct rs_fi_ep *ep = rs_container_of(socket, struct rs_fi_ep,
					      core.socket);
	const struct rs_private_data data = { socket->data, socket->data_len };
	const struct fi_eq_entry entry = { &ep->fid.fid, ep->fid.fid.context,
					   0 };
	struct rs_fi_event **event = &ep->link.events[news == RS_SOCKET_ENDED];

	if (ep->core.closing)
		return;
	if (news == RS_SOCKET_FAILED)
		rs_fi_eq_post_error(ep->eq, *event, &entry, err, data);
	else
		rs_fi_eq_post_cm(ep->eq, *event,
				 news == RS_SOCKET_ENDED ? FI_SHUTDOWN :
							   FI_CONNECTED,
				 entry.fid, NULL, data);
	*event = NULL;
}

static int hold_name(struct rs_fi_ep *ep, const union rs_addr *name)
{
	int err = rs_listener_bind(&ep->link.holder, name);

	if (!err)
		ep->core.socket.name = ep->link.holder.name;
	return err;
}

static int take_request(struct rs_fi_ep *ep, const struct fid *handle)
{
	const char *device = rs_device_name(&ep->domain->core.device);
	struct rs_connreq_info *connreq = &ep->link.connreq;

	if (strcmp(connreq->device, device) != 0 ||
	    connreq->is_raw != (ep->kind == RS_EP_RAW)) {
		rs_warn("the request came through %s: open its domain and endpoint from the event's fi_info\n",
			connreq->device);
		return -FI_EINVAL;
	}
	ep->link.request = handle;
	ep->core.socket.name = connreq->to;
	return 0;
}

static int take_over(struct rs_fi_ep *ep, struct rs_fi_pep *pep)
{
	if (pep->is_listening || !pep->core.id)
		return -FI_EINVAL;
	ep->link.holder.id = pep->core.id;
	ep->link.holder.name = pep->core.name;
	ep->core.socket.name = pep->core.name;
	pep->core.id = NULL;
	return 0;
}

int rs_fi_link_open(struct rs_fi_ep *ep, const struct fi_info *info)
{
	struct rs_socket *socket = &ep->core.socket;
	struct rs_fi_link *link = &ep->link;
	size_t depth = info->rx_attr && info->rx_attr->size ?
			       info->rx_attr->size :
			       RS_RAW_RECV_DEPTH;
	int err;

	socket->report = report;
	socket->recv_depth = (unsigned int)rs_min(
		depth, ep->domain->core.device.limits.send_depth);
	link->holder.cm_thread = &ep->domain->fabric->cm_thread;
	link->peer_credits = UINT64_MAX;
	link->events[0] = rs_fi_event_create();
	link->events[1] = rs_fi_event_create();
	if (!link->events[0] || !link->events[1])
		return -FI_ENOMEM;

	/* A request's handle may have been freed, so it is looked for first. */
	if (info->handle && !rs_connreq_peek(link->holder.cm_thread,
					     info->handle, &link->connreq))
		return take_request(ep, info->handle);
	if (info->handle) {
		struct rs_fi_pep *pep = rs_fi_pep_find(ep->domain->fabric,
						       info->handle);

		if (pep)
			return take_over(ep, pep);
		rs_warn("the handle is neither an unanswered FI_CONNREQ nor a passive endpoint of this fabric\n");
		return -FI_EINVAL;
	}
	err = rs_fi_make_name(ep->domain, info->src_addr, info->src_addrlen,
			      &socket->name);
	return err || !rs_addr_port(&socket->name) ?
		       err :
		       hold_name(ep, &socket->name);
}

void rs_fi_link_close(struct rs_fi_ep *ep)
{
	struct rs_fi_link *link = &ep->link;

	if (link->request)
		rs_connreq_reject(link->holder.cm_thread, link->request,
				  link->connreq.serial,
				  (struct rs_private_data){ 0 });
	if (link->holder.id)
		rs_listener_close(&link->holder);
	free(link->events[0]);
	free(link->events[1]);
}

static bool is_connectable(const struct rs_fi_ep *ep)
{
	return ep->kind != RS_EP_RDM && !ep->core.is_shared;
}

static int ep_setname(struct fid *fid, void *from, size_t len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	union rs_addr name;
	int err = 0;

	if (!from || rs_fi_make_name(ep->domain, from, len, &name))
		return -FI_EINVAL;
	rs_fi_lock(ep->domain);
	if (ep->enabled || ep->link.request)
		err = -FI_EOPBADSTATE;
	else if (is_connectable(ep))
		err = hold_name(ep, &name);
	else if (rs_addr_compare(&name, &ep->proto->worker.name))
		err = rs_worker_rename(&ep->proto->worker, &name);
	if (!err && !is_connectable(ep))
		ep->proto->worker.is_host_only = rs_fi_names_loopback(from,
								      len);
	rs_fi_unlock(ep->domain);
	return err;
}

/* The service thread may be filling it in. */
static union rs_addr read_name(struct rs_fi_ep *ep, const union rs_addr *name)
{
	union rs_addr copy;

	if (!ep->enabled)
		return *name;
	rs_lock(&ep->proto->worker.lock);
	copy = *name;
	rs_unlock(&ep->proto->worker.lock);
	return copy;
}

static int ep_getname(struct fid *fid, void *to, size_t *len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	union rs_addr name = read_name(ep, is_connectable(ep) ?
						   &ep->core.socket.name :
						   &ep->proto->worker.name);

	return rs_fi_copy_name(&name, to, len);
}

static int ep_getpeer(struct fid_ep *fid, void *to, size_t *len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	union rs_addr name = ep->link.connreq.from;

	if (!is_connectable(ep))
		return -FI_ENOSYS;
	if (!name.sa.sa_family && ep->enabled)
		name = read_name(ep, &ep->core.socket.peer->name);
	return name.sa.sa_family ? rs_fi_copy_name(&name, to, len) :
				   -FI_ENOTCONN;
}

/* On success the engine is locked, and the socket is unused. */
static int begin_call(struct rs_fi_ep *ep, const void *data, size_t len)
{
	int err = rs_fi_check_cm_data(ep->kind == RS_EP_RAW, data, len);

	if (!err)
		err = rs_fi_ep_enable(ep);
	if (err)
		return err;
	rs_lock(&ep->proto->worker.lock);
	if (rs_socket_is_unused(&ep->core.socket))
		return 0;
	rs_unlock(&ep->proto->worker.lock);
	return -FI_EOPBADSTATE;
}

static int ep_connect(struct fid_ep *fid, const void *addr, const void *data,
		      size_t len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	union rs_addr dest;
	int err;

	if (!is_connectable(ep))
		return -FI_ENOSYS;
	if (ep->link.connreq.id)
		return -FI_EOPBADSTATE;
	if (rs_addr_set(&dest, addr, SIZE_MAX) ||
	    dest.sa.sa_family != ep->domain->addr.sa.sa_family ||
	    rs_addr_is_any(&dest) || !rs_addr_port(&dest)) {
		rs_warn("cannot connect: the address needs a host, a port, and the family of the domain's own\n");
		return -FI_EINVAL;
	}
	rs_ports_replace_loopback(&dest);
	err = begin_call(ep, data, len);
	if (err)
		return err;
	rs_socket_connect(&ep->core.socket, ep->link.holder.id, &dest,
			  (struct rs_private_data){ data, len });
	ep->link.holder.id = NULL;
	rs_unlock(&ep->proto->worker.lock);
	return 0;
}

static int ep_accept(struct fid_ep *fid, const void *data, size_t len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	struct rs_socket *socket = &ep->core.socket;
	struct rs_fi_link *link = &ep->link;
	int err;

	if (!is_connectable(ep))
		return -FI_ENOSYS;
	err = link->request ? begin_call(ep, data, len) : -FI_EOPBADSTATE;
	if (err)
		return err;
	err = rs_connreq_take(link->holder.cm_thread, link->request,
			      &link->connreq, &ep->proto->worker.cm,
			      socket->conn);
	if (!err) {
		link->request = NULL;
		rs_socket_accept(socket, &link->connreq,
				 (struct rs_private_data){ data, len });
	}
	rs_unlock(&ep->proto->worker.lock);
	return err;
}

static int ep_shutdown(struct fid_ep *fid, uint64_t flags)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	struct rs_socket *socket = &ep->core.socket;
	int err = 0;

	if (!is_connectable(ep))
		return -FI_ENOSYS;
	if (flags)
		return -FI_EBADFLAGS;
	if (!ep->enabled)
		return -FI_ENOTCONN;
	rs_lock(&ep->proto->worker.lock);
	if (rs_socket_is_unused(socket))
		err = -FI_ENOTCONN;
	else
		rs_ep_shut_down(ep->proto, &ep->core);
	rs_unlock(&ep->proto->worker.lock);
	return err;
}

struct fi_ops_cm rs_fi_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = ep_setname,
	.getname = ep_getname,
	.getpeer = ep_getpeer,
	.connect = ep_connect,
	.accept = ep_accept,
	.shutdown = ep_shutdown,
	RS_UNSUPPORTED(fi_ops_cm, listen),
	RS_UNSUPPORTED(fi_ops_cm, reject),
	RS_UNSUPPORTED(fi_ops_cm, join),
};
