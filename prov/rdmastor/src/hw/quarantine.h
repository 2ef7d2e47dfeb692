/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Keeps a revoked rkey of an MR invalid. The device chooses rkeys, and mlx5
 * gives a freed one to the next MR of that size, so a peer's late access would
 * reach the new memory.
 *
 * The latest revoked rkeys are remembered in a ring. One that the device would
 * reuse is "held": its MR stays registered, moved to a page of ours and with no
 * access rights. On a device that is known to reuse rkeys, each is held as it
 * is revoked; elsewhere only once a new MR turns up with it.
 *
 * Holding takes pinned memory and MRs, so it is limited, and at the limit the
 * oldest rkeys are forgotten early. The caller holds the pools' lock.
 */
#ifndef RS_HW_QUARANTINE_H
#define RS_HW_QUARANTINE_H

#include <sys/uio.h>

#include "base/table.h"
#include "hw/device.h"

/* A revoked rkey is not used again until this many more have been revoked. */
#define RS_QUARANTINE_KEYS 32768

/* It starts zeroed, but for the device. */
struct rs_quarantine {
	struct rs_device *device;
	/* The two indexes only grow, and are used modulo the ring's size. */
	struct rs_dead_key *ring;
	size_t oldest, next;
	struct rs_table by_key;

	struct iovec page;
	size_t held;
	size_t held_bytes;
};

/*
 * Registers *@mr again, with the same @iova and @access, until its rkey is not
 * in quarantine. On failure it is deregistered, and NULL.
 */
int rs_quarantine_avoid(struct rs_quarantine *keys, struct ibv_mr **mr,
			uint64_t iova, unsigned int access);
/* Deregisters or holds an MR that has been through the call above. */
void rs_quarantine_add(struct rs_quarantine *keys, struct ibv_mr *mr);

void rs_quarantine_destroy(struct rs_quarantine *keys);

#endif
