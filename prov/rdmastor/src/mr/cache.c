/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/probe.h"
#include "mr/pools.h"

/* Evicting frees this fraction more than is needed, to do it less often. */
#define EVICTION_SHARE 8

void rs_mr_cache_init(struct rs_mr_pools *pools)
{
	struct rs_mr_cache *cache = &pools->cache;

	rs_list_init(&cache->idle);
	rs_pool_init(&cache->pins, sizeof(struct rs_mr_entry));
	cache->monitored = pools->options->mr_cache_size && rs_monitor_start();
	if (cache->monitored)
		cache->cursor = rs_monitor_cursor();
}

void rs_mr_cache_destroy(struct rs_mr_pools *pools)
{
	rs_mr_cache_flush(pools);
	rs_pool_destroy(&pools->cache.pins);
}

static void unpin(struct rs_mr_pools *pools, struct rs_mr_entry *mr)
{
	rs_mr_deregister(mr->verbs);
	rs_pools_account(pools,
			 -(ptrdiff_t)rs_pools_footprint(pools, mr->range));
	rs_pool_put(&pools->cache.pins, mr);
}

static void detach(struct rs_mr_pools *pools, struct rs_mr_entry *mr)
{
	rs_range_remove(&pools->cache.entries, &mr->range);
	pools->cache.count--;
	mr->kind = RS_MR_DETACHED;
	if (!mr->refs) {
		rs_list_unlink(&mr->idle);
		pools->cache.idle_count--;
		unpin(pools, mr);
	}
}

static struct rs_mr_entry *find(const struct rs_mr_cache *cache,
				struct rs_range range)
{
	struct rs_range *found = rs_range_find(&cache->entries, range);

	return found ? rs_container_of(found, struct rs_mr_entry, range) : NULL;
}

static size_t invalidate(struct rs_mr_pools *pools, struct rs_range range)
{
	struct rs_mr_entry *mr;
	size_t count = 0;

	for (; (mr = find(&pools->cache, range)); count++)
		detach(pools, mr);
	return count;
}

static RS_NEVER_INLINE bool drop_changed(struct rs_mr_pools *pools,
					 struct rs_range gone)
{
	size_t count = invalidate(pools, gone);

	while (rs_monitor_next(&pools->cache.cursor, &gone))
		count += invalidate(pools, gone);
	pools->counters.cache_invalidations += count;
	return count;
}

/* Returns whether that changed the cache. */
RS_ALWAYS_INLINE bool take_news(struct rs_mr_pools *pools)
{
	struct rs_range gone;

	return rs_monitor_next(&pools->cache.cursor, &gone) &&
	       drop_changed(pools, gone);
}

void rs_mr_cache_sync(struct rs_mr_pools *pools)
{
	if (!pools->cache.monitored)
		return;
	rs_monitor_tidy();
	take_news(pools);
}

static bool evict_one(struct rs_mr_pools *pools)
{
	if (rs_list_empty(&pools->cache.idle))
		return false;
	detach(pools,
	       rs_list_first(&pools->cache.idle, struct rs_mr_entry, idle));
	pools->counters.cache_evictions++;
	return true;
}

bool rs_mr_cache_flush(struct rs_mr_pools *pools)
{
	bool any = false;

	while (evict_one(pools))
		any = true;
	return any;
}

static bool make_room_for_bytes(struct rs_mr_pools *pools, size_t bytes)
{
	size_t budget = rs_pools_transfer_budget(pools);

	if (pools->pinned_bytes + bytes <= budget)
		return true;
	pools->shortages++;
	while (pools->pinned_bytes + bytes > budget - budget / EVICTION_SHARE &&
	       evict_one(pools))
		;
	return pools->pinned_bytes + bytes <= budget;
}

