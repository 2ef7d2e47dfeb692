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

static _Thread_local char reason[3 * PATH_MAX];
static _Thread_local bool is_deferring, owes_notice, is_server_lost;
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
	is_server_lost = false;
}

void note_library_failure(int err, const char *what, const char *whom,
			  const char *why)
{
	is_server_lost |= err == -ETIMEDOUT || err == -EPROTO;
	note_failure("cannot %s%s%s: %s", what, *whom ? " " : "", whom, why);
}

bool is_failure_final(void)
{
	return is_server_lost || is_interrupted;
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

void pass_signal_on(void)
{
	if (caught)
		raise(caught);
}

static bool is_cut_short(void)
{
	return check_signals();
}

static void notify(const char *text)
{
	warnx("%s", text);
}

const struct user_hooks tool_hooks = { is_cut_short, notify };

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		note_failure("out of memory");
	return memory;
}
