/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Starts, kills and measures the members. It opens no fabric itself. */
#ifndef SOAK_SUPERVISOR_H
#define SOAK_SUPERVISOR_H

#include "soak/board.h"

/* How many ports it uses, from the first one on. */
#define PORTS ((size_t)256 * MEMBERS)

/* Returns only if the run has passed. */
void supervise(const struct soak_options *options);

#endif
