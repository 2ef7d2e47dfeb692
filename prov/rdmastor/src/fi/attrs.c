/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The attributes of each kind of endpoint, and checking hints against them. */
#include "fi/attrs.h"

#include "proto/atomic.h"
#include "proto/order.h"

#define KINDS (FI_MSG | FI_TAGGED)
#define ACCESSES (FI_RMA | FI_ATOMIC)
#define DIRECTIONS (FI_SEND | FI_RECV)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define RMA_DIRECTIONS (FI_READ | FI_WRITE | RS_REMOTE_ACCESS)
#define TX_ONLY (FI_SEND | FI_READ | FI_WRITE | FI_FENCE)
#define RX_ONLY                                                          \
	(FI_RECV | FI_DIRECTED_RECV | RS_REMOTE_ACCESS | FI_MULTI_RECV | \
	 FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT)
#define TX_CAPS (KINDS | ACCESSES | TX_ONLY)
#define RX_CAPS (KINDS | ACCESSES | RX_ONLY)
#define ALL_CAPS (TX_CAPS | RX_ONLY | REACH)
/* These change how the rest works, so they have to be asked for by name. */
#define INTRUSIVE_CAPS (FI_SOURCE_ERR | FI_RMA_EVENT)

#define ALL_ORDERS                                              \
	(RS_FREE_ORDERS | RS_QUEUE_PAIR_ORDERS | FI_ORDER_WAR | \
	 FI_ORDER_RMA_WAR | FI_ORDER_SAR)

/* The device chooses the rkeys, and peers use virtual addresses. */
#define RMA_MR_MODE (FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ALLOCATED)

/* What we report. The real limits are memory, descriptors and port numbers. */
#define RECV_DEPTH 65536
#define ENDPOINT_COUNT 128
#define QUEUE_COUNT 1024
/* The deepest queue that may be asked for, where only memory limits it. */
#define MOST_DEPTH (1U << 24)
/* All 64 bits, with no fields. */
#define ANY_TAG_FORMAT UINT64_C(0xaaaaaaaaaaaaaaaa)

/* Where the kinds of endpoint differ. */
static const struct offer {
	enum fi_ep_type type;
	uint32_t protocol;
	uint64_t caps;
	uint64_t tx_flags;
	uint64_t rx_flags;
	/* Reported if the hints ask for no ordering. */
	uint64_t msg_order;
	uint64_t comp_order;
	size_t max_size;
	size_t recv_depth;
	size_t data_size;
	size_t key_size;
	size_t region_pieces;
} offers[] = {
#define OUR_WIRE                                                 \
	.protocol = RS_FI_PROTOCOL, .tx_flags = RS_TX_OP_FLAGS,  \
	.rx_flags = RS_RX_OP_FLAGS, .max_size = RS_MAX_MSG_SIZE, \
	.recv_depth = RECV_DEPTH, .data_size = sizeof(uint64_t), \
	.key_size = sizeof(uint64_t), .region_pieces = RS_REGION_PIECES
	[RS_EP_RDM] = { .type = FI_EP_RDM, .caps = ALL_CAPS, OUR_WIRE },
	[RS_EP_MSG] = { .type = FI_EP_MSG,
			.caps = ALL_CAPS & ~(FI_SOURCE | FI_SOURCE_ERR),
			.msg_order = RS_QUEUE_PAIR_ORDERS,
			OUR_WIRE },
	[RS_EP_RAW] = { .type = FI_EP_MSG,
			.protocol = FI_PROTO_RDMA_CM_IB_RC,
			.caps = FI_MSG | DIRECTIONS | FI_RMA | RMA_DIRECTIONS |
				FI_FENCE | REACH,
			.tx_flags = RS_RAW_TX_OP_FLAGS,
			.rx_flags = RS_RAW_RX_OP_FLAGS,
			.msg_order = RS_QUEUE_PAIR_ORDERS,
			.comp_order = RS_FI_ORDER_STRICT,
			.max_size = RS_MAX_RAW_SIZE,
			.recv_depth = RS_RAW_RECV_DEPTH,
			.data_size = sizeof(uint32_t),
			.key_size = sizeof(uint32_t),
			.region_pieces = 1 },
};

static bool is_raw(const struct offer *offer)
{
	return offer == &offers[RS_EP_RAW];
}

