/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the process uses: memory, and wake-ups while it has nothing to do. */
#ifndef RS_PROGRESS_GAUGE_H
#define RS_PROGRESS_GAUGE_H

#include <stddef.h>

/* Resident bytes or, since ASan inflates those, allocated ones under it. */
size_t gauge_memory(void);

/* So far: the process's context switches, or the simulated workers' runs. */
size_t gauge_wakeups(void);

/*
 * Sleeps for a while, during which each of @nodes open nodes may wake a few
 * times a second, and none may spin.
 */
void gauge_expect_rest(const char *what, size_t nodes);

#endif
