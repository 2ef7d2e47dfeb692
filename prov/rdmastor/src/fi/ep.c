/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Opening and closing endpoints and shared contexts; their options.
 *
 * A peer tells connectionless endpoints apart by their connections. So only
 * those that need no name, as they just initiate RMA and atomics, use the
 * worker and the connections of their shared transmit context.
 */
#include "fi/ep.h"

#include "fi/attrs.h"
#include "proto/collective.h"
#include "proto/order.h"
#include "proto/posted.h"

#define DEFAULT_MIN_MULTI_RECV 64

static void stop(struct rs_fi_ep *ep)
{
	struct rs_worker *worker = &ep->proto->worker;

	rs_lock(&worker->lock);
	rs_fi_ep_put_bindings(ep);
	if (ep->is_started && ep->lender)
		rs_ep_close_borrower(ep->proto, &ep->core, ep->sep);
	else if (ep->is_started)
		rs_ep_close(ep->proto, &ep->core);
	if (ep->collectives)
		rs_collectives_close(ep->collectives);
	rs_unlock(&worker->lock);
	rs_fi_worker_put(ep);
}

int rs_fi_ep_close(struct fid *fid)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	int err;

	if (ep->users)
		return -FI_EBUSY;
	if (ep->cm.accept.poll)
		rs_fi_eq_forget_accept(ep->eq, &ep->cm.accept);
	if (ep->av) {
		rs_guard_domain(ep->domain);
		rs_fi_av_unbind_ep(ep);
	}
	if (ep->proto)
		stop(ep);
	err = ep->core.close_error;
	rs_fi_peer_keys_disown(ep);
	rs_fi_cm_close(ep);
	rs_fi_ep_unbind(ep);
	if (ep->srx)
		ep->srx->users--;
	if (ep->stx && ep->lender)
		ep->lender->users--;
	ep->domain->users--;
	free(ep);
	return err;
}

/* *@flags names one direction, and holds or receives its default flags. */
static int op_flags(struct rs_fi_ep *ep, int command, uint64_t *flags)
{
	const struct rs_fi_profile *profile = &rs_fi_profiles[ep->type];
	uint64_t direction = flags ? *flags & (FI_TRANSMIT | FI_RECV) : 0;
	bool transmit = direction == FI_TRANSMIT;
	struct rs_fi_ctx *ctx = transmit ? &ep->tx : &ep->rx;
	uint64_t valid = transmit ? profile->tx_flags : profile->rx_flags;

	if (!transmit && direction != FI_RECV)
		return -FI_EINVAL;
	rs_guard_domain(ep->domain);
	if (command == FI_GETOPSFLAG) {
		*flags = ctx->op_flags;
		return 0;
	}
	if (*flags & ~(direction | valid))
		return -FI_EBADFLAGS;
	ctx->op_flags = *flags & ~direction;
	rs_fi_ctx_derive(ep, ctx);
	return 0;
}

int rs_fi_ep_control(struct fid *fid, int command, void *arg)
{
	if (command == FI_ENABLE)
		return rs_fi_ep_enable(rs_fi_object(fid, ep));
	if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		return op_flags(rs_fi_object(fid, ep), command, arg);
	return -FI_ENOSYS;
}

static ssize_t ep_cancel(struct fid *fid, void *context)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);

	if (!ep->enabled)
		return 0;
	rs_guard_worker(ep);
	return rs_posted_cancel(ep->proto, ep->rx_ep, context);
}

static int ep_getopt(struct fid *fid, int level, int name, void *value,
		     size_t *len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (name == FI_OPT_MIN_MULTI_RECV && ep->type != RS_EP_RAW)
		return rs_fi_copy_size((ep->srx ?: ep)->core.min_multi_recv,
				       value, len);
	if (name == FI_OPT_CM_DATA_SIZE && ep->type != RS_EP_RDM)
		return rs_fi_copy_size(rs_cm_user_data_size(ep->type), value,
				       len);
	return -FI_ENOPROTOOPT;
}