enum rs_ep_type rs_fi_kind_of(const struct fi_info *info)
{
	if (info->ep_attr && info->ep_attr->protocol == FI_PROTO_RDMA_CM_IB_RC)
		return RS_EP_RAW;
	return info->ep_attr && info->ep_attr->type == FI_EP_MSG ? RS_EP_MSG :
								   RS_EP_RDM;
}

uint64_t rs_fi_caps_of(enum rs_ep_type kind)
{
	return offers[kind].caps;
}

uint64_t rs_fi_op_flags_of(enum rs_ep_type kind, bool transmit)
{
	return transmit ? offers[kind].tx_flags : offers[kind].rx_flags;
}

uint64_t rs_fi_full_caps(uint64_t caps, enum rs_ep_type kind)
{
	if (!(caps & (KINDS | ACCESSES)))
		caps |= KINDS & offers[kind].caps;
	if (!(caps & KINDS))
		caps &= ~DIRECTIONS;
	else if (!(caps & DIRECTIONS))
		caps |= DIRECTIONS;
	if (!(caps & ACCESSES))
		caps &= ~(RMA_DIRECTIONS | FI_RMA_EVENT);
	else if (!(caps & RMA_DIRECTIONS))
		caps |= RMA_DIRECTIONS;
	return caps & FI_SOURCE_ERR ? caps | FI_SOURCE : caps;
}

static size_t rma_iov_limit(uint64_t caps)
{
	if (caps & FI_ATOMIC)
		return RS_ATOMIC_TARGETS;
	return caps & FI_RMA ? RS_RMA_IOV_LIMIT : 0;
}

/*
 * With FI_RMA_EVENT the target's CPU takes part in every access. It can then
 * translate keys too, so applications may choose their own and use offsets.
 */
static int mr_mode(uint64_t caps, int asked)
{
	/* The two old modes are not bits, and must come back as they were. */
	if (asked == RS_FI_MR_BASIC || asked == RS_FI_MR_SCALABLE)
		return asked;
	if (!(caps & ACCESSES))
		return 0;
	return caps & FI_RMA_EVENT ? FI_MR_ALLOCATED : RMA_MR_MODE;
}

bool rs_fi_has_chosen_keys(const struct fi_info *info)
{
	int mode = info->domain_attr->mr_mode;

	return info->caps & FI_RMA_EVENT && mode != RS_FI_MR_BASIC &&
	       !(mode & FI_MR_PROV_KEY);
}

static bool accepts_our_keys(const struct fi_domain_attr *domain, uint64_t caps)
{
	return !(caps & ACCESSES) || domain->mr_mode == RS_FI_MR_BASIC ||
	       !(mr_mode(caps, 0) & ~domain->mr_mode);
}

/* Hints that name capabilities get only those. Hints with none get all. */
static uint64_t granted_caps(const struct fi_info *hints, enum rs_ep_type kind)
{
	uint64_t all = offers[kind].caps & ~INTRUSIVE_CAPS, sides;

	if (!hints)
		return all;
	sides = RS_HINT(hints, tx_attr)->caps | RS_HINT(hints, rx_attr)->caps;
	if (!hints->caps && !sides) {
		if (!accepts_our_keys(RS_HINT(hints, domain_attr), all))
			all &= ~ACCESSES;
		else if (RS_HINT(hints, tx_attr)->rma_iov_limit >
			 RS_ATOMIC_TARGETS)
			all &= ~FI_ATOMIC;
		return rs_fi_full_caps(all, kind);
	}
	/* What one side asks for does not narrow the other. */
	return rs_fi_full_caps(hints->caps |
				       (sides & ~(DIRECTIONS | RMA_DIRECTIONS)),
			       kind) |
	       sides | REACH;
}

/* On a raw endpoint CQ data is immediate data, which consumes a receive. */
static bool allows_cq_data(const struct fi_info *hints,
			   const struct offer *offer)
{
	return !is_raw(offer) || hints->mode & FI_RX_CQ_DATA;
}

#define UNMET_IF(condition, what)      \
	do {                           \
		if (condition)         \
			return (what); \
	} while (0)

