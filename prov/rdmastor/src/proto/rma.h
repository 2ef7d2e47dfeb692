/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The application's reads and writes: one sequence each. If the peer is to hear
 * of one, a NOTIFY record follows the last WRITE on its queue, or the last
 * READ's completion.
 *
 * A region of scattered pieces has no single key that a device could check.
 * Its key names a table of its pieces' keys, which the initiator READs first.
 * So it is live memory, and still needs nothing from the target's processor.
 * Where the peer chooses its keys, the table is asked for with a QUERY.
 */
#ifndef RS_PROTO_RMA_H
#define RS_PROTO_RMA_H

#include "proto/rw.h"

#define RS_FEW_SEGMENTS 4

struct rs_rma {
	/* On the channel's list from its start until a frame takes over. */
	struct rs_list link;
	struct rs_op *op;
	struct rs_rw_ctx rw;
	struct fi_rma_iov *segments;
	size_t count;
	struct fi_rma_iov few[RS_FEW_SEGMENTS];

	/* The segments before this one have plain keys. */
	size_t resolved;
	struct rs_lookup *lookup;

	/* It counts among its channel's unposted ones. */
	bool is_unposted;
	/* Raw only: it uses up one of the peer's receives. */
	bool takes_receive;
	void *staging;
};

/* An operation that is ready to submit, or NULL. */
struct rs_op *rs_rma_create(struct rs_proto *proto, const struct rs_call *call,
			    const struct rs_remote *remote);
void rs_rma_free(struct rs_proto *proto, struct rs_rma *rma);
int rs_rma_begin(struct rs_channel *channel, struct rs_rma *rma);
void rs_rma_ended(struct rs_channel *channel, struct rs_rma *rma);

/* The keys for its NOTIFY. Returns how many, and without @keys only that. */
size_t rs_rma_list_keys(const struct rs_rma *rma, uint32_t *keys);

int rs_rma_on_table(struct rs_channel *channel, const struct rs_wire_id *wire,
		    size_t size);
void rs_rma_channel_closed(struct rs_channel *channel, int err);

#endif
