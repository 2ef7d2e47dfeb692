/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What only the programs for a real kernel have. */
#ifndef RS_BED_REAL_H
#define RS_BED_REAL_H

#include <sys/socket.h>

#include "bed/world.h"

/* The runner */

/* Ends the test, which neither passes nor fails. */
_Noreturn void runner_omit(const char *need, const char *why);

/* Sent by all workers that have closed, in any of the program's processes. */
extern struct runner_frames {
	_Atomic uint64_t all, shm;
} * runner_frames;

/* The world */

/* The runner calls these: before any test, and in the process of each. */
void world_check(void);
void world_enter(void);

bool world_refuses_cma(void);
void world_need_shm(const char *why);

/* Lets this test's workers use both transports, which otherwise fails it. */
void world_mix_transports(void);

/* The sandbox */

/*
 * Gives the process a network and mounts of its own, if the kernel allows it.
 * Tests that run at once then cannot take each other's ports.
 */
void sandbox_enter(void);
/* Omits the test unless that has worked. */
void sandbox_need(const char *why);

const char *sandbox_addr(int family);
/* Another host's, to which the sandbox has no route. */
const char *sandbox_foreign_addr(void);

/* Makes process_vm_readv() and its twin fail in all threads, for good. */
void sandbox_refuse_cma(void);

#endif
