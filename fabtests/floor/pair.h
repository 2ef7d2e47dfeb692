/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A sender and a receiver on one port, which one thread drives. */
#ifndef FT_FLOOR_PAIR_H
#define FT_FLOOR_PAIR_H

#include "floor/protocol.h"

struct floor_pair {
	struct floor_port port;
	struct floor_sender sender;
	struct floor_receiver receiver;
	uint32_t window;
	bool verify;
};

/* It stays open until the process ends. */
void floor_pair_open(struct floor_pair *pair, const char *address, bool verify);

/* Registers buffers for @window messages of @size, and frees them again. */
void floor_pair_begin(struct floor_pair *pair, size_t size, size_t window);
void floor_pair_end(struct floor_pair *pair);

/* Sends a window of messages, and waits until both sides have completed it. */
void floor_pair_transfer(struct floor_pair *pair);

#endif
