/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* When an MW's rkey returns, and how the application's keys are revoked. */
#include "mr/rkey.h"
#include "unit/cluster.h"

#define USES (4 * RS_QUARANTINE_KEYS)
#define MOST_INDICES 1024
#define IN_FLIGHT 64

/*
 * Uses the default pool USES times, with @held MWs kept out of it, and returns
 * how many it had to add. Transfers end in any order. No bind is posted: this
 * steps the key.
 */
static size_t churn(enum ibv_mw_type type, size_t held)
{
	/* By rkey: the count of revocations just after its own, or zero. */
	size_t *revoked_at = calloc(MOST_INDICES << 8, sizeof(size_t));
	struct rs_mw *busy[IN_FLIGHT] = { 0 };
	uint32_t keys[IN_FLIGHT];
	size_t revocations = 0, returns = 0, added;
	struct rs_mw_pool *windows;
	struct rs_mr_pools *pools;
	struct host *host;

	sim_start(1);
	sim_use_device(SIM_MLX5);
	set_option("WINDOW_TYPE", type);
	host = host_open();
	pools = &host->domain.rail.pools;
	windows = type == IBV_MW_TYPE_2 ? rs_mw2_pool(pools) : &pools->windows;
	added = sim_counts().windows;
	while (held--)
		cr_assert(rs_mw_get(windows));

	while (revocations < USES) {
		size_t i = sim_random(IN_FLIGHT);
		struct rs_mw *mw = busy[i];

		if (mw) {
			if (type == IBV_MW_TYPE_1)
				mw->verbs->rkey = rs_mw_next_key(mw->verbs);
			revoked_at[keys[i]] = ++revocations;
			rs_mw_put(pools, mw);
		}
		if (!rs_mw_pool_has(pools, windows, 0))
			cr_assert_fail("no MW is to be had");
		mw = busy[i] = rs_mw_get(windows);
		/* Padding. */
		if (type == IBV_MW_TYPE_1 && !sim_random(100))
			mw->verbs->rkey = rs_mw_next_key(mw->verbs);
		keys[i] = mw->verbs->rkey = rs_mw_next_key(mw->verbs);
		if (rs_mw_index(mw->verbs) >= MOST_INDICES)
			cr_assert_fail("the pool keeps growing");
		if (!revoked_at[keys[i]])
			continue;
		returns++;
		if (revocations - revoked_at[keys[i]] < RS_QUARANTINE_KEYS)
			cr_assert_fail("rkey %#x is back after only %zu",
				       keys[i],
				       revocations - revoked_at[keys[i]]);
	}
	cr_assert_gt(returns, USES / 4);
	added = sim_counts().windows - added;
	free(revoked_at);
	host_close(host);
	sim_stop();
	return added;
}

Test(mw_pool, the_default_pool_of_transfers_never_allocates)
{
	cr_expect_eq(churn(IBV_MW_TYPE_2, 0), 0);
	cr_expect_eq(churn(IBV_MW_TYPE_1, 0), 0);
}

Test(mw_pool, a_pool_grows_only_until_its_keys_last)
{
	cr_expect_leq(churn(IBV_MW_TYPE_2, 90), 140);
	cr_expect_leq(churn(IBV_MW_TYPE_1, 90), 90 + IN_FLIGHT);
}

/* Each allocation is a command to the device's firmware. */
Test(mw_pool, the_applications_pool_starts_small_if_transfers_have_their_own)
{
	struct host *host;

	sim_start(1);
	sim_use_device(SIM_MLX5);
	host = host_open();
	cr_assert_eq(sim_counts().windows, 160 + 160 / 4 + 1);
	host_close(host);
	sim_stop();
}

/* The device gives its index to the next MW, whenever that is allocated. */
Test(mw_pool, a_freed_index_is_not_used_again_later_either)
{
	struct rs_mw_pool *windows;
	struct rs_mr_pools *pools;
	struct host *host;
	struct rs_mw *mw;
	uint32_t index;

	sim_start(1);
	sim_use_device(SIM_MLX5)->reuses_key_indices = true;
	host = host_open();
	pools = &host->domain.rail.pools;
	windows = rs_mw2_pool(pools);
	mw = rs_mw_get(windows);
	index = rs_mw_index(mw->verbs);
	sim_fail_call("ibv_alloc_mw", 1);
	rs_mw_replace(pools, mw);
	rs_mw_pools_repair(pools);
	cr_assert_eq(rs_mw_index(mw->verbs), index);
	while (rs_mw_pool_has(pools, windows, 0))
		cr_assert_neq(rs_mw_get(windows), mw);
	cr_assert_eq(rs_mw_pool_used(windows), windows->depth);
	host_close(host);
	sim_stop();
}

static char target[4096];

static void let_binds_run(void *unused)
{
	sim_hold_binds(false);
}

/* Opens a key and closes it. Returns how many unbinds the closing posted. */
static size_t cycle_key(struct host *host, bool binds_slowly)
{
	struct rs_mr_pools *pools = &host->domain.rail.pools;
	const struct iovec piece = { target, sizeof(target) };
	struct rs_rkey rkey = { 0 };
	size_t binds;

	if (binds_slowly) {
		sim_hold_binds(true);
		sim_break_at_call(20,
				  (struct sim_fault){ .then = let_binds_run });
	}
	rs_guard(&pools->lock);
	cr_assert(!rs_rkeys_open(pools, &rkey, &piece, 1,
				 RS_ACCESS_REMOTE_WRITE,
				 RS_RKEY_FOR_APPLICATION));
	cr_assert(rkey.mw && sim_memory_is_exposed(target));
	binds = sim_counts().binds;
	rs_rkeys_close(pools, &rkey, 1);
	cr_assert(!sim_memory_is_exposed(target));
	cr_assert_eq(rs_mw_pool_used(&pools->windows), 0);
	return sim_counts().binds - binds;
}

Test(mw_pool, closing_a_key_does_not_wait_for_a_lagging_soft_roce)
{
	struct host *host;
	size_t windows;

	sim_start(1);
	/* The profile leaves out the number by which Soft-RoCE is known. */
	sim_use_device(SIM_SOFT_ROCE)->attr.vendor_id = 0xffffff;
	host = host_open();
	windows = sim_counts().windows;
	cr_assert_eq(cycle_key(host, false), 1);
	cr_assert_eq(cycle_key(host, true), 0);
	/* More than the pool may hold, so freed ones must come back. */
	for (size_t i = 0; i < 500; i++)
		cr_assert_eq(cycle_key(host, false), 0);

	sim_advance(5000 * RS_MSEC);
	cr_assert_eq(sim_counts().windows, windows);
	cr_assert_eq(cycle_key(host, false), 1);
	host_close(host);
	sim_stop();
}

Test(mw_pool, an_adapters_key_is_unbound_without_giving_up_the_processor)
{
	struct host *host;
	size_t yields;

	sim_start(1);
	sim_use_device(SIM_MLX5);
	host = host_open();
	yields = sim_counts().yields;
	for (size_t i = 0; i < 100; i++)
		cr_assert_eq(cycle_key(host, false), 1);
	cr_assert_eq(sim_counts().yields, yields);

	/* One that is slow is waited for politely, and still not freed. */
	cr_assert_eq(cycle_key(host, true), 1);
	cr_assert_gt(sim_counts().yields, yields);
	host_close(host);
	sim_stop();
}
