/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The MR pool's policy. Whether its pins are fresh only a real device shows. */
#include "unit/cluster.h"

#define SIZE (64 * RS_KIB)

static _Alignas(4096) char memory[64 * SIZE];
static struct host *host;
static struct rs_mr_pools *pools;

static void start_on(enum sim_profile profile, size_t lock_limit)
{
	sim_start(1);
	sim_use_device(profile);
	sim_set_lock_limit(lock_limit);
	host = host_open();
	pools = &host->domain.rail.pools;
}

static void start(size_t lock_limit)
{
	start_on(sim_chosen_profile(SIM_SOFT_ROCE), lock_limit);
}

static void stop(void)
{
	host_close(host);
	sim_stop();
}

static struct rs_mr_entry *pin(size_t offset, size_t len)
{
	struct rs_mr_entry *found;

	cr_assert(!rs_mr_get(
		pools, rs_range_of((struct iovec){ memory + offset, len }),
		RS_MR_WRITE, &found));
	return found;
}

/* Uses a range once. Returns whether that needed no registration. */
static bool hits(size_t offset, size_t len)
{
	size_t before = sim_counts().registrations;

	rs_mr_put(pools, pin(offset, len));
	return sim_counts().registrations == before;
}

Test(cache, overlapping_ranges_merge_unless_in_use)
{
	struct rs_mr_entry *held;

	start(SIZE_MAX);
	cr_assert(!hits(0, SIZE) && !hits(2 * SIZE, SIZE));
	cr_assert(!hits(SIZE - 1, SIZE + 2));
	cr_assert_eq(pools->cache.count, 1);
	cr_assert(hits(0, 3 * SIZE) && hits(100, 1));
	cr_assert_eq(pools->pinned_bytes, 3 * SIZE);

	held = pin(0, SIZE);
	cr_assert(!hits(2 * SIZE, 2 * SIZE));
	cr_assert_eq(pools->pinned_bytes, 5 * SIZE);
	rs_mr_put(pools, held);
	cr_assert_eq(pools->pinned_bytes, 2 * SIZE);
	stop();
}

Test(cache, neighbours_that_share_a_page_neither_merge_nor_thrash)
{
	start(SIZE_MAX);
	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; i < 16; i++)
			cr_assert_eq(hits(16 + i * SIZE, SIZE), pass == 1);
	cr_assert_eq(pools->counters.cache_merges, 0);
	stop();
}

static void check_eviction(void)
{
	for (size_t i = 1; i < 64; i++) {
		cr_assert(!hits(i * SIZE, SIZE));
		cr_assert_eq(hits(0, SIZE), i > 1);
		cr_assert_leq(pools->pinned_bytes, 16 * SIZE);
	}
	cr_assert(hits(63 * SIZE, SIZE) && !hits(SIZE, SIZE));
	stop();
}

Test(cache, the_least_recently_used_go_at_either_limit)
{
	start(32 * SIZE);
	check_eviction();
	set_option("MR_CACHE_SIZE", 16);
	start(SIZE_MAX);
	check_eviction();
}

Test(cache, idle_pins_make_way_for_what_is_vital)
{
	struct rs_range most =
		rs_range_of((struct iovec){ memory + 32 * SIZE, 30 * SIZE });
	struct rs_mr_entry *vital;

	start(32 * SIZE);
	for (size_t i = 0; i < 12; i++)
		hits(i * SIZE, SIZE);
	cr_assert_eq(rs_mr_get(pools, most, 0, &vital), -ENOMEM);
	cr_assert(!rs_mr_get(pools, most, RS_MR_REQUIRED, &vital));
	rs_mr_put(pools, vital);
	cr_assert_eq(pools->pinned_bytes, 0);
	stop();
}

Test(cache, a_domain_unpins_when_another_runs_short)
{
	struct rs_range all =
		rs_range_of((struct iovec){ memory, sizeof(memory) });
	struct host *other;
	struct rs_mr_entry *vital;

	start(32 * SIZE);
	other = host_open();
	hits(0, SIZE);
	sim_advance(2000 * RS_MSEC);
	cr_assert_eq(pools->cache.count, 1);
	cr_assert_eq(rs_mr_get(&other->domain.rail.pools, all, RS_MR_REQUIRED,
			       &vital),
		     -ENOMEM);
	sim_advance(2000 * RS_MSEC);
	cr_assert_eq(pools->cache.count, 0);
	host_close(other);
	stop();
}

Test(cache, repeating_a_large_message_registers_nothing)
{
	struct host *peer;
	size_t registrations = 0;

	/* With no windows, each key would be a registration. */
	start_on(SIM_MLX5, SIZE_MAX);
	peer = host_open();
	for (int i = 0; i < 3; i++) {
		registrations = sim_counts().registrations;
		host_recv(peer, host, memory, 32 * SIZE, NULL);
		cr_assert(!host_send(host, peer, memory + 32 * SIZE, 32 * SIZE,
				     0, 0, NULL));
		cr_assert(!host_await(peer, host).err &&
			  !host_await(host, peer).err);
	}
	cr_assert_eq(sim_counts().registrations, registrations);
	host_close(peer);
	stop();
}
