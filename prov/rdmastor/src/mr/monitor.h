/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The monitor tells registration caches which ranges have lost their pages.
 * There is one in a process, since a mapping can have only one watcher, and it
 * runs until the process ends. Any thread may call these, and none waits for an
 * event.
 *
 * A cache may trust an entry for a range only after these, in this order:
 *
 *   1. rs_monitor_confirm() says yes; or rs_monitor_watch() does, and then
 *      rs_monitor_settled().
 *   2. rs_monitor_next() runs dry.
 */
#ifndef RS_MR_MONITOR_H
#define RS_MR_MONITOR_H

#include "base/range.h"

/* A reader must stay fewer than this many changes behind. */
#define RS_MONITOR_RING 1024

#define RS_EVERY_ADDRESS ((struct rs_range){ 0, UINTPTR_MAX })

/*
 * Where a range passed from one mapping to the next, in rising order. It is a
 * hint: with one missing, rs_monitor_confirm() says no.
 */
struct rs_seams {
	size_t count;
	uintptr_t at[4];
};

/* Starts and tests it on first use. Tells the user once if it cannot be had. */
bool rs_monitor_start(void);

/*
 * Watches the whole mappings that hold @range, and fills @seams, which is
 * empty; call it before pinning. Fails unless all of the range is private,
 * anonymous and writable, since the pages of other memory can change with no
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

/* The rest is for the hooks, and is safe in a signal handler or in malloc(). */

/* Publishes a change that has happened with no event. */
void rs_monitor_report(struct rs_range gone);

/* No watch begins between these two, so none splits a mapping. They nest. */
void rs_monitor_pause(void);
void rs_monitor_resume(void);

#endif
