/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The MR cache: registrations that outlive their transfers.
 *
 * A cached MR has no remote access rights, so keeping it exposes nothing. It
 * must be dropped when its pages go, though, so only two kinds of memory are
 * cached: what the monitor watches (monitor.h), and "areas" that we have mapped
 * and will unmap ourselves. Anything else, and any lookup while the monitor has
 * an event pending, gets an uncached MR that ends with its use.
 *
 * Entries never overlap: a range that overlaps some is registered as their
 * union. They are ranges of bytes, not of pages, or neighbouring buffers that
 * share a page would keep merging into an ever larger MR.
 *
 * An MR has relaxed ordering, since only a completion tells that its transfer
 * has ended. But a target may poll memory under one of its keys, and an MW may
 * take the ordering of its MR, so those need a strict entry. That serves
 * transfers too, and what replaces it is strict, so two uses never take turns
 * at registering a range.
 */
#ifndef RS_MR_CACHE_H
#define RS_MR_CACHE_H

#include "base/pool.h"
#include "base/range.h"
#include "hw/device.h"
#include "mr/monitor.h"

struct rs_mr_pools;

/* The device will write to the range. */
#define RS_MR_WRITE 0x1U
/* The caller cannot copy instead, so the MR may exceed the transfer budget. */
#define RS_MR_REQUIRED 0x2U
/* The MR must begin and end where the range does. */
#define RS_MR_EXACT 0x4U
/* The MR must not have relaxed ordering. */
#define RS_MR_STRICT 0x8U
/* For rs_pools_alloc_mr(): addressed from 0; on the device's NUMA node. */
#define RS_MR_ZERO_BASED 0x10U
#define RS_MR_NEAR 0x20U

enum rs_mr_kind {
	/* In the cache: the application's memory, or an area of ours. */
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
	bool is_bindable;
	bool is_relaxed;
	/* On the idle list while it is cached and has no references. */
	struct rs_list idle;
	struct rs_seams seams;
};

#define RS_MR_RECENT_BITS 7

struct rs_mr_cache {
	struct rs_range_index entries;
	/* Cached entries or NULL, by the hash of an address that they served.
	 */
	struct rs_mr_entry *recent[1 << RS_MR_RECENT_BITS];
	size_t count;
	/* Least recently used first. */
	struct rs_list idle;
	size_t idle_count;
	struct rs_range_index areas;
	bool monitored;
	uint64_t cursor;
	struct rs_pool allocator;
};

void rs_mr_cache_init(struct rs_mr_pools *pools);
void rs_mr_cache_destroy(struct rs_mr_pools *pools);

/*
 * The first gives a cached MR, to which an MW can be bound. The second
 * registers exactly @range, with IBV_ACCESS_* bits. The third tries both.
 * -ENOMEM means RLIMIT_MEMLOCK; other errors, memory that cannot be pinned.
 */
int rs_mr_get_cached(struct rs_mr_pools *pools, struct rs_range range,
		     unsigned int flags, struct rs_mr_entry **mr);
int rs_mr_get_uncached(struct rs_mr_pools *pools, struct rs_range range,
		       unsigned int flags, unsigned int access,
		       struct rs_mr_entry **mr);
int rs_mr_get(struct rs_mr_pools *pools, struct rs_range range,
	      unsigned int flags, struct rs_mr_entry **mr);
void rs_mr_put(struct rs_mr_pools *pools, struct rs_mr_entry *mr);
/* Only a hint, since the entry may turn out to be stale. */
bool rs_mr_is_cached(struct rs_mr_pools *pools, struct rs_range range,
		     unsigned int flags);

/* Takes another reference to an entry that the caller already has. */
static inline struct rs_mr_entry *rs_mr_hold(struct rs_mr_entry *mr)
{
	rs_assert(mr->refs);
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
/* The same, and evicts all idle entries if some other domain has run short. */
void rs_mr_cache_trim(struct rs_mr_pools *pools);

/*
 * For when the kernel refuses to pin: evicts our idle entries, or with none
 * asks the other domains to. Returns whether a retry can succeed at once.
 */
bool rs_pools_reclaim(struct rs_mr_pools *pools);
/* Whether any domain has an MR entry, so that a shortage may pass. */
bool rs_pools_any_pinned(void);

/* An MR that is not an entry, and is not counted in pinned_bytes. */
int rs_pools_register(struct rs_mr_pools *pools, struct rs_range range,
		      uint64_t iova, unsigned int access, struct ibv_mr **mr);
/* The same over new, zeroed pages. Freeing it unmaps them. */
int rs_pools_alloc_mr(struct rs_mr_pools *pools, size_t bytes,
		      unsigned int flags, unsigned int access,
		      struct ibv_mr **mr);
void rs_pools_free_mr(struct ibv_mr *mr);

/* Maps zeroed pages that a forked child does not inherit. */
int rs_map_pages(struct rs_range *pages, size_t bytes, bool shared);
void rs_unmap_pages(struct rs_range pages);

/* Maps an area of shared pages. *@area must not move until it is unmapped. */
int rs_mr_cache_map(struct rs_mr_pools *pools, struct rs_range *area,
		    size_t bytes);
void rs_mr_cache_unmap(struct rs_mr_pools *pools, struct rs_range *area);

#endif
