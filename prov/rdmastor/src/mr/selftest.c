/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Finds out what a device's MWs protect, by making forbidden accesses to one of
 * our own over a QP that is connected to itself. A refused access breaks that
 * QP, so each trial gets a new one. A device that is known to enforce its MWs
 * only has to show that they work.
 */
#include "base/log.h"
#include "base/os.h"
#include "mr/pools.h"

#define WINDOW_SIZE 64
/* The offset in the page of the local buffer, which is one byte. */
#define LOCAL_BYTE (2 * WINDOW_SIZE)
#define TIMEOUT_MSEC 2000
#define TIMED_READS 8
/* If it cannot be measured: about a round trip on hardware. */
#define USUAL_READ_NSEC 1000

/* The MW covers the start of the page. */
struct test {
	struct rs_mr_pools *pools;
	struct rs_bind_qp bind_qp;
	struct ibv_mr *page;
	struct ibv_mw *mw;
};

/* On a loopback QP, devices report a refusal with many different statuses. */
static int await(struct test *test)
{
	uint64_t deadline = rs_now() + TIMEOUT_MSEC * RS_MSEC;
	struct ibv_wc wc;
	int count;

	while (!(count = rs_bind_qp_poll(&test->bind_qp, &wc, 1)) &&
	       rs_now() < deadline)
		rs_yield();
	if (count <= 0 || wc.status == IBV_WC_RETRY_EXC_ERR)
		return -ETIMEDOUT;
	return wc.status == IBV_WC_SUCCESS ? 0 : -EACCES;
}

/* Accesses one byte @count times over, and waits for the last. */
static int access_byte(struct test *test, enum ibv_wr_opcode opcode,
		       uint64_t addr, uint32_t key, size_t count)
{
	const struct ibv_sge local = { (uintptr_t)test->page->addr + LOCAL_BYTE,
				       1, test->page->lkey };
	struct rs_send_wr chain[TIMED_READS] = { 0 };
	int err;

	if (!test->bind_qp.qp.verbs)
		return -EIO;
	for (size_t i = 0; i < count; i++) {
		rs_wr_set(&chain[i], opcode, local);
		rs_wr_set_remote(&chain[i], addr, key);
	}
	chain[count - 1].wr.send_flags = IBV_SEND_SIGNALED;
	err = rs_qp_post(&test->bind_qp.qp, chain, count);
	return err ? err : await(test);
}

static int bind_window(struct test *test, size_t len)
{
	const struct ibv_mw_bind_info target = { test->page,
						 (uintptr_t)test->page->addr,
						 len, IBV_ACCESS_REMOTE_READ };
	int err = rs_bind_qp_post(&test->bind_qp, test->mw, &target, 0);

	return err ? err : await(test);
}

static int reopen(struct test *test)
{
	rs_bind_qp_close(&test->bind_qp);
	return rs_bind_qp_open(&test->bind_qp, test->pools->device,
			       &test->pools->windows.addr, TIMED_READS);
}

/* An error is not enough: the byte must not have moved. */
static bool refuses(struct test *test, enum ibv_wr_opcode opcode, size_t offset,
		    uint32_t key)
{
	volatile char *page = test->page->addr;
	int err;

	page[offset] = 't';
	page[LOCAL_BYTE] = 'o';
	err = access_byte(test, opcode, (uintptr_t)page + offset, key, 1);
	return err == -EACCES && page[offset] != page[LOCAL_BYTE] &&
	       !reopen(test);
}

static bool test_window(struct test *test)
{
	uint32_t key;

	if (bind_window(test, WINDOW_SIZE))
		return false;
	key = test->mw->rkey;
	if (access_byte(test, IBV_WR_RDMA_READ, (uintptr_t)test->page->addr,
			key, 1))
		return false;
	if (test->pools->device->quirks.enforces_windows)
		return !bind_window(test, 0);
	test->pools->windows.bounded = refuses(test, IBV_WR_RDMA_READ,
					       WINDOW_SIZE, key);
	return refuses(test, IBV_WR_RDMA_WRITE, 0, key) &&
	       !bind_window(test, 0) && refuses(test, IBV_WR_RDMA_READ, 0, key);
}

/* The best of a few, since the first is cold and any may be interrupted. */
static void time_reads(struct test *test)
{
	size_t count = rs_min(TIMED_READS,
			      test->pools->device->limits.read_depth);
	uint64_t best = RS_NEVER;

	for (int round = 0; round < 3; round++) {
		uint64_t start = rs_now();

		if (access_byte(test, IBV_WR_RDMA_READ, 0,
				test->pools->flush_page->rkey, count))
			return;
		best = rs_min(best, rs_now() - start);
	}
	test->pools->windows.read_cost = best / count;
}

bool rs_mw_selftest(struct rs_mr_pools *pools, struct ibv_mw *type_1)
{
	unsigned int access = IBV_ACCESS_LOCAL_WRITE |
			      (type_1 ? IBV_ACCESS_MW_BIND : 0);
	struct test test = { .pools = pools, .mw = type_1 };
	bool safe = false;

	pools->windows.read_cost = USUAL_READ_NSEC;
	pools->windows.bounded = pools->device->quirks.enforces_windows;
	if (!rs_pools_alloc_mr(pools, pools->page_size, 0, access,
			       &test.page) &&
	    !reopen(&test)) {
		time_reads(&test);
		safe = type_1 && test_window(&test);
	}
	if (type_1 && !safe)
		rs_warn("the memory windows of %s failed their self-test, and are not used\n",
			rs_device_name(pools->device));

	rs_bind_qp_close(&test.bind_qp);
	if (type_1)
		rs_mw_free(type_1);
	if (test.page)
		rs_pools_free_mr(test.page);
	return safe;
}
