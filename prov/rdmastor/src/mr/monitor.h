/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The memory monitor tells MR caches which ranges have lost their pages,
 * through a ring of changes that each cache reads with its own cursor. There is
 * one in a process, since a mapping can have only one userfaultfd, and it runs
 * until the process ends. Any thread may call these, and none waits for an
 * event.
 *
 * A cache may trust an entry for a range only after these, in this order:
 *
 *   1. rs_monitor_confirm() says yes; or rs_monitor_watch() does, and then
 *      rs_monitor_settled().
 *   2. rs_monitor_next() returns false.
 */
#ifndef RS_MR_MONITOR_H
#define RS_MR_MONITOR_H

#include "base/range.h"

/* A reader must stay fewer than this many changes behind. */
#define RS_MONITOR_RING 1024

/*
 * The boundaries between the VMAs of a range, in rising order. It is only a
 * hint: if one is missing, rs_monitor_confirm() says no.
 */
struct rs_seams {
	size_t count;
	uintptr_t at[4];
};

/* Starts and tests it on first use. Tells the user once if it cannot be had. */
bool rs_monitor_start(void);

/*
 * Watches the whole VMAs that hold @range, and fills @seams, which is empty.
 * Call it before registering. Fails unless all of the range is private,
 * anonymous and writable, since other memory can change its pages with no
 * event.
 */
bool rs_monitor_watch(struct rs_range range, struct rs_seams *seams);

/* Whether every change that has happened so far has been published. */
bool rs_monitor_settled(void);

/* Whether that is so, and @range is still watched. */
bool rs_monitor_confirm(struct rs_range range, const struct rs_seams *seams);

/* Where a new reader of the changes starts. */
uint64_t rs_monitor_cursor(void);

/*
 * Takes the next change, if there is one. A reader that has fallen too far
 * behind gets the whole address space.
 */
bool rs_monitor_next(uint64_t *cursor, struct rs_range *gone);

/* Hooks the libraries that have been loaded since. Call it now and then. */
void rs_monitor_tidy(void);

/* changes.c, for the monitor's own files. None of these allocates. */

/* Adds a change to the ring. The first needs signals to be blocked. */
void rs_monitor_publish(struct rs_range gone);
void rs_monitor_report(struct rs_range gone);
/* In a forked child: tells every reader that everything has changed. */
void rs_monitor_reset_ring(void);

#endif
