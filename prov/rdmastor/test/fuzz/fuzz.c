/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Findings. This stands in for sim/report.c, whose signal handlers would keep
 * libFuzzer from saving the input.
 */
#include "fuzz/fuzz.h"

#include <sanitizer/common_interface_defs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/core.h"

const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

/* 2 keeps the handlers from libinfinipath, which libfabric loads. */
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
	return "handle_abort=2:handle_segv=2:handle_sigbus=2:handle_sigfpe=2:"
	       "quarantine_size_mb=32:malloc_context_size=8";
}

__attribute__((visibility("default"))) const char *__ubsan_default_options(void)
{
	return "print_stacktrace=1";
}

static _Noreturn void report(const char *kind, const char *format, va_list args)
{
	char detail[1024], line[2048];

	vsnprintf(detail, sizeof(detail), format, args);
	snprintf(line, sizeof(line), "FINDING: %s%s", kind, detail);
	__sanitizer_report_error_summary(line);
	abort();
}

void fuzz_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report("", format, args);
}

void fuzz_unmet(const char *condition, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report(condition, format, args);
}

void sim_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report("sim: ", format, args);
}

/* The input decides the seed. */
void sim_report_arm(uint64_t seed)
{
}

void sim_report_disarm(void)
{
}

char *fuzz_text(const void *data, size_t size)
{
	char *text = strndup(data, size);

	REQUIRE(text);
	return text;
}
