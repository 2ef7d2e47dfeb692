/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A domain's memory, for rdmastor-stat. */
#include "mem/fmr.h"

static struct rs_snap_pool describe_windows(const struct rs_mem *mem)
{
	size_t count = mem->windows.count + mem->leased_windows.count;

	return (struct rs_snap_pool){
		.hits = mem->counters.window_grants,
		.misses = mem->counters.region_grants,
		.size = count,
		.used = rs_left(count, mem->windows.free_count +
					       mem->leased_windows.free_count),
	};
}

static void describe_fmr(const struct rs_fmr *fmr, struct rs_snap_pool *pools)
{
	const struct fi_rdmastor_counters *counters = &fmr->mem->counters;
	const struct rs_pages *pages = &fmr->pages;

	/* A list that merges into one range has no use for an alias. */
	pools[RS_POOL_FMR] = (struct rs_snap_pool){
		.hits = counters->alias_hits,
		.misses = rs_left(counters->maps_aliased +
					  counters->maps_bounced +
					  counters->maps_chunked,
				  counters->alias_hits),
		.size = fmr->aliases.table.count,
		.used = fmr->open,
	};
	pools[RS_POOL_PAGE] = (struct rs_snap_pool){
		.hits = pages->hits,
		.misses = pages->misses,
		.size = pages->count,
		.used = pages->count - pages->free_count,
	};
}

void rs_mem_describe(struct rs_mem *mem, struct rs_snap_memory *record,
		     uint64_t now)
{
	const struct fi_rdmastor_counters *counters = &mem->counters;
	uint64_t shortages = atomic_load(&mem->shortages);

	if (shortages != record->shortages)
		record->short_at = now;
	record->shortages = shortages;
	record->lock_limit = mem->limit == SIZE_MAX ? UINT64_MAX : mem->limit;
	record->buffer_bytes = mem->buffer_bytes;
	if (!rs_try_inner(&mem->lock))
		return;

	record->taken_at = now;
	record->pinned_bytes = mem->pinned_bytes;
	record->pools[RS_POOL_MR] = (struct rs_snap_pool){
		.hits = counters->cache_hits,
		.misses = counters->cache_misses + counters->cache_bypasses,
		.size = mem->cache.count,
		.used = mem->cache.count - mem->cache.idle_count,
	};
	record->pools[RS_POOL_WINDOW] = describe_windows(mem);
	if (mem->fmr)
		describe_fmr(mem->fmr, record->pools);
	rs_unlock_inner(&mem->lock);
}
