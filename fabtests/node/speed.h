/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Times messages between two processes of one node. MPI, libfabric and bare
 * shared memory each supply a link, and the same loops run over all three, so
 * the difference between two figures is the difference between their layers.
 */
#ifndef FT_NODE_SPEED_H
#define FT_NODE_SPEED_H

#include "common/harness.h"

#define MAX_WINDOW 64
/* A process's buffers for sending and for receiving have half of this each. */
#define BUFFER_BYTES (32 * FT_MIB)

/* An ordered path to the other process. */
struct link {
	/* These block. */
	void (*send)(const void *buffer, size_t size);
	void (*receive)(void *buffer, size_t size);
	/* wait() ends the transfers that were started in the first slots. */
	void (*start_send)(const void *buffer, size_t size, size_t slot);
	void (*start_receive)(void *buffer, size_t size, size_t slot);
	void (*wait)(size_t slots);
};

/* speed.c */

extern struct ft_choices speed_cases;
extern size_t speed_ms;
void parse_own_case(const char *text);

/* clang-format off */
#define SPEED_OPTIONS                                                          \
	{ "--case", "NAME", "run only this case; may be repeated",             \
	  .choices = &speed_cases },                                           \
	{ "-S", "SIZE[xWINDOW]", "run a case of your own instead",             \
	  .parse = parse_own_case },                                           \
	{ "--time", "MS", "milliseconds to time each case for (100)",          \
	  .number = { &speed_ms, 1, 3600000 } }
/* clang-format on */

/*
 * Both processes call this, each with BUFFER_BYTES of its own. The one that
 * @leads prints a JSON line for each case, under the name @who.
 */
void time_link(const struct link *link, bool leads, char *buffers,
	       const char *who);

/* The same cases on one core: one memcpy(), and the loops' own work. */
void time_alone(char *buffers);

/* bare.c: call open_bare() before the fork, and time_bare() in each process. */
void open_bare(void);
void time_bare(enum ft_role role);

#endif
