/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A member's endpoint, which all its threads share. Any thread may read any
 * completion: one sleeps on the queue, and those that wait poll for a while.
 */
#ifndef SOAK_PORT_H
#define SOAK_PORT_H

#include <pthread.h>
#include <semaphore.h>

#include "soak/board.h"

struct port {
	struct board *board;
	struct seat *seat;
	unsigned int index;
	struct ft_endpoint endpoint;
	pthread_t reader;
	atomic_bool is_closing;
	pthread_mutex_t peers_lock;
	struct {
		bool is_known;
		struct ft_name name;
		fi_addr_t address;
	} peers[MEMBERS];
};

/* The operations that one thread has under way. */
struct batch {
	struct port *port;
	struct activity *activity;
	sem_t ended;
	unsigned int count;
	struct operation {
		struct fi_context2 context;
		struct batch *batch;
		size_t received;
		int err;
	} operations[BURST];
};

/* Fills in the name of the member's seat. */
void port_open(struct port *port, struct board *board, unsigned int index);
void port_close(struct port *port);

/* Fails if the peer is down. Otherwise it is not replaced until let go. */
bool port_hold(struct port *port, unsigned int peer, fi_addr_t *address);
void port_let_go(struct port *port, unsigned int peer);

void batch_init(struct batch *batch, struct port *port,
		struct activity *activity);

/* Returns the context for one more operation. */
void *batch_add(struct batch *batch);

/* Takes the result of posting the latest one; false means "try again". */
bool batch_posted(struct batch *batch, ssize_t result);

/* Waits for all of them. Returns zero, or the FI_E* number of one. */
int batch_await(struct batch *batch);

#endif
