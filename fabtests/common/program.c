/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/program.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* One write, so that lines from several processes do not mix. */
__attribute__((format(printf, 1, 0))) static void
report(const char *format, va_list args, const char *suffix)
{
	char message[2560];

	vsnprintf(message, sizeof(message), format, args);
	fflush(stdout);
	fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, message,
		suffix);
}

void ft_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report(format, args, "");
	va_end(args);
	/* exit() would unload the provider under the other threads. */
	_exit(1);
}

void ft_usage_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report(format, args, " (try --help)");
	va_end(args);
	exit(2);
}

void ft_option_error(int result, char **argv)
{
	const char *word = argv[optind - 1];

	if (result == ':')
		ft_usage_error("%s needs a value", word);
	if (optopt && strncmp(word, "--", 2) != 0)
		ft_usage_error("unknown option '-%c'", optopt);
	ft_usage_error("unknown option '%s'", word);
}

static size_t parse_unit(const char *suffix)
{
	if (!*suffix)
		return 1;
	if (suffix[1])
		return 0;
	switch (tolower((unsigned char)*suffix)) {
	case 'k':
		return FT_KIB;
	case 'm':
		return FT_MIB;
	case 'g':
		return FT_KIB * FT_MIB;
	default:
		return 0;
	}
}

size_t ft_parse_number(const char *option, const char *text, size_t min,
		       size_t max)
{
	size_t value, unit;
	char *suffix;

	errno = 0;
	value = strtoul(text, &suffix, 10);
	unit = parse_unit(suffix);
	if (!isdigit((unsigned char)*text) || errno || !unit ||
	    value > max / unit || value * unit < min)
		ft_usage_error("%s takes a number from %zu to %zu, not '%s'",
			       option, min, max, text);
	return value * unit;
}

void *ft_alloc(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size ? size : 1);

	if (!memory)
		ft_fail("out of memory for %zu times %zu bytes", count, size);
	return memory;
}

uint64_t ft_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * FT_NS_PER_S + (uint64_t)now.tv_nsec;
}

static int compare_samples(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double ft_median(double *samples, size_t count)
{
	qsort(samples, count, sizeof(*samples), compare_samples);
	return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}
