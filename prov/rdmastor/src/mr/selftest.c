/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Finds out what a device's windows protect, by trespassing on one over a
 * queue pair that is connected to itself. A refused access breaks that queue
 * pair, so each trial gets a new one. A device that is known to enforce its
 * windows has only to show that they work.
 */
#include "base/log.h"
#include "base/os.h"
#include "mr/pools.h"

#define WINDOW_SIZE 64
/* Where in the page a trial's own byte lies. */
#define OWN_BYTE (2 * WINDOW_SIZE)
#define PATIENCE_MSEC 2000
#define TIMED_READS 8
/* If it cannot be measured: about a round trip on hardware. */
#define USUAL_READ_NSEC 1000

/* The window covers the page's first bytes. */
struct bench {
	struct rs_mr_pools *pools;
	struct rs_bind_qp bind_qp;
	struct ibv_mr *page;
	struct ibv_mw *mw;
};

/* Devices have many names for a refusal, where one end is also the other. */
static int await(struct bench *bench)
{
	uint64_t deadline = rs_now() + PATIENCE_MSEC * RS_MSEC;
	struct ibv_wc wc;
	int count;

	while (!(count = rs_bind_qp_poll(&bench->bind_qp, &wc, 1)) &&
	       rs_now() < deadline)
		rs_yield();
	if (count <= 0 || wc.status == IBV_WC_RETRY_EXC_ERR)
		return -ETIMEDOUT;
	return wc.status == IBV_WC_SUCCESS ? 0 : -EACCES;
}

/* Accesses one byte @count times over, and waits for the last. */
static int touch(struct bench *bench, enum ibv_wr_opcode opcode, uint64_t addr,
		 uint32_t key, size_t count)
{
	const struct ibv_sge local = { (uintptr_t)bench->page->addr + OWN_BYTE,
				       1, bench->page->lkey };
	struct rs_send_wr chain[TIMED_READS] = { 0 };
	int err;

	if (!bench->bind_qp.qp.verbs)
		return -EIO;
	for (size_t i = 0; i < count; i++) {
		rs_wr_set(&chain[i], opcode, local);
		rs_wr_set_remote(&chain[i], addr, key);
	}
	chain[count - 1].wr.send_flags = IBV_SEND_SIGNALED;
	err = rs_qp_post(&bench->bind_qp.qp, chain, count);
	return err ? err : await(bench);
}

static int bind_window(struct bench *bench, size_t len)
{
	const struct ibv_mw_bind_info target = { bench->page,
						 (uintptr_t)bench->page->addr,
						 len, IBV_ACCESS_REMOTE_READ };
	int err = rs_bind_qp_post(&bench->bind_qp, bench->mw, &target, 0);

	return err ? err : await(bench);
}

static int reopen(struct bench *bench)
{
	rs_bind_qp_close(&bench->bind_qp);
	return rs_bind_qp_open(&bench->bind_qp, bench->pools->device,
			       &bench->pools->windows.addr, TIMED_READS);
}

/* An error is not enough: the byte must not have moved. */
static bool refuses(struct bench *bench, enum ibv_wr_opcode opcode,
		    size_t offset, uint32_t key)
{
	volatile char *page = bench->page->addr;
	int err;

	page[offset] = 't';
	page[OWN_BYTE] = 'o';
	err = touch(bench, opcode, (uintptr_t)page + offset, key, 1);
	return err == -EACCES && page[offset] != page[OWN_BYTE] &&
	       !reopen(bench);
}

static bool test_window(struct bench *bench)
{
	uint32_t key;

	if (bind_window(bench, WINDOW_SIZE))
		return false;
	key = bench->mw->rkey;
	if (touch(bench, IBV_WR_RDMA_READ, (uintptr_t)bench->page->addr, key,
		  1))
		return false;
	if (bench->pools->device->quirks.enforces_windows)
		return !bind_window(bench, 0);
	bench->pools->windows.bounded = refuses(bench, IBV_WR_RDMA_READ,
						WINDOW_SIZE, key);
	return refuses(bench, IBV_WR_RDMA_WRITE, 0, key) &&
	       !bind_window(bench, 0) &&
	       refuses(bench, IBV_WR_RDMA_READ, 0, key);
}

/* The best of a few, since the first is cold and any may be interrupted. */
static void time_reads(struct bench *bench)
{
	size_t count = rs_min(TIMED_READS,
			      bench->pools->device->limits.read_depth);
	uint64_t best = RS_NEVER;

	for (int round = 0; round < 3; round++) {
		uint64_t start = rs_now();

		if (touch(bench, IBV_WR_RDMA_READ, 0,
			  bench->pools->flush_page->rkey, count))
			return;
		best = rs_min(best, rs_now() - start);
	}
	bench->pools->windows.read_cost = best / count;
}

bool rs_mw_selftest(struct rs_mr_pools *pools, struct ibv_mw *type_1)
{
	const struct iovec page = { rs_map_pages(pools->page_size, false),
				    pools->page_size };
	unsigned int access = IBV_ACCESS_LOCAL_WRITE |
			      (type_1 ? IBV_ACCESS_MW_BIND : 0);
	struct bench bench = { .pools = pools, .mw = type_1 };
	struct rs_range range = rs_range_of(page);
	bool safe = false;

	pools->windows.read_cost = USUAL_READ_NSEC;
	pools->windows.bounded = pools->device->quirks.enforces_windows;
	if (page.iov_base &&
	    !rs_pools_register(pools, range, range.start, access,
			       &bench.page) &&
	    !reopen(&bench)) {
		time_reads(&bench);
		safe = type_1 && test_window(&bench);
	}
	if (type_1 && !safe)
		rs_warn("the memory windows of %s failed their self-test, and are not used\n",
			rs_device_name(pools->device));

	rs_bind_qp_close(&bench.bind_qp);
	if (type_1)
		rs_mw_free(type_1);
	if (bench.page)
		rs_mr_deregister(bench.page);
	if (page.iov_base)
		rs_unmap_pages(range);
	return safe;
}
