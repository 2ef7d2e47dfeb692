/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The receiver's half of a rendezvous. offer.h describes the exchange. */
#ifndef RS_PROTO_RNDV_RX_H
#define RS_PROTO_RNDV_RX_H

#include "proto/rw.h"

struct rs_rndv_rx {
	struct rs_list link;
	struct rs_channel *channel;
	struct rs_op *op;
	uint64_t id;
	/* Its cursor also marks how far pushed bytes have come. */
	struct rs_rw_ctx rw;
	struct fi_rma_iov range;
	/* An ASK, or at last the DONE. */
	struct rs_response response;
	union {
		struct rs_wire_range ask;
		struct rs_wire_id done;
	} wire;

	/* On the channel's list until it has a place among those who ask. */
	struct rs_list unasked;
	bool has_place;
	/* In the endpoint's table from an ASK until its answer is complete. */
	struct rs_node ask;
	bool awaits_answer;
};

/* Fills the matched receive @op. On failure that is still the caller's. */
int rs_rndv_rx_start(struct rs_channel *channel, struct rs_op *op,
		     const struct rs_rndv_desc *desc);

int rs_rndv_rx_on_rkey(struct rs_channel *channel,
		       const struct rs_wire_range *wire);
int rs_rndv_rx_on_data(struct rs_channel *channel,
		       const struct rs_wire_id *wire, size_t size);
void rs_rndv_rx_channel_closed(struct rs_channel *channel, int err);

#endif
