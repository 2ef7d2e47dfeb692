/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the process uses: memory, and wake-ups while it has nothing to do. */
#ifndef RS_PROGRESS_GAUGE_H
#define RS_PROGRESS_GAUGE_H

#include <stdbool.h>
#include <stddef.h>

/* Resident bytes or, since ASan inflates those, allocated ones under it. */
size_t gauge_memory(void);

/* What the provider leaves free, as the manual states it. */
#define GAUGE_RESERVE (64 * MIB)

/* From here on, less than that is free for this process; or plenty again. */
void gauge_run_short(bool is_short);

/* So far: the process's context switches, or the simulated workers' runs. */
size_t gauge_wakeups(void);

/*
 * Sleeps for a while, during which each of @nodes open nodes may wake a few
 * times a second, and none may spin.
 */
void gauge_expect_rest(const char *what, size_t nodes);

#endif
