/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The monitor tells registration caches which ranges have lost their pages.
 * There is one in a process, since a mapping can have only one watcher, and it
 * runs until the process ends. Any thread may call these, and none waits.
 *
 * A cache may trust an entry only after rs_monitor_settled() has said yes and
 * rs_monitor_next() has then run dry, in that order.
 */
#ifndef RS_MEM_MONITOR_H
#define RS_MEM_MONITOR_H

#include "base/range.h"

/* A reader must stay fewer than this many changes behind. */
#define RS_MONITOR_RING 1024

/* Starts and tests it on first use. Logs why, if it cannot be had. */
bool rs_monitor_start(void);

/*
 * Watches the whole mappings that hold @range; call it before pinning. Fails
 * unless all of the range is private, anonymous and writable, since the pages
 * of other memory can change with no event.
 */
bool rs_monitor_watch(struct rs_range range);

/* Whether every change that has happened so far has been published. */
bool rs_monitor_settled(void);

/* Where a new reader of the changes starts. */
uint64_t rs_monitor_cursor(void);

/*
 * Takes the next change, if there is one. A reader that has fallen too far
 * behind gets the whole address space.
 */
bool rs_monitor_next(uint64_t *cursor, struct rs_range *gone);

#endif