void rs_mr_put(struct rs_mr_pools *pools, struct rs_mr_entry *mr)
{
	if (--mr->refs)
		return;
	if (mr->kind > RS_MR_OWNED) {
		unpin(pools, mr);
		return;
	}
	rs_list_append(&pools->cache.idle, &mr->idle);
	pools->cache.idle_count++;
	/* What was vital may have gone over the budget. */
	make_room_for_bytes(pools, 0);
}

static bool make_room_for_entry(struct rs_mr_pools *pools)
{
	size_t size = pools->options->mr_cache_size;

	if (pools->cache.count >= size)
		while (pools->cache.count >= size - size / EVICTION_SHARE &&
		       evict_one(pools))
			;
	return pools->cache.count < size;
}

static int create(struct rs_mr_pools *pools, struct rs_range range,
		  unsigned int flags, unsigned int access,
		  struct rs_mr_entry **out)
{
	size_t bytes = rs_pools_footprint(pools, range);
	struct ibv_mr *region;
	struct rs_mr_entry *mr;
	int err;

	if (!make_room_for_bytes(pools, bytes) && !(flags & RS_MR_REQUIRED))
		return -ENOMEM;
	err = rs_pools_register(pools, range, range.start, access, &region);
	if (err)
		return err;
	mr = rs_pool_get(&pools->cache.pins);
	if (!mr) {
		rs_mr_deregister(region);
		return -ENOMEM;
	}
	*mr = (struct rs_mr_entry){ .range = range,
				    .verbs = region,
				    .refs = 1,
				    .kind = RS_MR_UNCACHED,
				    .writable = access &
						IBV_ACCESS_LOCAL_WRITE };
	rs_pools_account(pools, (ptrdiff_t)bytes);
	RS_PROBE(mr_miss, range.start, rs_range_len(range));
	*out = mr;
	return 0;
}

int rs_mr_get_uncached(struct rs_mr_pools *pools, struct rs_range range,
		       unsigned int flags, unsigned int access,
		       struct rs_mr_entry **mr)
{
	int err = create(pools, range, flags, access, mr);

	pools->counters.cache_bypasses += !err;
	return err;
}

/* Detaches the entries that overlap @range, and returns what should follow. */
static struct rs_range absorb(struct rs_mr_pools *pools, struct rs_range range,
			      bool exact)
{
	size_t ceiling = rs_min(rs_pools_transfer_budget(pools) / 2,
				RS_MAX_MR_SIZE);
	struct rs_range merged = range;
	struct rs_mr_entry *mr;

	while ((mr = find(&pools->cache, range))) {
		struct rs_range both = { rs_min(merged.start, mr->range.start),
					 rs_max(merged.end, mr->range.end) };

		/*
		 * One that is in use stays pinned, and would be pinned again
		 * and again.
		 */
		if (!exact && !mr->refs &&
		    (rs_range_len(both) <= ceiling ||
		     rs_range_covers(merged, both))) {
			merged = both;
			pools->counters.cache_merges++;
		}
		detach(pools, mr);
	}
	return merged;
}

static int add_entry(struct rs_mr_pools *pools, struct rs_range range,
		     unsigned int flags, enum rs_mr_kind kind,
		     struct rs_mr_entry **mr)
{
	/* Always writable: that also breaks any sharing of the pages. */
	unsigned int access = IBV_ACCESS_LOCAL_WRITE |
			      (rs_mw_supported(pools) ? IBV_ACCESS_MW_BIND : 0);
	struct rs_range merged = absorb(pools, range, flags & RS_MR_EXACT);
	int err;

	if (!make_room_for_entry(pools))
		return -ENOSPC;
	err = create(pools, merged, flags, access, mr);
	if (err && !rs_range_covers(range, merged))
		err = create(pools, range, flags, access, mr);
	if (err)
		return err;

	pools->counters.cache_misses++;
	(*mr)->kind = RS_MR_DETACHED;
	if (!rs_range_insert(&pools->cache.entries, &(*mr)->range)) {
		(*mr)->kind = kind;
		pools->cache.count++;
	}
	return 0;
}

