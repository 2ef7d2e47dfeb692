/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The monitor's userfaultfd. Ranges are whole pages. */
#ifndef RS_MR_UFFD_H
#define RS_MR_UFFD_H

#include "base/range.h"

enum rs_uffd_state {
	/* The range lies in one VMA, which has some userfaultfd. */
	RS_UFFD_REGISTERED,
	/* It has none, or is not in one VMA. */
	RS_UFFD_UNREGISTERED,
	/* An event is pending, so the kernel does not say. */
	RS_UFFD_UNKNOWN,
};

/* A descriptor that reports unmapping, moving and discarding; or an error. */
int rs_uffd_open(void);

/*
 * Tests the kernel, before any call below and before @fd has a reader. Returns
 * NULL, or closes @fd and says what is wrong.
 */
const char *rs_uffd_self_test(int fd);

/* Fails if another userfaultfd has any of @range. Ours may have it already. */
bool rs_uffd_register(int fd, struct rs_range range);

/* Both take constant time, whatever the length. */
enum rs_uffd_state rs_uffd_probe(int fd, struct rs_range range);

/* Whether one VMA holds @range, @fd has it, and no event is pending. */
bool rs_uffd_owns(int fd, struct rs_range range);

static inline bool rs_uffd_is_idle(int fd)
{
	return rs_uffd_probe(fd, (struct rs_range){ 0 }) != RS_UFFD_UNKNOWN;
}

/* Returns whether an event came within @msec, which is as for poll(). */
bool rs_uffd_await(int fd, int msec);

#endif
