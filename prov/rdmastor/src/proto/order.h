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
 * A fence waits for the end of everything. Atomics also wait while their
 * results could pile up at the peer, and raw sends for the peer's credits.
 */
#ifndef RS_PROTO_ORDER_H
#define RS_PROTO_ORDER_H

#include "proto/peer.h"

/* These are kept in any case. */
#define RS_FREE_ORDERS                                              \
	(FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | \
	 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* These cost no more than posting in turn. */
#define RS_QUEUE_PAIR_ORDERS                                                 \
	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAW |         \
	 FI_ORDER_WAS | FI_ORDER_SAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | \
	 FI_ORDER_RMA_WAW)

/* The memory that unanswered atomics may cost their target: all, and one. */
#define RS_RESULT_BYTES (256 * RS_KIB)

static inline size_t rs_result_cost(const struct rs_op *op)
{
	return RS_SMALL_COPY + op->iov.len;
}

bool rs_order_forbids(const struct rs_proto_peer *peer, const struct rs_op *op);

#endif
