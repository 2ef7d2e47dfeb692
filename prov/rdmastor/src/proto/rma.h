/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The application's reads and writes: one sequence each, and for CQ data a
 * NOTIFY record that follows the last WRITE on its queue.
 *
 * A region of scattered pieces has no single key that a device could check.
 * Its key names a table of its pieces' keys, which the initiator READs first.
 * So it is live memory, and still needs nothing from the target's processor.
 */
#ifndef RS_PROTO_RMA_H
#define RS_PROTO_RMA_H

#include "proto/sequence.h"

#define RS_FEW_SEGMENTS 4

struct rs_rma {
	/* On the channel's list from its start until a frame takes over. */
	struct rs_list link;
	struct rs_op *op;
	struct rs_seq seq;
	struct fi_rma_iov *segments;
	size_t count;
	struct fi_rma_iov few[RS_FEW_SEGMENTS];

	/* The segments before this one have plain keys. */
	size_t resolved;
	struct rs_lookup *lookup;
};

/* Makes @op an RMA operation. rs_send_end() undoes that. */
int rs_rma_create(struct rs_ep *ep, struct rs_op *op,
		  const struct rs_call *call, const struct rs_remote *remote);
void rs_rma_free(struct rs_ep *ep, struct rs_rma *rma);
int rs_rma_begin(struct rs_channel *channel, struct rs_rma *rma);

int rs_rma_on_notify(struct rs_channel *channel,
		     const struct rs_wire_notify *wire);
void rs_rma_channel_closed(struct rs_channel *channel, int err);

#endif
