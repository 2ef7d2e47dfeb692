/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the path code must achieve in a storm. Gains are taken over one query
 * for each lookup with none lost, which is the best that no cache can do. To be
 * quick, most cases run a sample of the nodes.
 */
#include <criterion/criterion.h>

#include "base/os.h"
#include "storm.h"

#define GOAL 100

static struct storm_setup job(enum storm_variant variant, uint64_t nodes,
			      uint64_t per_node, uint64_t sample)
{
	struct storm_setup setup = storm_defaults;

	setup.variant = variant;
	setup.nodes = nodes;
	setup.per_node = per_node;
	setup.sample = sample;
	return setup;
}

static struct storm_result run_to_success(struct storm_setup setup)
{
	struct storm_result result = storm_run(&setup);

	cr_assert_gt(result.lookups, 0);
	cr_assert_eq(result.failed, 0);
	return result;
}

static void expect_both_goals(struct storm_setup setup)
{
	struct storm_result result = run_to_success(setup);

	cr_expect_eq(result.lookups, 1024 * 1023);
	cr_expect_eq(result.drops, 0);
	cr_expect_leq(GOAL * result.queries, result.lookups);
	cr_expect_leq(GOAL * result.time, storm_plain_time(&setup, &result));
}

Test(storm, full_nodes_need_a_hundredth_of_the_queries_and_time)
{
	expect_both_goals(job(STORM_ALL, 64, 16, 0));
}

Test(storm, full_nodes_do_so_without_umad_too)
{
	expect_both_goals(job(STORM_SHARING, 64, 16, 0));
}

Test(storm, lone_processes_need_a_hundredth_of_the_queries)
{
	struct storm_result result =
		run_to_success(job(STORM_ALL, 1024, 1, 128));

	cr_expect_leq(GOAL * result.queries, result.lookups);
	cr_expect_eq(result.tables, 1024);
	cr_expect_eq(result.drops, 0);
}

Test(storm, lone_processes_without_umad_make_the_kernel_repeat_nothing)
{
	struct storm_result result =
		run_to_success(job(STORM_SHARING, 1024, 1, 8));

	cr_expect_eq(result.queries, result.lookups);
}

Test(storm, with_nothing_the_administrator_drops_and_lookups_fail)
{
	struct storm_setup setup = job(STORM_NOTHING, 1024, 1, 2);
	struct storm_result result = storm_run(&setup);

	cr_expect_gt(result.drops, 0);
	cr_expect_gt(result.failed, 0);
	cr_expect_geq(result.time, storm_plain_time(&setup, &result));
}

Test(storm, a_slow_administrator_is_not_asked_twice)
{
	struct storm_setup setup = job(STORM_SHARING, 64, 16, 2);

	setup.rate = 3000;
	expect_both_goals(setup);
}

Test(storm, a_table_that_is_only_late_is_not_asked_for_again)
{
	struct storm_setup setup = job(STORM_ALL, 1024, 1, 16);

	setup.rate = 10000;
	cr_expect_eq(run_to_success(setup).tables, 1024);
}

Test(storm, dropped_tables_are_asked_for_again)
{
	struct storm_setup setup = job(STORM_ALL, 1024, 1, 16);
	struct storm_result result;

	setup.queue = 512;
	result = run_to_success(setup);
	cr_expect_gt(result.drops, 0);
	cr_expect_leq(GOAL * result.queries, result.lookups);
}

/* Their 26 s of work leave little room for waste before connects time out. */
Test(storm, tables_that_overflow_a_slow_administrator_still_come_in_time)
{
	struct storm_setup setup = job(STORM_ALL, 1024, 1, 32);
	struct storm_result result;

	setup.rate = 3000;
	result = run_to_success(setup);
	cr_expect_gt(result.drops, 0);
}

Test(storm, timeouts_grow_to_meet_answers_that_take_seconds)
{
	struct storm_setup setup = job(STORM_ALL, 1024, 1, 16);

	setup.peers = 8;
	setup.rate = 400;
	run_to_success(setup);
}

Test(storm, single_queries_do_if_no_table_ever_comes)
{
	struct storm_setup setup = job(STORM_ALL, 64, 16, 2);

	setup.ignores_tables = true;
	cr_expect_leq(run_to_success(setup).time, 7000 * RS_MSEC);
}

Test(storm, two_neighbours_do_not_pay_for_the_subnet)
{
	struct storm_setup setup = job(STORM_ALL, 1024, 1, 0);
	struct storm_result result;

	setup.peers = 2;
	result = run_to_success(setup);
	cr_expect_eq(result.tables, 0);
	cr_expect_eq(result.queries, result.lookups);
}
