/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The window pool. Binding a window is cheap, and allocating one is not, so
 * they are made once.
 *
 * Only eight bits of a key change from bind to bind. Windows are therefore
 * reused oldest first, and one is retired before its key comes round. Even then
 * it stays allocated until RS_QUARANTINE_KEYS more keys have died, since some
 * devices would give its number straight to its successor.
 *
 * Where a region's key is costly to keep dead, the pool of type 1 grows instead
 * of running out.
 */
#ifndef RS_MR_MW_POOL_H
#define RS_MR_MW_POOL_H

#include "base/list.h"
#include "hw/bind_qp.h"

struct rs_mr_pools;

struct rs_mw {
	/* On the free, waiting or busy list; or, completed, in an inbox. */
	struct rs_list link;
	struct rs_mw_pool *pool;
	struct rs_mw *next_in_pool;
	struct ibv_mw *verbs;
	unsigned int keys_used;
	struct rs_rkey *rkey;
	bool succeeded;
};

struct rs_mw_pool {
	/* IBV_MW_TYPE_1 or IBV_MW_TYPE_2; zero if there are no windows. */
	unsigned int type;
	/*
	 * The device stops an access at a window's end, not just its region's.
	 */
	bool bounded;
	/* What one more small READ costs, in nanoseconds. */
	uint64_t read_cost;

	struct rs_mw *all;
	unsigned int count;
	struct rs_list free;
	unsigned int free_count;
	/* A ring with a place for each key that dies. Most places are NULL. */
	struct ibv_mw **retired;
	size_t deaths;

	struct rs_bind_qp bind_qp;
	union rs_addr addr;
	/* The windows that it began with, and the side queue's depth. */
	unsigned int depth;
	struct rs_list busy;
	unsigned int busy_count;
	/* For room in the side queue. */
	struct rs_list waiting;
	/* When the side queue counts as stuck, unless something completes. */
	uint64_t deadline;
};

/* Tests the device, and makes what windows it can. There may be none. */
void rs_mw_pools_open(struct rs_mr_pools *pools, const union rs_addr *addr);
void rs_mw_pools_close(struct rs_mr_pools *pools);

/*
 * The pool of type 2 windows, which is made on first use. NULL if none can be.
 */
struct rs_mw_pool *rs_mw2_pool(struct rs_mr_pools *pools);
/* Whether one may ever be bound: leases can outlast the main pool. */
bool rs_mw_supported(const struct rs_mr_pools *pools);

/* Makes up for a side queue or windows that were lost, if it can. */
void rs_mw_pools_repair(struct rs_mr_pools *pools);

/* Returns whether it has added a free window to the main pool. */
bool rs_mw_pool_grow(struct rs_mr_pools *pools);

/* NULL if none is free. */
struct rs_mw *rs_mw_get(struct rs_mw_pool *windows);
/* For a window that is known to be unbound. */
void rs_mw_put(struct rs_mr_pools *pools, struct rs_mw *mw);
/* For any other: frees it, which kills its key, and makes a new one. */
void rs_mw_replace(struct rs_mr_pools *pools, struct rs_mw *mw);

/*
 * selftest.c: sets read_cost and bounded, and returns whether type 1 windows
 * are safe. It frees @type_1, the window to try, which may be NULL.
 */
bool rs_mw_selftest(struct rs_mr_pools *pools, struct ibv_mw *type_1);

#endif
