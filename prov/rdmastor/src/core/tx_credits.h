/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * TX credits, the local level of flow control: how many transfers may be
 * outstanding on one connection, and on all of an iface's together. A transfer
 * is a frame of requests or an RDMA operation. It returns its credit on local
 * completion, so none ever waits for the peer's application.
 *
 * Connections that wait for the iface's pool take turns, one transfer each.
 * Stalled peers cannot starve the rest: a connection's first transfer is never
 * refused, and the credits of one that is overdue stop counting against the
 * pool until it completes something.
 */
#ifndef RS_CORE_TX_CREDITS_H
#define RS_CORE_TX_CREDITS_H

#include "base/list.h"
#include "base/os.h"

/* A connection that completes nothing between two reviews is overdue. */
#define RS_TX_CREDIT_REVIEW_TIME (100 * RS_MSEC)

struct rs_tx_credit_pool {
	unsigned int limit;
	unsigned int conn_limit;
	unsigned int used;
	unsigned int peak;
	struct rs_list waiters;
	/* The waiter that is being served, until it has taken a credit. */
	struct rs_tx_credits *turn;
};

/* One connection's. */
struct rs_tx_credits {
	unsigned int used;
	unsigned int peak;
	/* It has started or completed a transfer since the last review. */
	bool moved;
	bool overdue;
	struct rs_list waiting;
};

static inline void rs_tx_credit_pool_init(struct rs_tx_credit_pool *pool,
					  unsigned int limit,
					  unsigned int conn_limit)
{
	*pool = (struct rs_tx_credit_pool){ .limit = limit,
					    .conn_limit = conn_limit };
	rs_list_init(&pool->waiters);
}

/* Whether a transfer may start. If only the pool says no, @credits queues. */
static inline bool rs_tx_credits_admit(struct rs_tx_credit_pool *pool,
				       struct rs_tx_credits *credits)
{
	if (!credits->used)
		return true;
	if (credits->used >= pool->conn_limit || credits->overdue)
		return false;
	if (pool->used < pool->limit &&
	    (rs_list_empty(&pool->waiters) || pool->turn == credits))
		return true;
	rs_list_append_once(&pool->waiters, &credits->waiting);
	return false;
}

static inline void rs_tx_credits_take(struct rs_tx_credit_pool *pool,
				      struct rs_tx_credits *credits)
{
	rs_assert(credits->used < pool->conn_limit && !credits->overdue);
	if (!credits->used++)
		credits->moved = true;
	pool->turn = NULL;
	/* Neither peak can rise unless this holds, so one test serves both. */
	if (rs_unlikely(++pool->used > credits->peak)) {
		credits->peak = (unsigned int)rs_max(credits->peak,
						     credits->used);
		pool->peak = (unsigned int)rs_max(pool->peak, pool->used);
	}
}

static inline void rs_tx_credits_return(struct rs_tx_credit_pool *pool,
					struct rs_tx_credits *credits)
{
	if (rs_unlikely(credits->overdue)) {
		credits->overdue = false;
		pool->used += credits->used;
	}
	rs_assert(credits->used && pool->used >= credits->used);
	credits->moved = true;
	credits->used--;
	pool->used--;
}

/* Gives the next waiter its turn, if the pool has a credit. */
static inline struct rs_tx_credits *
rs_tx_credits_next(struct rs_tx_credit_pool *pool)
{
	pool->turn = NULL;
	if (!rs_list_empty(&pool->waiters) && pool->used < pool->limit)
		pool->turn = rs_list_pop(&pool->waiters, struct rs_tx_credits,
					 waiting);
	return pool->turn;
}

static inline void rs_tx_credits_review(struct rs_tx_credit_pool *pool,
					struct rs_tx_credits *credits)
{
	if (credits->used && !credits->moved && !credits->overdue) {
		credits->overdue = true;
		pool->used -= credits->used;
	}
	credits->moved = false;
}

#endif
