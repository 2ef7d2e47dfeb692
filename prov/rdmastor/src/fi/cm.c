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
	/* With a device, rdma_cm refuses an address that is not this host's. */
	if (rs_rail_has_device(&domain->core.rail) ||
	    rs_addr_replace_local(name, &domain->addr))
		return 0;
	rs_explain_binding(name, -FI_EADDRNOTAVAIL);
	return -FI_EADDRNOTAVAIL;
}

bool rs_fi_is_loopback(const void *from, size_t len)
{
	union rs_addr name;

	return !rs_addr_set(&name, from, len) && rs_addr_is_loopback(&name);
}

static void notify(struct rs_cm_ep *cm_ep, enum rs_cm_ep_event type, int err)
{
	struct rs_fi_ep *ep = rs_container_of(cm_ep, struct rs_fi_ep, core.cm);
	const struct rs_private_data data = { cm_ep->data, cm_ep->data_len };
	const struct fi_eq_entry entry = { &ep->fid.fid, ep->fid.fid.context,
					   0 };
	struct rs_fi_event **event = &ep->cm.events[type == RS_EP_SHUTDOWN];

	if (ep->core.is_closing)
		return;
	rs_assert(*event);
	if (type == RS_EP_CONNECT_FAILED)
		rs_fi_eq_post(ep->eq, *event, FI_CONNECTED, entry, err, data);
	else
		rs_fi_eq_post_cm(ep->eq, *event,
				 type == RS_EP_SHUTDOWN ? FI_SHUTDOWN :
							  FI_CONNECTED,
				 entry.fid, NULL, data);
	*event = NULL;
	if (ep->cm.accept.poll)
		rs_fi_eq_end_accept(ep->eq, &ep->cm.accept);
}

static int bind_name(struct rs_fi_ep *ep, const union rs_addr *name)
{
	int err = rs_fi_port_bind(&ep->cm.port, name);

	if (!err)
		ep->core.cm.name = ep->cm.port.name;
	return err;
}

static struct rs_cm_thread *cm_thread_of(const struct rs_fi_ep *ep)
{
	return &ep->domain->fabric->cm_thread;
}

/* Any domain can take a request that came through shared memory. */
static bool can_take(const struct rs_fi_ep *ep,
		     const struct rs_connreq_info *connreq)
{
	return connreq->type == ep->type &&
	       (!*connreq->device ||
		!strcmp(connreq->device, rs_rail_name(&ep->domain->core.rail)));
}

static int take_connreq(struct rs_fi_ep *ep, const struct fid *handle)
{
	struct rs_connreq_info *connreq = &ep->cm.connreq;

	if (!can_take(ep, connreq)) {
		rs_warn("the request came through %s: open its domain and endpoint from the event's fi_info\n",
			*connreq->device ? connreq->device : "shared memory");
		return -FI_EINVAL;
	}
	ep->cm.request = handle;
	ep->core.cm.name = connreq->to;
	return 0;
}

static int take_pep_name(struct rs_fi_ep *ep, struct rs_fi_pep *pep)
{
	if (pep->is_listening || !pep->port.is_bound)
		return -FI_EINVAL;
	ep->cm.port = pep->port;
	ep->core.cm.name = pep->port.name;
	pep->port = (struct rs_fi_port){ .uses_device = pep->port.uses_device,
					 .uses_shm = pep->port.uses_shm };
	return 0;
}

int rs_fi_cm_open(struct rs_fi_ep *ep, const struct fi_info *info)
{
	struct rs_cm_ep *cm_ep = &ep->core.cm;
	struct rs_fi_cm_state *cm = &ep->cm;
	size_t depth = info->rx_attr->size ?: RS_RAW_RECV_DEPTH;
	int err;

	cm_ep->notify = notify;
	cm_ep->recv_depth = (unsigned int)rs_min(
		depth, ep->domain->core.rail.device.limits.send_depth);
	cm_ep->port = &cm->port.rc;
	cm->port.uses_device = rs_rail_has_device(&ep->domain->core.rail);
	cm->peer_credits = UINT64_MAX;
	cm->events[0] = rs_fi_event_create();
	cm->events[1] = rs_fi_event_create();
	if (!cm->events[0] || !cm->events[1])
		return -FI_ENOMEM;

	/* The handle may be stale, so it is only ever looked up. */
	if (info->handle &&
	    !rs_connreq_peek(cm_thread_of(ep), info->handle, &cm->connreq))
		return take_connreq(ep, info->handle);
	if (info->handle) {
		struct rs_fi_pep *pep = rs_fi_pep_find(ep->domain->fabric,
						       info->handle);

		if (pep)
			return take_pep_name(ep, pep);
		rs_warn("the handle is neither an unanswered FI_CONNREQ nor a passive endpoint of this fabric\n");
		return -FI_EINVAL;
	}
	err = rs_fi_make_name(ep->domain, info->src_addr, info->src_addrlen,
			      &cm_ep->name);
	return err || !rs_addr_port(&cm_ep->name) ? err :
						    bind_name(ep, &cm_ep->name);
}

void rs_fi_cm_close(struct rs_fi_ep *ep)
{
	struct rs_fi_cm_state *cm = &ep->cm;

	if (cm->request)
		rs_connreq_reject(cm_thread_of(ep), cm->request,
				  cm->connreq.serial, RS_NO_DATA);
	rs_fi_port_close(&cm->port);
	free(cm->events[0]);
	free(cm->events[1]);
}

static bool is_msg_ep(const struct rs_fi_ep *ep)
{
	return ep->type != RS_EP_RDM && !ep->core.is_srx;
}

