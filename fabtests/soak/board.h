/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the supervisor and its members share, in one mapping.
 *
 * A thread holds a peer for the length of an exchange. The supervisor marks a
 * member as down before it kills it, and starts the next one only when nobody
 * holds it. So an error is in order only while the peer is down, and nothing is
 * cancelled: each operation on a dead peer has to end by itself.
 */
#ifndef SOAK_BOARD_H
#define SOAK_BOARD_H

#include <stdatomic.h>
#include <sys/types.h>

#include "common/endpoint.h"
#include "common/payload.h"
#include "soak/footprint.h"

/* The first STEADY members live through the whole run. */
#define STEADY 2
#define MEMBERS 4
#define MAX_THREADS 32
/* The most transfers in one exchange. */
#define BURST 6

/* Faults of the program's own, which show that its checks work. */
enum plant {
	PLANT_NOTHING,
	PLANT_BYTE,
	PLANT_MEMORY,
	PLANT_DESCRIPTOR,
	PLANT_HANG,
};

struct soak_options {
	struct ft_endpoint_options endpoint;
	size_t first_port;
	size_t seconds;
	size_t timeout;
	size_t threads;
	size_t max_size;
	uint64_t seed;
	enum plant plant;
};

/* The texts are constants, at the same address in every process. */
struct activity {
	_Atomic uint64_t since; /* zero between exchanges */
	const char *kind, *step;
	unsigned int peer;
	uint64_t id;
	size_t count, sizes[BURST];
	atomic_uint pending; /* a bit for each operation */
};

struct seat {
	pid_t pid;
	unsigned int generation;
	size_t port;
	struct ft_name name;
	/* It publishes the fields above. */
	atomic_bool is_up;
	/* A bit for each peer that has served an exchange of this member's. */
	atomic_uint served_by;
	atomic_uint holds[MEMBERS];
	atomic_bool owes_footprint;
	struct footprint footprint;
	struct activity activities[MAX_THREADS];
};

struct board {
	struct soak_options options;
	atomic_bool is_paused, is_over;
	_Atomic uint64_t transfers, bytes, remaps, broken;
	struct seat seats[MEMBERS];
};

/* Returns a number below @bound, and moves @state on. */
static inline size_t draw(uint64_t *state, size_t bound)
{
	return ft_scramble((*state)++) % bound;
}

#endif
