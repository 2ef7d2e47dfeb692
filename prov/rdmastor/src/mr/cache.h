/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The MR pool: pinned ranges that outlive their transfers.
 *
 * A cached pin has no remote rights, so keeping it exposes nothing. It must
 * die with its pages, though, so only two kinds of memory are cached: what the
 * monitor watches, and areas that we have mapped and will unmap ourselves.
 * Anything else, and any lookup while the monitor has news pending, gets a
 * private pin that ends with its use.
 *
 * Entries never overlap: a range that overlaps some is pinned as their union.
 * They are ranges of bytes, not of pages. Neighbouring buffers that share a
 * page would otherwise merge, one after another, at a cost that grows.
 */
#ifndef RS_MR_CACHE_H
#define RS_MR_CACHE_H

#include "base/list.h"
#include "base/pool.h"
#include "base/range.h"
#include "hw/device.h"
#include "mr/monitor.h"

struct rs_mr_pools;

/* The device will write to the range. */
#define RS_MR_WRITE 0x1U
/* There is no other way, so it may exceed the budget for transfers. */
#define RS_MR_REQUIRED 0x2U
/* The region must begin and end where the range does. */
#define RS_MR_EXACT 0x4U

enum rs_mr_kind {
	RS_MR_WATCHED,
	RS_MR_OWNED,
	/* It has left the cache, and ends with its last use. */
	RS_MR_DETACHED,
	RS_MR_UNCACHED,
};

struct rs_mr_entry {
	struct rs_range range;
	struct ibv_mr *verbs;
	size_t refs;
	enum rs_mr_kind kind;
	bool writable;
	/* On the cache's list while it is cached and nobody uses it. */
	struct rs_list idle;
	struct rs_seams seams;
};

struct rs_mr_cache {
	struct rs_range_index entries;
	size_t count;
	/* Least recently used first. */
	struct rs_list idle;
	size_t idle_count;
	struct rs_range_index areas;
	bool monitored;
	uint64_t cursor;
	struct rs_pool pins;
};

void rs_mr_cache_init(struct rs_mr_pools *pools);
void rs_mr_cache_destroy(struct rs_mr_pools *pools);

/*
 * These fail with -ENOMEM where the lock limit is in the way, and otherwise
 * where the memory cannot be pinned. The first gives a pin that can take a
 * window, or fails. The second is of the exact range, with @access, a set of
 * IBV_ACCESS_* bits. The third tries both.
 */
int rs_mr_get_cached(struct rs_mr_pools *pools, struct rs_range range,
		     unsigned int flags, struct rs_mr_entry **mr);
int rs_mr_get_uncached(struct rs_mr_pools *pools, struct rs_range range,
		       unsigned int flags, unsigned int access,
		       struct rs_mr_entry **mr);
int rs_mr_get(struct rs_mr_pools *pools, struct rs_range range,
	      unsigned int flags, struct rs_mr_entry **mr);
void rs_mr_put(struct rs_mr_pools *pools, struct rs_mr_entry *mr);

/* For a pin that the caller already uses. */
static inline struct rs_mr_entry *rs_mr_hold(struct rs_mr_entry *mr)
{
	mr->refs++;
	return mr;
}

static inline uint32_t rs_mr_lkey(const struct rs_mr_entry *mr)
{
	return mr->verbs->lkey;
}

static inline bool rs_mr_is_on(const struct rs_mr_entry *mr,
			       const struct rs_device *device)
{
	return mr->verbs->pd == device->pd;
}

/* Drops the entries whose pages the monitor has reported gone. */
void rs_mr_cache_sync(struct rs_mr_pools *pools);
/* Unpins every idle entry. Returns whether there was one. */
bool rs_mr_cache_flush(struct rs_mr_pools *pools);

/* Maps shared pages whose pins need no monitor. The caller keeps @area. */
int rs_mr_cache_map(struct rs_mr_pools *pools, struct rs_range *area,
		    size_t bytes);
void rs_mr_cache_unmap(struct rs_mr_pools *pools, struct rs_range *area);

#endif
