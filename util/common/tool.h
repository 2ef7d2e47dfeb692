/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What every part of a storage tool shares: failing, and being interrupted.
 *
 * Unless it says otherwise, a function that returns an int gives 0, or -1 once
 * it has called fail().
 */
#ifndef UTIL_TOOL_H
#define UTIL_TOOL_H

#include "lib/private.h"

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
/* "cannot @what @whom: @why", for a call of the library that gave @err. */
void note_library_failure(int err, const char *what, const char *whom,
			  const char *why);
/* After an interrupt, or with the server gone, other work would fail too. */
bool is_failure_final(void);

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
/* Dies of the signal, if there was one, as the shell expects. */
void pass_signal_on(void);

/* They pass interrupts to the library, and its notices to the user. */
extern const struct user_hooks tool_hooks;

/* Zeroed. NULL once it has failed. */
void *allocate(size_t count, size_t size);

#endif
