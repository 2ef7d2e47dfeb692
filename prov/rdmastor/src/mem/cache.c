/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/probe.h"
#include "mem/mem.h"

/* Evicting frees this fraction more than is needed, to do it less often. */
#define EVICTION_SHARE 8

void rs_cache_init(struct rs_mem *mem)
{
	struct rs_cache *cache = &mem->cache;

	rs_list_init(&cache->idle);
	rs_pool_init(&cache->pins, sizeof(struct rs_pin));
	cache->monitored = mem->options->mr_cache_size && rs_monitor_start();
	if (cache->monitored)
		cache->cursor = rs_monitor_cursor();
}

void rs_cache_destroy(struct rs_mem *mem)
{
	rs_cache_evict_all(mem);
	rs_pool_destroy(&mem->cache.pins);
}

static void unpin(struct rs_mem *mem, struct rs_pin *pin)
{
	rs_mr_deregister(pin->region);
	rs_mem_account(mem, -(ptrdiff_t)rs_mem_footprint(mem, pin->range));
	rs_pool_put(&mem->cache.pins, pin);
}

static void detach(struct rs_mem *mem, struct rs_pin *pin)
{
	rs_range_remove(&mem->cache.entries, &pin->range);
	mem->cache.count--;
	pin->kind = RS_PIN_DETACHED;
	if (!pin->refs) {
		rs_list_cut(&pin->idle);
		mem->cache.idle_count--;
		unpin(mem, pin);
	}
}

static struct rs_pin *find(const struct rs_cache *cache, struct rs_range range)
{
	struct rs_range *found = rs_range_find(&cache->entries, range);

	return found ? rs_container_of(found, struct rs_pin, range) : NULL;
}

static size_t invalidate(struct rs_mem *mem, struct rs_range range)
{
	struct rs_pin *pin;
	size_t count = 0;

	for (; (pin = find(&mem->cache, range)); count++)
		detach(mem, pin);
	return count;
}

static RS_NEVER_INLINE bool drop_changed(struct rs_mem *mem,
					 struct rs_range gone)
{
	size_t count = invalidate(mem, gone);

	while (rs_monitor_next(&mem->cache.cursor, &gone))
		count += invalidate(mem, gone);
	mem->counters.cache_invalidations += count;
	return count;
}

/* Returns whether that changed the cache. */
RS_ALWAYS_INLINE bool take_news(struct rs_mem *mem)
{
	struct rs_range gone;

	return rs_monitor_next(&mem->cache.cursor, &gone) &&
	       drop_changed(mem, gone);
}

void rs_cache_catch_up(struct rs_mem *mem)
{
	if (!mem->cache.monitored)
		return;
	rs_monitor_tidy();
	take_news(mem);
}

static bool evict_one(struct rs_mem *mem)
{
	if (rs_list_empty(&mem->cache.idle))
		return false;
	detach(mem, rs_list_first(&mem->cache.idle, struct rs_pin, idle));
	mem->counters.cache_evictions++;
	return true;
}

bool rs_cache_evict_all(struct rs_mem *mem)
{
	bool any = false;

	while (evict_one(mem))
		any = true;
	return any;
}

static bool make_room_for_bytes(struct rs_mem *mem, size_t bytes)
{
	size_t budget = rs_mem_transfer_budget(mem);

	if (mem->pinned_bytes + bytes <= budget)
		return true;
	mem->shortages++;
	while (mem->pinned_bytes + bytes > budget - budget / EVICTION_SHARE &&
	       evict_one(mem))
		;
	return mem->pinned_bytes + bytes <= budget;
}

void rs_pin_put(struct rs_mem *mem, struct rs_pin *pin)
{
	if (--pin->refs)
		return;
	if (pin->kind > RS_PIN_OWNED) {
		unpin(mem, pin);
		return;
	}
	rs_list_append(&mem->cache.idle, &pin->idle);
	mem->cache.idle_count++;
	/* What was vital may have gone over the budget. */
	make_room_for_bytes(mem, 0);
}

static bool make_room_for_entry(struct rs_mem *mem)
{
	size_t size = mem->options->mr_cache_size;

	if (mem->cache.count >= size)
		while (mem->cache.count >= size - size / EVICTION_SHARE &&
		       evict_one(mem))
			;
	return mem->cache.count < size;
}

static int create(struct rs_mem *mem, struct rs_range range, unsigned int flags,
		  unsigned int access, struct rs_pin **out)
{
	size_t bytes = rs_mem_footprint(mem, range);
	struct ibv_mr *region;
	struct rs_pin *pin;
	int err;

	if (!make_room_for_bytes(mem, bytes) && !(flags & RS_PIN_VITAL))
		return -ENOMEM;
	err = rs_mem_register(mem, range, range.start, access, &region);
	if (err)
		return err;
	pin = rs_pool_get(&mem->cache.pins);
	if (!pin) {
		rs_mr_deregister(region);
		return -ENOMEM;
	}
	*pin = (struct rs_pin){ .range = range,
				.region = region,
				.refs = 1,
				.kind = RS_PIN_PRIVATE,
				.writable = access & IBV_ACCESS_LOCAL_WRITE };
	rs_mem_account(mem, (ptrdiff_t)bytes);
	RS_PROBE(mr_miss, range.start, rs_range_len(range));
	*out = pin;
	return 0;
}

int rs_pin_private(struct rs_mem *mem, struct rs_range range,
		   unsigned int flags, unsigned int access, struct rs_pin **pin)
{
	int err = create(mem, range, flags, access, pin);

	mem->counters.cache_bypasses += !err;
	return err;
}

