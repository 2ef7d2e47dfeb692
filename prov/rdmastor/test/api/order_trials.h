/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Trials that fail if the second of two operations overtakes the first. */
#ifndef RS_API_ORDER_TRIALS_H
#define RS_API_ORDER_TRIALS_H

#include "bed/atomic.h"

#define EVERY_ORDER                                                  \
	(FI_ORDER_STRICT | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |     \
	 FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR | \
	 FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* Settings for the nodes of a trial. */
void order_prepare(void);

/*
 * Tries one msg_order bit with each pair of operations that it covers and the
 * nodes have. The first is @len bytes, or as many as an atomic or send allows.
 */
void order_try(struct bed_node *from, struct bed_node *to, uint64_t order,
	       size_t len);

#endif
