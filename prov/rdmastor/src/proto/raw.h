/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Raw connections, which carry the application's bytes and none of ours.
 *
 * A send is a sequence of one request, and so shares the local credits and the
 * order of reads and writes. A receive is pinned and posted to the connection's
 * own queue; those that come before the queue pair wait for it. The peer's
 * credits are the upper protocol's business, which passes them on.
 */
#ifndef RS_PROTO_RAW_H
#define RS_PROTO_RAW_H

#include "proto/channel.h"

/* A type 2 window on one connection, which the peer may invalidate. */
struct rs_mw2 {
	/* NULL once the window has gone. */
	struct rs_raw *raw;
	struct rs_list link;
	struct rs_rkey rkey;
	struct rs_bind bind;
};

struct rs_raw {
	struct rs_channel channel;
	/* In the order in which they will complete. */
	struct rs_list receives;
	size_t receive_count;
	struct rs_list mw2s;
};

extern const struct rs_upcalls rs_raw_ops;

static inline struct rs_raw *rs_raw_of(struct rs_conn *conn)
{
	return rs_container_of(rs_channel_of(conn), struct rs_raw, channel);
}

/* A read or a write, or without @remote a send. */
int rs_raw_transmit(struct rs_proto *proto, const struct rs_call *call,
		    const struct rs_remote *remote);
int rs_raw_recv(struct rs_proto *proto, const struct rs_call *call);
/* How many of the peer's receives may be used in all, from the start. */
void rs_raw_allow(struct rs_conn *conn, uint64_t receives);

/* lease.c */
/* The key works for whoever hears of it from a later send. */
int rs_mw2_open(struct rs_mw2 *mw2, struct rs_conn *conn, struct rs_range range,
		unsigned int access);
/* The key is dead on return. It may drop the lock. */
void rs_mw2_close(struct rs_mw2 *mw2, struct rs_worker *worker);
void rs_mw2_bound(struct rs_bind *bind);
void rs_mw2_invalidated(struct rs_raw *raw, uint32_t key);
void rs_mw2_abandon_all(struct rs_raw *raw);

#endif
