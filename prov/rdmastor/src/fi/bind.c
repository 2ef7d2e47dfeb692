/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Binding objects to an endpoint, and enabling it. As other providers do, we
 * also allow binding after fi_enable(), which takes effect at once.
 */
#include "fi/ep.h"

static const uint64_t counter_flags[RS_COUNTS_NOWHERE] = {
	[RS_COUNTS_SEND] = FI_SEND,
	[RS_COUNTS_RECV] = FI_RECV,
	[RS_COUNTS_READ] = FI_READ,
	[RS_COUNTS_WRITE] = FI_WRITE,
	[RS_COUNTS_REMOTE_READ] = FI_REMOTE_READ,
	[RS_COUNTS_REMOTE_WRITE] = FI_REMOTE_WRITE,
};

static uint64_t allowed_tx(const struct rs_fi_ep *ep)
{
	if (rs_fi_ep_is(ep, FI_CLASS_RX_CTX))
		return 0;
	return (ep->caps & FI_SEND ? ep->caps & (FI_MSG | FI_TAGGED) : 0) |
	       (ep->caps & FI_RMA ? ep->caps & (FI_READ | FI_WRITE) : 0) |
	       (ep->caps & (FI_READ | FI_WRITE) ? ep->caps & FI_ATOMIC : 0);
}

static bool reports_receives(const struct rs_fi_ep *ep)
{
	return ep->rx.cq || ep->cntrs[RS_COUNTS_RECV];
}

/* RMA programs often ask for messages too, but bind no CQ for receives. */
static uint64_t allowed_rx(const struct rs_fi_ep *ep)
{
	if (!(ep->caps & FI_RECV) || rs_fi_ep_is(ep, FI_CLASS_TX_CTX) ||
	    (ep->caps & (FI_RMA | FI_ATOMIC) && !reports_receives(ep)))
		return 0;
	return ep->caps & (FI_MSG | FI_TAGGED);
}

int rs_fi_ep_need_eq(struct rs_fi_ep *ep)
{
	struct rs_fi_domain *domain = ep->domain;

	if (ep->eq)
		return 0;
	return domain->eq ? rs_fi_eq_bind(&ep->eq, &domain->eq->fid.fid,
					  domain->fabric) :
			    -FI_ENOEQ;
}

/* A counter may take the place of a CQ. */
static int check_bindings(struct rs_fi_ep *ep)
{
	struct rs_fi_cntr *const *cntrs = ep->cntrs;
	bool counts_sends = cntrs[RS_COUNTS_SEND] || cntrs[RS_COUNTS_READ] ||
			    cntrs[RS_COUNTS_WRITE];

	if (ep->type == RS_EP_RDM && !ep->av)
		return -FI_ENOAV;
	if ((allowed_tx(ep) && !ep->tx.cq && !counts_sends) ||
	    (allowed_rx(ep) && !reports_receives(ep)))
		return -FI_ENOCQ;
	if ((ep->wants_srx && !ep->srx) || (ep->wants_stx && !ep->stx)) {
		rs_warn("an endpoint with FI_SHARED_CONTEXT needs one bound to it\n");
		return -FI_EINVAL;
	}
	return ep->type == RS_EP_RDM ? 0 : rs_fi_ep_need_eq(ep);
}

void rs_fi_ep_put_bindings(struct rs_fi_ep *ep)
{
	while (ep->binding_count)
		rs_cq_binding_put(ep->bindings[--ep->binding_count]);
}

void rs_fi_ep_unbind(struct rs_fi_ep *ep)
{
	while (ep->waitable_count)
		ep->waitables[--ep->waitable_count]->users--;
	memset(ep->cntrs, 0, sizeof(ep->cntrs));
	ep->tx = ep->rx = (struct rs_fi_ctx){ 0 };
	rs_fi_eq_unbind(ep->eq, &ep->fid.fid);
	ep->eq = NULL;
}

/* Has the readers of its CQs and counters make progress on its worker. */
static int get_bindings(struct rs_fi_ep *ep)
{
	for (size_t i = ep->binding_count; i < ep->waitable_count; i++) {
		ep->bindings[i] = rs_cq_binding_get(ep->waitables[i]->wait,
						    &ep->proto->worker);
		if (!ep->bindings[i])
			return -FI_ENOMEM;
		ep->binding_count++;
	}
	return 0;
}