static const char *unmet_tx_rx(const struct fi_info *hints,
			       const struct offer *offer)
{
	const struct fi_tx_attr *tx = RS_HINT(hints, tx_attr);
	const struct fi_rx_attr *rx = RS_HINT(hints, rx_attr);

	UNMET_IF(tx->caps & ~offer->caps, "tx_attr->caps");
	UNMET_IF(tx->op_flags & ~offer->tx_flags, "tx_attr->op_flags");
	UNMET_IF(tx->msg_order & ~ALL_ORDERS, "tx_attr->msg_order");
	UNMET_IF(tx->comp_order & ~offer->comp_order, "tx_attr->comp_order");
	UNMET_IF(rx->caps & ~offer->caps, "rx_attr->caps");
	UNMET_IF(rx->op_flags & ~offer->rx_flags, "rx_attr->op_flags");
	UNMET_IF(rx->msg_order & ~ALL_ORDERS, "rx_attr->msg_order");
	UNMET_IF(rx->comp_order & ~offer->comp_order, "rx_attr->comp_order");
	return NULL;
}

static bool shares_receives(const struct offer *offer)
{
	return offer == &offers[RS_EP_MSG];
}

static const char *unmet_ep(const struct fi_ep_attr *ep,
			    const struct offer *offer)
{
	UNMET_IF(ep->type != FI_EP_UNSPEC && ep->type != offer->type,
		 "ep_attr->type");
	UNMET_IF(ep->protocol && ep->protocol != offer->protocol,
		 "ep_attr->protocol");
	UNMET_IF(ep->protocol_version > RS_WIRE_VERSION,
		 "ep_attr->protocol_version");
	UNMET_IF(ep->tx_ctx_cnt > 1, "shared or scalable contexts");
	UNMET_IF(ep->rx_ctx_cnt > 1 && !(ep->rx_ctx_cnt == FI_SHARED_CONTEXT &&
					 shares_receives(offer)),
		 "shared or scalable contexts");
	UNMET_IF(ep->auth_key_size, "ep_attr->auth_key");
	return NULL;
}

static const char *unmet_domain(const struct fi_info *hints,
				const struct offer *offer)
{
	const struct fi_domain_attr *domain = RS_HINT(hints, domain_attr);

	UNMET_IF(domain->threading > FI_THREAD_ENDPOINT,
		 "domain_attr->threading");
	UNMET_IF(domain->control_progress > RS_FI_PROGRESS_UNIFIED,
		 "domain_attr->control_progress");
	UNMET_IF(domain->data_progress > RS_FI_PROGRESS_UNIFIED,
		 "domain_attr->data_progress");
	UNMET_IF(domain->av_type > FI_AV_TABLE, "domain_attr->av_type");
	UNMET_IF(domain->cq_data_size && !allows_cq_data(hints, offer),
		 "CQ data without the mode FI_RX_CQ_DATA");
	UNMET_IF(domain->max_ep_tx_ctx > 1 || domain->max_ep_rx_ctx > 1 ||
			 domain->max_ep_stx_ctx ||
			 (domain->max_ep_srx_ctx && !shares_receives(offer)),
		 "shared or scalable contexts");
	UNMET_IF(domain->caps & ~REACH, "domain_attr->caps");
	UNMET_IF(domain->auth_key_size, "domain_attr->auth_key");
	return NULL;
}

#define AT_MOST(attr, field, most)                                        \
	do {                                                              \
		if (hints->attr && hints->attr->field > (most))           \
			return (struct rs_fi_excess){ #attr "->" #field,  \
						      hints->attr->field, \
						      (most) };           \
	} while (0)

/* In these fields SIZE_MAX means "at any size", which we always meet. */
#define ORDERED_AT_MOST(field, most) \
	AT_MOST(ep_attr, field,      \
		hints->ep_attr->field == SIZE_MAX ? SIZE_MAX : (most))

struct rs_fi_excess rs_fi_excess_of(const struct fi_info *hints,
				    enum rs_ep_type kind)
{
	const struct offer *offer = &offers[kind];
	size_t ranges = rma_iov_limit(granted_caps(hints, kind) | FI_RMA);

