/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Each pin and each grant is a region of its own, of the exact range. */
#include "mem/mem.h"

#include <unistd.h>

#include "base/os.h"

#define PIECES_IN_BUDGET 8

void rs_mem_init(struct rs_mem *mem, struct rs_device *device)
{
	*mem = (struct rs_mem){ .device = device,
				.page_size = (size_t)sysconf(_SC_PAGESIZE),
				.limit = rs_lock_limit() };
	rs_pool_init(&mem->pins, sizeof(struct rs_pin));
}

void rs_mem_destroy(struct rs_mem *mem)
{
	rs_pool_destroy(&mem->pins);
}

size_t rs_mem_piece(const struct rs_mem *mem)
{
	size_t share = rs_mem_transfer_budget(mem) / PIECES_IN_BUDGET;

	return rs_min(rs_round_up(share + 1, mem->page_size), RS_LARGEST_PIN);
}

static int pin_range(struct rs_mem *mem, struct iovec range,
		     unsigned int access, struct rs_pin **out)
{
	size_t lead = (uintptr_t)range.iov_base & (mem->page_size - 1);
	size_t bytes = rs_round_up(lead + range.iov_len, mem->page_size);
	struct rs_pin *pin;
	int err;

	if (mem->transfer_bytes + bytes > rs_mem_transfer_budget(mem))
		return -ENOMEM;
	pin = rs_pool_get(&mem->pins);
	if (!pin)
		return -ENOMEM;
	err = rs_region_register(mem->device, range.iov_base, range.iov_len,
				 access, &pin->region);
	if (err) {
		rs_pool_put(&mem->pins, pin);
		return err;
	}
	pin->bytes = bytes;
	mem->transfer_bytes += bytes;
	*out = pin;
	return 0;
}

int rs_pin_get(struct rs_mem *mem, struct iovec range, struct rs_pin **pin)
{
	return pin_range(mem, range, IBV_ACCESS_LOCAL_WRITE, pin);
}

void rs_pin_put(struct rs_mem *mem, struct rs_pin *pin)
{
	rs_region_deregister(pin->region);
	mem->transfer_bytes -= pin->bytes;
	rs_pool_put(&mem->pins, pin);
}

int rs_grant_open(struct rs_mem *mem, struct iovec range,
		  struct rs_grant *grant)
{
	int err = pin_range(mem, range, IBV_ACCESS_REMOTE_READ, &grant->pin);

	if (err)
		return err;
	grant->addr = (uintptr_t)range.iov_base;
	grant->key = grant->pin->region->rkey;
	return 0;
}

void rs_grant_revoke(struct rs_mem *mem, struct rs_grant *grant)
{
	if (grant->pin)
		rs_pin_put(mem, grant->pin);
	grant->pin = NULL;
}
