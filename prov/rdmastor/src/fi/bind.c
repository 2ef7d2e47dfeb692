/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Binding objects to an endpoint, and enabling it, which puts them to work.
 * What is bound later, as other providers allow, goes to work at once.
 */
#include "fi/ep.h"

static const uint64_t counted[RS_COUNTS_NOWHERE] = {
	[RS_COUNTS_SEND] = FI_SEND,
	[RS_COUNTS_RECV] = FI_RECV,
	[RS_COUNTS_READ] = FI_READ,
	[RS_COUNTS_WRITE] = FI_WRITE,
	[RS_COUNTS_REMOTE_READ] = FI_REMOTE_READ,
	[RS_COUNTS_REMOTE_WRITE] = FI_REMOTE_WRITE,
};

void rs_fi_ep_unbind(struct rs_fi_ep *ep)
{
	if (ep->tx.cq)
		ep->tx.cq->waitable.users--;
	if (ep->rx.cq)
		ep->rx.cq->waitable.users--;
	for (size_t i = 0; i < RS_COUNTS_NOWHERE; i++)
		if (ep->cntrs[i])
			ep->cntrs[i]->waitable.users--;
	if (ep->srx)
		ep->srx->users--;
	rs_fi_eq_unbind(ep->eq, &ep->fid.fid);
}

static uint64_t sends_of(const struct rs_fi_ep *ep)
{
	return (ep->caps & FI_SEND ? ep->caps & (FI_MSG | FI_TAGGED) : 0) |
	       (ep->caps & FI_RMA ? ep->caps & (FI_READ | FI_WRITE) : 0) |
	       (ep->caps & (FI_READ | FI_WRITE) ? ep->caps & FI_ATOMIC : 0);
}

static bool reports_receives(const struct rs_fi_ep *ep)
{
	return ep->rx.cq || ep->cntrs[RS_COUNTS_RECV];
}

/* Users of RMA ask for messages too, and may then bind nothing for them. */
static uint64_t receives_of(const struct rs_fi_ep *ep)
{
	if (!(ep->caps & FI_RECV) ||
	    (ep->caps & (FI_RMA | FI_ATOMIC) && !reports_receives(ep)))
		return 0;
	return ep->caps & (FI_MSG | FI_TAGGED);
}

/*
 * Counters alone will do, for one who needs no word on which operation failed.
 */
static int check_bindings(struct rs_fi_ep *ep)
{
	struct rs_fi_cntr *const *cntrs = ep->cntrs;
	bool counts_sends = cntrs[RS_COUNTS_SEND] || cntrs[RS_COUNTS_READ] ||
			    cntrs[RS_COUNTS_WRITE];
	struct rs_fi_eq *fallback = ep->domain->eq;

	if (ep->kind == RS_EP_RDM && !ep->av)
		return -FI_ENOAV;
	if ((sends_of(ep) && !ep->tx.cq && !counts_sends) ||
	    (receives_of(ep) && !reports_receives(ep)))
		return -FI_ENOCQ;
	if (ep->wants_srx && !ep->srx) {
		rs_warn("an endpoint with FI_SHARED_CONTEXT needs one bound to it\n");
		return -FI_EINVAL;
	}
	if (ep->kind == RS_EP_RDM || ep->eq)
		return 0;
	return fallback ? rs_fi_eq_bind(&ep->eq, &fallback->fid.fid,
					ep->domain->fabric) :
			  -FI_ENOEQ;
}

void rs_fi_ep_put_bindings(struct rs_fi_ep *ep)
{
	while (ep->binding_count)
		rs_cq_binding_put(ep->bindings[--ep->binding_count]);
}

static int add_binding(struct rs_fi_ep *ep, struct rs_wait *wait)
{
	struct rs_cq_binding *binding = rs_cq_binding_get(wait,
							  &ep->proto->worker);

	if (!binding)
		return -FI_ENOMEM;
	ep->bindings[ep->binding_count++] = binding;
	return 0;
}

