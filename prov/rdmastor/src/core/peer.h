/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A peer is a remote endpoint, and lasts while anything refers to it: an AV
 * entry, a directed receive, an unexpected message or a connection. Queues and
 * operations in flight hang on the peer, not on its connection.
 *
 * A peer has one connection at a time, which may outlast breaks; see conn.h.
 * When it ends for good, what was under way fails. Posted receives and the
 * messages that had arrived stay. Unless the end has shown what became of the
 * peer, that is then in doubt, and the next attempt to connect decides.
 *
 * Each context of a remote scalable endpoint is a peer. Their messages are all
 * matched as those of the first, which is the one that receives are directed
 * at, whether or not it has a connection.
 *
 * A stripe is a further connection to the same endpoint, through another rail,
 * which carries parts of large messages. It has an rs_peer of its own for its
 * queues, and ends when the main connection breaks or ends.
 */
#ifndef RS_CORE_PEER_H
#define RS_CORE_PEER_H

#include <rdma/fabric.h>

#include "core/worker.h"

/* What the protocol has queued for the transport to pull. */
#define RS_PENDING_RESPONSE 0x1U
#define RS_PENDING_REQUEST 0x2U
#define RS_PENDING_RDMA 0x4U
/* Operations wait for something else: an rkey, their order, or a notice. */
#define RS_PENDING_LATER 0x8U
/* The transport's own: it has something to send before it pulls any more. */
#define RS_PENDING_REPLAY 0x10U

struct rs_peer {
	struct rs_worker *worker;
	/* The local endpoint that talks to it. */
	struct rs_cm_ep *ep;
	size_t refs;
	struct rs_node node;
	/* Where it listens, and which context of its endpoint it is. */
	union rs_addr name;
	uint16_t context;
	/* For context 0: how many of the others have a connection. */
	uint16_t connected_contexts;
	/* What FI_SOURCE reports; FI_ADDR_NOTAVAIL until it is looked up. */
	fi_addr_t fi_addr;
	/* The peer that its messages are matched as: context 0, held. */
	struct rs_peer *source;
	/*
	 * Itself; or for the accepting end of a worker's connection to its own
	 * name, the peer of the other end, which it holds in place of "source".
	 */
	struct rs_peer *self;
	/* For a stripe, the peer that it serves; or else NULL. */
	struct rs_peer *main;
	/* Its stripes, or a stripe's place among them. */
	struct rs_list stripes;

	/* From its creation until its destruction, or else NULL. */
	struct rs_conn *conn;
	/* New operations may be queued for that connection. */
	bool accepts_sends;
	/* That, and the connection is open and has a send_short(). */
	bool sends_short;
	/* A raw one's, which only a call of the application's can renew. */
	bool lacks_credits;
	/* Payloads shorter than this may go by post_short(). Zero for none. */
	size_t posts_below;
	/* RS_PENDING_* bits. */
	unsigned int pending;
	/* RS_NOTICE_* bits, for as long as the connection lasts. */
	unsigned int notices;
	unsigned int remote_notices;

	/* From its latest handshake that we took up. */
	unsigned int features;
	uint64_t incarnation;
	uint64_t serial;

	bool in_doubt;
	/* It has closed in order, and has not been heard from since. */
	bool has_left;
	/* The latest connection to it could not be made for lack of room. */
	bool had_no_room;
	/* Why it was found dead, until it is heard from again. */
	int lost;

	/* The protocol counts these: the receives that only it can satisfy, */
	size_t directed_recvs;
	/* the operations to it that have not ended, */
	size_t unfinished;
	/* and those that await its answer to a key lookup or a checked access.
	 */
	size_t lookups;
};

#define rs_peer_name(peer) (rs_addr_format(&(peer)->name).text)

#define rs_for_each_stripe(stripe, peer) \
	rs_list_for_each(stripe, &(peer)->stripes, struct rs_peer, stripes)

/* These give a reference, or NULL. Only a lookup enters a name in the table. */
struct rs_peer *rs_peer_create(struct rs_worker *worker, struct rs_cm_ep *ep);
struct rs_peer *rs_peer_lookup(struct rs_worker *worker,
			       const union rs_addr *name);
/* @first is context 0. The port of @context must be below 65536. */
struct rs_peer *rs_peer_lookup_context(struct rs_peer *first, uint16_t context);
struct rs_peer *rs_peer_create_stripe(struct rs_peer *main);
void rs_peer_free(struct rs_peer *peer);

static inline struct rs_peer *rs_peer_hold(struct rs_peer *peer)
{
	peer->refs++;
	return peer;
}

static inline void rs_peer_put(struct rs_peer *peer)
{
	rs_assert(peer->refs);
	if (rs_unlikely(!--peer->refs))
		rs_peer_free(peer);
}

/* Whether it is connected on demand, and not by the application. */
static inline bool rs_peer_is_rdm(const struct rs_peer *peer)
{
	return peer->worker->type == RS_EP_RDM;
}

static inline void rs_peer_stop_sends(struct rs_peer *peer)
{
	peer->accepts_sends = false;
	peer->sends_short = false;
	peer->posts_below = 0;
}

/* Connects through the first iface, from @iface on, that can reach @peer. */
int rs_peer_connect_from(struct rs_peer *peer, struct rs_iface *iface);

/*
 * Gives @peer a connection, which takes operations at once and opens later.
 * Fails with -ENOTCONN for the peer of a connected endpoint.
 */
int rs_peer_connect(struct rs_peer *peer);

/* Whether a receive that waits for @peer might do so for ever. */
static inline bool rs_peer_needs_probe(const struct rs_peer *peer)
{
	return peer->in_doubt | peer->has_left | peer->had_no_room;
}

/* For such a peer: connects, and fails its receives if that does. */
void rs_peer_probe(struct rs_peer *peer);

#endif