	AT_MOST(tx_attr, inject_size, RS_INJECT_CEILING);
	AT_MOST(tx_attr, size, MOST_DEPTH);
	AT_MOST(tx_attr, iov_limit, RS_IOV_LIMIT);
	AT_MOST(tx_attr, rma_iov_limit, ranges);
	AT_MOST(rx_attr, size, MOST_DEPTH);
	AT_MOST(rx_attr, iov_limit, RS_IOV_LIMIT);
	AT_MOST(ep_attr, max_msg_size, offer->max_size);
	ORDERED_AT_MOST(max_order_raw_size, offer->max_size);
	ORDERED_AT_MOST(max_order_war_size, offer->max_size);
	ORDERED_AT_MOST(max_order_waw_size, offer->max_size);
	AT_MOST(domain_attr, cq_data_size, offer->data_size);
	AT_MOST(domain_attr, mr_iov_limit, offer->region_pieces);
	return (struct rs_fi_excess){ 0 };
}

/* Raw receives are posted to the device, and may fill half of its CQ. */
static size_t most_raw_receives(const struct rs_port *port)
{
	return rs_min(port->limits.send_depth, port->limits.cq_depth / 2);
}

struct rs_fi_excess rs_fi_excess_on(const struct fi_info *hints,
				    enum rs_ep_type kind,
				    const struct rs_port *port)
{
	size_t objects = port->limits.queue_pairs;

	if (kind == RS_EP_RAW)
		AT_MOST(rx_attr, size, most_raw_receives(port));
	AT_MOST(domain_attr, ep_cnt, objects);
	AT_MOST(domain_attr, max_ep_srx_ctx, objects);
	AT_MOST(domain_attr, tx_ctx_cnt, objects);
	AT_MOST(domain_attr, rx_ctx_cnt, objects);
	AT_MOST(domain_attr, cq_cnt, objects);
	AT_MOST(domain_attr, cntr_cnt, objects);
	return (struct rs_fi_excess){ 0 };
}

const char *rs_fi_unmet_hint(const struct fi_info *hints, enum rs_ep_type kind)
{
	const struct offer *offer = &offers[kind];
	uint64_t caps = granted_caps(hints, kind);
	const char *unmet = unmet_ep(RS_HINT(hints, ep_attr), offer);

	UNMET_IF(unmet, unmet);
	UNMET_IF(hints->caps & ~offer->caps, "caps");
	UNMET_IF(!accepts_our_keys(RS_HINT(hints, domain_attr), caps),
		 "domain_attr->mr_mode");
	UNMET_IF(hints->addr_format > FI_SOCKADDR_IN6 &&
			 hints->addr_format != RS_FI_SOCKADDR_IP,
		 "addr_format");
	unmet = unmet_tx_rx(hints, offer);
	if (!unmet)
		unmet = unmet_domain(hints, offer);
	return unmet ? unmet : rs_fi_excess_of(hints, kind).name;
}

static void fill_domain(struct fi_info *info, const struct fi_info *hints,
			const struct offer *offer)
{
	const struct fi_domain_attr *asked = RS_HINT(hints, domain_attr);
	struct fi_domain_attr *attr = info->domain_attr;

	attr->threading = asked->threading ? asked->threading : FI_THREAD_SAFE;
	attr->control_progress = asked->control_progress ?
					 asked->control_progress :
					 FI_PROGRESS_AUTO;
	attr->data_progress = asked->data_progress ? asked->data_progress :
						     FI_PROGRESS_MANUAL;
	attr->resource_mgmt = FI_RM_ENABLED;
	attr->av_type = asked->av_type;
	attr->tclass = asked->tclass;
	attr->mr_mode = mr_mode(info->caps, asked->mr_mode);
	attr->mr_key_size = offer->key_size;
	attr->mr_iov_limit = offer->region_pieces;
	attr->cq_data_size = allows_cq_data(hints, offer) ? offer->data_size :
							    0;
	attr->max_err_data = is_raw(offer) ? RS_CM_REPLY_SIZE :
					     sizeof(struct rs_addr_text);
	attr->ep_cnt = rs_max(asked->ep_cnt, ENDPOINT_COUNT);
	attr->tx_ctx_cnt = rs_max(asked->tx_ctx_cnt, ENDPOINT_COUNT);
	attr->rx_ctx_cnt = rs_max(asked->rx_ctx_cnt, ENDPOINT_COUNT);
	attr->cq_cnt = rs_max(asked->cq_cnt, QUEUE_COUNT);
	attr->cntr_cnt = rs_max(asked->cntr_cnt, QUEUE_COUNT);
	attr->mr_cnt = asked->mr_cnt;
	attr->max_ep_tx_ctx = 1;
	attr->max_ep_rx_ctx = 1;
	if (shares_receives(offer))
		attr->max_ep_srx_ctx = rs_max(asked->max_ep_srx_ctx,
					      ENDPOINT_COUNT);
	attr->caps = REACH;
}

