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
#ifndef RS_MEM_CACHE_H
#define RS_MEM_CACHE_H

#include "base/list.h"
#include "base/pool.h"
#include "base/range.h"
#include "hw/device.h"
#include "mem/monitor.h"

struct rs_mem;

/* The device will write to the range. */
#define RS_PIN_WRITE 0x1U
/* There is no other way, so it may exceed the budget for transfers. */
#define RS_PIN_VITAL 0x2U
/* The region must begin and end where the range does. */
#define RS_PIN_EXACT 0x4U

enum rs_pin_kind {
	RS_PIN_WATCHED,
	RS_PIN_OWNED,
	/* It has left the cache, and ends with its last use. */
	RS_PIN_DETACHED,
	RS_PIN_PRIVATE,
};

struct rs_pin {
	struct rs_range range;
	struct ibv_mr *region;
	size_t refs;
	enum rs_pin_kind kind;
	bool writable;
	/* On the cache's list while it is cached and nobody uses it. */
	struct rs_list idle;
	struct rs_seams seams;
};

struct rs_cache {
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

void rs_cache_init(struct rs_mem *mem);
void rs_cache_destroy(struct rs_mem *mem);

/*
 * These fail with -ENOMEM where the lock limit is in the way, and otherwise
 * where the memory cannot be pinned. The first gives a pin that can take a
 * window, or fails. The second is of the exact range, with @access, a set of
 * IBV_ACCESS_* bits. The third tries both.
 */
int rs_pin_cached(struct rs_mem *mem, struct rs_range range, unsigned int flags,
		  struct rs_pin **pin);
int rs_pin_private(struct rs_mem *mem, struct rs_range range,
		   unsigned int flags, unsigned int access,
		   struct rs_pin **pin);
int rs_pin_get(struct rs_mem *mem, struct rs_range range, unsigned int flags,
	       struct rs_pin **pin);
void rs_pin_put(struct rs_mem *mem, struct rs_pin *pin);

/* For a pin that the caller already uses. */
static inline struct rs_pin *rs_pin_hold(struct rs_pin *pin)
{
	pin->refs++;
	return pin;
}

static inline uint32_t rs_pin_key(const struct rs_pin *pin)
{
	return pin->region->lkey;
}

/* Drops the entries whose pages the monitor has reported gone. */
void rs_cache_catch_up(struct rs_mem *mem);
/* Unpins every idle entry. Returns whether there was one. */
bool rs_cache_evict_all(struct rs_mem *mem);

/* Maps shared pages whose pins need no monitor. The caller keeps @area. */
int rs_cache_map(struct rs_mem *mem, struct rs_range *area, size_t bytes);
void rs_cache_unmap(struct rs_mem *mem, struct rs_range *area);

#endif
