/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Opening and closing endpoints and shared receive contexts, and their options.
 */
#include "fi/ep.h"

#include "proto/order.h"
#include "proto/posted.h"

#define FIRST_MIN_MULTI_RECV 64

static void stop(struct rs_fi_ep *ep)
{
	struct rs_worker *worker = &ep->proto->worker;

	if (ep->av) {
		rs_fi_lock(ep->domain);
		rs_lock_inner(&worker->lock);
		rs_fi_av_unbind_ep(ep);
		rs_unlock_inner(&worker->lock);
		rs_fi_unlock(ep->domain);
	}
	rs_lock(&worker->lock);
	rs_fi_ep_put_bindings(ep);
	if (ep->enabled)
		rs_ep_close(ep->proto, &ep->core);
	rs_unlock(&worker->lock);
	rs_fi_lock(ep->domain);
	rs_fi_worker_put(ep);
	rs_fi_unlock(ep->domain);
}

static int ep_close(struct fid *fid)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	int err;

	if (ep->users)
		return -FI_EBUSY;
	if (ep->proto)
		stop(ep);
	err = ep->core.close_error;
	rs_fi_cm_close(ep);
	rs_fi_ep_unbind(ep);
	rs_fi_domain_unuse(ep->domain);
	free(ep);
	return err;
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
	else if (*flags & ~direction & ~rs_fi_op_flags_of(ep->kind, transmit))
		return -FI_EBADFLAGS;
	else
		side->op_flags = *flags & ~direction;
	return 0;
}

static int ep_control(struct fid *fid, int command, void *arg)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	int err;

	if (command == FI_ENABLE)
		return rs_fi_ep_enable(ep);
	if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG)
		return -FI_ENOSYS;
	rs_fi_lock(ep->domain);
	err = op_flags(ep, command, arg);
	rs_fi_unlock(ep->domain);
	return err;
}

static ssize_t ep_cancel(struct fid *fid, void *context)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	int err;

	if (!ep->enabled)
		return 0;
	rs_lock(&ep->proto->worker.lock);
	err = rs_posted_cancel(ep->proto, ep->rx_ep, context);
	rs_unlock(&ep->proto->worker.lock);
	return err;
}

static int ep_getopt(struct fid *fid, int level, int name, void *value,
		     size_t *len)
{
	struct rs_fi_ep *ep = rs_fi_object(fid, ep);
	bool is_raw = ep->kind == RS_EP_RAW;

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (name == FI_OPT_MIN_MULTI_RECV && !is_raw)
		return rs_fi_give_size(
			(ep->srx ? ep->srx : ep)->core.min_multi_recv, value,
			len);
	if (name == FI_OPT_CM_DATA_SIZE && ep->kind != RS_EP_RDM)
		return rs_fi_give_size(rs_cm_user_data_size(ep->kind), value,
				       len);
	return -FI_ENOPROTOOPT;
}

static int set_option(struct rs_fi_ep *ep, int name, const void *value,
		      size_t len)
{
	bool is_raw = ep->kind == RS_EP_RAW;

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
	int err;

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (ep->srx)
		ep = ep->srx;
	if (!ep->enabled)
		return set_option(ep, name, value, len);
	rs_lock(&ep->proto->worker.lock);
	err = set_option(ep, name, value, len);
	rs_unlock(&ep->proto->worker.lock);
	return err;
}

static struct fi_ops ep_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = ep_close,
	.bind = rs_fi_ep_bind,
	.control = ep_control,
	.ops_open = rs_fi_ep_ops_open,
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

static struct rs_fi_ep *create(struct fid_domain *domain, enum rs_ep_type kind,
			       void *context)
{
	struct rs_fi_ep *ep = calloc(1, sizeof(*ep));

	if (!ep)
		return NULL;
	ep->domain = rs_fi_domain_use(domain);
	ep->kind = kind;
	ep->inject_size = RS_INJECT_SIZE;
	ep->tx.ep = ep;
	ep->rx.ep = ep;
	ep->core.min_multi_recv = FIRST_MIN_MULTI_RECV;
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
	return ep;
}

/* Hands @ep out; or after an @err, which it returns, closes it. */
static int publish(struct rs_fi_ep *ep, int err, struct fid_ep **fid)
{
	if (err)
		ep_close(&ep->fid.fid);
	else
		*fid = &ep->fid;
	return err;
}

