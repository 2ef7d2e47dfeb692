/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The FMR pool: a page list in, and one key or a few out. It does the job of
 * Linux's fast memory regions, whose keys outlived their release, with grants.
 * Releasing a mapping revokes its keys at once. Only its pins, its alias and
 * its bounce buffer linger, and nobody can reach those.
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

	struct rs_bounce *bounce;
	/* What a bounce buffer is copied back to; none if peers only read. */
	struct iovec *runs;
	size_t run_count;

	/* Where to book the cost, and what it is so far. NULL if untypical. */
	struct rs_costs *costs;
	uint64_t cost;
};

/* NULL without memory. */
struct rs_fmr *rs_fmr_create(struct rs_mr_pools *pools);
void rs_fmr_destroy(struct rs_fmr *fmr);

/*
 * @attr has been checked, and @access is a set of IBV_ACCESS_REMOTE_* bits.
 * Both calls may drop the lock.
 */
int rs_fmr_map(struct rs_fmr *fmr, const struct fi_rdmastor_map_attr *attr,
	       unsigned int access, struct rs_fmr_mapping **mapping);
void rs_fmr_release(struct rs_fmr_mapping *mapping);

#endif