static int add_waitable(struct rs_fi_ep *ep, struct rs_fi_waitable *waitable)
{
	rs_assert(ep->waitable_count < RS_EP_WAITABLES);
	ep->waitables[ep->waitable_count++] = waitable;
	if (ep->is_started && get_bindings(ep)) {
		ep->waitable_count--;
		return -FI_ENOMEM;
	}
	waitable->users++;
	return 0;
}

static void set_counters(struct rs_fi_ep *ep)
{
	size_t count = ep->caps & FI_RMA_EVENT ? RS_COUNTS_NOWHERE :
						 RS_COUNTS_REMOTE_READ;

	for (size_t i = 0; i < count; i++)
		ep->core.counters[i] = ep->cntrs[i] ? &ep->cntrs[i]->core :
						      NULL;
}

static unsigned int access_features(const struct rs_fi_ep *ep)
{
	const struct rs_mr_pools *pools = &ep->domain->core.rail.pools;

	if (pools->pins_no_regions)
		return RS_FEATURE_CHECKS;
	return (ep->caps & FI_RMA_EVENT ? RS_FEATURE_RMA_EVENT : 0) |
	       (pools->has_chosen_keys ? RS_FEATURE_CHOSEN_KEYS : 0);
}

static void init_core(struct rs_fi_ep *ep)
{
	struct rs_ep *core = &ep->core;

	set_counters(ep);
	core->cm.find_fi_addr = rs_fi_av_find_fi_addr;
	core->reports_src = ep->caps & FI_SOURCE;
	core->reports_unknown_src = ep->caps & FI_SOURCE_ERR;
	core->uses_srx = ep->srx;
	core->is_selective = !ep->rx.forced_flags;
	core->cm.may_write = ep->caps & FI_RMA && ep->caps & FI_WRITE;
	core->cm.features |= access_features(ep);
	rs_ep_open(ep->proto, core);
}

/* A connected endpoint has its peer, and an idle connection, from the start. */
static int create_peer(struct rs_cm_ep *ep, struct rs_worker *worker)
{
	struct rs_peer *peer = rs_peer_create(worker, ep);

	if (!peer)
		return -FI_ENOMEM;
	if (rs_rail_has_device(&worker->domain->rail) ?
		    rs_rc_create_conn(peer) :
		    rs_shm_create_conn(peer)) {
		rs_peer_put(peer);
		return -FI_ENOMEM;
	}
	ep->peer = peer;
	return 0;
}

/* What cannot be undone comes last. */
int rs_fi_ep_start(struct rs_fi_ep *ep)
{
	struct rs_worker *worker = &ep->proto->worker;
	int err;

	if (ep->is_started)
		return 0;
	rs_guard_inner(&worker->lock);
	err = get_bindings(ep);
	init_core(ep);
	if (!err)
		err = rs_worker_start(worker);
	if (!err && ep->type != RS_EP_RDM)
		err = worker->fault ?: create_peer(&ep->core.cm, worker);
	if (err) {
		rs_fi_ep_put_bindings(ep);
		return err;
	}

	if (ep->type == RS_EP_RAW)
		rs_raw_allow(ep->core.cm.peer, ep->cm.peer_credits);
	if (ep->srx)
		rs_list_append(&ep->srx->core.srx_users, &ep->core.srx_users);
	/* A peer's backlog is bounded by the endpoint that owns the peer. */
	if (ep->lender)
		ep->lender->core.extra_backlog = rs_max(
			ep->lender->core.extra_backlog, ep->core.extra_backlog);
	ep->rx_ep = ep->srx ? &ep->srx->core : &ep->core;
	ep->rx_peer = ep->srx ? NULL : ep->core.cm.peer;
	ep->is_started = true;
	return 0;
}

int rs_fi_ep_enable(struct rs_fi_ep *ep)
{
	const void *cq = ep->rx.cq ?: ep->tx.cq;
	int err;

	rs_guard_domain(ep->domain);
	if (ep->enabled)
		return 0;
	err = check_bindings(ep);
	if (!err && !ep->proto)
		err = rs_fi_worker_get(ep, ep->stx ?: cq);
	if (!err && ep->lender)
		err = rs_fi_ep_start(ep->lender);
	if (!err)
		err = rs_fi_ep_start(ep);
	if (err)
		return err;
	ep->tx.allowed = allowed_tx(ep);
	ep->rx.allowed = allowed_rx(ep);
	rs_fi_ctx_derive(ep, &ep->tx);
	rs_fi_ctx_derive(ep, &ep->rx);
	ep->enabled = true;
	return 0;
}

