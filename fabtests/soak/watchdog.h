/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Turns a hang, or a member's death, into a failure that can be looked into. */
#ifndef SOAK_WATCHDOG_H
#define SOAK_WATCHDOG_H

#include "soak/board.h"

/*
 * Sleeps a little. Ends the run if a member has died, or if an exchange, or the
 * caller's wait since @since for @what, has outlasted the time-out.
 */
void watchdog_nap(struct board *board, uint64_t since, const char *what);

#endif
