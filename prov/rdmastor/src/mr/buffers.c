/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mr/buffers.h"

/* The descriptors stay outside the pinned bytes, beyond the device's reach. */
struct rs_buf_chunk {
	struct rs_buf_chunk *next;
	struct ibv_mr *region;
	struct rs_range range;
	struct rs_buf bufs[];
};

void rs_buffers_init(struct rs_buffers *pool, struct rs_mr_pools *pools)
{
	*pool = (struct rs_buffers){ .pools = pools };
}

void rs_buffers_destroy(struct rs_buffers *pool)
{
	while (pool->chunks) {
		struct rs_buf_chunk *chunk = pool->chunks;

		pool->chunks = chunk->next;
		pool->pools->buffer_bytes -= rs_range_len(chunk->range);
		rs_mr_deregister(chunk->region);
		rs_unmap_pages(chunk->range);
		free(chunk);
	}
	pool->free = NULL;
	pool->count = 0;
}

static int pin_chunk(struct rs_mr_pools *pools, struct rs_buf_chunk *chunk,
		     size_t bytes)
{
	const struct iovec pages = { rs_map_pages(bytes, false), bytes };
	int err;

	if (!pages.iov_base)
		return -ENOMEM;
	chunk->range = rs_range_of(pages);
	rs_pools_place(pools, chunk->range);
	err = rs_pools_register(pools, chunk->range, chunk->range.start,
				IBV_ACCESS_LOCAL_WRITE, &chunk->region);
	if (err)
		rs_unmap_pages(chunk->range);
	return err;
}

int rs_buffers_grow(struct rs_buffers *pool, size_t count, bool vital)
{
	struct rs_mr_pools *pools = pool->pools;
	size_t bytes = rs_round_up(count * RS_BUF_SIZE, pools->page_size);
	struct rs_buf_chunk *chunk;
	int err;

	if (!vital && pools->buffer_bytes + bytes > pools->limit / 2) {
		pools->shortages++;
		return -ENOMEM;
	}
	chunk = malloc(sizeof(*chunk) + count * sizeof(chunk->bufs[0]));
	if (!chunk)
		return -ENOMEM;
	rs_lock_inner(&pools->lock);
	err = pin_chunk(pools, chunk, bytes);
	rs_unlock_inner(&pools->lock);
	if (err) {
		free(chunk);
		return err;
	}

	for (size_t i = count; i--;) {
		chunk->bufs[i].data = (char *)chunk->range.start +
				      i * RS_BUF_SIZE;
		chunk->bufs[i].key = chunk->region->lkey;
		rs_buffers_put(pool, &chunk->bufs[i]);
	}
	chunk->next = pool->chunks;
	pool->chunks = chunk;
	pool->count += count;
	pools->buffer_bytes += bytes;
	return 0;
}
