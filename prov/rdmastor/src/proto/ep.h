/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A connectionless endpoint: messages, matching and completions on top of the
 * engine. Callers hold the engine's lock and have checked their arguments.
 */
#ifndef RS_PROTO_EP_H
#define RS_PROTO_EP_H

#include <rdma/fi_rma.h>

#include "conn/engine.h"
#include "proto/completions.h"

/* Operations that may wait for one peer's credits before -FI_EAGAIN. */
#define RS_SEND_BACKLOG 1024

/* Payloads up to this size are kept without a call to malloc. */
#define RS_SMALL_COPY 256

struct rs_ep {
	struct rs_engine engine;
	struct rs_completions *send_cq;
	struct rs_completions *recv_cq;

	struct rs_matcher tagged;
	struct rs_matcher untagged;
	/* Messages that a peek has claimed, by its context. */
	struct rs_table claims;
	struct rs_list claimed;
	size_t unexpected_bytes;
	/* The notices that any connection may be giving. */
	unsigned int notices;

	/* Rendezvous: as sender by id, as receiver while we wait for an answer.
	 */
	struct rs_table offers;
	struct rs_table asks;
	uint64_t last_offer_id;
	/* The keys that ride in offers, and the bytes behind them. */
	size_t header_keys;
	size_t header_key_bytes;

	struct rs_pool unexpected_pool;
	struct rs_pool offer_pool;
	struct rs_pool fetch_pool;
	struct rs_pool rma_pool;
	struct rs_pool copy_pool;

	/* Messages that failed while the endpoint was closing. */
	size_t undelivered;
};

/* The arguments of a send or a receive. */
struct rs_call {
	const struct iovec *iov;
	size_t count;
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
	/* The application's pin of the near side, or NULL. */
	struct rs_pin *pin;
};

/* With the domain's lock. @ep is zeroed; set its CQs before it starts. */
int rs_ep_open(struct rs_ep *ep, struct rs_domain *domain,
	       const union rs_addr *name);
/* The caller holds no lock, and no peer any more. */
void rs_ep_close(struct rs_ep *ep);

int rs_ep_send(struct rs_ep *ep, const struct rs_call *call);
/* An inject, and a completion at once. A later failure has no context. */
int rs_ep_send_and_complete(struct rs_ep *ep, const struct rs_call *call);
int rs_ep_rma(struct rs_ep *ep, const struct rs_call *call,
	      const struct rs_remote *remote);
int rs_ep_recv(struct rs_ep *ep, const struct rs_call *call);
/* A receive with FI_PEEK, FI_CLAIM or FI_DISCARD. */
int rs_ep_probe(struct rs_ep *ep, const struct rs_call *call);
/* All but @room->size.  */
void rs_ep_peer_room(struct rs_ep *ep, struct rs_peer *peer,
		     struct fi_rdmastor_room *room);
/* Cancels a receive that has not been matched. Does nothing otherwise. */
void rs_ep_cancel(struct rs_ep *ep, const void *context);

#endif
