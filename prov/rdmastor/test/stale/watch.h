/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* One watched mapping, and what the monitor is expected to say of it. */
#ifndef RS_STALE_WATCH_H
#define RS_STALE_WATCH_H

#include "mr/monitor.h"
#include "stale/host.h"
#include "stale/late.h"

#define LEN (8 * PAGE)
#define AWAIT(condition) WORLD_UNTIL(condition, world_idle())

/* LEN bytes, with room to grow: as many that are inaccessible follow. */
extern char *watched;
extern uint64_t cursor;

struct rs_range range(const char *addr, size_t len);
bool watch(const char *addr, size_t len);
void start_and_watch(void);
/* Moves the cursor past all that has happened. */
void skip_changes(void);

void expect_next(uint64_t *from, struct rs_range expected);
void expect_none(void);
void expect_only(struct rs_range expected);

/* Loads the library of late.h. */
const struct late *load_late(void);

/* Holds back what is logged at the default level, for bed_captured_stderr(). */
void capture_alerts(void);
/* Starts the monitor twice, and expects one alert with @reason. */
void expect_no_start(const char *reason);

#endif