/* Detaches the entries that overlap @range, and returns what should follow. */
static struct rs_range absorb(struct rs_mem *mem, struct rs_range range,
			      bool exact)
{
	size_t ceiling = rs_min(rs_mem_transfer_budget(mem) / 2,
				RS_LARGEST_PIN);
	struct rs_range merged = range;
	struct rs_pin *pin;

	while ((pin = find(&mem->cache, range))) {
		struct rs_range both = { rs_min(merged.start, pin->range.start),
					 rs_max(merged.end, pin->range.end) };

		/*
		 * One that is in use stays pinned, and would be pinned again
		 * and again.
		 */
		if (!exact && !pin->refs &&
		    (rs_range_len(both) <= ceiling ||
		     rs_range_covers(merged, both))) {
			merged = both;
			mem->counters.cache_merges++;
		}
		detach(mem, pin);
	}
	return merged;
}

static int add_entry(struct rs_mem *mem, struct rs_range range,
		     unsigned int flags, enum rs_pin_kind kind,
		     struct rs_pin **pin)
{
	/* Always writable: that also breaks any sharing of the pages. */
	unsigned int access =
		IBV_ACCESS_LOCAL_WRITE |
		(rs_windows_are_possible(mem) ? IBV_ACCESS_MW_BIND : 0);
	struct rs_range merged = absorb(mem, range, flags & RS_PIN_EXACT);
	int err;

	if (!make_room_for_entry(mem))
		return -ENOSPC;
	err = create(mem, merged, flags, access, pin);
	if (err && !rs_range_covers(range, merged))
		err = create(mem, range, flags, access, pin);
	if (err)
		return err;

	mem->counters.cache_misses++;
	(*pin)->kind = RS_PIN_DETACHED;
	if (!rs_range_insert(&mem->cache.entries, &(*pin)->range)) {
		(*pin)->kind = kind;
		mem->cache.count++;
	}
	return 0;
}

static bool serves(const struct rs_pin *pin, struct rs_range range,
		   unsigned int flags)
{
	return pin && rs_range_covers(pin->range, range) &&
	       (!(flags & RS_PIN_EXACT) || rs_range_covers(range, pin->range));
}

static int take(struct rs_mem *mem, struct rs_pin *hit, struct rs_pin **pin)
{
	if (!hit->refs++) {
		rs_list_cut(&hit->idle);
		mem->cache.idle_count--;
	}
	mem->counters.cache_hits++;
	*pin = hit;
	return 0;
}

/* For a miss, and for a hit that the monitor could not confirm. */
static RS_NEVER_INLINE int watch_and_pin(struct rs_mem *mem,
					 struct rs_range range,
					 unsigned int flags,
					 struct rs_pin **pin)
{
	struct rs_seams seams = { 0 };
	struct rs_pin *hit;
	int err;

	if (!rs_monitor_watch(range, &seams)) {
		/* Unless it is only busy, what we hold there is stale. */
		if (find(&mem->cache, range) && rs_monitor_settled())
			mem->counters.cache_invalidations += invalidate(mem,
									range);
		return -EOPNOTSUPP;
	}
	if (!rs_monitor_settled())
		return -EOPNOTSUPP;
	take_news(mem);
	hit = find(&mem->cache, range);
	err = serves(hit, range, flags) ?
		      take(mem, hit, pin) :
		      add_entry(mem, range, flags, RS_PIN_WATCHED, pin);
	if (!err && seams.count)
		(*pin)->seams = seams;
	return err;
}

int rs_pin_cached(struct rs_mem *mem, struct rs_range range, unsigned int flags,
		  struct rs_pin **pin)
{
	struct rs_cache *cache = &mem->cache;
	struct rs_pin *hit = find(cache, range);
	const struct rs_range *area;

	if (serves(hit, range, flags) && hit->kind == RS_PIN_OWNED)
		return take(mem, hit, pin);

	area = rs_range_find(&cache->areas, range);
	if (area && rs_range_covers(*area, range)) {
		/* The rest of it will be wanted too. */
		if (!(flags & RS_PIN_EXACT) &&
		    rs_range_len(*area) <= rs_mem_piece(mem))
			range = *area;
		return add_entry(mem, range, flags, RS_PIN_OWNED, pin);
	}

	if (area || !cache->monitored)
		return -EOPNOTSUPP;
	if (take_news(mem))
		hit = find(cache, range);
	if (serves(hit, range, flags) &&
	    rs_monitor_confirm(range, &hit->seams) && !take_news(mem))
		return take(mem, hit, pin);
	return watch_and_pin(mem, range, flags, pin);
}

int rs_pin_get(struct rs_mem *mem, struct rs_range range, unsigned int flags,
	       struct rs_pin **pin)
{
	if (!rs_pin_cached(mem, range, flags, pin))
		return 0;
	return rs_pin_private(mem, range, flags,
			      flags & RS_PIN_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0,
			      pin);
}

int rs_cache_map(struct rs_mem *mem, struct rs_range *area, size_t bytes)
{
	const struct iovec pages = { rs_map_pages(bytes, true), bytes };

	if (!pages.iov_base)
		return -ENOMEM;
	*area = rs_range_of(pages);
	/* The monitor may not have told us yet of what was here before. */
	mem->counters.cache_invalidations += invalidate(mem, *area);
	if (!rs_range_insert(&mem->cache.areas, area))
		return 0;
	rs_unmap_pages(*area);
	return -ENOMEM;
}

void rs_cache_unmap(struct rs_mem *mem, struct rs_range *area)
{
	invalidate(mem, *area);
	rs_range_remove(&mem->cache.areas, area);
	rs_unmap_pages(*area);
}
