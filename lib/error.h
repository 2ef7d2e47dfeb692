/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Why something has failed. An event's handler may run in any thread, so it
 * stores the reason with the request that it ends. Only a call that is about to
 * return to the application uses the thread's own.
 */
#ifndef LIB_ERROR_H
#define LIB_ERROR_H

#include "lib/private.h"

struct error {
	/* A positive errno. */
	int number;
	char text[512];
};

/* What rdmastor_error() gives. */
extern _Thread_local struct error last_error;

void error_format(struct error *error, int number, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* These give the negative errno. @number is evaluated twice. */
#define error_set(error, number, ...) \
	(error_format(error, number, __VA_ARGS__), -(number))
#define set_last_error(number, ...) error_set(&last_error, number, __VA_ARGS__)
#define out_of_memory() set_last_error(ENOMEM, "out of memory")

#endif