static int take_name(struct rs_fi_ep *ep, const struct fi_info *info)
{
	union rs_addr name;
	int err = rs_fi_make_name(ep->domain, info->src_addr, info->src_addrlen,
				  &name);

	if (err)
		return err;
	rs_fi_lock(ep->domain);
	err = rs_fi_worker_get(ep, NULL, &name);
	if (!err)
		ep->proto->worker.is_host_only =
			rs_fi_names_loopback(info->src_addr, info->src_addrlen);
	rs_fi_unlock(ep->domain);
	return err;
}

/* The named classes have no meaning that a subnet would know. */
static uint8_t tos_of(const struct fi_info *info,
		      const struct rs_options *options)
{
	uint32_t tclass = info->tx_attr ? info->tx_attr->tclass : FI_TC_UNSPEC;

	if (tclass == FI_TC_UNSPEC && info->domain_attr)
		tclass = info->domain_attr->tclass;
	if (!(tclass & FI_TC_DSCP))
		return (uint8_t)options->tos;
	return (uint8_t)(fi_tc_dscp_get(tclass) << 2);
}

static void take_attrs(struct rs_fi_ep *ep, const struct fi_info *info)
{
	ep->caps = rs_fi_full_caps(info->caps, ep->kind);
	if (info->tx_attr) {
		ep->inject_size = rs_max(RS_INJECT_SIZE,
					 info->tx_attr->inject_size);
		ep->core.extra_backlog = rs_sub_sat(info->tx_attr->size,
						    RS_SEND_BACKLOG);
		ep->tx.op_flags = info->tx_attr->op_flags;
		ep->core.order = info->tx_attr->msg_order & ~RS_FREE_ORDERS;
	}
	ep->core.cm.tos = tos_of(info, &ep->domain->core.options);
	if (ep->kind == RS_EP_RAW)
		ep->core.order |= RS_QUEUE_PAIR_ORDERS;
	if (info->rx_attr)
		ep->rx.op_flags = info->rx_attr->op_flags;
	ep->wants_srx = info->ep_attr &&
			info->ep_attr->rx_ctx_cnt == FI_SHARED_CONTEXT;
}

int rs_fi_ep_open(struct fid_domain *domain, struct fi_info *info,
		  struct fid_ep **fid, void *context)
{
	enum rs_ep_type kind = info ? rs_fi_kind_of(info) : RS_EP_RDM;
	const char *unmet = info ? rs_fi_unmet_hint(info, kind) :
				   "a NULL fi_info";
	struct rs_fi_ep *ep;

	if (kind == RS_EP_RAW &&
	    rs_fi_object(domain, domain)->core.rail.pools.has_chosen_keys)
		unmet = "FI_PROTO_RDMA_CM_IB_RC in a domain with FI_RMA_EVENT";
	if (!unmet && info->tx_attr &&
	    info->tx_attr->inject_size >
		    rs_fi_object(domain, domain)->core.options.eager_limit)
		unmet = "an inject_size above the domain's eager limit";
	if (unmet) {
		rs_warn("cannot open an endpoint for %s: see fi_rdmastor(7)\n",
			unmet);
		return -FI_EINVAL;
	}
	ep = create(domain, kind, context);
	if (!ep)
		return -FI_ENOMEM;
	take_attrs(ep, info);
	return publish(ep,
		       kind == RS_EP_RDM ? take_name(ep, info) :
					   rs_fi_cm_open(ep, info),
		       fid);
}

/*
 * A shared context is an endpoint that only posts receives, and is born
 * enabled.
 */
int rs_fi_srx_open(struct fid_domain *domain, struct fi_rx_attr *attr,
		   struct fid_ep **fid, void *context)
{
	/* The mode of its regions was settled when the domain was opened. */
	struct fi_domain_attr any_keys = { .mr_mode = RS_FI_MR_BASIC };
	const struct fi_info info = { .rx_attr = attr,
				      .domain_attr = &any_keys };
	const char *unmet = rs_fi_unmet_hint(&info, RS_EP_MSG);
	struct rs_fi_ep *srx;
	int err;

	if (unmet) {
		rs_warn("cannot open a shared context for %s: see fi_rdmastor(7)\n",
			unmet);
		return -FI_EINVAL;
	}
	srx = create(domain, RS_EP_MSG, context);
	if (!srx)
		return -FI_ENOMEM;
	srx->fid.fid.fclass = FI_CLASS_SRX_CTX;
	err = take_name(srx, &info);
	if (!err) {
		srx->core.is_srx = true;
		rs_ep_open(srx->proto, &srx->core);
		srx->rx_ep = &srx->core;
		srx->rx.op_flags = attr ? attr->op_flags : 0;
		srx->rx.allowed = FI_MSG | FI_TAGGED;
		srx->enabled = true;
	}
	return publish(srx, err, fid);
}
