/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mr/pools.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os.h"
#include "hw/topology.h"

#define PIECES_IN_BUDGET 8
#define MEND_MSEC 1000

/* The lock limit is the process's, so domains have to hear of each other. */
static atomic_uint pressure;
static atomic_size_t domains_with_pins;

void *rs_map_pages(size_t bytes, bool shared)
{
	void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_ANONYMOUS | (shared ? MAP_SHARED : MAP_PRIVATE),
			   -1, 0);

	if (pages == MAP_FAILED)
		return NULL;
	madvise(pages, bytes, MADV_DONTFORK);
	return pages;
}

void rs_unmap_pages(struct rs_range range)
{
	munmap((void *)range.start, rs_range_len(range));
}

void rs_pools_place(const struct rs_mr_pools *pools, struct rs_range pages)
{
	rs_topology_prefer_node(pools->node, (void *)pages.start,
				rs_range_len(pages));
}

static int open_flush_page(struct rs_mr_pools *pools)
{
	struct iovec page = { rs_map_pages(pools->page_size, false),
			      pools->page_size };
	int err;

	if (!page.iov_base)
		return -ENOMEM;
	err = rs_pools_register(pools, rs_range_of(page), 0,
				IBV_ACCESS_REMOTE_READ, &pools->flush_page);
	if (err)
		rs_unmap_pages(rs_range_of(page));
	else
		pools->buffer_bytes = pools->page_size;
	return err;
}

static void close_directory(struct rs_mr_pools *pools)
{
	rs_table_destroy(&pools->device_keys);
	rs_table_destroy(&pools->chosen_keys);
}

int rs_pools_open(struct rs_mr_pools *pools, struct rs_device *device,
		  const struct rs_options *options, struct rs_mutex *shared,
		  const union rs_addr *addr)
{
	int err;

	pools->device = device;
	pools->options = options;
	rs_lock_init(&pools->lock, shared);
	pools->page_size = (size_t)sysconf(_SC_PAGESIZE);
	pools->node = rs_topology_near_node(&device->locality);
	pools->limit = rs_memlock_limit();
	if (rs_table_init(&pools->device_keys) ||
	    rs_table_init(&pools->chosen_keys)) {
		close_directory(pools);
		return -ENOMEM;
	}
	rs_mr_cache_init(pools);
	err = open_flush_page(pools);
	if (err) {
		rs_alert(
			"cannot pin a single page on %s: raise RLIMIT_MEMLOCK with \"ulimit -l\"\n",
			rs_device_name(device));
		close_directory(pools);
		return err;
	}
	rs_mw_pools_open(pools, addr);
	return 0;
}

void rs_pools_close(struct rs_mr_pools *pools)
{
	struct iovec page = { pools->flush_page->addr, pools->page_size };

	rs_mw_pools_close(pools);
	rs_mr_cache_destroy(pools);
	close_directory(pools);
	rs_mr_deregister(pools->flush_page);
	rs_unmap_pages(rs_range_of(page));
}

size_t rs_pools_chunk_size(const struct rs_mr_pools *pools)
{
	size_t share = rs_pools_transfer_budget(pools) / PIECES_IN_BUDGET;

	return rs_min(rs_round_up(share + 1, pools->page_size), RS_MAX_MR_SIZE);
}

size_t rs_pools_footprint(const struct rs_mr_pools *pools,
			  struct rs_range range)
{
	return rs_round_up(range.end, pools->page_size) -
	       (range.start & ~(pools->page_size - 1));
}

bool rs_pools_reclaim(struct rs_mr_pools *pools)
{
	pools->shortages += pools->limit != SIZE_MAX;
	if (rs_mr_cache_flush(pools))
		return true;
	atomic_fetch_add(&pressure, 1);
	return false;
}

int rs_pools_register(struct rs_mr_pools *pools, struct rs_range range,
		      uint64_t iova, unsigned int access,
		      struct ibv_mr **region)
{
	int err;

	do {
		err = rs_mr_register(pools->device, (void *)range.start,
				     rs_range_len(range), iova, access, region);
	} while (err == -ENOMEM && rs_pools_reclaim(pools));
	return err;
}

void rs_pools_account(struct rs_mr_pools *pools, ptrdiff_t bytes)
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

void rs_pools_maintain(struct rs_mr_pools *pools)
{
	unsigned int now = atomic_load(&pressure);

	rs_mr_cache_sync(pools);
	if (now != pools->pressure_seen)
		rs_mr_cache_flush(pools);
	pools->pressure_seen = now;
	if (pools->mend_at < rs_now()) {
		pools->mend_at = rs_now() + MEND_MSEC * RS_MSEC;
		rs_mw_pools_repair(pools);
	}
}
