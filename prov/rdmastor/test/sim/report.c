/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Prints the seed when a test fails. A failed assertion, a crash, a sanitizer
 * and a time-out each end the process in their own way, but all of them do so
 * before sim_stop().
 */
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

#include "sim/core.h"

/* Formatted beforehand, for the sake of the signal handler. */
static char line[80];
static volatile sig_atomic_t line_len;

static void print_seed(void)
{
	if (line_len && write(STDERR_FILENO, line, (size_t)line_len) > 0)
		line_len = 0;
}

static void print_seed_and_die(int number)
{
	print_seed();
	signal(number, SIG_DFL);
	raise(number);
}

static void watch_for_the_end(void)
{
	atexit(print_seed);
	signal(SIGABRT, print_seed_and_die);
	/* Criterion's time-out. */
	signal(SIGPROF, print_seed_and_die);
#ifdef __SANITIZE_ADDRESS__
	__sanitizer_set_death_callback(print_seed);
#else
	signal(SIGSEGV, print_seed_and_die);
	signal(SIGBUS, print_seed_and_die);
	signal(SIGFPE, print_seed_and_die);
#endif
}

void sim_report_arm(uint64_t seed)
{
	static bool watching;

	if (!watching)
		watch_for_the_end();
	watching = true;
	line_len = snprintf(line, sizeof(line),
			    "sim: replay with RS_TEST_SEED=%" PRIu64 "\n",
			    seed);
}

void sim_report_disarm(void)
{
	line_len = 0;
}

void sim_fail(const char *format, ...)
{
	va_list args;

	fputs("sim: ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	print_seed();
	abort();
}
