/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The memory that unexpected messages may take.
 *
 * Past the budget, a peer that adds to them is told to send only the headers of
 * its larger messages. That stalls no correct program, which may be waiting for
 * the very last one. Past the limit, a peer with more than its share is told to
 * start no more at all. Its credits still flow, so that what the application
 * has matched can finish and make room.
 */
#ifndef RS_PROTO_BUDGET_H
#define RS_PROTO_BUDGET_H

#include "proto/channel.h"

void rs_budget_charge(struct rs_channel *channel, size_t bytes);
/* This may pump connections, so no poll may lead to it. */
void rs_budget_refund(struct rs_ep *ep, struct rs_peer *peer, size_t bytes);

#endif
