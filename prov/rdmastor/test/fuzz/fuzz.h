/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the fuzzers share. Each is a file in this folder that defines
 * LLVMFuzzerTestOneInput(), and a program in Makefile.include. Each line of a
 * file NAME.seeds is an input to start from, with the escapes of printf(1).
 */
#ifndef RS_FUZZ_FUZZ_H
#define RS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Reports a finding, even while standard error is closed. */
_Noreturn void fuzz_fail(const char *format, ...)
	__attribute__((format(printf, 1, 2)));

#define FUZZ_QUOTE(line) #line
#define FUZZ_PLACE(line) __FILE__ ":" FUZZ_QUOTE(line)

_Noreturn void fuzz_unmet(const char *condition, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* A format and its arguments may follow. */
#define REQUIRE(condition, ...)                                         \
	((condition) ? (void)0 :                                        \
		       fuzz_unmet(FUZZ_PLACE(__LINE__) ": " #condition, \
				  " " __VA_ARGS__))

/* A copy with a terminator, and no room after it. The caller frees it. */
char *fuzz_text(const void *data, size_t size);

#endif
