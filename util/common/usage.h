/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Numbers on a command line, for every tool. They are decimal, or hexadecimal
 * after "0x". It needs only the C library.
 */
#ifndef UTIL_USAGE_H
#define UTIL_USAGE_H

#include <stdint.h>

#define EXIT_USAGE 2

/* Returns what follows the number, or NULL if there is none. */
const char *read_number(const char *text, uint64_t *value);

/* A mistake in these ends the process. @name is a long option's, */
uint64_t parse_number(const char *name, const char *text, uint64_t least,
		      uint64_t most);
/* and @what is a noun, such as "a PID", for a number from 1 to INT_MAX. */
int parse_positive(const char *what, const char *text);

#endif
