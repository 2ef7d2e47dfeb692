/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mem/buffers.h"

#include <sys/mman.h>

/* The descriptors stay outside the pinned bytes, beyond the device's reach. */
struct rs_buf_chunk {
	struct rs_buf_chunk *next;
	struct ibv_mr *region;
	char *data;
	size_t bytes;
	struct rs_buf bufs[];
};

void rs_buffers_init(struct rs_buffers *pool, struct rs_mem *mem)
{
	*pool = (struct rs_buffers){ .mem = mem };
}

void rs_buffers_destroy(struct rs_buffers *pool)
{
	while (pool->chunks) {
		struct rs_buf_chunk *chunk = pool->chunks;

		pool->chunks = chunk->next;
		pool->mem->buffer_bytes -= chunk->bytes;
		rs_region_deregister(chunk->region);
		munmap(chunk->data, chunk->bytes);
		free(chunk);
	}
	pool->free = NULL;
	pool->count = 0;
}

static int pin_chunk(struct rs_mem *mem, struct rs_buf_chunk *chunk)
{
	int err;

	chunk->data = mmap(NULL, chunk->bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (chunk->data == MAP_FAILED)
		return -ENOMEM;
	/* A child has no use for them, and must not get our physical pages. */
	madvise(chunk->data, chunk->bytes, MADV_DONTFORK);
	err = rs_region_register(mem->device, chunk->data, chunk->bytes,
				 IBV_ACCESS_LOCAL_WRITE, &chunk->region);
	if (err)
		munmap(chunk->data, chunk->bytes);
	return err;
}

int rs_buffers_grow(struct rs_buffers *pool, size_t count, bool vital)
{
	struct rs_mem *mem = pool->mem;
	size_t bytes = rs_round_up(count * RS_BUF_SIZE, mem->page_size);
	struct rs_buf_chunk *chunk;
	int err;

	if (!vital && mem->buffer_bytes + bytes > mem->limit / 2)
		return -ENOMEM;
	chunk = malloc(sizeof(*chunk) + count * sizeof(chunk->bufs[0]));
	if (!chunk)
		return -ENOMEM;
	chunk->bytes = bytes;
	err = pin_chunk(mem, chunk);
	if (err) {
		free(chunk);
		return err;
	}

	for (size_t i = count; i--;) {
		chunk->bufs[i].data = chunk->data + i * RS_BUF_SIZE;
		chunk->bufs[i].key = chunk->region->lkey;
		rs_buffers_put(pool, &chunk->bufs[i]);
	}
	chunk->next = pool->chunks;
	pool->chunks = chunk;
	pool->count += count;
	mem->buffer_bytes += bytes;
	return 0;
}
