/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Raw endpoints, which carry the application's bytes and none of ours.
 *
 * A send is an rw_ctx of one WQE, and so shares the TX credits and the order of
 * reads and writes. A receive is registered and handed to the transport as it
 * is. Wire credits are the business of the application's own protocol, which
 * tells us how many it holds.
 */
#ifndef RS_PROTO_RAW_H
#define RS_PROTO_RAW_H

#include "proto/peer.h"

/* A type 2 MW on one connection, which the peer may invalidate. */
struct rs_mw2 {
	/* NULL once the MW has gone. */
	struct rs_proto_peer *peer;
	struct rs_list link;
	struct rs_bind bind;
};

/* A read or a write, or without @remote a send. */
int rs_raw_transmit(struct rs_proto *proto, const struct rs_call *call,
		    const struct rs_remote *remote);
int rs_raw_recv(struct rs_proto *proto, const struct rs_call *call);
/* How many of the peer's receives may be used in all, from the start. */
void rs_raw_allow(struct rs_peer *base, uint64_t receives);

void rs_raw_recv_done(struct rs_peer *base, struct rs_recv_wqe *recv, int err);
/* Cancels the receives of a connection that has gone. */
void rs_raw_flush(struct rs_proto_peer *peer);

/* mw2.c */
/*
 * For an rkey of rs_rkeys_open_mw2(), and a peer that accepts sends. The bind
 * leaves with the next send or poll, so the rkey works for whoever hears of it
 * from a later send.
 */
void rs_mw2_bind(struct rs_mw2 *mw2, struct rs_peer *base,
		 struct rs_rkey *rkey);
/* The rkey is dead on return. It may drop the lock. */
void rs_mw2_close(struct rs_mw2 *mw2, struct rs_worker *worker);
void rs_mw2_invalidated(struct rs_proto_peer *peer, uint32_t rkey);
void rs_mw2_abandon_all(struct rs_proto_peer *peer);

#endif
