/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include <sys/mman.h>

#include "base/probe.h"
#include "mr/pools.h"

/* Evicting frees this fraction more than is needed, to do it less often. */
#define EVICTION_SHARE 8

/* RLIMIT_MEMLOCK is per process, so these are shared by all domains. */
static atomic_uint pressure;
static atomic_size_t domains_with_pins;

void rs_mr_cache_init(struct rs_mr_pools *pools)
{
	struct rs_mr_cache *cache = &pools->cache;

	rs_list_init(&cache->idle);
	rs_pool_init(&cache->allocator, sizeof(struct rs_mr_entry));
	cache->monitored = pools->device && pools->options->mr_cache_size &&
			   rs_monitor_start();
	if (cache->monitored)
		cache->cursor = rs_monitor_cursor();
}

static void account(struct rs_mr_pools *pools, ptrdiff_t bytes)
{
	if (!pools->pinned_bytes)
		atomic_fetch_add(&domains_with_pins, 1);
	pools->pinned_bytes += (size_t)bytes;
	if (!pools->pinned_bytes)
		atomic_fetch_sub(&domains_with_pins, 1);
}

bool rs_pools_any_pinned(void)
{
	return atomic_load(&domains_with_pins);
}

static RS_NEVER_INLINE void destroy(struct rs_mr_pools *pools,
				    struct rs_mr_entry *mr)
{
	rs_assert(!mr->refs);
	rs_mr_deregister(mr->verbs);
	account(pools, -(ptrdiff_t)rs_pools_footprint(pools, mr->range));
	rs_pool_put(&pools->cache.allocator, mr);
}

