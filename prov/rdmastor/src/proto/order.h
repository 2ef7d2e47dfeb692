/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * When an operation may begin. One that may not is parked, and so are all that
 * follow it on its connection.
 *
 * Sends and atomics share a queue, and so keep their order for nothing. Reads
 * and writes take turns on another. Where the application has asked for an
 * order between them, an operation waits until those before it are wholly
 * posted, and the queue pair does the rest. Two things it does not order, so
 * those are awaited to their end: a READ, which what follows may overtake, and
 * an atomic, which the peer's processor carries out.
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

bool rs_order_forbids(const struct rs_channel *channel, const struct rs_op *op);

/* Something has happened that a parked operation may have waited for. */
static inline void rs_order_moved(struct rs_channel *channel)
{
	if (rs_unlikely(!rs_list_empty(&channel->parked)))
		rs_send_unpark(channel);
}

#endif
