/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Each test runs in a folder of its own, and must leave nothing open. */
#ifndef UTIL_TEST_BED_H
#define UTIL_TEST_BED_H

#include <criterion/criterion.h>
#include <string.h>

#include "test/pool.h"
#include "test/wire.h"

#define LOCAL "local"
#define OLD_TEXT "what was there before"

#define SUITE(name, set_up) \
	TestSuite(name, .init = (set_up), .fini = bed_close, .timeout = 120)

#define assert_works(result) cr_assert_eq(result, 0, "%s", reason())
#define assert_fails(result, words)                                      \
	do {                                                             \
		cr_assert_eq(result, -1, "no failure with '%s'", words); \
		cr_assert(strstr(reason(), words), "'%s' lacks '%s'",    \
			  reason(), words);                              \
		forget_failure();                                        \
	} while (0)

/* What fsync() fails with, or 0. It never goes to the disk. */
extern int fsync_error;
/* Calls of warnx() and print_failure(). */
extern _Atomic unsigned int warnings;

void bed_open(void);
void bed_close(void);
/* No link, key, page or local draft is left. Returns @result. */
int tidily(int result);
const char *reason(void);

/* The start of one stream of noise. Good until a longer one is asked for. */
const char *sample(size_t len);
void write_file(const char *path, const void *bytes, size_t len);
bool file_holds(const char *path, const void *bytes, size_t len);
/* Makes standard input a pipe that gives sample(@len). */
void pipe_in(size_t len);
/* What has gone to standard output since the last call. */
const char *output(void);

#endif
