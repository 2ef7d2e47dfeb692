/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* No stalled client harms another, unless the server's threads wait for it. */
#include "bed/bed.h"
#include "server/simulation.h"

#define CLIENTS 2048
#define STALL (6 * FT_NS_PER_S)
#define GOAL 0.95

static const uint32_t victim_counts[] = { 0, 1, 16 };

static struct outcome run(enum server_mode mode, uint32_t victims)
{
	/* One victim has a request for each thread, and the others have one. */
	struct trial trial = {
		.mode = mode,
		.victims = victims,
		.victim_depth = SIMULATION_THREADS,
		.depth = 1,
		.warm_up = FT_NS_PER_S,
		.before = FT_NS_PER_S,
		.stall = STALL,
	};
	struct outcome outcome = trial_run(&trial);

	if (victims)
		cr_assert_geq(outcome.outstanding, STALL);
	return outcome;
}

static void expect_unharmed(const struct outcome *outcome)
{
	cr_expect_geq(outcome->least_share, GOAL);
	cr_expect_geq(outcome->rate_during, GOAL * outcome->rate_before);
}

static void expect_collapse(const struct outcome *outcome)
{
	cr_expect_eq(outcome->stalled_reads, SIMULATION_THREADS);
	/* The one round that spans the stall still counts. */
	cr_expect_lt(outcome->median_share, 0.3);
	cr_expect_lt(outcome->rate_during, 0.05 * outcome->rate_before);
}

BED_TEST(server, stalled_clients_harm_only_a_server_that_waits, 1)
{
	simulation_open(CLIENTS);
	trial_print_heading();
	for (size_t i = 0; i < BED_COUNT(victim_counts); i++) {
		uint32_t victims = victim_counts[i];
		struct outcome outcome = run(SERVER_ASYNC, victims);

		cr_expect_eq(outcome.stalled_clients, victims);
		cr_expect_eq(outcome.stalled_reads,
			     victims * SIMULATION_THREADS);
		expect_unharmed(&outcome);
		if (!victims)
			continue;

		outcome = run(SERVER_WAITING, victims);
		expect_collapse(&outcome);
	}
	simulation_close();
}

BED_TEST(server, a_single_client_keeps_every_thread_busy, 1)
{
	simulation_open(1);
	trial_run_single(SERVER_ASYNC, FT_NS_PER_S);
	for (uint32_t i = 0; i < cluster.threads; i++)
		cr_expect_gt(server_stats.completed[i], 0);
	simulation_close();
}

static void serve_a_damaged_page(void)
{
	simulation_open(1);
	cluster.clients[0].pages[STORAGE_LIST_SIZE - 1] ^= 1;
	trial_run_single(SERVER_ASYNC, FT_NS_PER_S);
	simulation_close();
}

static void run_damaged(void)
{
	bed_capture_stderr();
	bed_run(serve_a_damaged_page);
}

Test(server, one_wrong_bit_ends_the_program, .exit_code = 1)
{
	world_run(1, run_damaged);
}
