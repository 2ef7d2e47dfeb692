/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A flow is a numbered series of messages in each direction. Both ends derive
 * a message's size and bytes from its number, and receives do not name the
 * number, so a message that is lost, doubled or out of order shows at once.
 *
 * Each thread runs a flow of its own, and any thread may read its completions.
 */
#ifndef FT_FLOOD_FLOW_H
#define FT_FLOOD_FLOW_H

#include "common/endpoint.h"

struct flow_config {
	size_t window; /* sends, and receives, under way at once */
	size_t max_size;
	uint64_t seed;
	unsigned int timeout; /* seconds that may pass with no progress */
	bool untagged;
	/* Of the messages that are small enough to be injected: */
	enum {
		INJECT_HALF,
		INJECT_NONE,
		INJECT_ALL
	} inject;
};

struct flow;

/* @side is 0 in one process and 1 in the other. */
struct flow *flow_create(const struct flow_config *config,
			 struct ft_endpoint *endpoint, fi_addr_t peer,
			 unsigned int side, unsigned int id);
void flow_destroy(struct flow *flow);

/* Adds to what the flow has to do, and posts all that it can. */
void flow_start(struct flow *flow, size_t sends, size_t receives);

/* Returns when all of that has completed and been verified. */
void flow_finish(struct flow *flow);

/* Hands completions to their flows, and says whether there were any. */
bool flow_poll(struct ft_endpoint *endpoint);

#endif
