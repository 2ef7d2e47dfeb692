/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Messages, matching and completions on top of an engine: for one
 * connectionless endpoint, or for the connected ones that share it. Each of
 * those has an outlet.
 *
 * Callers hold the engine's lock and have checked their arguments.
 */
#ifndef RS_PROTO_PROTO_H
#define RS_PROTO_PROTO_H

#include <rdma/fi_rma.h>

#include "proto/ep.h"

/* Operations that may wait for one peer's credits before -FI_EAGAIN. */
#define RS_SEND_BACKLOG 1024

/* The largest inject on request. One buffer holds it, so it is never pinned. */
#define RS_INJECT_CEILING (16 * RS_KIB)

/* Payloads up to this size are kept without a call to malloc. */
#define RS_SMALL_COPY 256

/* What rs_budget_review() saw last, and when it is due. */
struct rs_hold_timer {
	uint64_t next_cq_check;
	uint64_t polls_at_cq_check;
	uint64_t next_look;
	uint64_t polls_at_look;
	/* Messages received and READs posted. */
	uint64_t progress;
	/* Looks in a row at which the application waited, and got nothing. */
	unsigned int stalled_looks;
};

struct rs_proto {
	struct rs_worker worker;
	/* That of every peer without a socket. */
	struct rs_ep *ep;
	/* The pool for outlets that have no queue. */
	struct rs_cq no_cq;

	struct rs_matcher tagged;
	struct rs_matcher untagged;
	/* Messages that a peek has claimed, by its context. */
	struct rs_table claims;
	struct rs_list claimed;
	size_t unexpected_bytes;
	/* The user's, or one that follows the free memory; see budget.h. */
	size_t unexpected_limit;
	struct rs_hold_timer hold_timer;
	/* The notices that any connection may be giving. */
	unsigned int notices;

	/*
	 * Rendezvous: as sender by id, as receiver while we wait for an answer.
	 */
	struct rs_table rndv_txs;
	struct rs_table asks;
	uint64_t last_rndv_id;
	/* The keys that ride in offers, and the bytes behind them. */
	size_t header_keys;
	size_t header_key_bytes;

	struct rs_pool unexpected_pool;
	struct rs_pool rndv_tx_pool;
	struct rs_pool rndv_rx_pool;
	struct rs_pool rma_pool;
	struct rs_pool copy_pool;
};

/* The arguments of a send or a receive. */
struct rs_call {
	struct rs_ep *ep;
	const struct iovec *iov;
	size_t count;
	/* The application's descriptor of the first piece, or NULL. */
	const struct rs_region *region;
	/* For a receive, NULL is any. */
	struct rs_peer *peer;
	uint64_t tag;
	uint64_t ignore;
	uint64_t data;
	void *context;
	/* libfabric's, with the kind of call, and FI_COMPLETION if due. */
	uint64_t flags;
};

/* The far side of a read or a write, as long in all as the near side. */
struct rs_remote {
	const struct fi_rma_iov *segments;
	size_t count;
};

/* With the domain's lock. @proto is zeroed. */
int rs_proto_open(struct rs_proto *proto, struct rs_domain *domain,
		  enum rs_ep_type kind, const union rs_addr *name);
/* The caller holds no lock, and every outlet is closed. */
void rs_proto_close(struct rs_proto *proto);

/* @ep is zeroed, but for what it wants. Its queues may be NULL. */
void rs_ep_open(struct rs_proto *proto, struct rs_ep *ep);
/*
 * Ends a connected endpoint's operations, dropping the lock to wait for that.
 */
void rs_ep_shut_down(struct rs_proto *proto, struct rs_ep *ep);
/*
 * Delivers what is queued, until nothing has gone for the linger time, and ends
 * the rest with no completion; see close_error. It drops the lock to wait. The
 * caller holds no peer any more.
 */
void rs_ep_close(struct rs_proto *proto, struct rs_ep *ep);

/* rs_ep_send() is in send.h, and rs_ep_recv() in post.h. */
/*
 * An inject, and a completion at once. A later failure has no context. A
 * counter would count both.
 */
int rs_ep_send_and_complete(struct rs_proto *proto, const struct rs_call *call);
int rs_ep_rma(struct rs_proto *proto, const struct rs_call *call,
	      const struct rs_remote *remote);
/* A receive with FI_PEEK, FI_CLAIM or FI_DISCARD. */
int rs_ep_probe(struct rs_proto *proto, const struct rs_call *call);
/* All but @room->size.  */
void rs_ep_peer_room(struct rs_proto *proto, struct rs_peer *peer,
		     struct fi_rdmastor_room *room);
/* Cancels a receive that has not been matched. Does nothing otherwise. */
int rs_ep_cancel(struct rs_proto *proto, const struct rs_ep *ep,
		 const void *context);

#endif
