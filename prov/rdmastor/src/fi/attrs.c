/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What we offer, and how an application's hints are held against it. */
#include "conn/handshake.h"
#include "fi/objects.h"

#define KINDS (FI_MSG | FI_TAGGED)
#define DIRECTIONS (FI_SEND | FI_RECV)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define RMA_DIRECTIONS (FI_READ | FI_WRITE | RS_REMOTE_ACCESS)
#define TX_CAPS (KINDS | FI_SEND | FI_RMA | FI_READ | FI_WRITE | FI_FENCE)
#define RX_CAPS (KINDS | FI_RECV | FI_DIRECTED_RECV | FI_RMA | RS_REMOTE_ACCESS)
#define CAPS (TX_CAPS | RX_CAPS | REACH)

/* Keys are the device's, over addresses that are mapped. */
#define RMA_MR_MODE (FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ALLOCATED)

/* Receives are limited by memory alone; this many are promised. */
#define RECV_DEPTH 65536
#define CQ_DATA_SIZE 8
/* All 64 bits, with no fields. */
#define ANY_TAG_FORMAT UINT64_C(0xaaaaaaaaaaaaaaaa)

#define UNMET_IF(condition, what)      \
	do {                           \
		if (condition)         \
			return (what); \
	} while (0)

static const char *unmet_tx(const struct fi_tx_attr *tx)
{
	UNMET_IF(tx->caps & ~CAPS, "tx_attr->caps");
	UNMET_IF(tx->op_flags & ~RS_TX_OP_FLAGS, "tx_attr->op_flags");
	UNMET_IF(tx->msg_order & ~FI_ORDER_SAS, "tx_attr->msg_order");
	UNMET_IF(tx->comp_order, "tx_attr->comp_order");
	UNMET_IF(tx->inject_size > RS_INJECT_SIZE, "tx_attr->inject_size");
	UNMET_IF(tx->size > RS_SEND_BACKLOG, "tx_attr->size");
	UNMET_IF(tx->iov_limit > RS_IOV_LIMIT, "tx_attr->iov_limit");
	UNMET_IF(tx->rma_iov_limit > RS_RMA_IOV_LIMIT,
		 "tx_attr->rma_iov_limit");
	return NULL;
}

static const char *unmet_rx(const struct fi_rx_attr *rx)
{
	UNMET_IF(rx->caps & ~CAPS, "rx_attr->caps");
	UNMET_IF(rx->op_flags & ~RS_RX_OP_FLAGS, "rx_attr->op_flags");
	UNMET_IF(rx->msg_order & ~FI_ORDER_SAS, "rx_attr->msg_order");
	UNMET_IF(rx->comp_order, "rx_attr->comp_order");
	UNMET_IF(rx->size > RECV_DEPTH, "rx_attr->size");
	UNMET_IF(rx->iov_limit > RS_IOV_LIMIT, "rx_attr->iov_limit");
	return NULL;
}

static const char *unmet_ep(const struct fi_ep_attr *ep)
{
	UNMET_IF(ep->type != FI_EP_UNSPEC && ep->type != FI_EP_RDM,
		 "ep_attr->type");
	UNMET_IF(ep->protocol && ep->protocol != RS_FI_PROTOCOL,
		 "ep_attr->protocol");
	UNMET_IF(ep->protocol_version > RS_WIRE_VERSION,
		 "ep_attr->protocol_version");
	UNMET_IF(ep->max_msg_size > RS_MAX_MSG_SIZE, "ep_attr->max_msg_size");
	UNMET_IF(ep->max_order_raw_size || ep->max_order_war_size ||
			 ep->max_order_waw_size,
		 "an order for RMA");
	UNMET_IF(ep->tx_ctx_cnt > 1 || ep->rx_ctx_cnt > 1,
		 "shared or scalable contexts");
	UNMET_IF(ep->auth_key_size, "ep_attr->auth_key");
	return NULL;
}

static const char *unmet_domain(const struct fi_domain_attr *domain)
{
	UNMET_IF(domain->threading > FI_THREAD_ENDPOINT,
		 "domain_attr->threading");
	UNMET_IF(domain->control_progress > FI_PROGRESS_MANUAL,
		 "domain_attr->control_progress");
	UNMET_IF(domain->data_progress > FI_PROGRESS_MANUAL,
		 "domain_attr->data_progress");
	UNMET_IF(domain->av_type > FI_AV_TABLE, "domain_attr->av_type");
	UNMET_IF(domain->cq_data_size > CQ_DATA_SIZE,
		 "domain_attr->cq_data_size");
	UNMET_IF(domain->max_ep_tx_ctx > 1 || domain->max_ep_rx_ctx > 1 ||
			 domain->max_ep_stx_ctx || domain->max_ep_srx_ctx,
		 "shared or scalable contexts");
	UNMET_IF(domain->cntr_cnt, "counters");
	UNMET_IF(domain->mr_iov_limit > RS_REGION_PIECES,
		 "domain_attr->mr_iov_limit");
	UNMET_IF(domain->caps & ~REACH, "domain_attr->caps");
	UNMET_IF(domain->auth_key_size, "domain_attr->auth_key");
	return NULL;
}

uint64_t rs_fi_full_caps(uint64_t caps)
{
	if (!(caps & (KINDS | FI_RMA)))
		caps |= KINDS;
	if (!(caps & KINDS))
		caps &= ~DIRECTIONS;
	else if (!(caps & DIRECTIONS))
		caps |= DIRECTIONS;
	if (!(caps & FI_RMA))
		caps &= ~RMA_DIRECTIONS;
	else if (!(caps & RMA_DIRECTIONS))
		caps |= RMA_DIRECTIONS;
	return caps;
}

