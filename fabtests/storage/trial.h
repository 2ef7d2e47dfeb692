/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The scenarios, for real threads and a real device or for a simulation. */
#ifndef FT_STORAGE_TRIAL_H
#define FT_STORAGE_TRIAL_H

#include "storage/client.h"
#include "storage/server.h"

#define NS_PER_MS UINT64_C(1000000)

/* A server and its clients, and the world that they run in. */
struct rig {
	struct server *server;
	uint32_t threads;
	struct client *clients;
	uint32_t client_count;

	uint64_t (*now)(void);
	/* Lets the server and the clients work for a moment. */
	void (*turn)(struct rig *rig);
	/* Leaves READs from @client unanswered. Any thread may call it. */
	void (*stall)(struct rig *rig, uint32_t client);
	void (*resume)(struct rig *rig, uint32_t client);
};

/* Times are in nanoseconds. */
struct trial {
	enum server_mode mode;
	/* How many clients to stall. They are the first. */
	uint32_t victims;
	/* Requests in each round of a victim, and of any other client. */
	uint32_t victim_depth, depth;
	/* Of each client's rounds; 0 makes a closed loop. */
	uint64_t period;
	uint64_t warm_up, before, stall;
};

struct outcome {
	/* Requests a second that the server completed, for all clients. */
	double rate_before, rate_during;
	/* Of the other clients' throughput before the stall. */
	double least_share, median_share;
	/* The longest time from round to round that any of them saw. */
	uint64_t longest_gap;
	/* A server whose threads are all stuck never reaches some victims. */
	uint32_t stalled_clients;
	/* Requests whose READ was outstanding as the stall ended. */
	size_t stalled_reads;
	/* Each stalled client had a READ outstanding for at least this long. */
	uint64_t outstanding;
};

/* Ends the program unless every client, stalled or not, is served afterwards.
 */
struct outcome trial_run(struct rig *rig, const struct trial *trial);

/* Runs the first client alone. server_completed_by() has the result. */
void trial_run_single(struct rig *rig, enum server_mode mode, uint64_t time);

#endif
