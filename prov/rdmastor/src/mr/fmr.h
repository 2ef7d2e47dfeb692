/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The FMR pool: turns a page list into one rkey, or a few. It does the job of
 * Linux's old fast memory regions, in one of four ways:
 *
 *   merge   the pieces are adjacent, and need only an rkey
 *   alias   map them again side by side; see alias.h
 *   bounce  copy them through a contiguous buffer
 *   chunks  an rkey for each run of adjacent pieces
 *
 * map_policy.h picks the cheapest. Unlike an FMR's, a mapping's rkeys are
 * revoked as it is released. Only its MRs, alias and bounce buffer are cached.
 */
#ifndef RS_MR_FMR_H
#define RS_MR_FMR_H

#include "mr/alias.h"
#include "mr/map_policy.h"
#include "mr/rkey.h"

/* Bounce buffers are kept by size, in powers of two pages. */
#define RS_BOUNCE_ORDERS 12

struct rs_fmr {
	struct rs_mr_pools *pools;
	size_t open;
	struct rs_pages pages;
	struct rs_aliases aliases;
	struct rs_bounce *spare[RS_BOUNCE_ORDERS];
	size_t spare_bytes;
	struct rs_map_policy policy;
};

struct rs_fmr_mapping {
	struct fi_rdmastor_mapping public;
	struct rs_fmr *fmr;
	struct rs_rkey *rkeys;
	struct rs_alias *alias;
	/* The caller's, for rkeys that belong to one connection; or NULL. */
	void *owner;

	struct rs_bounce *bounce;
	/* Where to copy the bounce buffer back to; none if peers only read. */
	struct iovec *runs;
	size_t run_count;

	/* Where to record its cost, or NULL not to; and the cost so far. */
	struct rs_costs *costs;
	uint64_t cost;
};

/* NULL without memory. */
struct rs_fmr *rs_fmr_create(struct rs_mr_pools *pools);
void rs_fmr_destroy(struct rs_fmr *fmr);

/*
 * @attr has been checked, and @access is a set of RS_ACCESS_REMOTE_* bits. Both
 * calls may drop the lock. With @of_type_2 the first does not, and leaves the
 * binds to the caller, who must also have ended those rkeys before the second.
 */
int rs_fmr_map(struct rs_fmr *fmr, const struct fi_rdmastor_map_attr *attr,
	       unsigned int access, bool of_type_2,
	       struct rs_fmr_mapping **mapping);
void rs_fmr_release(struct rs_fmr_mapping *mapping);

#endif