static int set_option(struct rs_fi_ep *ep, int name, const void *value,
		      size_t len)
{
	bool is_raw = ep->type == RS_EP_RAW;

	if (name !=
	    (is_raw ? FI_RDMASTOR_OPT_PEER_CREDITS : FI_OPT_MIN_MULTI_RECV))
		return -FI_ENOPROTOOPT;
	if (!value || len != (is_raw ? sizeof(uint64_t) : sizeof(size_t)))
		return -FI_EINVAL;
	if (!is_raw) {
		memcpy(&ep->core.min_multi_recv, value, len);
		return 0;
	}
	memcpy(&ep->cm.peer_credits, value, len);
	if (ep->enabled)
		rs_raw_allow(ep->core.cm.peer, ep->cm.peer_credits);
	return 0;
}

static int ep_setopt(struct fid *fid, int level, int name, const void *value,
		     size_t len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (ep->srx)
		ep = ep->srx;
	if (!ep->is_started)
		return set_option(ep, name, value, len);
	rs_guard_worker(ep);
	return set_option(ep, name, value, len);
}

static struct fi_ops ep_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = rs_fi_ep_close,
	.bind = rs_fi_ep_bind,
	.control = rs_fi_ep_control,
	.ops_open = rs_fi_ep_ops_open,
};

static struct fi_ops stx_fid_ops = RS_CLOSE_ONLY(rs_fi_ep_close);

static struct fi_ops_ep ep_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = ep_cancel,
	.getopt = ep_getopt,
	.setopt = ep_setopt,
	.tx_ctx = rs_fi_tx_ctx_open,
	.rx_ctx = rs_fi_rx_ctx_open,
	RS_UNSUPPORTED(fi_ops_ep, rx_size_left),
	RS_UNSUPPORTED(fi_ops_ep, tx_size_left),
};

static void apply_attrs(struct rs_fi_ep *ep, const struct fi_info *info)
{
	const struct fi_tx_attr *tx = info->tx_attr;
	uint32_t tclass = tx->tclass ?: info->domain_attr->tclass;

	ep->caps = rs_fi_full_caps(info->caps, ep->type);
	ep->inject_size = rs_max(RS_INJECT_SIZE, tx->inject_size);
	ep->tx.op_flags = tx->op_flags;
	ep->rx.op_flags = info->rx_attr->op_flags;
	ep->wants_stx = info->ep_attr->tx_ctx_cnt == FI_SHARED_CONTEXT;
	ep->wants_srx = info->ep_attr->rx_ctx_cnt == FI_SHARED_CONTEXT;
	ep->core.extra_backlog = rs_sub_sat(tx->size, RS_SEND_BACKLOG);
	ep->core.order = tx->msg_order & ~RS_FREE_ORDERS;
	if (ep->type == RS_EP_RAW)
		ep->core.order |= RS_QUEUE_PAIR_ORDERS;
	/* Only a DSCP maps to a ToS: libfabric's named classes are ignored. */
	if (tclass & FI_TC_DSCP)
		ep->core.cm.tos = (uint8_t)(fi_tc_dscp_get(tclass) << 2);
	else
		ep->core.cm.tos = (uint8_t)ep->domain->core.options.tos;
}

struct rs_fi_ep *rs_fi_ep_create(struct fid_domain *domain,
				 enum rs_ep_type type,
				 const struct fi_info *info, void *context)
{
	struct rs_fi_ep *ep = rs_calloc_aligned(sizeof(*ep));

	if (!ep)
		return NULL;
	ep->domain = rs_fi_domain_use(domain);
	ep->type = type;
	rs_list_init(&ep->cm.peer_keys);
	ep->core.min_multi_recv = DEFAULT_MIN_MULTI_RECV;
	ep->fid = (struct fid_ep){
		.fid = { FI_CLASS_EP, context, &ep_fid_ops },
		.ops = &ep_ops,
		.cm = &rs_fi_cm_ops,
		.msg = &rs_fi_msg_ops,
		.tagged = &rs_fi_tagged_ops,
		.rma = &rs_fi_rma_ops,
		.atomic = &rs_fi_atomic_ops,
		.collective = &rs_fi_collective_ops,
	};
	apply_attrs(ep, info);
	return ep;
}

int rs_fi_refuse_open(const char *what, const char *unmet)
{
	rs_warn("cannot open %s for %s: see fi_rdmastor(7)\n", what, unmet);
	return -FI_EINVAL;
}