static int add_bindings(struct rs_fi_ep *ep)
{
	if ((ep->tx.cq && add_binding(ep, &ep->tx.cq->queue.wait)) ||
	    (ep->rx.cq && add_binding(ep, &ep->rx.cq->queue.wait)))
		return -FI_ENOMEM;
	for (size_t i = 0; i < RS_COUNTS_NOWHERE; i++)
		if (ep->cntrs[i] && add_binding(ep, &ep->cntrs[i]->core.wait))
			return -FI_ENOMEM;
	return 0;
}

static void give_counters(struct rs_fi_ep *ep)
{
	size_t count = ep->caps & FI_RMA_EVENT ? RS_COUNTS_NOWHERE :
						 RS_COUNTS_REMOTE_READ;

	for (size_t i = 0; i < count; i++)
		ep->core.counters[i] = ep->cntrs[i] ? &ep->cntrs[i]->core :
						      NULL;
}

static void init_core(struct rs_fi_ep *ep)
{
	struct rs_ep *core = &ep->core;

	give_counters(ep);
	core->cm.find_fi_addr = rs_fi_av_find_fi_addr;
	core->reports_src = ep->caps & FI_SOURCE;
	core->reports_unknown_src = ep->caps & FI_SOURCE_ERR;
	core->uses_srx = ep->srx;
	core->is_selective = !ep->rx.forced_flags;
	core->cm.features = (ep->caps & FI_RMA_EVENT ? RS_FEATURE_RMA_EVENT :
						       0) |
			    (ep->domain->core.rail.pools.has_chosen_keys ?
				     RS_FEATURE_CHOSEN_KEYS :
				     0);
	rs_ep_open(ep->proto, core);
}

/* A connected endpoint has its peer, and an idle connection, from the start. */
static int create_peer(struct rs_cm_ep *ep, struct rs_worker *worker)
{
	struct rs_peer *peer;

	if (worker->fault)
		return worker->fault;
	peer = rs_peer_create(worker, ep);
	if (!peer)
		return -FI_ENOMEM;
	if (rs_rc_create_conn(peer)) {
		rs_peer_put(peer);
		return -FI_ENOMEM;
	}
	ep->peer = peer;
	return 0;
}

/* With both locks. The step that cannot be undone comes last. */
static int go_live(struct rs_fi_ep *ep)
{
	struct rs_worker *worker = &ep->proto->worker;
	int err = add_bindings(ep);

	init_core(ep);
	if (!err)
		err = rs_worker_start(worker);
	if (!err && ep->kind != RS_EP_RDM)
		err = create_peer(&ep->core.cm, worker);
	if (err) {
		rs_fi_ep_put_bindings(ep);
		return err;
	}

	if (ep->kind == RS_EP_RAW)
		rs_raw_allow(ep->core.cm.peer, ep->cm.peer_credits);
	if (ep->srx)
		rs_list_append(&ep->srx->core.srx_users, &ep->core.srx_users);
	ep->rx_ep = ep->srx ? &ep->srx->core : &ep->core;
	ep->rx_peer = ep->srx ? NULL : ep->core.cm.peer;
	ep->tx.allowed = sends_of(ep);
	ep->rx.allowed = receives_of(ep);
	ep->enabled = true;
	return 0;
}

static int enable(struct rs_fi_ep *ep)
{
	const void *queue = ep->rx.cq ? ep->rx.cq : ep->tx.cq;
	int err = check_bindings(ep);

	if (!err && !ep->proto)
		err = rs_fi_worker_get(ep, queue, &ep->domain->addr);
	if (err)
		return err;
	rs_lock_inner(&ep->proto->worker.lock);
	err = go_live(ep);
	rs_unlock_inner(&ep->proto->worker.lock);
	return err;
}

int rs_fi_ep_enable(struct rs_fi_ep *ep)
{
	int err;

	rs_fi_lock(ep->domain);
	err = ep->enabled ? 0 : enable(ep);
	rs_fi_unlock(ep->domain);
	return err;
}

static void bind_side(struct rs_fi_side *side, struct rs_ep_cq *ep_cq,
		      struct rs_fi_cq *cq, uint64_t flags)
{
	side->cq = cq;
	*ep_cq = (struct rs_ep_cq){ .cq = &cq->queue };
	side->forced_flags = flags & FI_SELECTIVE_COMPLETION ? 0 :
							       FI_COMPLETION;
	cq->waitable.users++;
}

