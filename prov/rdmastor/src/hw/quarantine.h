/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Keeps a region's rkey dead. The device chooses it, and mlx5 gives a freed one
 * to the next MR of that size, so a late access would reach the new memory.
 *
 * The latest dead keys are remembered. One that the device would hand out again
 * is held: it stays registered, over a page of our own and with no rights. Keys
 * of a device that is known to repeat them are held as they die, and others
 * only once they have come back.
 *
 * Held keys have a budget, and beyond it the oldest keys are forgotten early.
 * The caller has one lock for all of this.
 */
#ifndef RS_HW_QUARANTINE_H
#define RS_HW_QUARANTINE_H

#include <infiniband/verbs.h>
#include <sys/uio.h>

#include "base/table.h"

/* A dead key is not handed out again until so many more have died. */
#define RS_QUARANTINE_KEYS 32768

struct rs_device;

/* Zeroed, it remembers nothing. */
struct rs_quarantine {
	/* A ring. These two count on, and never wrap. */
	struct rs_dead_key *ring;
	size_t oldest, next;
	struct rs_table by_key;

	struct iovec page;
	size_t held;
	size_t held_bytes;
};

/*
 * Registers *@region anew, with the same @iova and @access, until its rkey is
 * not a dead one. On failure it is deregistered, and NULL.
 */
int rs_quarantine_avoid(struct rs_device *device, struct ibv_mr **region,
			uint64_t iova, unsigned int access);
/* Takes the place of deregistering, for a region that has been through that. */
void rs_quarantine_add(struct rs_device *device, struct ibv_mr *region);

void rs_quarantine_destroy(struct rs_quarantine *keys);

#endif
