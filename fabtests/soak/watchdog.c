/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "soak/watchdog.h"

#include <glob.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/program.h"
#include "soak/member.h"

static uint64_t seconds_since(uint64_t since)
{
	return (ft_now_ns() - since) / FT_NS_PER_S;
}

static void show_activity(size_t thread, const struct activity *activity)
{
	uint64_t since = activity->since;

	if (!since)
		return;
	printf("  %s %zu: %s %#" PRIx64 " with member %u for %" PRIu64
	       " s, %s; sizes",
	       thread % 2 ? "server" : "client", thread / 2, activity->kind,
	       activity->id, activity->peer, seconds_since(since),
	       activity->step);
	for (size_t i = 0; i < activity->count; i++)
		printf(" %zu", activity->sizes[i]);
	printf("; operations pending %#x\n", activity->pending);
}

static void show_sleepers(pid_t pid)
{
	char text[64];
	glob_t found;

	snprintf(text, sizeof(text), "/proc/%d/task/*/wchan", pid);
	if (glob(text, 0, NULL, &found))
		return;
	printf("  its threads are in:");
	for (size_t i = 0; i < found.gl_pathc; i++) {
		FILE *file = fopen(found.gl_pathv[i], "re");

		if (!file)
			continue;
		if (fgets(text, sizeof(text), file))
			printf(" %s", text);
		fclose(file);
	}
	putchar('\n');
	globfree(&found);
}

/* Where the tool is not installed, there is only less to read. */
static void show_provider(pid_t pid)
{
	char tool[] = "rdmastor-stat", number[16];
	char *arguments[] = { tool, number, NULL };
	pid_t child;

	snprintf(number, sizeof(number), "%d", pid);
	fflush(stdout);
	if (!posix_spawnp(&child, tool, NULL, NULL, arguments, environ))
		waitpid(child, NULL, 0);
}

static _Noreturn void give_up(const struct board *board, const char *why,
			      const char *what)
{
	for (unsigned int index = 0; index < MEMBERS; index++) {
		const struct seat *seat = &board->seats[index];

		printf("member %u: process %d, generation %u, port %zu, %s\n",
		       index, seat->pid, seat->generation, seat->port,
		       seat->is_up ? "up" : "down");
		if (!seat->pid)
			continue;
		for (size_t i = 0; i < MAX_THREADS; i++)
			show_activity(i, &seat->activities[i]);
		show_sleepers(seat->pid);
		show_provider(seat->pid);
	}
	ft_fail("%s %s, with --seed %" PRIu64, why, what, board->options.seed);
}

static bool is_overdue(const struct board *board, uint64_t since)
{
	return since && seconds_since(since) >= board->options.timeout;
}

static void check_member(struct board *board, struct seat *seat)
{
	int status;

	if (!seat->pid)
		return;
	if (waitpid(seat->pid, &status, WNOHANG) > 0) {
		seat->pid = 0;
		if (WIFSIGNALED(status))
			give_up(board,
				"a member died:", strsignal(WTERMSIG(status)));
		if (status || !board->is_over)
			give_up(board, "a member", "has failed");
	}
	for (size_t i = 0; i < MAX_THREADS; i++)
		if (is_overdue(board, seat->activities[i].since))
			give_up(board, "an exchange", "hangs");
}

void watchdog_nap(struct board *board, uint64_t since, const char *what)
{
	for (unsigned int index = 0; index < MEMBERS; index++)
		check_member(board, &board->seats[index]);
	if (is_overdue(board, since))
		give_up(board, "waited in vain for", what);
	usleep(NAP_USEC);
}
