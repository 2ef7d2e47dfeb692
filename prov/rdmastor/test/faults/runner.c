/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Usage: race-tests [PATTERN] runs the tests whose names match, or all. */
#include "faults/runner.h"

#include <criterion/stats.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "bed/bed.h"

#define TIME_LIMIT_SEC 60

static struct test {
	const char *name;
	void (*body)(void);
} tests[32];
static size_t test_count;

/* The first report ends the test's process, with a status that is not 0. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void)
{
	return "halt_on_error=1:second_deadlock_stack=1:atexit_sleep_ms=0";
}

void __wrap_criterion_send_assert(struct criterion_assert_stats *stats)
{
	if (stats->passed)
		return;
	fprintf(stderr, "%s:%u: %s\n", stats->file, stats->line,
		stats->message);
	_exit(1);
}

void runner_add(const char *name, void (*body)(void))
{
	cr_assert_lt(test_count, BED_COUNT(tests));
	tests[test_count++] = (struct test){ name, body };
}

static bool passes(const struct test *test)
{
	uint64_t start = world_msec();
	pid_t child = fork();
	int status = -1;

	cr_assert_geq(child, 0);
	if (!child) {
		alarm(TIME_LIMIT_SEC);
		bed_run(test->body);
		exit(0);
	}
	waitpid(child, &status, 0);
	fprintf(stderr, "%s %s (%.1f s)\n", status ? "FAIL" : "PASS",
		test->name, (double)(world_msec() - start) / 1000);
	return !status;
}

int main(int argc, char **argv)
{
	size_t tested = 0, passing = 0;

	for (size_t i = 0; i < test_count; i++) {
		if (argc > 1 && fnmatch(argv[1], tests[i].name, 0))
			continue;
		tested++;
		passing += passes(&tests[i]);
	}
	fprintf(stderr, "Tested: %zu | Passing: %zu | Failing: %zu\n", tested,
		passing, tested - passing);
	return !tested || passing < tested;
}
