/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * rdmastor-storage's server and clients on the simulated fabric. Each of the
 * server's threads takes one step in every tick of virtual time, in a seeded
 * order. Clients and the fabric take no time.
 */
#ifndef RS_SERVER_SIMULATION_H
#define RS_SERVER_SIMULATION_H

#include "storage/storage.h"

#define SIMULATION_THREADS 4
#define SIMULATION_TICK NS_PER_MS

/* Sets up the cluster. */
void simulation_open(uint32_t clients);
void simulation_close(void);

#endif
