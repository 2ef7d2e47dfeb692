/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A domain's registered memory, and how it shares out the lock limit.
 *
 * Pinning and permission are separate things. A pin lets our own device reach
 * a range. A grant lets peers reach one, with just the rights asked for, until
 * it is revoked.
 *
 * Connections come first: they may take all of the limit, since they cannot
 * work without their buffers. Buffers that only add speed stop at half of it,
 * and transfers take at most half of what the buffers have left. A transfer
 * that is refused is copied through the buffers, so none waits for a pin.
 */
#ifndef RS_MEM_MEM_H
#define RS_MEM_MEM_H

#include <sys/uio.h>

#include "base/pool.h"
#include "hw/device.h"

/* Larger ranges go in pieces: devices limit the size of a region. */
#define RS_LARGEST_PIN (64 * RS_MIB)

struct rs_mem {
	struct rs_device *device;
	size_t page_size;
	size_t limit;
	size_t buffer_bytes;
	size_t transfer_bytes;
	struct rs_pool pins;
};

struct rs_pin {
	struct ibv_mr *region;
	size_t bytes;
};

struct rs_grant {
	/* NULL while the grant is not open. */
	struct rs_pin *pin;
	uint64_t addr;
	uint32_t key;
};

void rs_mem_init(struct rs_mem *mem, struct rs_device *device);
void rs_mem_destroy(struct rs_mem *mem);

/* What all transfers together may pin. */
static inline size_t rs_mem_transfer_budget(const struct rs_mem *mem)
{
	return rs_left(mem->limit, mem->buffer_bytes) / 2;
}

/* What one transfer should pin at a time, so that several can run. */
size_t rs_mem_piece(const struct rs_mem *mem);

/*
 * Pins a range for the device to write. Fails with -ENOMEM where the lock
 * limit is in the way, and otherwise where the memory cannot be pinned.
 */
int rs_pin_get(struct rs_mem *mem, struct iovec range, struct rs_pin **pin);
void rs_pin_put(struct rs_mem *mem, struct rs_pin *pin);

static inline uint32_t rs_pin_key(const struct rs_pin *pin)
{
	return pin->region->lkey;
}

/* Lets peers read a range. Fails as rs_pin_get() does. */
int rs_grant_open(struct rs_mem *mem, struct iovec range,
		  struct rs_grant *grant);
/* The key is dead on return. Harmless on a grant that is not open. */
void rs_grant_revoke(struct rs_mem *mem, struct rs_grant *grant);

#endif
