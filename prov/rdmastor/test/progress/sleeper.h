/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* An application's epoll loop over one node's completion queue. */
#ifndef RS_PROGRESS_SLEEPER_H
#define RS_PROGRESS_SLEEPER_H

#include "progress/rig.h"

struct sleeper {
	struct bed_node *node;
	int epoll;
	size_t sleeps;
};

/* From here on, the bed leaves the node's queue to the sleeper. */
struct sleeper sleeper_open(struct bed_node *node);
void sleeper_close(struct sleeper *sleeper);

/* Calls fi_trywait(), and returns whether it allows a sleep. */
bool sleeper_may_sleep(struct sleeper *sleeper);

/* Returns whether the descriptor became readable within @msec. */
bool sleeper_sleep(struct sleeper *sleeper, unsigned int msec);

/* Sleeps as often as it takes for the next completion, and fails on a miss. */
struct fi_cq_err_entry sleeper_next(struct sleeper *sleeper);

/* The next completion must be the success of the operation with @context. */
void sleeper_await(struct sleeper *sleeper, const void *context);

#endif
