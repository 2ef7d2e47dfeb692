/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * When an operation may start. One that may not is parked, and so are all that
 * follow it to the same peer.
 *
 * Sends and atomics share the queue of requests, and so keep their order at no
 * cost. Reads and writes take turns on another. Where the application has asked
 * for an order between them, an operation waits until those before it are
 * wholly posted, and the QP does the rest. Two things a QP does not order, so
 * those are awaited to their end: a READ, which what follows may overtake, and
 * an atomic, which the peer's processor carries out.
 *
 * Checked reads and writes (checked.h) share the queue of requests too, so only
 * one that goes in parts is waited for.
 *
 * A fence waits for the end of everything. Atomics also wait while their
 * results could pile up at the peer, and raw sends for the peer's credits.
 */
#ifndef RS_PROTO_ORDER_H
#define RS_PROTO_ORDER_H

#include "proto/rma.h"

/* These are kept in any case. */
#define RS_FREE_ORDERS                                              \
	(FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | \
	 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* These cost no more than posting in turn. */
#define RS_QUEUE_PAIR_ORDERS                                                 \
	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAW |         \
	 FI_ORDER_WAS | FI_ORDER_SAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | \
	 FI_ORDER_RMA_WAW)

/* The bytes that the RESULT of an atomic or an ACCESS brings. */
static inline size_t rs_result_len(const struct rs_op *op)
{
	return op->counts_as == RS_COUNTS_READ ? op->iov.len : 0;
}

/* The memory that such unanswered ones may cost their target: all, and one. */
#define RS_RESULT_BYTES (256 * RS_KIB)

static inline size_t rs_result_cost(const struct rs_op *op)
{
	return RS_SMALL_COPY + rs_result_len(op);
}

static inline void rs_order_note_credits(struct rs_proto_peer *peer)
{
	peer->base.lacks_credits = peer->order.recvs_used >=
				   peer->order.recvs_allowed;
}

/* The steps of a read or a write that others may wait for. */
static inline void rs_order_note_started(struct rs_proto_peer *peer,
					 struct rs_rma *rma)
{
	rs_list_append(&peer->in_flight.rmas, &rma->link);
	/* A raw send is one WQE, so nothing later can overtake it. */
	rma->is_unposted = !rs_rw_is_send(&rma->rw);
	if (rma->rw.writes)
		peer->order.unposted_writes += rma->is_unposted;
	else
		peer->order.unposted_reads += rma->is_unposted;
	peer->order.held++;
	peer->order.reads += !rma->rw.writes;
	peer->order.recvs_used += rma->takes_receive;
	rs_order_note_credits(peer);
}

static inline void rs_order_note_posted(struct rs_proto_peer *peer,
					struct rs_rma *rma)
{
	if (rma->rw.writes)
		peer->order.unposted_writes -= rma->is_unposted;
	else
		peer->order.unposted_reads -= rma->is_unposted;
	rma->is_unposted = false;
}

static inline void rs_order_note_ended(struct rs_proto_peer *peer,
				       struct rs_rma *rma)
{
	rs_order_note_posted(peer, rma);
	peer->order.held--;
	peer->order.reads -= !rma->rw.writes;
}

bool rs_order_forbids(const struct rs_proto_peer *peer, const struct rs_op *op);

#endif
