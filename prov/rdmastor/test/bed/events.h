/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The bed's part for event queues, connections, counters and sleeping. */
#ifndef RS_BED_EVENTS_H
#define RS_BED_EVENTS_H

#include "bed/bed.h"

/* The node's event queue, opened on first use. */
struct fid_eq *bed_eq(struct bed_node *node);

/* Waits for the next event, which must be of @type. */
void bed_await_event(struct bed_node *node, uint32_t type, void *entry,
		     size_t size);

/*
 * Enables two nodes that were left disabled, and connects them if they are
 * FI_EP_MSG. @bind, if given, may first bind more to the server's endpoint.
 */
void bed_link(struct bed_node *client, struct bed_node *server,
	      void (*bind)(struct bed_node *server));

/* Closed with the node, and bound to its endpoint unless @events is 0. */
struct fid_cntr *bed_cntr(struct bed_node *node, uint64_t events,
			  enum fi_wait_obj wait_obj);

/* Waits for these two values, and fails if either is passed. */
void bed_await_count(struct fid_cntr *cntr, uint64_t successes,
		     uint64_t errors);

/* Returns whether fi_trywait() allows a sleep. */
bool bed_may_sleep(struct bed_node *node, struct fid *fid);

/* Returns whether the object's descriptor is readable within @msec. */
bool bed_wakes(struct fid *fid, unsigned int msec);

#endif
