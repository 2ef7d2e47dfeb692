/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The choice among the FMR ways, against costs that the test makes up. */
#include <criterion/criterion.h>

#include "mr/map_policy.h"

#define MAPS 20000
#define ALL_WAYS (((1U << RS_WAYS) - 1) & ~1U)

/* Returns the mean cost. Every 50th call is interrupted, and costs far more. */
static double run(struct rs_costs *costs, unsigned int ways,
		  const uint64_t price[RS_WAYS])
{
	uint64_t total = 0;

	for (int i = 0; i < MAPS; i++) {
		enum fi_rdmastor_way way = rs_map_policy_pick(costs, ways);

		if (!(ways & 1U << way))
			cr_assert_fail("way %d does not apply", way);
		rs_map_policy_learn(costs, way,
				    price[way] + (i % 50 ? 0 : 1000000));
		total += price[way];
	}
	return (double)total / MAPS;
}

Test(map_policy, stays_near_the_cheapest_way_whichever_that_is)
{
	for (int cheapest = 1; cheapest < RS_WAYS; cheapest++) {
		uint64_t price[RS_WAYS] = { 0, 1300, 9000, 200000, 2500 };
		struct rs_costs costs = { 0 };

		price[cheapest] = 1000;
		cr_assert_lt(run(&costs, ALL_WAYS, price), 1100);
		cr_assert_geq(run(&costs, ALL_WAYS & ~(1U << cheapest), price),
			      1300);
	}
}

Test(map_policy, follows_a_change_in_the_costs)
{
	static const uint64_t before[RS_WAYS] = { 0, 9000, 5000, 1000, 9000 };
	static const uint64_t after[RS_WAYS] = { 0, 9000, 300, 1000, 9000 };
	struct rs_costs costs = { 0 };

	run(&costs, ALL_WAYS, before);
	run(&costs, ALL_WAYS, after);
	cr_assert_lt(run(&costs, ALL_WAYS, after), 330);
}
