/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Usage: PROGRAM [PATTERN] runs the tests whose SUITE/NAME matches, or all.
 * RS_TEST_JOBS says how many may run at once.
 *
 * The programs that need a real kernel keep Criterion's tests and assertions,
 * but not its runner. That one executes the program afresh for each test, which
 * takes an emulated guest longer than most tests do. It also cannot start under
 * ThreadSanitizer, and ignores the assertions of a test's child processes.
 *
 * This one forks for each test, and defines the functions that Criterion's
 * macros call. The first assertion or expectation that fails ends its process.
 */
#include <criterion/criterion.h>
#include <criterion/stats.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bed/real.h"

#define DEFAULT_TIMEOUT_SEC 300
/* A supervisor exits with this plus the verdict, which nothing else does. */
#define VERDICT_STATUS 100

/* Test() and TestSuite() fill these sections. A program may have no suite. */
extern struct criterion_test *__start_cr_tst[], *__stop_cr_tst[];
extern struct criterion_suite *__start_cr_sts[] __attribute__((weak)),
	*__stop_cr_sts[] __attribute__((weak));

enum verdict {
	FAILED,
	PASSED,
	OMITTED,
	VERDICTS
};

struct runner_frames *runner_frames;

static struct criterion_test_extra_data test_options, suite_options;
/* Standard error, even while a test captures that. */
static int report_fd = STDERR_FILENO;
static pid_t test_pid;
/* Shared with the test's process, so that an early exit(0) is no pass. */
static enum verdict *verdict;

/* The first report ends the test's process, with a status that is not 0. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void)
{
	return "halt_on_error=1:second_deadlock_stack=1:atexit_sleep_ms=0";
}

static void call_once(void (**fixture)(void))
{
	void (*function)(void) = *fixture;

	*fixture = NULL;
	if (function)
		function();
}

void criterion_internal_test_setup(void)
{
	call_once(&suite_options.init);
	call_once(&test_options.init);
}

void criterion_internal_test_main(void (*body)(void))
{
	body();
}

void criterion_internal_test_teardown(void)
{
	call_once(&test_options.fini);
	call_once(&suite_options.fini);
}

void criterion_send_assert(struct criterion_assert_stats *stats)
{
	if (stats->passed)
		return;
	dprintf(report_fd, "%s:%u: %s\n", stats->file, stats->line,
		stats->message);
	/* The fixtures name the step that has failed. */
	if (getpid() == test_pid)
		criterion_internal_test_teardown();
	_exit(1);
}

void cr_log(enum criterion_severity severity, const char *msg, ...)
{
	va_list args;

	va_start(args, msg);
	vdprintf(STDERR_FILENO, msg, args);
	va_end(args);
	dprintf(STDERR_FILENO, "\n");
}

static void find_options(const struct criterion_test *test)
{
	test_options = *test->data;
	suite_options = (struct criterion_test_extra_data){ 0 };
	for (struct criterion_suite **suite = __start_cr_sts;
	     suite < __stop_cr_sts; suite++)
		if (!strcmp((*suite)->name, test->category))
			suite_options = *(*suite)->data;
	if (!test_options.timeout)
		test_options.timeout = suite_options.timeout;
	if (!test_options.timeout)
		test_options.timeout = DEFAULT_TIMEOUT_SEC;
}

static void kill_overdue_test(int signal)
{
	kill(test_pid, SIGKILL);
}

static void *share(size_t len)
{
	void *shared = mmap(NULL, len, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	cr_assert_neq(shared, MAP_FAILED);
	return shared;
}

void runner_omit(const char *need, const char *why)
{
	dprintf(STDERR_FILENO, "[OMIT] %s needs %s: %s\n",
		test_options.identifier_, need, why);
	*verdict = OMITTED;
	_exit(0);
}

static enum verdict supervise(const struct criterion_test *test)
{
	uint64_t start = world_msec();
	int status = -1;

	find_options(test);
	verdict = share(sizeof(*verdict));
	test_pid = fork();
	cr_assert_geq(test_pid, 0);
	if (!test_pid) {
		test_pid = getpid();
		world_enter();
		test->test();
		*verdict = PASSED;
		exit(0);
	}
	signal(SIGALRM, kill_overdue_test);
	alarm((unsigned int)test_options.timeout);
	waitpid(test_pid, &status, 0);
	if (WIFSIGNALED(status))
		fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
	if (status)
		*verdict = FAILED;
	if (*verdict != OMITTED)
		fprintf(stderr, "[%s] %s (%.1f s)\n",
			*verdict == PASSED ? "PASS" : "FAIL",
			test_options.identifier_,
			(double)(world_msec() - start) / 1000);
	return *verdict;
}

static void start(const struct criterion_test *test)
{
	pid_t supervisor = fork();

	cr_assert_geq(supervisor, 0);
	if (!supervisor)
		_exit(VERDICT_STATUS + (int)supervise(test));
}

static enum verdict await_any(void)
{
	int status = 0;

	cr_assert_gt(wait(&status), 0);
	status = WIFEXITED(status) ? WEXITSTATUS(status) - VERDICT_STATUS : -1;
	return status >= 0 && status < VERDICTS ? status : FAILED;
}

static unsigned long count_jobs(void)
{
	const char *text = getenv("RS_TEST_JOBS");
	char *end = "";
	long jobs = text ? strtol(text, &end, 10) : 1;

	cr_assert(jobs > 0 && !*end, "RS_TEST_JOBS must be a number above 0");
	return (unsigned long)jobs;
}

int main(int argc, char **argv)
{
	size_t jobs = count_jobs(), running = 0, counts[VERDICTS] = { 0 };

	report_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	world_check();
	runner_frames = share(sizeof(*runner_frames));
	for (struct criterion_test **test = __start_cr_tst;
	     test < __stop_cr_tst; test++) {
		if (argc > 1 &&
		    fnmatch(argv[1], (*test)->data->identifier_, FNM_EXTMATCH))
			continue;
		start(*test);
		for (running++; running == jobs; running--)
			counts[await_any()]++;
	}
	while (running--)
		counts[await_any()]++;

	if (runner_frames->all)
		fprintf(stderr,
			"Frames: %" PRIu64 " | Through shared memory: %" PRIu64
			"\n",
			runner_frames->all, runner_frames->shm);
	fprintf(stderr,
		"Tested: %zu | Passing: %zu | Failing: %zu | Omitted: %zu\n",
		counts[PASSED] + counts[FAILED], counts[PASSED], counts[FAILED],
		counts[OMITTED]);
	cr_assert(argc > 1 || !world_over_shm() || runner_frames->shm,
		  "no frame was counted in shared memory");
	return !counts[PASSED] || counts[FAILED];
}
