/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Picks the way to map a page list (fmr.h), by what each way has cost for lists
 * of about the same size and number of runs. Costs depend on the device, the
 * kernel and the CPU's caches, so they are measured on the application's calls.
 *
 * Each way is tried a few times at first. After that the cheapest is taken, and
 * another is retried once a hundred times its own cost has been spent. That
 * bounds the overhead of retrying, however slow a way is.
 */
#ifndef RS_MR_MAP_POLICY_H
#define RS_MR_MAP_POLICY_H

#include <rdma/fi_ext_rdmastor.h>

#include "base/util.h"

#define RS_WAYS (FI_RDMASTOR_WAY_CHUNKS + 1)
#define RS_RUN_CLASSES 11
#define RS_SIZE_CLASSES 14

/* Zeroed, it knows nothing. Costs are in nanoseconds. */
struct rs_costs {
	uint64_t spent;
	struct rs_way_cost {
		uint64_t estimate;
		uint64_t spent_at_last_try;
		unsigned int tries;
	} way[RS_WAYS];
};

struct rs_map_policy {
	struct rs_costs by_shape[RS_RUN_CLASSES][RS_SIZE_CLASSES];
};

struct rs_costs *rs_map_policy_costs(struct rs_map_policy *policy, size_t runs,
				     size_t bytes);

/* @ways has the bit of each way that applies, and at least one. */
enum fi_rdmastor_way rs_map_policy_pick(struct rs_costs *costs,
					unsigned int ways);
void rs_map_policy_learn(struct rs_costs *costs, enum fi_rdmastor_way way,
			 uint64_t cost);

#endif
