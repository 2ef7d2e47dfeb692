/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The memory that peers share: memfds, which have no name to leave behind and
 * take no room in /dev/shm. Their size is sealed, so a peer cannot cut one
 * short to give us SIGBUS.
 */
#ifndef RS_SHM_SEGMENT_H
#define RS_SHM_SEGMENT_H

#include "shm/ring.h"

/* A connection's. The end that has accepted it writes the first ring. */
struct rs_shm_rings {
	struct rs_ring ring[2];
};

/* An iface's, which all of its peers map; see poll.c. */
struct rs_shm_doorbell {
	/* A writer sets its connection's bit, which others may share. */
	_Atomic uint64_t bits;
	/* While the reader sleeps, a number that is new for each sleep. */
	_Atomic uint64_t armed;
};

/* Gives zeroed memory, and returns its descriptor or an error. */
int rs_shm_segment_create(const char *name, size_t size, void **memory);
/* Fails with -EPROTO unless @fd is a sealed memfd of this size. */
int rs_shm_segment_map(int fd, size_t size, void **memory);
/* Also accepts NULL. */
void rs_shm_segment_unmap(void *memory, size_t size);
/* Frees the whole pages within a range, which then read as zeros. */
void rs_shm_segment_punch(char *start, const char *end);

#endif
