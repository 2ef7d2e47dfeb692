/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Passive endpoints, and the connection requests that they report. */
#include "fi/attrs.h"
#include "fi/ep.h"

/* Large enough for any burst of clients: a rejected one does not retry. */
#define DEFAULT_BACKLOG 16384

int rs_fi_check_cm_data(enum rs_ep_type type, const void *data, size_t len)
{
	if (len <= rs_cm_user_data_size(type) && (data || !len))
		return 0;
	rs_warn("private data needs a buffer, of at most FI_OPT_CM_DATA_SIZE, which is %zu\n",
		rs_cm_user_data_size(type));
	return -FI_EINVAL;
}

struct rs_fi_pep *rs_fi_pep_find(struct rs_fi_fabric *fabric,
				 const struct fid *handle)
{
	struct rs_fi_pep *pep;

	rs_guard_mutex(&fabric->peps_lock);
	rs_list_for_each(pep, &fabric->peps, struct rs_fi_pep, link)
		if (&pep->fid.fid == handle)
			return pep;
	return NULL;
}

static int request_close(struct fid *handle)
{
	return rs_connreq_reject(
		rs_container_of(handle, struct rs_connreq, handle)->cm_thread,
		handle, 0, RS_NO_DATA);
}

static struct fi_ops request_ops = RS_CLOSE_ONLY(request_close);

/* A wildcard listener may get a request through any device. */
static bool set_device(struct fi_info *info, const char *device)
{
	char **name = &info->domain_attr->name;

	if (*name && !strcmp(*name, device))
		return true;
	if (info->nic)
		fi_close(&info->nic->fid);
	info->nic = NULL;
	free(*name);
	*name = strdup(device);
	return *name;
}

/* A request through shared memory is for the device that has its address. */
static bool set_device_at(struct fi_info *info, const union rs_addr *addr)
{
	struct rs_port *ports;
	union rs_addr own;
	bool is_set = true;
	int count;

	if (!rs_addr_set(&own, info->src_addr, info->src_addrlen) &&
	    rs_addr_same_host(&own, addr))
		return true;
	count = rs_ports_list(&ports, RS_REACH_NONE);
	for (int i = 0; i < count; i++)
		if (rs_addr_same_host(&ports[i].addr, addr))
			is_set = set_device(info, ports[i].device);
	free(ports);
	return is_set && count >= 0;
}

static int announce(struct rs_listener *listener, struct rs_connreq *request,
		    struct rs_private_data data)
{
	struct rs_fi_pep *pep = rs_container_of(listener, struct rs_fi_pep,
						core);
	struct rs_fi_event *event = rs_fi_event_create();
	const struct rs_connreq_info *connreq = &request->info;
	struct fi_info *info = fi_dupinfo(pep->info);

	if (!event || !info ||
	    (pep->port.uses_device &&
	     !(*connreq->device ? set_device(info, connreq->device) :
				  set_device_at(info, &connreq->to))) ||
	    !rs_fi_set_addr(&info->src_addr, &info->src_addrlen,
			    &connreq->to) ||
	    !rs_fi_set_addr(&info->dest_addr, &info->dest_addrlen,
			    &connreq->from)) {
		fi_freeinfo(info);
		free(event);
		return -FI_ENOMEM;
	}
	request->handle = (struct fid){ FI_CLASS_CONNREQ, NULL, &request_ops };
	info->handle = &request->handle;
	info->addr_format = connreq->to.sa.sa_family == AF_INET ?
				    FI_SOCKADDR_IN :
				    FI_SOCKADDR_IN6;
	rs_fi_eq_post_cm(pep->eq, event, FI_CONNREQ, &pep->fid.fid, info, data);
	return 0;
}

static int bind_name(struct rs_fi_pep *pep, union rs_addr name)
{
	bool is_same = pep->port.is_bound &&
		       !rs_addr_compare(&name, &pep->core.name);
	int err = rs_fi_port_bind(&pep->port, &name);

	if (err || is_same)
		return err;
	pep->core.name = pep->port.name;
	pep->core.is_host_only = rs_addr_is_loopback(&name);
	return 0;
}

/* Shared memory comes first, or a neighbour could find only the device. */
static int start_listening(struct rs_fi_pep *pep)
{
	struct rs_fi_port *port = &pep->port;
	int err = 0;

	rs_guard_mutex(&pep->core.cm_thread->lock);
	if (port->shm)
		err = rs_shm_listener_start(port->shm, &pep->core);
	if (err || !port->uses_device)
		return err;
	return rs_rc_port_listen(&port->rc, &pep->fabric->channel, &pep->core);
}

static int pep_setname(struct fid *fid, void *from, size_t len)
{
	struct rs_fi_pep *pep = rs_fi_object(fid, pep);
	union rs_addr name;

	if (pep->is_listening)
		return -FI_EOPBADSTATE;
	return rs_addr_set(&name, from, len) ? -FI_EINVAL :
					       bind_name(pep, name);
}

static int pep_getname(struct fid *fid, void *to, size_t *len)
{
	return rs_fi_copy_name(&rs_fi_object(fid, pep)->core.name, to, len);
}