static int ep_setname(struct fid *fid, void *from, size_t len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	union rs_addr name;

	if (!from)
		return -FI_EINVAL;
	rs_guard_domain(ep->domain);
	if (ep->enabled || ep->cm.request || ep->lender)
		return -FI_EOPBADSTATE;
	if (is_msg_ep(ep))
		return rs_fi_make_name(ep->domain, from, len, &name) ?:
			       bind_name(ep, &name);
	/* One that was to borrow a worker needs its own for this. */
	return (ep->proto ? 0 : rs_fi_worker_get(ep, NULL)) ?:
		       rs_fi_worker_set_name(ep, from, len);
}

/* The progress thread may be writing @name, while it connects. */
static union rs_addr read_name(struct rs_fi_ep *ep, const union rs_addr *name)
{
	if (!ep->enabled)
		return *name;
	rs_guard_worker(ep);
	return *name;
}

static int ep_getname(struct fid *fid, void *to, size_t *len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	union rs_addr name;

	if (!is_msg_ep(ep) && !ep->proto) {
		rs_warn("this endpoint takes the name of its shared transmit context: bind that first\n");
		return -FI_EOPBADSTATE;
	}
	name = read_name(ep, is_msg_ep(ep) ? &ep->core.cm.name :
					     &ep->proto->worker.name);
	return rs_fi_copy_name(&name, to, len);
}

static int ep_getpeer(struct fid_ep *fid, void *to, size_t *len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	union rs_addr name = ep->cm.connreq.from;

	if (!is_msg_ep(ep))
		return -FI_ENOSYS;
	if (!name.sa.sa_family && ep->enabled)
		name = read_name(ep, &ep->core.cm.peer->name);
	return name.sa.sa_family ? rs_fi_copy_name(&name, to, len) :
				   -FI_ENOTCONN;
}

static bool is_idle(const struct rs_fi_ep *ep)
{
	const struct rs_conn *conn = ep->core.cm.peer->conn;

	return conn && conn->state == RS_CONN_IDLE;
}

static int ep_connect(struct fid_ep *fid, const void *addr, const void *data,
		      size_t len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	struct rs_peer *peer;
	union rs_addr dest;
	int err;

	if (!is_msg_ep(ep))
		return -FI_ENOSYS;
	if (ep->cm.connreq.serial)
		return -FI_EOPBADSTATE;
	if (rs_addr_set(&dest, addr, SIZE_MAX) ||
	    dest.sa.sa_family != ep->domain->addr.sa.sa_family ||
	    rs_addr_is_any(&dest) || !rs_addr_port(&dest)) {
		rs_warn("cannot connect: the address needs a host, a port, and the family of the domain's own\n");
		return -FI_EINVAL;
	}
	rs_fi_domain_canonicalize(ep->domain, &dest);
	err = rs_fi_check_cm_data(ep->type, data, len) ?: rs_fi_ep_enable(ep);
	if (err)
		return err;
	rs_guard_worker(ep);
	if (!is_idle(ep))
		return -FI_EOPBADSTATE;
	peer = ep->core.cm.peer;
	peer->name = dest;
	rs_cm_ep_keep_data(peer->ep, (struct rs_private_data){ data, len });
	err = rs_peer_connect_from(peer, peer->worker->ifaces);
	if (err)
		peer->name = (union rs_addr){ 0 };
	return err;
}

static void poll_accept(struct rs_fi_accept *accept)
{
	struct rs_fi_ep *ep = rs_container_of(accept, struct rs_fi_ep,
					      cm.accept);
	struct rs_conn *conn;

	rs_guard_domain(ep->domain);
	rs_guard_inner(&ep->proto->worker.lock);
	conn = ep->core.cm.peer->conn;
	if (conn && conn->state == RS_CONN_CONNECTING)
		conn->iface->ops->poll_handshake(conn);
	rs_worker_destroy_failed(&ep->proto->worker);
}

static int ep_accept(struct fid_ep *fid, const void *data, size_t len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	struct rs_fi_cm_state *cm = &ep->cm;
	int err;

	if (!is_msg_ep(ep))
		return -FI_ENOSYS;
	if (!cm->request)
		return -FI_EOPBADSTATE;
	err = rs_fi_check_cm_data(ep->type, data, len) ?: rs_fi_ep_enable(ep);
	if (err)
		return err;
	rs_guard_worker(ep);
	if (!is_idle(ep))
		return -FI_EOPBADSTATE;
	cm->accept.poll = poll_accept;
	rs_fi_eq_begin_accept(ep->eq, &cm->accept);
	err = rs_connreq_accept(cm_thread_of(ep), cm->request,
				cm->connreq.serial, ep->core.cm.peer,
				(struct rs_private_data){ data, len });
	if (err)
		rs_fi_eq_end_accept(ep->eq, &cm->accept);
	else
		cm->request = NULL;
	return err;
}

static int ep_shutdown(struct fid_ep *fid, uint64_t flags)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);

	if (!is_msg_ep(ep))
		return -FI_ENOSYS;
	if (flags && (flags != FI_RDMASTOR_ABORT || ep->type != RS_EP_RAW))
		return -FI_EBADFLAGS;
	if (!ep->enabled)
		return -FI_ENOTCONN;
	rs_guard_worker(ep);
	if (is_idle(ep))
		return -FI_ENOTCONN;
	if (flags)
		rs_ep_abort(ep->proto, &ep->core);
	else
		rs_ep_shut_down(ep->proto, &ep->core);
	return 0;
}

struct fi_ops_cm rs_fi_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = ep_setname,
	.getname = ep_getname,
	.getpeer = ep_getpeer,
	.connect = ep_connect,
	.accept = ep_accept,
	.shutdown = ep_shutdown,
	.join = rs_fi_join,
	RS_UNSUPPORTED(fi_ops_cm, listen),
	RS_UNSUPPORTED(fi_ops_cm, reject),
};