/* Primary capabilities are granted only to those who ask. */
static uint64_t granted_caps(const struct fi_info *hints)
{
	uint64_t sides;

	if (!hints)
		return CAPS;
	sides = (hints->tx_attr ? hints->tx_attr->caps : 0) |
		(hints->rx_attr ? hints->rx_attr->caps : 0);
	/* What one side asks for does not narrow the other. */
	return rs_fi_full_caps(hints->caps |
			       (sides & ~(DIRECTIONS | RMA_DIRECTIONS))) |
	       sides | REACH;
}

static bool accepts_our_keys(const struct fi_domain_attr *domain)
{
	return domain && (domain->mr_mode == FI_MR_BASIC ||
			  (domain->mr_mode & RMA_MR_MODE) == RMA_MR_MODE);
}

const char *rs_fi_unmet_hint(const struct fi_info *hints)
{
	const char *unmet = NULL;

	UNMET_IF(hints->caps & ~CAPS, "caps");
	UNMET_IF(granted_caps(hints) & FI_RMA &&
			 !accepts_our_keys(hints->domain_attr),
		 "domain_attr->mr_mode");
	UNMET_IF(hints->addr_format > FI_SOCKADDR_IN6, "addr_format");
	if (hints->ep_attr)
		unmet = unmet_ep(hints->ep_attr);
	if (!unmet && hints->tx_attr)
		unmet = unmet_tx(hints->tx_attr);
	if (!unmet && hints->rx_attr)
		unmet = unmet_rx(hints->rx_attr);
	if (!unmet && hints->domain_attr)
		unmet = unmet_domain(hints->domain_attr);
	return unmet;
}

static void fill_domain(struct fi_domain_attr *attr,
			const struct fi_domain_attr *asked, uint64_t caps,
			const struct rs_port *port)
{
	attr->threading = asked->threading ? asked->threading : FI_THREAD_SAFE;
	attr->control_progress = asked->control_progress ?
					 asked->control_progress :
					 FI_PROGRESS_AUTO;
	attr->data_progress = asked->data_progress ? asked->data_progress :
						     FI_PROGRESS_MANUAL;
	attr->resource_mgmt = FI_RM_ENABLED;
	attr->av_type = asked->av_type;
	/* The two old modes are not bits, and must come back as they were. */
	if (asked->mr_mode == FI_MR_BASIC || asked->mr_mode == FI_MR_SCALABLE)
		attr->mr_mode = asked->mr_mode;
	else if (caps & FI_RMA)
		attr->mr_mode = RMA_MR_MODE;
	attr->mr_key_size = sizeof(uint64_t);
	attr->mr_iov_limit = RS_REGION_PIECES;
	attr->cq_data_size = CQ_DATA_SIZE;
	attr->max_err_data = sizeof(struct rs_addr_text);
	attr->ep_cnt = port->limits.queue_pairs;
	attr->cq_cnt = attr->ep_cnt;
	attr->tx_ctx_cnt = attr->ep_cnt;
	attr->rx_ctx_cnt = attr->ep_cnt;
	attr->max_ep_tx_ctx = 1;
	attr->max_ep_rx_ctx = 1;
	attr->caps = REACH;
}

void rs_fi_fill_attrs(struct fi_info *info, const struct fi_info *hints,
		      const struct rs_port *port)
{
	static const struct fi_domain_attr no_domain_hints;
	static const struct fi_info no_hints;

	info->caps = granted_caps(hints);
	if (!hints)
		hints = &no_hints;

	info->tx_attr->caps = info->caps & TX_CAPS;
	info->tx_attr->op_flags = hints->tx_attr ? hints->tx_attr->op_flags : 0;
	info->tx_attr->msg_order = FI_ORDER_SAS;
	info->tx_attr->inject_size = RS_INJECT_SIZE;
	info->tx_attr->size = RS_SEND_BACKLOG;
	info->tx_attr->iov_limit = RS_IOV_LIMIT;
	info->tx_attr->rma_iov_limit = info->caps & FI_RMA ? RS_RMA_IOV_LIMIT :
							     0;

	info->rx_attr->caps = info->caps & RX_CAPS;
	info->rx_attr->op_flags = hints->rx_attr ? hints->rx_attr->op_flags : 0;
	info->rx_attr->msg_order = FI_ORDER_SAS;
	info->rx_attr->size = RECV_DEPTH;
	info->rx_attr->iov_limit = RS_IOV_LIMIT;

	info->ep_attr->type = FI_EP_RDM;
	info->ep_attr->protocol = RS_FI_PROTOCOL;
	info->ep_attr->protocol_version = RS_WIRE_VERSION;
	info->ep_attr->max_msg_size = RS_MAX_MSG_SIZE;
	info->ep_attr->mem_tag_format =
		hints->ep_attr && hints->ep_attr->mem_tag_format ?
			hints->ep_attr->mem_tag_format :
			ANY_TAG_FORMAT;
	info->ep_attr->tx_ctx_cnt = 1;
	info->ep_attr->rx_ctx_cnt = 1;

	fill_domain(info->domain_attr,
		    hints->domain_attr ? hints->domain_attr : &no_domain_hints,
		    info->caps, port);
}
