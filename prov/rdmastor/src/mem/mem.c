/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mem/mem.h"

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

void rs_mem_place(const struct rs_mem *mem, struct rs_range pages)
{
	rs_topology_prefer_node(mem->node, (void *)pages.start,
				rs_range_len(pages));
}

static int open_flush_page(struct rs_mem *mem)
{
	struct iovec page = { rs_map_pages(mem->page_size, false),
			      mem->page_size };
	int err;

	if (!page.iov_base)
		return -ENOMEM;
	err = rs_mem_register(mem, rs_range_of(page), 0, IBV_ACCESS_REMOTE_READ,
			      &mem->flush_page);
	if (err)
		rs_unmap_pages(rs_range_of(page));
	else
		mem->buffer_bytes = mem->page_size;
	return err;
}

static void close_directory(struct rs_mem *mem)
{
	rs_table_destroy(&mem->device_keys);
	rs_table_destroy(&mem->chosen_keys);
}

int rs_mem_open(struct rs_mem *mem, struct rs_device *device,
		const struct rs_options *options, struct rs_mutex *shared,
		const union rs_addr *addr)
{
	int err;

	mem->device = device;
	mem->options = options;
	rs_lock_init(&mem->lock, shared);
	mem->page_size = (size_t)sysconf(_SC_PAGESIZE);
	mem->node = rs_topology_near_node(&device->site);
	mem->limit = rs_lock_limit();
	if (rs_table_init(&mem->device_keys) ||
	    rs_table_init(&mem->chosen_keys)) {
		close_directory(mem);
		return -ENOMEM;
	}
	rs_cache_init(mem);
	err = open_flush_page(mem);
	if (err) {
		rs_alert(
			"cannot pin a single page on %s: raise RLIMIT_MEMLOCK with \"ulimit -l\"\n",
			rs_device_name(device));
		close_directory(mem);
		return err;
	}
	rs_windows_open(mem, addr);
	return 0;
}

void rs_mem_close(struct rs_mem *mem)
{
	struct iovec page = { mem->flush_page->addr, mem->page_size };

	rs_windows_close(mem);
	rs_cache_destroy(mem);
	close_directory(mem);
	rs_mr_deregister(mem->flush_page);
	rs_unmap_pages(rs_range_of(page));
}

size_t rs_mem_piece(const struct rs_mem *mem)
{
	size_t share = rs_mem_transfer_budget(mem) / PIECES_IN_BUDGET;

	return rs_min(rs_round_up(share + 1, mem->page_size), RS_LARGEST_PIN);
}

size_t rs_mem_footprint(const struct rs_mem *mem, struct rs_range range)
{
	return rs_round_up(range.end, mem->page_size) -
	       (range.start & ~(mem->page_size - 1));
}

bool rs_mem_relieve(struct rs_mem *mem)
{
	mem->shortages += mem->limit != SIZE_MAX;
	if (rs_cache_evict_all(mem))
		return true;
	atomic_fetch_add(&pressure, 1);
	return false;
}

int rs_mem_register(struct rs_mem *mem, struct rs_range range, uint64_t iova,
		    unsigned int access, struct ibv_mr **region)
{
	int err;

	do {
		err = rs_mr_register(mem->device, (void *)range.start,
				     rs_range_len(range), iova, access, region);
	} while (err == -ENOMEM && rs_mem_relieve(mem));
	return err;
}

void rs_mem_account(struct rs_mem *mem, ptrdiff_t bytes)
{
	if (!mem->pinned_bytes)
		atomic_fetch_add(&domains_with_pins, 1);
	mem->pinned_bytes += (size_t)bytes;
	if (!mem->pinned_bytes)
		atomic_fetch_sub(&domains_with_pins, 1);
}

bool rs_mem_may_free_up(void)
{
	return atomic_load(&domains_with_pins);
}

void rs_mem_tidy(struct rs_mem *mem)
{
	unsigned int now = atomic_load(&pressure);

	rs_cache_catch_up(mem);
	if (now != mem->pressure_seen)
		rs_cache_evict_all(mem);
	mem->pressure_seen = now;
	if (mem->mend_at < rs_now()) {
		mem->mend_at = rs_now() + MEND_MSEC * RS_MSEC;
		rs_windows_mend(mem);
	}
}
