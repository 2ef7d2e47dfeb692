/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What every part of a storage tool shares: failing, being interrupted, and the
 * clock.
 *
 * Unless it says otherwise, a function that returns an int gives 0, or -1 once
 * it has called fail().
 */
#ifndef UTIL_TOOL_H
#define UTIL_TOOL_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
/* libfabric 1 has a container_of(), and libfabric 2 has none. */
#define CONTAINER_OF(pointer, type, member) \
	((type *)((char *)(pointer)-offsetof(type, member)))

/* Keeps this thread's first reason, since later ones follow from it. */
void note_failure(const char *format, ...)
	__attribute__((format(printf, 1, 2)));
#define fail(...) (note_failure(__VA_ARGS__), -1)
/* Adds what the failure has left behind to its reason. */
void extend_failure(const char *format, ...)
	__attribute__((format(printf, 1, 2)));
/* NULL if nothing has failed. */
const char *failure(void);
void forget_failure(void);

/* The first signal makes waits fail, and a second one ends the process. */
void catch_signals(void);
int check_signals(void);
/* Between these, the first signal fails no wait of this thread. */
void defer_signals(bool tells_user);
void resume_signals(void);
/* Repeats a system call that gave EINTR, unless the tool is interrupted. */
#define RESTART_CALL(call)                                                 \
	__extension__({                                                    \
		__typeof__(call) result_;                                  \
		do                                                         \
			result_ = (call);                                  \
		while (result_ < 0 && errno == EINTR && !check_signals()); \
		result_;                                                   \
	})
/* Lets waits succeed again, so that the tool can clean up. */
void begin_cleanup(void);
/* Dies of the signal, if there was one, as the shell expects. */
void pass_signal_on(void);

/* In seconds. */
double now(void);
/* Only an interrupt cuts it short. */
int pause_for(double seconds);

/* Zeroed. NULL once it has failed. */
void *allocate(size_t count, size_t size);
uint64_t random_number(void);

#endif
