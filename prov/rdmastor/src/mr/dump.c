/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A domain's memory, for rdmastor-stat. */
#include "mr/fmr.h"

static struct rs_snap_pool describe_windows(const struct rs_mr_pools *pools)
{
	size_t count = pools->windows.count + pools->mw2_pool.count;

	return (struct rs_snap_pool){
		.hits = pools->counters.window_grants,
		.misses = pools->counters.region_grants,
		.size = count,
		.used = rs_sub_sat(count, pools->windows.free_count +
						  pools->mw2_pool.free_count),
	};
}

static void describe_fmr(const struct rs_fmr *fmr, struct rs_snap_pool *pools)
{
	const struct fi_rdmastor_counters *counters = &fmr->pools->counters;
	const struct rs_pages *pages = &fmr->pages;

	/* A list that merges into one range has no use for an alias. */
	pools[RS_POOL_FMR] = (struct rs_snap_pool){
		.hits = counters->alias_hits,
		.misses = rs_sub_sat(counters->maps_aliased +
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

void rs_pools_dump(struct rs_mr_pools *pools, struct rs_snap_memory *record,
		   uint64_t now)
{
	const struct fi_rdmastor_counters *counters = &pools->counters;
	uint64_t shortages = atomic_load(&pools->shortages);

	if (shortages != record->shortages)
		record->short_at = now;
	record->shortages = shortages;
	record->lock_limit = pools->limit == SIZE_MAX ? UINT64_MAX :
							pools->limit;
	record->buffer_bytes = pools->buffer_bytes;
	if (!rs_try_inner(&pools->lock))
		return;

	record->taken_at = now;
	record->pinned_bytes = pools->pinned_bytes;
	record->pools[RS_POOL_MR] = (struct rs_snap_pool){
		.hits = counters->cache_hits,
		.misses = counters->cache_misses + counters->cache_bypasses,
		.size = pools->cache.count,
		.used = pools->cache.count - pools->cache.idle_count,
	};
	record->pools[RS_POOL_WINDOW] = describe_windows(pools);
	if (pools->fmr)
		describe_fmr(pools->fmr, record->pools);
	rs_unlock_inner(&pools->lock);
}
