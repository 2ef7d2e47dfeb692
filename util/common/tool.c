/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/tool.h"

#include <err.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

/* Another thread may take a signal, so no sleep is longer than this. */
#define NAP_SECONDS 0.1

static _Thread_local char reason[3 * PATH_MAX];
static _Thread_local bool is_deferring, owes_notice;
static atomic_int caught;
static atomic_bool is_interrupted;

void note_failure(const char *format, ...)
{
	va_list args;

	if (*reason)
		return;
	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
}

void extend_failure(const char *format, ...)
{
	size_t used = strlen(reason);
	va_list args;

	va_start(args, format);
	vsnprintf(reason + used, sizeof(reason) - used, format, args);
	va_end(args);
}

const char *failure(void)
{
	return *reason ? reason : NULL;
}

void forget_failure(void)
{
	*reason = '\0';
}

static void on_signal(int number)
{
	caught = number;
	is_interrupted = true;
}

/* Stdio gives up on EINTR, which a profiler's handler would cause. */
static void restart_after_other_signals(void)
{
	struct sigaction action;

	for (int number = 1; number < NSIG; number++) {
		if (sigaction(number, NULL, &action) ||
		    action.sa_handler == SIG_DFL ||
		    action.sa_handler == SIG_IGN)
			continue;
		action.sa_flags |= SA_RESTART;
		sigaction(number, &action, NULL);
	}
}

void catch_signals(void)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGTERM };
	const struct sigaction action = { .sa_handler = on_signal,
					  .sa_flags = (int)SA_RESETHAND };
	struct sigaction before;

	restart_after_other_signals();
	/* One that is ignored stays so, which is how nohup works. */
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (!sigaction(endings[i], NULL, &before) &&
		    before.sa_handler != SIG_IGN)
			sigaction(endings[i], &action, NULL);
	/* The write fails instead, and the copy is cleaned up. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

int check_signals(void)
{
	if (!is_interrupted)
		return 0;
	if (!is_deferring)
		return fail("interrupted");
	if (owes_notice)
		warnx("finishing the target first; a second interrupt would leave it unfinished");
	owes_notice = false;
	return 0;
}

void defer_signals(bool tells_user)
{
	is_deferring = true;
	owes_notice = tells_user;
}

void resume_signals(void)
{
	is_deferring = false;
}

void begin_cleanup(void)
{
	is_interrupted = false;
}

void pass_signal_on(void)
{
	if (caught)
		raise(caught);
}

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int pause_for(double seconds)
{
	while (!check_signals()) {
		const double nap = MIN(seconds, NAP_SECONDS);
		struct timespec left = { .tv_nsec = (long)(nap * 1e9) + 1 };

		if (nap <= 0)
			return 0;
		RESTART_CALL(nanosleep(&left, &left));
		seconds -= nap;
	}
	return -1;
}

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		note_failure("out of memory");
	return memory;
}

uint64_t random_number(void)
{
	uint64_t number;

	/* These are names, not secrets. */
	if (getrandom(&number, sizeof(number), GRND_NONBLOCK) < 0)
		number = (uint64_t)(now() * 1e9) * (uint64_t)getpid();
	return number;
}
