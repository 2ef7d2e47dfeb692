/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What every program needs: errors, arguments, memory and the time. */
#ifndef FT_PROGRAM_H
#define FT_PROGRAM_H

#include <stddef.h>
#include <stdint.h>

#define FT_KIB ((size_t)1024)
#define FT_MIB (1024 * FT_KIB)
#define FT_NS_PER_S UINT64_C(1000000000)
#define FT_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Exits with status 1. */
_Noreturn void ft_fail(const char *format, ...)
	__attribute__((format(printf, 1, 2)));

/* Exits with status 2. */
_Noreturn void ft_usage_error(const char *format, ...)
	__attribute__((format(printf, 1, 2)));

/* Reports the '?' or ':' of a getopt_long() whose options start with ':'. */
_Noreturn void ft_option_error(int result, char **argv);

/* Takes a k, m or g suffix, as upstream fabtests do. */
size_t ft_parse_number(const char *option, const char *text, size_t min,
		       size_t max);

/* Returns zeroed memory, or exits. */
void *ft_alloc(size_t count, size_t size);

uint64_t ft_now_ns(void);

/* Sorts the samples. */
double ft_median(double *samples, size_t count);

#endif
