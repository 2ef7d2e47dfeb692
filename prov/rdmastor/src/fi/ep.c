/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* An endpoint's life: open, bind, enable, close. */
#include "fi/objects.h"

static struct rs_fi_ep *ep_of(struct fid *fid)
{
	return rs_container_of(fid, struct rs_fi_ep, fid.fid);
}

/* With the endpoint's lock, or before anything else can reach it. */
static void set_driven(struct rs_fi_side *side, bool driven)
{
	if (!side->cq)
		return;
	rs_lock_inner(&side->cq->queue.lock);
	if (driven)
		rs_list_append(&side->cq->drives, &side->driven);
	else
		rs_list_remove(&side->driven);
	rs_unlock_inner(&side->cq->queue.lock);
}

static int ep_close(struct fid *fid)
{
	struct rs_fi_ep *ep = ep_of(fid);

	rs_fi_lock(ep->domain);
	rs_lock_inner(&ep->core.engine.lock);
	ep->core.engine.remember = NULL;
	rs_list_remove(&ep->on_av);
	for (fi_addr_t addr = 0; addr < ep->peer_slots; addr++)
		rs_fi_av_forget_peer(ep, addr);
	set_driven(&ep->tx, false);
	set_driven(&ep->rx, false);
	rs_unlock_inner(&ep->core.engine.lock);
	rs_fi_unlock(ep->domain);
	rs_ep_close(&ep->core);

	if (ep->tx.cq)
		ep->tx.cq->users--;
	if (ep->rx.cq)
		ep->rx.cq->users--;
	rs_fi_domain_unuse(ep->domain);
	free(ep->peers);
	free(ep);
	return 0;
}

static int bind_av(struct rs_fi_ep *ep, struct rs_fi_av *av, uint64_t flags)
{
	if (flags)
		return -FI_EBADFLAGS;
	if (ep->av || av->domain != ep->domain)
		return -FI_EINVAL;
	ep->av = av;
	rs_list_append(&av->eps, &ep->on_av);
	return 0;
}

static void bind_side(struct rs_fi_side *side, struct rs_fi_cq *cq,
		      uint64_t flags)
{
	side->cq = cq;
	side->forced_flags = flags & FI_SELECTIVE_COMPLETION ? 0 :
							       FI_COMPLETION;
	cq->users++;
}

static int bind_cq(struct rs_fi_ep *ep, struct rs_fi_cq *cq, uint64_t flags)
{
	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) ||
	    !(flags & (FI_TRANSMIT | FI_RECV)))
		return -FI_EBADFLAGS;
	if (cq->domain != ep->domain || (flags & FI_TRANSMIT && ep->tx.cq) ||
	    (flags & FI_RECV && ep->rx.cq))
		return -FI_EINVAL;
	if (flags & FI_TRANSMIT)
		bind_side(&ep->tx, cq, flags);
	if (flags & FI_RECV)
		bind_side(&ep->rx, cq, flags);
	return 0;
}

static int ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rs_fi_ep *ep = ep_of(fid);
	int err = -FI_EINVAL;

	if (!other)
		return -FI_EINVAL;
	rs_fi_lock(ep->domain);
	if (ep->enabled)
		err = -FI_EOPBADSTATE;
	else if (other->fclass == FI_CLASS_AV)
		err = bind_av(ep,
			      rs_container_of(other, struct rs_fi_av, fid.fid),
			      flags);
	else if (other->fclass == FI_CLASS_CQ)
		err = bind_cq(ep,
			      rs_container_of(other, struct rs_fi_cq, fid.fid),
			      flags);
	rs_fi_unlock(ep->domain);
	return err;
}

static int enable(struct rs_fi_ep *ep)
{
	uint64_t kinds = ep->caps & (FI_MSG | FI_TAGGED);
	uint64_t sends = (ep->caps & FI_SEND ? kinds : 0) |
			 (ep->caps & (FI_READ | FI_WRITE));
	uint64_t receives = ep->caps & FI_RECV ? kinds : 0;
	int err;

	if (ep->enabled)
		return 0;
	if (!ep->av)
		return -FI_ENOAV;
	if ((sends && !ep->tx.cq) || (receives && !ep->rx.cq))
		return -FI_ENOCQ;
	ep->core.engine.remember = rs_fi_av_remember_peer;
	err = rs_engine_start(&ep->core.engine);
	if (err)
		return err;

	ep->core.send_cq = ep->tx.cq ? &ep->tx.cq->queue : NULL;
	ep->core.recv_cq = ep->rx.cq ? &ep->rx.cq->queue : NULL;
	set_driven(&ep->tx, true);
	set_driven(&ep->rx, ep->rx.cq != ep->tx.cq);
	ep->tx.allowed = sends;
	ep->rx.allowed = receives;
	ep->enabled = true;
	return 0;
}

/* *@flags names one direction, and holds or gets its default flags. */
static int op_flags(struct rs_fi_ep *ep, int command, uint64_t *flags)
{
	uint64_t direction = flags ? *flags & (FI_TRANSMIT | FI_RECV) : 0;
	bool transmit = direction == FI_TRANSMIT;
	struct rs_fi_side *side = transmit ? &ep->tx : &ep->rx;

	if (!transmit && direction != FI_RECV)
		return -FI_EINVAL;
	if (command == FI_GETOPSFLAG)
		*flags = side->op_flags;
	else if (*flags & ~direction &
		 ~(transmit ? RS_TX_OP_FLAGS : RS_RX_OP_FLAGS))
		return -FI_EBADFLAGS;
	else
		side->op_flags = *flags & ~direction;
	return 0;
}