static void bind_ctx(struct rs_fi_ctx *ctx, struct rs_ep_cq *ep_cq,
		     struct rs_fi_cq *cq, uint64_t flags)
{
	ctx->cq = cq;
	*ep_cq = (struct rs_ep_cq){ .cq = &cq->queue };
	ctx->forced_flags = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
}

static int bind_cq(struct rs_fi_ep *ep, struct rs_fi_cq *cq, uint64_t flags)
{
	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) ||
	    !(flags & (FI_TRANSMIT | FI_RECV)))
		return -FI_EBADFLAGS;
	if (cq->domain != ep->domain || (flags & FI_TRANSMIT && ep->tx.cq) ||
	    (flags & FI_RECV && ep->rx.cq))
		return -FI_EINVAL;
	/* Outstanding operations would be freed to the wrong CQ's pool. */
	if ((flags & FI_TRANSMIT && ep->tx.allowed) ||
	    (flags & FI_RECV && ep->enabled && (ep->rx.allowed || ep->srx)))
		return -FI_EOPBADSTATE;
	if (add_waitable(ep, &cq->waitable))
		return -FI_ENOMEM;
	if (flags & FI_TRANSMIT)
		bind_ctx(&ep->tx, &ep->core.sends, cq, flags);
	if (flags & FI_RECV)
		bind_ctx(&ep->rx, &ep->core.recvs, cq, flags);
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
		if (flags & counter_flags[i] && ep->cntrs[i])
			return -FI_EINVAL;
	if (flags && add_waitable(ep, &cntr->waitable))
		return -FI_ENOMEM;
	for (size_t i = 0; i < RS_COUNTS_NOWHERE; i++)
		if (flags & counter_flags[i])
			ep->cntrs[i] = cntr;
	return 0;
}

static int bind_srx(struct rs_fi_ep *ep, struct rs_fi_ep *srx)
{
	if (ep->type != RS_EP_MSG || ep->srx || ep->proto ||
	    srx->domain != ep->domain)
		return -FI_EINVAL;
	ep->srx = srx;
	srx->users++;
	return 0;
}

/* A connectionless endpoint that has no worker by now is to borrow one. */
static int bind_stx(struct rs_fi_ep *ep, struct rs_fi_ep *stx)
{
	if (ep->type == RS_EP_RAW || ep->stx || ep->sep ||
	    stx->domain != ep->domain)
		return -FI_EINVAL;
	if (ep->type == RS_EP_RDM && !ep->proto) {
		int err = stx->proto ? 0 : rs_fi_worker_get(stx, NULL);

		if (!err && !rs_addr_port(&stx->proto->worker.name))
			err = rs_fi_worker_set_name(stx, NULL, 0);
		if (err)
			return err;
		ep->lender = stx;
		stx->users++;
		rs_fi_worker_get(ep, NULL);
	}
	ep->stx = stx;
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
	if (other->fclass == FI_CLASS_STX_CTX)
		return bind_stx(ep, rs_fi_object(other, ep));
	if (other->fclass == FI_CLASS_AV)
		return flags ? -FI_EBADFLAGS : rs_fi_av_bind_ep(other, ep);
	return rs_fi_eq_bind(&ep->eq, other, ep->domain->fabric);
}

int rs_fi_ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	int err;

	if (!other)
		return -FI_EINVAL;
	rs_guard_domain(ep->domain);
	if (!ep->is_started)
		return bind_by_class(ep, other, flags);
	if (ep->core.is_srx)
		return -FI_EOPBADSTATE;

	/* Completions read ep->core under the worker's lock. */
	rs_guard_inner(&ep->proto->worker.lock);
	err = bind_by_class(ep, other, flags);
	set_counters(ep);
	/* Posting threads read this without a lock, so write only a change. */
	if (ep->enabled && ep->rx.allowed != allowed_rx(ep)) {
		ep->rx.allowed = allowed_rx(ep);
		rs_fi_ctx_derive(ep, &ep->rx);
	}
	return err;
}
