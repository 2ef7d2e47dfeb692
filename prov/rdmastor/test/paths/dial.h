/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Connecting through libfabric's API on a simulated InfiniBand subnet, in the
 * same words for each kind of endpoint. Each node stands for a process.
 */
#ifndef RS_PATHS_DIAL_H
#define RS_PATHS_DIAL_H

#include "connected/net.h"
#include "paths/folder.h"
#include "sim/sim.h"
#include "sim/subnet.h"

enum dial_case {
	RDM = 1 << 0,
	MSG = 1 << 1,
	RAW = 1 << 2,
	UMAD = 1 << 3,
	NO_UMAD = 1 << 4,
	ROCE = 1 << 5,
	CONNECTED = MSG | RAW,
	ANY_KIND = RDM | CONNECTED,
	INFINIBAND = UMAD | NO_UMAD,
};

extern struct sim_subnet *subnet;

/* Runs @body for each kind in @cases, with each way to ask in them. */
void dial_run(unsigned int cases, void (*body)(void));
void dial_name_failed_case(void);

#define DIAL_TEST(suite, name, cases)                                    \
	static void suite##_##name##_dial(void);                         \
	Test(suite, name, .timeout = 300, .fini = dial_name_failed_case) \
	{                                                                \
		dial_run(cases, suite##_##name##_dial);                  \
	}                                                                \
	static void suite##_##name##_dial(void)

struct dial {
	struct bed_node *from, *to;
	struct bed_op *send, *recv;
	struct end *end, *answer;
};

struct fi_info *dial_hints(void);
/* Frees @hints, which may be NULL. */
struct bed_node *client_open(struct fi_info *hints);
/* One that is reached at the address of @host. */
struct bed_node *server_open(unsigned int host);

struct dial *dial_begin(struct bed_node *from, struct bed_node *to);
/* Connects an end that the caller has prepared. */
struct dial *dial_with(struct end *end, struct bed_node *to);
/* Returns the error, or 0 once a message has come through. */
int dial_finish(struct dial *dial);
/* From a new client. */
int dial_result(struct bed_node *to);

/* A new client connects, at the cost of so many queries. */
#define DIAL_COSTS(to, count)                                           \
	do {                                                            \
		size_t before_ = subnet->queries;                       \
		BED_MUST(-dial_result(to));                             \
		cr_assert_eq(subnet->queries - before_, (count),        \
			     "%zu queries", subnet->queries - before_); \
	} while (0)

#endif