static int pep_listen(struct fid_pep *fid)
{
	struct rs_fi_pep *pep = rs_fi_object(fid, pep);
	int err;

	if (!pep->eq)
		return -FI_ENOEQ;
	if (pep->is_listening)
		return -FI_EOPBADSTATE;
	err = bind_name(pep, pep->core.name) ?: start_listening(pep);
	pep->is_listening = !err;
	return err;
}

static int pep_reject(struct fid_pep *fid, fid_t handle, const void *data,
		      size_t len)
{
	struct rs_listener *listener = &rs_fi_object(fid, pep)->core;
	int err = rs_fi_check_cm_data(listener->type, data, len);

	return err ? err :
		     rs_connreq_reject(listener->cm_thread, handle, 0,
				       (struct rs_private_data){ data, len });
}

static int pep_getopt(struct fid *fid, int level, int name, void *value,
		      size_t *len)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	return rs_fi_copy_size(
		rs_cm_user_data_size(rs_fi_object(fid, pep)->core.type), value,
		len);
}

static int pep_setopt(struct fid *fid, int level, int name, const void *value,
		      size_t len)
{
	return -FI_ENOPROTOOPT;
}

static int pep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rs_fi_pep *pep = rs_fi_object(fid, pep);

	return rs_fi_eq_bind(&pep->eq, other, pep->fabric);
}

static int pep_control(struct fid *fid, int command, void *arg)
{
	const int *backlog = arg;

	if (command != FI_BACKLOG)
		return -FI_ENOSYS;
	if (!backlog || *backlog <= 0)
		return -FI_EINVAL;
	rs_fi_object(fid, pep)->core.backlog = (size_t)*backlog;
	return 0;
}

/* The application may still answer the requests that it has read. */
static int pep_close(struct fid *fid)
{
	struct rs_fi_pep *pep = rs_fi_object(fid, pep);

	rs_mutex_lock(&pep->core.cm_thread->lock);
	rs_fi_port_close(&pep->port);
	rs_listener_disown(&pep->core);
	rs_mutex_unlock(&pep->core.cm_thread->lock);
	rs_fi_eq_unbind(pep->eq, fid);
	rs_mutex_lock(&pep->fabric->peps_lock);
	rs_list_unlink(&pep->link);
	rs_mutex_unlock(&pep->fabric->peps_lock);
	pep->fabric->users--;
	fi_freeinfo(pep->info);
	free(pep);
	return 0;
}

static struct fi_ops pep_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = pep_close,
	.bind = pep_bind,
	.control = pep_control,
	RS_UNSUPPORTED(fi_ops, ops_open),
};

static struct fi_ops_ep pep_ops = {
	.size = offsetof(struct fi_ops_ep, tx_ctx),
	.getopt = pep_getopt,
	.setopt = pep_setopt,
	RS_UNSUPPORTED(fi_ops_ep, cancel),
};

static struct fi_ops_cm pep_cm_ops = {
	.size = offsetof(struct fi_ops_cm, shutdown),
	.setname = pep_setname,
	.getname = pep_getname,
	.listen = pep_listen,
	.reject = pep_reject,
	RS_UNSUPPORTED(fi_ops_cm, getpeer),
	RS_UNSUPPORTED(fi_ops_cm, connect),
	RS_UNSUPPORTED(fi_ops_cm, accept),
};

int rs_fi_pep_open(struct fid_fabric *fabric, struct fi_info *info,
		   struct fid_pep **fid, void *context)
{
	const struct fi_info hints = rs_fi_full_hints(info);
	enum rs_ep_type type = rs_fi_ep_type(&hints);
	struct rs_options options;
	struct rs_fi_pep *pep;
	int err;

	if (!info || !info->domain_attr || type == RS_EP_RDM ||
	    rs_fi_unmet_hint(&hints, type)) {
		rs_warn("a passive endpoint needs an fi_info that fi_getinfo gave for FI_EP_MSG\n");
		return -FI_EINVAL;
	}
	if (rs_options_load(&options))
		return -FI_EINVAL;
	pep = calloc(1, sizeof(*pep));
	if (!pep)
		return -FI_ENOMEM;
	pep->fid = (struct fid_pep){ { FI_CLASS_PEP, context, &pep_fid_ops },
				     &pep_ops,
				     &pep_cm_ops };
	pep->fabric = rs_fi_object(fabric, fabric);
	pep->fabric->users++;
	rs_mutex_lock(&pep->fabric->peps_lock);
	rs_list_append(&pep->fabric->peps, &pep->link);
	rs_mutex_unlock(&pep->fabric->peps_lock);

	pep->port.uses_device = !info->domain_attr->name ||
				strcmp(info->domain_attr->name,
				       RS_SHM_DOMAIN) != 0;
	pep->port.uses_shm = options.shm && type != RS_EP_RAW;
	pep->core.cm_thread = &pep->fabric->cm_thread;
	pep->core.announce = announce;
	pep->core.type = type;
	pep->core.backlog = DEFAULT_BACKLOG;
	pep->core.name.sa.sa_family = info->addr_format == FI_SOCKADDR_IN6 ?
					      AF_INET6 :
					      AF_INET;
	pep->info = fi_dupinfo(info);
	err = pep->info ? 0 : -FI_ENOMEM;
	if (!err && info->src_addr)
		err = pep_setname(&pep->fid.fid, info->src_addr,
				  info->src_addrlen);
	return rs_fi_finish_open(pep, err, fid);
}