static uint64_t granted_order(const struct fi_info *hints,
			      const struct offer *offer)
{
	uint64_t asked = RS_HINT(hints, tx_attr)->msg_order |
			 RS_HINT(hints, rx_attr)->msg_order;

	if (is_raw(offer))
		return FI_ORDER_SAS | offer->msg_order | asked;
	return RS_FREE_ORDERS | (asked ? asked : offer->msg_order);
}

static void fill_ep(struct fi_info *info, const struct fi_info *hints,
		    const struct offer *offer)
{
	const struct fi_ep_attr *asked = RS_HINT(hints, ep_attr);
	uint64_t order = info->tx_attr->msg_order;
	struct fi_ep_attr *attr = info->ep_attr;

	attr->type = offer->type;
	attr->protocol = offer->protocol;
	attr->protocol_version = RS_WIRE_VERSION;
	attr->max_msg_size = offer->max_size;
	/* Where there is an order, it holds at every size. */
	if (order & (FI_ORDER_RAW | FI_ORDER_RMA_RAW | FI_ORDER_ATOMIC_RAW))
		attr->max_order_raw_size = rs_max(asked->max_order_raw_size,
						  offer->max_size);
	if (order & (FI_ORDER_WAR | FI_ORDER_RMA_WAR | FI_ORDER_ATOMIC_WAR))
		attr->max_order_war_size = rs_max(asked->max_order_war_size,
						  offer->max_size);
	if (order & (FI_ORDER_WAW | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_WAW))
		attr->max_order_waw_size = rs_max(asked->max_order_waw_size,
						  offer->max_size);
	if (!is_raw(offer))
		attr->mem_tag_format = asked->mem_tag_format ?
					       asked->mem_tag_format :
					       ANY_TAG_FORMAT;
	attr->tx_ctx_cnt = 1;
	attr->rx_ctx_cnt = rs_max(asked->rx_ctx_cnt, 1);
}

void rs_fi_fill_attrs(struct fi_info *info, const struct fi_info *hints,
		      enum rs_ep_type kind, const struct rs_port *port)
{
	const struct offer *offer = &offers[kind];
	static const struct fi_info no_hints;
	const struct fi_tx_attr *tx = RS_HINT(hints, tx_attr);
	const struct fi_rx_attr *rx = RS_HINT(hints, rx_attr);

	info->caps = granted_caps(hints, kind);
	if (!hints)
		hints = &no_hints;
	info->mode = is_raw(offer) ? hints->mode & FI_RX_CQ_DATA : 0;

	info->tx_attr->caps = info->caps & TX_CAPS;
	info->tx_attr->op_flags = tx->op_flags;
	info->tx_attr->msg_order = granted_order(hints, offer);
	info->tx_attr->comp_order = offer->comp_order;
	info->tx_attr->tclass = tx->tclass;
	info->tx_attr->inject_size = rs_max(RS_INJECT_SIZE, tx->inject_size);
	info->tx_attr->size = rs_max(RS_SEND_BACKLOG, tx->size);
	info->tx_attr->iov_limit = RS_IOV_LIMIT;
	info->tx_attr->rma_iov_limit = rs_max(rma_iov_limit(info->caps),
					      tx->rma_iov_limit);

	info->rx_attr->caps = info->caps & RX_CAPS;
	info->rx_attr->mode = info->mode;
	info->rx_attr->op_flags = rx->op_flags;
	info->rx_attr->msg_order = info->tx_attr->msg_order;
	info->rx_attr->comp_order = offer->comp_order;
	info->rx_attr->size = rs_max(is_raw(offer) ?
					     rs_min(offer->recv_depth,
						    most_raw_receives(port)) :
					     offer->recv_depth,
				     rx->size);
	info->rx_attr->iov_limit = RS_IOV_LIMIT;

	fill_ep(info, hints, offer);
	fill_domain(info, hints, offer);
}
