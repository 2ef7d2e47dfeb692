/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "connected/doom.h"
#include "stale/host.h"

static const struct party *home;
static void (*child_step)(struct end *self);
static atomic_bool *step_is_over;
static pid_t child;

static void live(void)
{
	struct end *self;

	net_forget_parties();
	self = end_dial(party_open(NULL), home);
	if (child_step) {
		end_await_connection(self);
		child_step(self);
	}
	*step_is_over = true;
	for (;;)
		pause();
}

static void start(struct party *server, void (*step)(struct end *self))
{
	home = server;
	child_step = step;
	step_is_over = (atomic_bool *)bed_pages(1, MAP_SHARED);
	child = host_fork(live);
}

void doom_dial(struct party *server)
{
	start(server, NULL);
}

struct end *doom_connect(struct party *server, void (*step)(struct end *self))
{
	struct end *end;

	start(server, step);
	end = end_answer(server);
	end_await_connection(end);
	NET_UNTIL(*step_is_over);
	return end;
}

void doom_kill(void)
{
	SYS(kill(child, SIGKILL));
	SYS(waitpid(child, NULL, 0));
}
