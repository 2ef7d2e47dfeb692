/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The endpoints that a case runs on, and their progress. Both processes know
 * every side, but each opens only those of its own role.
 */
#ifndef FT_BENCH_RIG_H
#define FT_BENCH_RIG_H

#include <sched.h>

#include "bench/control.h"
#include "common/endpoint.h"

/* Empty polls in a row after which rig_wait() has a look around. */
#define RIG_PATIENCE 64

struct side {
	enum role role;
	bool here;
	struct ft_endpoint endpoint;
	struct fid_pep *listener;
	size_t pending; /* completions still to come */
	struct side *next, *next_polled;
};

struct rig {
	const struct control *control;
	bool split; /* between two processes */
	struct fi_info *info;
	struct side *sides; /* the newest first */
	struct side *server;
	struct side *first_peer;
	struct link *links; /* the newest first */
	struct side *polled;
	size_t empty_polls;
	uint64_t waiting_since;
	/* Receives that stay posted, and whether the provider refused one. */
	struct fi_context2 *kept;
	bool full;
};

/* What to ask of a provider. */
struct wishes {
	struct ft_endpoint_options endpoint;
	bool connected; /* FI_EP_MSG */
	bool verify;
	size_t receives; /* posted at once; 0 is the default */
};

/* Looks for messages and @caps, and returns what fi_getinfo() does. */
int rig_find_provider(const struct wishes *wishes, uint64_t caps,
		      struct fi_info **info);

/* Takes over @info, and opens the server's side. */
void rig_open(struct rig *rig, const struct control *control,
	      struct fi_info *info);
void rig_close(struct rig *rig);

/* A side of the client's with a domain of its own. */
struct side *rig_add_client(struct rig *rig);

/* The same, but all peers share one domain, which is much lighter. */
struct side *rig_add_peer(struct rig *rig);

/* Adds @side to those that are polled. The last one added goes first. */
void rig_watch(struct rig *rig, struct side *side);

/* Makes progress until the other process has got here too. */
void rig_meet(struct rig *rig);

void rig_look_around(struct rig *rig);

/* Polls each watched side once, and says whether any had a completion. */
static inline bool rig_poll(struct rig *rig)
{
	struct fi_cq_tagged_entry entries[FT_POLL_BATCH];
	size_t total = 0;

	for (struct side *side = rig->polled; side; side = side->next_polled) {
		size_t count = ft_endpoint_poll(&side->endpoint, entries);

		side->pending -= count;
		total += count;
	}
	return total;
}

/* One turn of a wait. It ends the program if the wait is in vain. */
static inline void rig_wait(struct rig *rig)
{
	if (rig_poll(rig)) {
		rig->empty_polls = 0;
		return;
	}
	/*
	 * A software device does its work in kernel threads. Between two hosts
	 * a system call at every turn would show in the latency.
	 */
	if (!rig->split)
		sched_yield();
	if (++rig->empty_polls % RIG_PATIENCE == 0)
		rig_look_around(rig);
}

static inline void rig_drain_side(struct rig *rig, const struct side *side)
{
	while (side->pending)
		rig_wait(rig);
}

static inline void rig_drain(struct rig *rig)
{
	for (struct side *side = rig->polled; side; side = side->next_polled)
		rig_drain_side(rig, side);
}

#endif