static int bind_cq(struct rs_fi_ep *ep, struct rs_fi_cq *cq, uint64_t flags)
{
	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) ||
	    !(flags & (FI_TRANSMIT | FI_RECV)))
		return -FI_EBADFLAGS;
	if (cq->domain != ep->domain || (flags & FI_TRANSMIT && ep->tx.cq) ||
	    (flags & FI_RECV && ep->rx.cq))
		return -FI_EINVAL;
	/* Operations under way could not go back to the pool they came from. */
	if ((flags & FI_TRANSMIT && ep->tx.allowed) ||
	    (flags & FI_RECV && ep->enabled && (ep->rx.allowed || ep->srx)))
		return -FI_EOPBADSTATE;
	if (ep->enabled && add_binding(ep, &cq->queue.wait))
		return -FI_ENOMEM;
	if (flags & FI_TRANSMIT)
		bind_side(&ep->tx, &ep->core.sends, cq, flags);
	if (flags & FI_RECV)
		bind_side(&ep->rx, &ep->core.recvs, cq, flags);
	ep->core.is_selective = !ep->rx.forced_flags;
	return 0;
}

static int bind_cntr(struct rs_fi_ep *ep, struct rs_fi_cntr *cntr,
		     uint64_t flags)
{
	if (flags &
	    ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE | RS_REMOTE_ACCESS))
		return -FI_EBADFLAGS;
	if (cntr->domain != ep->domain)
		return -FI_EINVAL;
	for (size_t i = 0; i < RS_COUNTS_NOWHERE; i++)
		if (flags & counted[i] && ep->cntrs[i])
			return -FI_EINVAL;
	if (ep->enabled && flags && add_binding(ep, &cntr->core.wait))
		return -FI_ENOMEM;
	for (size_t i = 0; i < RS_COUNTS_NOWHERE; i++) {
		if (flags & counted[i]) {
			ep->cntrs[i] = cntr;
			cntr->waitable.users++;
		}
	}
	return 0;
}

static int bind_srx(struct rs_fi_ep *ep, struct rs_fi_ep *srx)
{
	if (ep->kind != RS_EP_MSG || ep->srx || ep->proto ||
	    srx->domain != ep->domain)
		return -FI_EINVAL;
	ep->srx = srx;
	srx->users++;
	return 0;
}

static int bind_by_class(struct rs_fi_ep *ep, struct fid *other, uint64_t flags)
{
	if (other->fclass == FI_CLASS_CQ)
		return bind_cq(ep, rs_fi_object(other, cq), flags);
	if (other->fclass == FI_CLASS_CNTR)
		return bind_cntr(ep, rs_fi_object(other, cntr), flags);
	if (other->fclass == FI_CLASS_SRX_CTX)
		return bind_srx(ep, rs_fi_object(other, ep));
	if (other->fclass == FI_CLASS_AV)
		return flags ? -FI_EBADFLAGS : rs_fi_av_bind_ep(other, ep);
	return rs_fi_eq_bind(&ep->eq, other, ep->domain->fabric);
}

/* Completions look at the outlet under the engine's lock. */
static int bind_late(struct rs_fi_ep *ep, struct fid *other, uint64_t flags)
{
	int err;

	if (ep->core.is_srx)
		return -FI_EOPBADSTATE;
	rs_lock_inner(&ep->proto->worker.lock);
	err = bind_by_class(ep, other, flags);
	give_counters(ep);
	/* Other threads may be posting, and read it with no lock. */
	if (ep->rx.allowed != receives_of(ep))
		ep->rx.allowed = receives_of(ep);
	rs_unlock_inner(&ep->proto->worker.lock);
	return err;
}

int rs_fi_ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	int err;

	if (!other)
		return -FI_EINVAL;
	rs_fi_lock(ep->domain);
	err = ep->enabled ? bind_late(ep, other, flags) :
			    bind_by_class(ep, other, flags);
	rs_fi_unlock(ep->domain);
	return err;
}