static int ep_control(struct fid *fid, int command, void *arg)
{
	struct rs_fi_ep *ep = ep_of(fid);
	int err = -FI_ENOSYS;

	rs_fi_lock(ep->domain);
	if (command == FI_ENABLE)
		err = enable(ep);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		err = op_flags(ep, command, arg);
	rs_fi_unlock(ep->domain);
	return err;
}

static ssize_t ep_cancel(struct fid *fid, void *context)
{
	struct rs_fi_ep *ep = ep_of(fid);

	rs_lock(&ep->core.engine.lock);
	rs_ep_cancel(&ep->core, context);
	rs_unlock(&ep->core.engine.lock);
	return 0;
}

static int ep_getopt(struct fid *fid, int level, int name, void *value,
		     size_t *len)
{
	return -FI_ENOPROTOOPT;
}

static int ep_setopt(struct fid *fid, int level, int name, const void *value,
		     size_t len)
{
	return -FI_ENOPROTOOPT;
}

/* A name with no host, or none at all, is completed from the domain's. */
static int make_name(const struct rs_fi_domain *domain, const void *from,
		     size_t len, union rs_addr *name)
{
	union rs_addr given;

	*name = domain->addr;
	if (!from)
		return 0;
	if (rs_addr_set(&given, from, len) ||
	    given.sa.sa_family != name->sa.sa_family)
		return -FI_EINVAL;
	if (!rs_addr_is_any(&given))
		*name = given;
	rs_addr_set_port(name, rs_addr_port(&given));
	return 0;
}

static int ep_setname(struct fid *fid, void *from, size_t len)
{
	struct rs_fi_ep *ep = ep_of(fid);
	union rs_addr name;
	int err = 0;

	if (!from || make_name(ep->domain, from, len, &name))
		return -FI_EINVAL;
	rs_fi_lock(ep->domain);
	if (ep->enabled)
		err = -FI_EOPBADSTATE;
	else if (rs_addr_compare(&name, &ep->core.engine.name))
		err = rs_engine_rename(&ep->core.engine, &name);
	rs_fi_unlock(ep->domain);
	return err;
}

static int ep_getname(struct fid *fid, void *to, size_t *len)
{
	return rs_fi_copy_name(&ep_of(fid)->core.engine.name, to, len);
}

static struct fi_ops ep_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = ep_close,
	.bind = ep_bind,
	.control = ep_control,
	.ops_open = rs_fi_room_open,
};

static struct fi_ops_ep ep_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = ep_cancel,
	.getopt = ep_getopt,
	.setopt = ep_setopt,
	RS_UNSUPPORTED(fi_ops_ep, tx_ctx),
	RS_UNSUPPORTED(fi_ops_ep, rx_ctx),
	RS_UNSUPPORTED(fi_ops_ep, rx_size_left),
	RS_UNSUPPORTED(fi_ops_ep, tx_size_left),
};

static struct fi_ops_cm cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = ep_setname,
	.getname = ep_getname,
	RS_UNSUPPORTED(fi_ops_cm, getpeer),
	RS_UNSUPPORTED(fi_ops_cm, connect),
	RS_UNSUPPORTED(fi_ops_cm, listen),
	RS_UNSUPPORTED(fi_ops_cm, accept),
	RS_UNSUPPORTED(fi_ops_cm, reject),
	RS_UNSUPPORTED(fi_ops_cm, shutdown),
	RS_UNSUPPORTED(fi_ops_cm, join),
};

static void init_side(struct rs_fi_ep *ep, struct rs_fi_side *side,
		      uint64_t op_flags)
{
	side->ep = ep;
	side->op_flags = op_flags;
	rs_list_init(&side->driven);
}

static int open_core(struct rs_fi_ep *ep, const struct fi_info *info)
{
	struct rs_fi_domain *domain = ep->domain;
	union rs_addr name;
	int err = make_name(domain, info->src_addr, info->src_addrlen, &name);

	if (err)
		return err;
	rs_fi_lock(domain);
	err = rs_ep_open(&ep->core, &domain->core, &name);
	rs_fi_unlock(domain);
	return err;
}

int rs_fi_ep_open(struct fid_domain *domain, struct fi_info *info,
		  struct fid_ep **fid, void *context)
{
	const char *unmet = info ? rs_fi_unmet_hint(info) : "a NULL fi_info";
	struct rs_fi_ep *ep;
	int err;

	if (unmet) {
		rs_warn("cannot open an endpoint for %s: see fi_rdmastor(7)\n",
			unmet);
		return -FI_EINVAL;
	}
	ep = calloc(1, sizeof(*ep));
	if (!ep)
		return -FI_ENOMEM;
	ep->domain = rs_fi_domain_use(domain);
	err = open_core(ep, info);
	if (err) {
		rs_fi_domain_unuse(ep->domain);
		free(ep);
		return err;
	}

	ep->caps = rs_fi_full_caps(info->caps);
	rs_list_init(&ep->on_av);
	init_side(ep, &ep->tx, info->tx_attr ? info->tx_attr->op_flags : 0);
	init_side(ep, &ep->rx, info->rx_attr ? info->rx_attr->op_flags : 0);
	ep->fid = (struct fid_ep){
		.fid = { FI_CLASS_EP, context, &ep_fid_ops },
		.ops = &ep_ops,
		.cm = &cm_ops,
		.msg = &rs_fi_msg_ops,
		.tagged = &rs_fi_tagged_ops,
		.rma = &rs_fi_rma_ops,
		.atomic = &rs_fi_atomic_ops,
		.collective = &rs_fi_collective_ops,
	};
	*fid = &ep->fid;
	return 0;
}
