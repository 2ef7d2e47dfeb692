/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Pools of memory windows (MWs). Binding an MW is cheap and allocating one is
 * not, so those of transfers are allocated up front.
 *
 * Only eight bits of an rkey change from bind to bind, and a revoked rkey must
 * not become valid until RS_QUARANTINE_KEYS more have been revoked. So MWs are
 * reused oldest first, and each remembers, for every block of its keys, the
 * count of revocations at which the block is "ripe" again. In a large enough
 * pool it always is by the time that the key has wrapped, and nothing is
 * allocated or freed. An MW whose next block is not ripe rests until it is. New
 * MWs make up for resting ones when the pool runs short, which ends once it is
 * large enough: at about 140 MWs of type 2, or 280 of type 1, whose unbind
 * takes a key too.
 *
 * Freeing an MW revokes its rkey too, but the device may give its index to a
 * later one. So the index is remembered, and an MW that gets it starts at rest.
 * Those are made up for too, up to one for each rkey in quarantine.
 *
 * With no free MW, an rkey is that of an MR. Where those are costly to keep in
 * quarantine (hw/quarantine.h), the type 1 pool grows instead. Either pool also
 * grows for the keys of requests, which soon come back and will be needed
 * again.
 */
#ifndef RS_MR_MW_POOL_H
#define RS_MR_MW_POOL_H

#include "base/table.h"
#include "hw/bind_qp.h"

struct rs_mr_pools;

#define RS_MW_KEY_BLOCKS 16

struct rs_mw {
	/* On one of the pool's lists, or in an rs_bind_done. */
	struct rs_list link;
	struct rs_mw_pool *pool;
	struct rs_mw *next_in_pool;
	/* NULL while it is on the list "missing". */
	struct ibv_mw *verbs;
	/* The low bits of its rkey when it was last put back. */
	uint8_t last_key;
	/* For a bind or unbind on the bind QP: its owner, and its outcome. */
	struct rs_rkey *rkey;
	bool succeeded;
	uint64_t ripe_at[RS_MW_KEY_BLOCKS];
};

struct rs_mw_pool {
	/* IBV_MW_TYPE_1 or IBV_MW_TYPE_2; zero if there are no MWs. */
	unsigned int type;
	/* The device enforces an MW's bounds, not just those of its MR. */
	bool bounded;
	/* What one more small READ costs, in nanoseconds. */
	uint64_t read_cost;

	struct rs_mw *all;
	unsigned int count;
	struct rs_list free;
	unsigned int free_count;
	/* The soonest to be ripe comes first. */
	struct rs_list resting;
	unsigned int resting_count;
	/* Those that were freed, and have yet to be replaced. */
	struct rs_list missing;
	unsigned int missing_count;
	uint64_t revocations;
	/* The indices of MWs that were freed: oldest first, and by value. */
	struct rs_list freed;
	struct rs_table freed_by_index;

	struct rs_bind_qp bind_qp;
	union rs_addr addr;
	/* How many MWs it may have in use, and the depth of the bind QP. */
	unsigned int depth;
	/* How many it may have in use once requests have needed more. */
	unsigned int request_depth;
	/* Posted to the bind QP. */
	struct rs_list busy;
	unsigned int busy_count;
	/* Waiting for room in the bind QP. */
	struct rs_list waiting;
	/* When the bind QP counts as stuck, unless something completes. */
	uint64_t deadline;
	/* Until then, Soft-RoCE's bind QP counts as slow. */
	uint64_t lags_until;
};

/* Tests the device, and allocates what MWs it can. There may be none. */
void rs_mw_pools_open(struct rs_mr_pools *pools, const union rs_addr *addr);
void rs_mw_pools_close(struct rs_mr_pools *pools);

/* The pool of type 2 MWs, filled on first use. NULL if there is none. */
struct rs_mw_pool *rs_mw2_pool(struct rs_mr_pools *pools);

/* Tries to replace a bind QP or MWs that were lost. */
void rs_mw_pools_repair(struct rs_mr_pools *pools);

/* The slow half of the next two. Adds one unless @depth are awake already. */
bool rs_mw_pool_grow(struct rs_mr_pools *pools, struct rs_mw_pool *windows,
		     unsigned int depth);

/* Whether an MW can be had that leaves @reserved free. It may add one. */
static inline bool rs_mw_pool_has(struct rs_mr_pools *pools,
				  struct rs_mw_pool *windows,
				  unsigned int reserved)
{
	return windows->free_count > reserved ||
	       rs_mw_pool_grow(pools, windows, windows->depth);
}

static inline bool rs_mw_pool_has_for_request(struct rs_mr_pools *pools,
					      struct rs_mw_pool *windows,
					      unsigned int reserved)
{
	return windows->free_count > reserved ||
	       rs_mw_pool_grow(pools, windows, windows->request_depth);
}

static inline unsigned int rs_mw_pool_used(const struct rs_mw_pool *windows)
{
	return windows->count - windows->free_count - windows->resting_count -
	       windows->missing_count;
}

/* NULL if none is free. */
struct rs_mw *rs_mw_get(struct rs_mw_pool *windows);
/* For an MW that is known to be unbound. */
void rs_mw_put(struct rs_mr_pools *pools, struct rs_mw *mw);
/* For any other: frees it, to invalidate its rkey, and allocates another. */
void rs_mw_replace(struct rs_mr_pools *pools, struct rs_mw *mw);
/*
 * The same, but leaves the allocation to the next repair or shortage. Returns
 * false, with @mw still bound and the caller's, if the device refuses.
 */
bool rs_mw_discard(struct rs_mw *mw);

/*
 * selftest.c: sets read_cost and bounded, and returns whether type 1 MWs are
 * safe. It frees @type_1, the MW to test, which may be NULL.
 */
bool rs_mw_selftest(struct rs_mr_pools *pools, struct ibv_mw *type_1);
/* The same for type 2 MWs, afterwards. It may clear "bounded". */
bool rs_mw2_selftest(struct rs_mr_pools *pools);

#endif
