/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A thread that starts exchanges with random peers, or one that serves them. */
#ifndef SOAK_EXCHANGE_H
#define SOAK_EXCHANGE_H

#include "soak/buffer.h"
#include "soak/port.h"

struct worker {
	pthread_t thread;
	uint64_t random;
	struct batch batch;
	/* Its own only while it holds a peer. */
	struct buffer buffers[BURST];
};

/* Returns false if the peer that it picked was down, or the run is paused. */
bool exchange_start(struct worker *worker);

/* Returns false once its wait for a request has been cancelled. */
bool exchange_serve(struct worker *worker);

#endif