static void detach(struct rs_mr_pools *pools, struct rs_mr_entry *mr)
{
	for (size_t i = 0; i < RS_ARRAY_SIZE(pools->cache.recent); i++)
		if (pools->cache.recent[i] == mr)
			pools->cache.recent[i] = NULL;
	rs_range_remove(&pools->cache.entries, &mr->range);
	pools->cache.count--;
	mr->kind = RS_MR_DETACHED;
	if (!mr->refs) {
		rs_list_unlink(&mr->idle);
		pools->cache.idle_count--;
		destroy(pools, mr);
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
RS_ALWAYS_INLINE bool apply_changes(struct rs_mr_pools *pools)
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
	apply_changes(pools);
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

static bool evict_all(struct rs_mr_pools *pools)
{
	bool any = false;

	while (evict_one(pools))
		any = true;
	return any;
}

void rs_mr_cache_destroy(struct rs_mr_pools *pools)
{
	evict_all(pools);
	rs_assert(!pools->pinned_bytes);
	rs_pool_destroy(&pools->cache.allocator);
}

void rs_mr_cache_trim(struct rs_mr_pools *pools)
{
	unsigned int now = atomic_load(&pressure);

	rs_mr_cache_sync(pools);
	if (now != pools->pressure_seen)
		evict_all(pools);
	pools->pressure_seen = now;
}

bool rs_pools_reclaim(struct rs_mr_pools *pools)
{
	pools->shortages += pools->limit != SIZE_MAX;
	if (evict_all(pools))
		return true;
	atomic_fetch_add(&pressure, 1);
	return false;
}

int rs_pools_register(struct rs_mr_pools *pools, struct rs_range range,
		      uint64_t iova, unsigned int access, struct ibv_mr **mr)
{
	int err;

	if (!pools->device)
		return -ENODEV;
	do {
		err = rs_mr_register(pools->device, (void *)range.start,
				     rs_range_len(range), iova, access, mr);
	} while (err == -ENOMEM && rs_pools_reclaim(pools));
	return err;
}

static RS_NEVER_INLINE bool make_room_for_bytes(struct rs_mr_pools *pools,
						size_t bytes)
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
	rs_assert(mr->refs);
	if (--mr->refs)
		return;
	if (mr->kind > RS_MR_OWNED) {
		destroy(pools, mr);
		return;
	}
	rs_list_append(&pools->cache.idle, &mr->idle);
	pools->cache.idle_count++;
	/* RS_MR_REQUIRED may have taken us over the budget. */
	if (pools->pinned_bytes > rs_pools_transfer_budget(pools))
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

/*
 * mlx5 may have to give an MR a new rkey to change its ordering, which would
 * keep the quarantine from holding the old one.
 */
static bool may_relax(const struct rs_mr_pools *pools, unsigned int flags,
		      unsigned int access)
{
	return pools->device && !(flags & RS_MR_STRICT) &&
	       !(access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE) &&
		 pools->device->quirks.repeats_keys);
}

static int create(struct rs_mr_pools *pools, struct rs_range range,
		  unsigned int flags, unsigned int access,
		  struct rs_mr_entry **out)
{
	size_t bytes = rs_pools_footprint(pools, range);
	struct ibv_mr *verbs;
	struct rs_mr_entry *mr;
	int err;

	if (!make_room_for_bytes(pools, bytes) && !(flags & RS_MR_REQUIRED))
		return -ENOMEM;
	if (may_relax(pools, flags, access))
		access |= IBV_ACCESS_RELAXED_ORDERING;
	err = rs_pools_register(pools, range, range.start, access, &verbs);
	if (err)
		return err;
	mr = rs_pool_get(&pools->cache.allocator);
	if (!mr) {
		rs_mr_deregister(verbs);
		return -ENOMEM;
	}
	*mr = (struct rs_mr_entry){ .range = range,
				    .verbs = verbs,
				    .refs = 1,
				    .kind = RS_MR_UNCACHED,
				    .writable = access &
						IBV_ACCESS_LOCAL_WRITE };
	mr->is_bindable = access & IBV_ACCESS_MW_BIND;
	mr->is_relaxed = access & IBV_ACCESS_RELAXED_ORDERING &&
			 pools->device->relaxes;
	account(pools, (ptrdiff_t)bytes);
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

/*
 * Detaches the entries that overlap @range. Returns what to register, and adds
 * RS_MR_STRICT to *@flags if one of them was.
 */
static struct rs_range merge_overlaps(struct rs_mr_pools *pools,
				      struct rs_range range,
				      unsigned int *flags)
{
	size_t ceiling = rs_min(rs_pools_transfer_budget(pools) / 2,
				RS_MAX_MR_SIZE);
	struct rs_range merged = range;
	struct rs_mr_entry *mr;

	while ((mr = find(&pools->cache, range))) {
		struct rs_range both = { rs_min(merged.start, mr->range.start),
					 rs_max(merged.end, mr->range.end) };

		/* One in use stays pinned, so merging would pin it twice. */
		if (!(*flags & RS_MR_EXACT) && !mr->refs &&
		    (rs_range_len(both) <= ceiling ||
		     rs_range_covers(merged, both))) {
			merged = both;
			pools->counters.cache_merges++;
		}
		if (!mr->is_relaxed)
			*flags |= RS_MR_STRICT;
		detach(pools, mr);
	}
	return merged;
}

static int add_entry(struct rs_mr_pools *pools, struct rs_range range,
		     unsigned int flags, enum rs_mr_kind kind,
		     struct rs_mr_entry **mr)
{
	/* Always writable: that also breaks copy-on-write sharing. */
	unsigned int access = IBV_ACCESS_LOCAL_WRITE;
	struct rs_range merged = merge_overlaps(pools, range, &flags);
	int err;

	if (pools->windows.type || rs_pools_allow_mw2(pools))
		access |= IBV_ACCESS_MW_BIND;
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

RS_ALWAYS_INLINE bool serves(const struct rs_mr_entry *mr,
			     struct rs_range range, unsigned int flags)
{
	return mr && rs_range_covers(mr->range, range) &&
	       !(flags & RS_MR_STRICT && mr->is_relaxed) &&
	       (!(flags & RS_MR_EXACT) || rs_range_covers(range, mr->range));
}

static int use_hit(struct rs_mr_pools *pools, struct rs_mr_entry *hit,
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

static int watch_and_register(struct rs_mr_pools *pools, struct rs_range range,
			      unsigned int flags, struct rs_mr_entry **mr)
{
	struct rs_seams seams = { 0 };
	struct rs_mr_entry *hit;
	int err;

	if (!rs_monitor_watch(range, &seams)) {
		/* Unless the monitor is merely busy, our entry is stale. */
		if (find(&pools->cache, range) && rs_monitor_settled())
			pools->counters.cache_invalidations +=
				invalidate(pools, range);
		return -EOPNOTSUPP;
	}
	if (!rs_monitor_settled())
		return -EOPNOTSUPP;
	apply_changes(pools);
	hit = find(&pools->cache, range);
	err = serves(hit, range, flags) ?
		      use_hit(pools, hit, mr) :
		      add_entry(pools, range, flags, RS_MR_WATCHED, mr);
	if (!err && seams.count)
		(*mr)->seams = seams;
	return err;
}

static struct rs_mr_entry **recent_slot(struct rs_mr_cache *cache,
					struct rs_range range)
{
	return &cache->recent[range.start * UINT64_C(0x9e3779b97f4a7c15) >>
			      (64 - RS_MR_RECENT_BITS)];
}

/* For a miss, and for a hit that the monitor could not confirm. */
static RS_NEVER_INLINE int get_new(struct rs_mr_pools *pools,
				   struct rs_range range, unsigned int flags,
				   struct rs_mr_entry **mr)
{
	const struct rs_range *area = rs_range_find(&pools->cache.areas, range);

	if (area && rs_range_covers(*area, range)) {
		/* The rest of the area will be wanted too. */
		if (!(flags & RS_MR_EXACT) &&
		    rs_range_len(*area) <= rs_pools_chunk_size(pools))
			range = *area;
		return add_entry(pools, range, flags, RS_MR_OWNED, mr);
	}
	if (area || !pools->cache.monitored)
		return -EOPNOTSUPP;
	apply_changes(pools);
	return watch_and_register(pools, range, flags, mr);
}

/*
 * Whether @hit, which is in the slot for @range, still has its pages. A change
 * that concerns it detaches it, which empties that slot.
 */
RS_ALWAYS_INLINE bool is_current(struct rs_mr_pools *pools,
				 const struct rs_mr_entry *hit,
				 struct rs_range range)
{
	return hit->kind == RS_MR_OWNED ||
	       (rs_monitor_confirm(range, &hit->seams) &&
		(!apply_changes(pools) || *recent_slot(&pools->cache, range)));
}

static RS_NEVER_INLINE struct rs_mr_entry *
search(struct rs_mr_cache *cache, struct rs_range range, unsigned int flags)
{
	struct rs_mr_entry *hit = find(cache, range);

	if (!serves(hit, range, flags))
		return NULL;
	*recent_slot(cache, range) = hit;
	return hit;
}

RS_ALWAYS_INLINE int get_cached(struct rs_mr_pools *pools,
				struct rs_range range, unsigned int flags,
				struct rs_mr_entry **mr)
{
	struct rs_mr_entry *hit = *recent_slot(&pools->cache, range);

	if (rs_unlikely(!serves(hit, range, flags)))
		hit = search(&pools->cache, range, flags);
	if (rs_likely(hit && is_current(pools, hit, range)))
		return use_hit(pools, hit, mr);
	return get_new(pools, range, flags, mr);
}

bool rs_mr_is_cached(struct rs_mr_pools *pools, struct rs_range range,
		     unsigned int flags)
{
	return serves(*recent_slot(&pools->cache, range), range, flags) ||
	       search(&pools->cache, range, flags);
}

int rs_mr_get_cached(struct rs_mr_pools *pools, struct rs_range range,
		     unsigned int flags, struct rs_mr_entry **mr)
{
	return get_cached(pools, range, flags, mr);
}

int rs_mr_get(struct rs_mr_pools *pools, struct rs_range range,
	      unsigned int flags, struct rs_mr_entry **mr)
{
	if (!get_cached(pools, range, flags, mr))
		return 0;
	return rs_mr_get_uncached(
		pools, range, flags,
		flags & RS_MR_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0, mr);
}

int rs_map_pages(struct rs_range *pages, size_t bytes, bool shared)
{
	void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_ANONYMOUS | (shared ? MAP_SHARED : MAP_PRIVATE),
			   -1, 0);

	if (start == MAP_FAILED)
		return -ENOMEM;
	madvise(start, bytes, MADV_DONTFORK);
	*pages = rs_range_at(start, bytes);
	return 0;
}

void rs_unmap_pages(struct rs_range pages)
{
	munmap((void *)pages.start, rs_range_len(pages));
}

int rs_pools_alloc_mr(struct rs_mr_pools *pools, size_t bytes,
		      unsigned int flags, unsigned int access,
		      struct ibv_mr **mr)
{
	struct rs_range pages;
	int err = rs_map_pages(&pages, bytes, false);

	if (err)
		return err;
	if (flags & RS_MR_NEAR)
		rs_pools_place(pools, pages);
	err = rs_pools_register(pools, pages,
				flags & RS_MR_ZERO_BASED ? 0 : pages.start,
				access, mr);
	if (err)
		rs_unmap_pages(pages);
	return err;
}

void rs_pools_free_mr(struct ibv_mr *mr)
{
	struct rs_range pages = rs_range_at(mr->addr, mr->length);

	rs_mr_deregister(mr);
	rs_unmap_pages(pages);
}

int rs_mr_cache_map(struct rs_mr_pools *pools, struct rs_range *area,
		    size_t bytes)
{
	if (rs_map_pages(area, bytes, true))
		return -ENOMEM;
	/* The monitor may not have reported yet what was here before. */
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
