/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Local credits: how many transfers may be under way, per peer and per
 * interface. A transfer is a frame of messages or a READ, and it returns its
 * credits on local completion, so none ever waits for the peer's application.
 *
 * Peers that wait for the interface take turns, one transfer each. Stalled
 * peers cannot starve the rest: a peer's first transfer is never refused, and
 * one that is overdue stops counting until it moves again.
 */
#ifndef RS_CONN_TX_CREDITS_H
#define RS_CONN_TX_CREDITS_H

#include "base/list.h"

struct rs_tx_credit_pool {
	unsigned int limit;
	unsigned int peer_limit;
	unsigned int used;
	unsigned int peak;
	struct rs_list waiters;
	/* The waiter that is being served, until it has taken a credit. */
	struct rs_tx_credits *turn;
};

struct rs_tx_credits {
	unsigned int used;
	unsigned int peak;
	bool moved;
	bool overdue;
	struct rs_list waiting;
};

static inline void rs_tx_credit_pool_init(struct rs_tx_credit_pool *iface,
					  unsigned int limit,
					  unsigned int peer_limit)
{
	*iface = (struct rs_tx_credit_pool){ .limit = limit,
					     .peer_limit = peer_limit };
	rs_list_init(&iface->waiters);
}

static inline void rs_tx_credits_init(struct rs_tx_credits *peer)
{
	*peer = (struct rs_tx_credits){ 0 };
	rs_list_init(&peer->waiting);
}

/* Whether a transfer may start. If only the interface says no, @peer queues. */
static inline bool rs_tx_credits_admit(struct rs_tx_credit_pool *iface,
				       struct rs_tx_credits *peer)
{
	if (!peer->used)
		return true;
	if (peer->used >= iface->peer_limit || peer->overdue)
		return false;
	if (iface->used < iface->limit &&
	    (rs_list_empty(&iface->waiters) || iface->turn == peer))
		return true;
	rs_list_append_once(&iface->waiters, &peer->waiting);
	return false;
}

static inline void rs_tx_credits_take(struct rs_tx_credit_pool *iface,
				      struct rs_tx_credits *peer)
{
	if (!peer->used++)
		peer->moved = true;
	iface->turn = NULL;
	/* The peer's count and peak are no higher, so one test serves both. */
	if (rs_unlikely(++iface->used > peer->peak)) {
		peer->peak = (unsigned int)rs_max(peer->peak, peer->used);
		iface->peak = (unsigned int)rs_max(iface->peak, iface->used);
	}
}

static inline void rs_tx_credits_return(struct rs_tx_credit_pool *iface,
					struct rs_tx_credits *peer)
{
	if (rs_unlikely(peer->overdue)) {
		peer->overdue = false;
		iface->used += peer->used;
	}
	peer->moved = true;
	peer->used--;
	iface->used--;
}

/* Gives the next waiter its turn, if the interface has room. */
static inline struct rs_tx_credits *
rs_tx_credits_next(struct rs_tx_credit_pool *iface)
{
	iface->turn = NULL;
	if (!rs_list_empty(&iface->waiters) && iface->used < iface->limit)
		iface->turn = rs_list_pop(&iface->waiters, struct rs_tx_credits,
					  waiting);
	return iface->turn;
}

/* Called at intervals: a peer that stood still for a whole one is overdue. */
static inline void rs_tx_credits_review(struct rs_tx_credit_pool *iface,
					struct rs_tx_credits *peer)
{
	if (peer->used && !peer->moved && !peer->overdue) {
		peer->overdue = true;
		iface->used -= peer->used;
	}
	peer->moved = false;
}

#endif
