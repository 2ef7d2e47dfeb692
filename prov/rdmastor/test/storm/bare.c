/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The variant "nothing": each connection calls rdma_resolve_route() at once,
 * with the timeout that libfabric's verbs provider gives. That provider fails
 * the connection after one call. This one tries on, as conn/connect.c does.
 */
#include <stdlib.h>

#include "model.h"

#define RESOLVE_MSEC 2000
#define FIRST_PAUSE (10 * RS_MSEC)
#define DOUBLINGS 7

struct bare_lookup {
	struct query query;
	uint64_t give_up_at;
	unsigned int attempts;
};

static void try_again(struct timer *timer)
{
	query_route(rs_container_of(timer, struct query, timer), RESOLVE_MSEC);
}

static void on_outcome(struct query *query)
{
	struct bare_lookup *lookup = rs_container_of(query, struct bare_lookup,
						     query);
	uint64_t pause = FIRST_PAUSE << rs_min(lookup->attempts++, DOUBLINGS);
	uint64_t when = rs_now() + pause / 2 + rs_random() % (pause / 2);

	if (query->is_answered || when >= lookup->give_up_at) {
		count_lookup(query->is_answered);
		free(lookup);
		return;
	}
	timer_init(&query->timer, try_again);
	timer_set(&query->timer, when);
}

void bare_lookup_begin(uint64_t give_up_at)
{
	struct bare_lookup *lookup = allocate(sizeof(*lookup));

	lookup->give_up_at = give_up_at;
	lookup->query.end = on_outcome;
	query_route(&lookup->query, RESOLVE_MSEC);
}
