/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A thread that sleeps until a descriptor, a deadline or a caller wakes it. */
#ifndef RS_BASE_WORKER_H
#define RS_BASE_WORKER_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

struct rs_worker;

/*
 * Runs once at the start and after each wake-up. @readable tells whether a
 * watched descriptor has input. Returns the rs_now() time at which to run
 * again, or RS_NEVER.
 */
typedef uint64_t rs_worker_fn(void *arg, bool readable);

int rs_worker_start(struct rs_worker **worker, rs_worker_fn *run, void *arg);

/* Keeps the thread on @cpus, unless the system refuses. */
void rs_worker_confine(struct rs_worker *worker, const cpu_set_t *cpus);

/* Waits for the thread, so the caller holds no lock that @run takes. */
void rs_worker_stop(struct rs_worker *worker);

/*
 * Makes @fd non-blocking, and wakes the worker while it has input. @flag, which
 * may be NULL, is for rs_worker_flag_input().
 */
int rs_worker_watch(struct rs_worker *worker, int fd, bool *flag);
void rs_worker_unwatch(struct rs_worker *worker, int fd);

/*
 * Sets the flags of descriptors that have input. It is for the worker's own
 * function to call, under a lock that keeps the flags from being freed.
 */
void rs_worker_flag_input(struct rs_worker *worker);

void rs_worker_wake(struct rs_worker *worker);

#endif
