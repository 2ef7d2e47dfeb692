/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/order.h"

#include "proto/atomic.h"

/* Those that hold for RMA and atomics alike, and so between the two. */
#define MIXED_ORDERS (FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW)

static bool has_unposted(const struct rs_channel *channel)
{
	return channel->unposted_reads || channel->unposted_writes;
}

static bool forbids_send(const struct rs_channel *channel, uint64_t order)
{
	return (order & FI_ORDER_SAW && channel->unposted_writes) ||
	       (order & FI_ORDER_SAR && channel->reads);
}

static bool forbids_atomic(const struct rs_channel *channel, uint64_t order,
			   const struct rs_op *op)
{
	return channel->result_bytes + rs_atomic_cost(op) > RS_RESULT_BYTES ||
	       (order & MIXED_ORDERS && has_unposted(channel)) ||
	       (order & (FI_ORDER_WAR | FI_ORDER_RAR) && channel->reads);
}

static bool forbids_rma(const struct rs_channel *channel, uint64_t order,
			const struct rs_rma *rma)
{
	/* A raw send is a sequence too. */
	uint64_t after_read = rs_rw_is_send(&rma->rw) ?
				      FI_ORDER_SAR :
				      FI_ORDER_WAR | FI_ORDER_RMA_WAR;

	/* The handshake says what the peer's keys mean. */
	if (!channel->conn.opened)
		return true;
	if (rma->takes_receive &&
	    channel->receives_used >= channel->receives_allowed)
		return true;
	return (order && has_unposted(channel)) ||
	       (order & (FI_ORDER_RAS | FI_ORDER_WAS) &&
		channel->request_count) ||
	       (order & MIXED_ORDERS && channel->result_bytes) ||
	       (order & after_read && rma->rw.writes && channel->reads);
}

bool rs_order_forbids(const struct rs_channel *channel, const struct rs_op *op)
{
	uint64_t order = channel->ep->order;

	if (op->send.fence && channel->begun)
		return true;
	if (op->send.rma)
		return forbids_rma(channel, order, op->send.rma);
	if (op->send.atomic)
		return forbids_atomic(channel, order, op);
	return forbids_send(channel, order);
}
