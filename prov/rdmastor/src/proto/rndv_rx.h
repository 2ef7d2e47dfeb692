/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The rendezvous protocol, at the receiver. rndv_tx.h shows the exchange. */
#ifndef RS_PROTO_RNDV_RX_H
#define RS_PROTO_RNDV_RX_H

#include "proto/rw.h"

/* What an RTS says about getting at the message. */
struct rs_rndv_desc {
	uint64_t id;
	uint64_t addr;
	uint32_t rkey;
	/* The record's. The address and the rkey count with RS_FLAG_RKEY. */
	unsigned int flags;
};

struct rs_rndv_rx {
	struct rs_list link;
	struct rs_proto_peer *peer;
	struct rs_op *op;
	uint64_t id;
	/* Its offset also marks how far DATA has come. */
	struct rs_rw_ctx rw;
	struct fi_rma_iov range;
	/* A CTS, or at last the FIN. */
	struct rs_response response;
	union {
		struct rs_wire_range cts;
		struct rs_wire_id fin;
	} wire;

	/* On the peer's cts_waiters, until it counts among the cts_senders. */
	struct rs_list waiting;
	bool sends_cts;
	/* In rs_proto.open_cts from a CTS until its answer is complete. */
	struct rs_node node;
	bool awaits_answer;
};

/* Fills the matched receive @op. On failure that is still the caller's. */
int rs_rndv_rx_start(struct rs_proto_peer *peer, struct rs_op *op,
		     const struct rs_rndv_desc *desc);

rs_record_fn rs_rndv_rx_on_rkey, rs_rndv_rx_on_data;
void rs_rndv_rx_flush(struct rs_proto_peer *peer, int err);

#endif
