/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A thread that sleeps until a descriptor, a deadline or a caller wakes it. */
#ifndef RS_BASE_THREAD_H
#define RS_BASE_THREAD_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

struct rs_thread;

/*
 * Runs once at the start and after each wake-up. @readable tells whether a
 * watched descriptor has input. Returns the rs_now() time at which to run
 * again, or RS_NEVER.
 */
typedef uint64_t rs_thread_fn(void *arg, bool readable);

int rs_thread_start(struct rs_thread **thread, rs_thread_fn *run, void *arg);

/* Keeps the thread on @cpus, unless the system refuses. */
void rs_thread_set_affinity(struct rs_thread *thread, const cpu_set_t *cpus);

/* Waits for the thread, so the caller holds no lock that @run takes. */
void rs_thread_stop(struct rs_thread *thread);

/*
 * Makes @fd non-blocking, and wakes the thread while it is readable. @flag,
 * which may be NULL, is for rs_thread_mark_readable().
 */
int rs_thread_watch(struct rs_thread *thread, int fd, bool *flag);
void rs_thread_unwatch(struct rs_thread *thread, int fd);

/*
 * Sets the flag of each readable descriptor. Only @run may call it, under a
 * lock that keeps the flags from being freed.
 */
void rs_thread_mark_readable(struct rs_thread *thread);

void rs_thread_wake(struct rs_thread *thread);

#endif
