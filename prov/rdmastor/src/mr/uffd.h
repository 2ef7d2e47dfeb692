/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The monitor's userfaultfd. Ranges are whole pages, and no call waits for an
 * event. */
#ifndef RS_MR_UFFD_H
#define RS_MR_UFFD_H

#include "base/range.h"

enum rs_uffd_state {
	/* The range lies in one mapping, which has somebody's userfaultfd. */
	RS_UFFD_REGISTERED,
	/* It has none, or is not in one mapping. */
	RS_UFFD_UNREGISTERED,
	/* An event is pending, so the kernel does not say. */
	RS_UFFD_UNKNOWN,
};

/* A descriptor that reports unmapping, moving and discarding; or an error. */
int rs_uffd_open(void);

/*
 * Returns what is wrong with the kernel, having closed @fd, or NULL. Nobody
 * else may be reading @fd. Call it before the rest.
 */
const char *rs_uffd_self_test(int fd);

/* Fails if another userfaultfd has any of @range. Ours may have it already. */
bool rs_uffd_register(int fd, struct rs_range range);

/* Its cost does not depend on the length. */
enum rs_uffd_state rs_uffd_probe(int fd, struct rs_range range);

/*
 * Whether one mapping holds @range, @fd has it, and no event is pending. Its
 * cost does not depend on the length either.
 */
bool rs_uffd_owns(int fd, struct rs_range range);

static inline bool rs_uffd_is_idle(int fd)
{
	return rs_uffd_probe(fd, (struct rs_range){ 0 }) != RS_UFFD_UNKNOWN;
}

/* Returns whether an event came within @msec, which is as for poll(). */
bool rs_uffd_await(int fd, int msec);

#endif
