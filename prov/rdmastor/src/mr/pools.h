/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A domain's registered memory, and how it shares out the lock limit.
 *
 * Pinning and permission are separate things. A pin (cache.h) lets our own
 * device reach a range; it is expensive, and may be cached. A grant (grant.h)
 * lets peers reach one; it is cheap, and is never cached.
 *
 * Connections and the application's registrations may take all of the limit,
 * since they cannot work otherwise. Buffers that only add speed stop at half of
 * it, and other pins at half of what the buffers have left. A transfer that is
 * refused a pin is copied through the buffers, so none ever waits for one.
 */
#ifndef RS_MR_POOLS_H
#define RS_MR_POOLS_H

#include <stdatomic.h>

#include <rdma/fi_ext_rdmastor.h>

#include "base/lock.h"
#include "base/options.h"
#include "base/table.h"
#include "mr/cache.h"
#include "mr/mw_pool.h"
#include "stat/records.h"

/* Larger transfers go in pieces: devices limit the size of a region. */
#define RS_MAX_MR_SIZE (64 * RS_MIB)

struct rs_mr_pools {
	struct rs_device *device;
	const struct rs_options *options;
	/*
	 * Callers hold it, except for the inline calls and those of buffers.h.
	 */
	struct rs_lock lock;
	size_t page_size;
	/* The NUMA node for our own memory, or RS_NO_NODE. */
	int node;

	size_t limit;
	atomic_size_t buffer_bytes;
	size_t pinned_bytes;
	/* How often the limit has had a pin refused, cut short or evicted. */
	_Atomic uint64_t shortages;
	unsigned int pressure_seen;
	uint64_t mend_at;

	struct rs_mr_cache cache;
	struct rs_mw_pool windows;
	/* For raw endpoints, where those above are not of type 2. */
	struct rs_mw_pool mw2_pool;
	/* NULL unless the domain has one. */
	struct rs_fmr *fmr;
	/* The application's keys; see directory.h. */
	struct rs_table device_keys;
	struct rs_table chosen_keys;
	/* The application chooses its keys, and their addresses are offsets. */
	bool has_chosen_keys;
	uint64_t writes_counted;
	/* A page of zeros at address 0, which any peer may read. */
	struct ibv_mr *flush_page;
	struct fi_rdmastor_counters counters;
};

/*
 * @pools is zeroed, and @shared is as for rs_lock_init(). On RoCE, @addr is the
 * device's.
 */
int rs_pools_open(struct rs_mr_pools *pools, struct rs_device *device,
		  const struct rs_options *options, struct rs_mutex *shared,
		  const union rs_addr *addr);
void rs_pools_close(struct rs_mr_pools *pools);

/* What pins that are not vital may take together. */
static inline size_t rs_pools_transfer_budget(const struct rs_mr_pools *pools)
{
	return rs_sub_sat(pools->limit, pools->buffer_bytes) / 2;
}

/* What one transfer should pin at a time, so that several can run. No lock. */
size_t rs_pools_chunk_size(const struct rs_mr_pools *pools);

/* What pinning @range counts against the limit. */
size_t rs_pools_footprint(const struct rs_mr_pools *pools,
			  struct rs_range range);

/*
 * For when the kernel has no room: idle pins make way, ours at once and other
 * domains' shortly. Returns whether trying again now could help.
 */
bool rs_pools_reclaim(struct rs_mr_pools *pools);

/* Registers a region that peers address from @iova. */
int rs_pools_register(struct rs_mr_pools *pools, struct rs_range range,
		      uint64_t iova, unsigned int access,
		      struct ibv_mr **region);

/* Books a change in our pins. */
void rs_pools_account(struct rs_mr_pools *pools, ptrdiff_t bytes);
/* Whether a shortage may pass, because some domain here holds a pin. */
bool rs_pools_any_pinned(void);

/*
 * Unpins what has been unmapped or is wanted elsewhere. Call it now and then.
 */
void rs_pools_maintain(struct rs_mr_pools *pools);

/*
 * For a caller that holds the domain's lock instead. It does not wait for ours,
 * and without that leaves most of @record as the last call did.
 */
void rs_pools_dump(struct rs_mr_pools *pools, struct rs_snap_memory *record,
		   uint64_t now);

/* Asks that @pages, which are ours and untouched, be near the device. */
void rs_pools_place(const struct rs_mr_pools *pools, struct rs_range pages);

/* Maps zeroed pages that a forked child does not get. NULL on failure. */
void *rs_map_pages(size_t bytes, bool shared);
void rs_unmap_pages(struct rs_range range);

#endif
