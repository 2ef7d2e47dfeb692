/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The memory that peers can make us spend, and the notices that bound it.
 *
 * Unexpected messages: past FI_RDMASTOR_UNEXPECTED_BUDGET, a peer that adds to
 * them is told FULL, and sends only an RTS for its larger messages. That stalls
 * no correct program. Past FI_RDMASTOR_UNEXPECTED_LIMIT, a peer with more than
 * its share is told STOP, and starts no more at all. Its credits still flow, so
 * that what the application has matched can finish and make room.
 *
 * Completions: remote CQ data adds an entry without using up a receive. A peer
 * that adds one to a full queue is told CQ_FULL, until the queue has been read.
 *
 * The application may be waiting for something behind what is held back. So
 * unless the user has set the limit, it rises for as long as memory is free,
 * and so does that of a queue whose owner waits without reading it. If a peer
 * says BLOCKED, and the application waits for the peer time-out and gets
 * nothing, its receives fail instead of hanging.
 */
#ifndef RS_PROTO_BUDGET_H
#define RS_PROTO_BUDGET_H

#include "proto/peer.h"

void rs_budget_init(struct rs_proto *proto);

void rs_budget_charge(struct rs_proto_peer *peer, size_t bytes);
/* This may send, so never call it from a poll. */
void rs_budget_refund(struct rs_proto *proto, struct rs_proto_peer *peer,
		      size_t bytes);
/* A message has arrived, and there is no memory to keep it in. */
void rs_budget_report_loss(struct rs_proto_peer *peer);

/* The peer has added a completion without using up a receive. */
void rs_budget_charge_cq(struct rs_proto_peer *peer);

#endif
