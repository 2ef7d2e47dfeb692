/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The sender's half of a rendezvous.
 *
 * An offer stays until the receiver says DONE, and holds no credit meanwhile.
 * While keys are plentiful its header carries one, and the receiver just READs.
 * Otherwise the receiver ASKs once it has matched, and each answer is the next
 * part: a RANGE to READ, or if that part cannot be pinned, PUSHed copies. So
 * nothing ever waits for a pin, and unmatched offers cannot hold up the rest.
 *
 * A header waits for its key to be bound only while no other message is ready
 * behind it. Otherwise it leaves without, and the ASK finds the key waiting.
 */
#ifndef RS_PROTO_RNDV_TX_H
#define RS_PROTO_RNDV_TX_H

#include "proto/channel.h"

enum rs_rndv_tx_state {
	/* Queued, and not yet ready, as its header should have the key. */
	RS_RNDV_AWAITS_HEADER_KEY,
	/* To carry its header, or the bytes that it pushes. */
	RS_RNDV_AWAITS_FRAME,
	RS_RNDV_AWAITS_RECEIVER,
	/* To answer an ASK. */
	RS_RNDV_AWAITS_RANGE_KEY,
	/* The application gets its buffer back only once the key is dead. */
	RS_RNDV_AWAITS_REVOCATION,
};

struct rs_rndv_tx {
	/* Its key is the offer's id. */
	struct rs_node node;
	struct rs_list link;
	struct rs_proto *proto;
	/* Its channel is NULL once the connection has gone. */
	struct rs_op *op;
	enum rs_rndv_tx_state state;
	int err;

	struct rs_rkey rkey;
	/* Where in the message the grant begins. */
	size_t granted_from;
	bool counts_as_header_key;
	bool key_in_header;
	struct rs_bind bind;

	size_t asked_from;
	size_t asked_len;
	struct rs_response range;
	struct rs_wire_range wire;
};

static inline uint64_t rs_rndv_tx_id(const struct rs_rndv_tx *tx)
{
	return tx->node.key;
}

/* Makes @op a rendezvous with no key, or returns NULL. */
struct rs_rndv_tx *rs_rndv_tx_create(struct rs_channel *channel,
				     struct rs_op *op);
/* Queues @op as a rendezvous. */
int rs_rndv_tx_begin(struct rs_channel *channel, struct rs_op *op);

/* The offer's header, or the last of a push, is going into a frame. */
struct rs_rndv_desc rs_rndv_tx_announce(struct rs_rndv_tx *tx);
void rs_rndv_tx_pushed(struct rs_rndv_tx *tx);

void rs_rndv_tx_bound(struct rs_bind *bind);
void rs_rndv_tx_rkey_changed(struct rs_rkey *rkey);

int rs_rndv_tx_on_cts(struct rs_channel *channel,
		      const struct rs_wire_range *wire);
int rs_rndv_tx_on_fin(struct rs_channel *channel,
		      const struct rs_wire_id *wire);
void rs_rndv_tx_channel_halted(struct rs_channel *channel);
void rs_rndv_tx_channel_closed(struct rs_channel *channel, int err);

#endif