static bool serves(const struct rs_mr_entry *mr, struct rs_range range,
		   unsigned int flags)
{
	return mr && rs_range_covers(mr->range, range) &&
	       (!(flags & RS_MR_EXACT) || rs_range_covers(range, mr->range));
}

static int take(struct rs_mr_pools *pools, struct rs_mr_entry *hit,
		struct rs_mr_entry **mr)
{
	if (!hit->refs++) {
		rs_list_unlink(&hit->idle);
		pools->cache.idle_count--;
	}
	pools->counters.cache_hits++;
	*mr = hit;
	return 0;
}

/* For a miss, and for a hit that the monitor could not confirm. */
static RS_NEVER_INLINE int watch_and_pin(struct rs_mr_pools *pools,
					 struct rs_range range,
					 unsigned int flags,
					 struct rs_mr_entry **mr)
{
	struct rs_seams seams = { 0 };
	struct rs_mr_entry *hit;
	int err;

	if (!rs_monitor_watch(range, &seams)) {
		/* Unless it is only busy, what we hold there is stale. */
		if (find(&pools->cache, range) && rs_monitor_settled())
			pools->counters.cache_invalidations +=
				invalidate(pools, range);
		return -EOPNOTSUPP;
	}
	if (!rs_monitor_settled())
		return -EOPNOTSUPP;
	take_news(pools);
	hit = find(&pools->cache, range);
	err = serves(hit, range, flags) ?
		      take(pools, hit, mr) :
		      add_entry(pools, range, flags, RS_MR_WATCHED, mr);
	if (!err && seams.count)
		(*mr)->seams = seams;
	return err;
}

int rs_mr_get_cached(struct rs_mr_pools *pools, struct rs_range range,
		     unsigned int flags, struct rs_mr_entry **mr)
{
	struct rs_mr_cache *cache = &pools->cache;
	struct rs_mr_entry *hit = find(cache, range);
	const struct rs_range *area;

	if (serves(hit, range, flags) && hit->kind == RS_MR_OWNED)
		return take(pools, hit, mr);

	area = rs_range_find(&cache->areas, range);
	if (area && rs_range_covers(*area, range)) {
		/* The rest of it will be wanted too. */
		if (!(flags & RS_MR_EXACT) &&
		    rs_range_len(*area) <= rs_pools_chunk_size(pools))
			range = *area;
		return add_entry(pools, range, flags, RS_MR_OWNED, mr);
	}

	if (area || !cache->monitored)
		return -EOPNOTSUPP;
	if (take_news(pools))
		hit = find(cache, range);
	if (serves(hit, range, flags) &&
	    rs_monitor_confirm(range, &hit->seams) && !take_news(pools))
		return take(pools, hit, mr);
	return watch_and_pin(pools, range, flags, mr);
}

int rs_mr_get(struct rs_mr_pools *pools, struct rs_range range,
	      unsigned int flags, struct rs_mr_entry **mr)
{
	if (!rs_mr_get_cached(pools, range, flags, mr))
		return 0;
	return rs_mr_get_uncached(
		pools, range, flags,
		flags & RS_MR_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0, mr);
}

int rs_mr_cache_map(struct rs_mr_pools *pools, struct rs_range *area,
		    size_t bytes)
{
	const struct iovec pages = { rs_map_pages(bytes, true), bytes };

	if (!pages.iov_base)
		return -ENOMEM;
	*area = rs_range_of(pages);
	/* The monitor may not have told us yet of what was here before. */
	pools->counters.cache_invalidations += invalidate(pools, *area);
	if (!rs_range_insert(&pools->cache.areas, area))
		return 0;
	rs_unmap_pages(*area);
	return -ENOMEM;
}

void rs_mr_cache_unmap(struct rs_mr_pools *pools, struct rs_range *area)
{
	invalidate(pools, *area);
	rs_range_remove(&pools->cache.areas, area);
	rs_unmap_pages(*area);
}
