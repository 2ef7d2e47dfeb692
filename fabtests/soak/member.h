/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* One process of the soak. */
#ifndef SOAK_MEMBER_H
#define SOAK_MEMBER_H

#include "soak/board.h"

/* How long anybody sleeps between looks at the board. */
#define NAP_USEC 50000

/* Returns once the run is over and it has closed everything. */
void member_run(struct board *board, unsigned int index);

#endif
