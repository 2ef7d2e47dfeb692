/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Pools of the provider's own registered buffers, each holding one frame. */
#ifndef RS_MR_BUFFERS_H
#define RS_MR_BUFFERS_H

#include "mr/pools.h"

/* 16 KiB of payload, and a cache line for the headers. */
#define RS_BUF_SIZE (16 * RS_KIB + 64)

struct rs_buf {
	struct rs_buf *next;
	char *data;
	uint32_t key;
	/* For whoever holds the buffer. */
	uint32_t stamp;
};

struct rs_buffers {
	struct rs_mr_pools *pools;
	struct rs_buf *free;
	struct rs_buf_chunk *chunks;
	size_t count;
};

void rs_buffers_init(struct rs_buffers *pool, struct rs_mr_pools *pools);
/* Frees every buffer, also those that were never put back. */
void rs_buffers_destroy(struct rs_buffers *pool);

/* Adds @count. Unless @required, it stops at half of RLIMIT_MEMLOCK. */
int rs_buffers_grow(struct rs_buffers *pool, size_t count, bool required);

static inline struct rs_buf *rs_buffers_get(struct rs_buffers *pool)
{
	struct rs_buf *buf = pool->free;

	if (buf)
		pool->free = buf->next;
	return buf;
}

static inline void rs_buffers_put(struct rs_buffers *pool, struct rs_buf *buf)
{
	buf->next = pool->free;
	pool->free = buf;
}

static inline struct ibv_sge rs_buf_sge(const struct rs_buf *buf, size_t len)
{
	return (struct ibv_sge){ (uintptr_t)buf->data, (uint32_t)len,
				 buf->key };
}

#endif
