/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "mr/map_policy.h"

/* The first tries meet cold caches, and the best of them counts. */
#define FIRST_TRIES 3
#define RETRY_FACTOR 100
#define SMALLEST_CLASS (4 * RS_KIB)

/* log2(@value), rounded up, and at most @classes - 1. */
static size_t class_of(size_t value, size_t classes)
{
	return value < 2 ? 0 :
			   rs_min(64 - (size_t)__builtin_clzl(value - 1),
				  classes - 1);
}

struct rs_costs *rs_map_policy_costs(struct rs_map_policy *policy, size_t runs,
				     size_t bytes)
{
	size_t size = class_of(bytes / SMALLEST_CLASS, RS_SIZE_CLASSES);

	return &policy->by_shape[class_of(runs, RS_RUN_CLASSES)][size];
}

static bool is_due(const struct rs_costs *costs, const struct rs_way_cost *way)
{
	return way->tries < FIRST_TRIES ||
	       costs->spent - way->spent_at_last_try >
		       RETRY_FACTOR * way->estimate;
}

enum fi_rdmastor_way rs_map_policy_pick(struct rs_costs *costs,
					unsigned int ways)
{
	enum fi_rdmastor_way best = FI_RDMASTOR_WAY_AUTO;

	for (enum fi_rdmastor_way way = FI_RDMASTOR_WAY_MERGE; way < RS_WAYS;
	     way++) {
		if (!(ways & 1U << way))
			continue;
		if (is_due(costs, &costs->way[way])) {
			best = way;
			break;
		}
		if (!best ||
		    costs->way[way].estimate < costs->way[best].estimate)
			best = way;
	}
	/* Set now: many more may be mapped before this one is released. */
	costs->way[best].spent_at_last_try = costs->spent;
	return best;
}

void rs_map_policy_learn(struct rs_costs *costs, enum fi_rdmastor_way way,
			 uint64_t cost)
{
	struct rs_way_cost *known = &costs->way[way];

	if (known->tries < FIRST_TRIES) {
		known->estimate = known->tries++ ?
					  rs_min(known->estimate, cost) :
					  cost;
	} else {
		/* Noise only adds, so fall at once and rise slowly. */
		cost = rs_min(cost, 2 * known->estimate + 8);
		known->estimate = cost < known->estimate ?
					  cost :
					  (7 * known->estimate + cost) / 8;
	}
	costs->spent += known->estimate;
}