const char *rs_fi_ep_unmet(struct fid_domain *domain,
			   const struct fi_info *info, enum rs_ep_type type)
{
	const struct rs_domain *core = &rs_fi_object(domain, domain)->core;
	const char *unmet = rs_fi_unmet_hint(info, type);

	unmet = unmet ?: rs_fi_unmet_mr_mode(&core->rail.pools, info);
	if (!unmet && info->tx_attr->inject_size > core->options.eager_limit)
		return "an inject_size above the domain's eager limit";
	return unmet;
}

/* A loopback address counts, since it keeps other hosts out. */
static bool needs_name(const struct rs_fi_ep *ep, const struct fi_info *info)
{
	union rs_addr name;

	return !ep->wants_stx ||
	       ep->caps & (FI_MSG | FI_TAGGED | RS_REMOTE_ACCESS) ||
	       (info->src_addr &&
		(rs_addr_set(&name, info->src_addr, info->src_addrlen) ||
		 rs_addr_port(&name) || rs_addr_is_loopback(&name)));
}

static int open_rdm(struct rs_fi_ep *ep, const struct fi_info *info)
{
	if (!needs_name(ep, info))
		return 0;
	rs_guard_domain(ep->domain);
	return rs_fi_worker_get(ep, NULL) ?:
		       rs_fi_worker_set_name(ep, info->src_addr,
					     info->src_addrlen);
}

/* It has one context of each kind, even from a scalable endpoint's @info. */
int rs_fi_ep_open(struct fid_domain *domain, struct fi_info *info,
		  struct fid_ep **fid, void *context)
{
	const struct fi_info hints = rs_fi_full_hints(info);
	enum rs_ep_type type = rs_fi_ep_type(&hints);
	const char *unmet = info ? rs_fi_ep_unmet(domain, &hints, type) :
				   "a NULL fi_info";
	struct rs_fi_ep *ep;
	int err;

	if (unmet)
		return rs_fi_refuse_open("an endpoint", unmet);
	ep = rs_fi_ep_create(domain, type, &hints, context);
	if (!ep)
		return -FI_ENOMEM;
	err = type == RS_EP_RDM ? open_rdm(ep, &hints) :
				  rs_fi_cm_open(ep, &hints);
	return rs_fi_finish_open(ep, err, fid);
}

static int start_srx(struct rs_fi_ep *srx)
{
	int err;

	rs_guard_domain(srx->domain);
	err = rs_fi_worker_get(srx, NULL);
	if (err)
		return err;
	srx->core.is_srx = true;
	rs_ep_open(srx->proto, &srx->core);
	srx->rx_ep = &srx->core;
	srx->rx.allowed = FI_MSG | FI_TAGGED;
	srx->is_started = srx->enabled = true;
	return 0;
}

/* A shared receive context only receives, and starts enabled. */
int rs_fi_srx_open(struct fid_domain *domain, struct fi_rx_attr *attr,
		   struct fid_ep **fid, void *context)
{
	struct fi_info hints = rs_fi_full_hints(NULL);
	struct rs_fi_ep *srx;
	const char *unmet;
	int err;

	if (attr)
		hints.rx_attr = attr;
	unmet = rs_fi_unmet_hint(&hints, RS_EP_MSG);
	if (unmet)
		return rs_fi_refuse_open("a shared context", unmet);
	srx = rs_fi_ep_create(domain, RS_EP_MSG, &hints, context);
	if (!srx)
		return -FI_ENOMEM;
	srx->fid.fid.fclass = FI_CLASS_SRX_CTX;
	err = start_srx(srx);
	return rs_fi_finish_open(srx, err, fid);
}

/* It gets its worker once an endpoint is to borrow that. */
int rs_fi_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr,
		   struct fid_stx **fid, void *context)
{
	struct fi_info hints = rs_fi_full_hints(NULL);
	struct rs_fi_ep *stx;
	const char *unmet;

	if (attr)
		hints.tx_attr = attr;
	unmet = rs_fi_ep_unmet(domain, &hints, RS_EP_RDM);
	if (unmet)
		return rs_fi_refuse_open("a shared context", unmet);
	hints.caps = FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE;
	stx = rs_fi_ep_create(domain, RS_EP_RDM, &hints, context);
	if (!stx)
		return -FI_ENOMEM;
	stx->fid.fid.fclass = FI_CLASS_STX_CTX;
	stx->fid.fid.ops = &stx_fid_ops;
	*fid = rs_container_of(&stx->fid.fid, struct fid_stx, fid);
	return 0;
}
