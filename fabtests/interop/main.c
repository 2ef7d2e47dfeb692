/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A raw endpoint of rdmastor against the verbs provider, a thread for each. */
#include <stdio.h>
#include <string.h>

#include "interop/side.h"

static const char usage[] =
	"Usage: rdmastor-interop ADDRESS\n"
	"\n"
	"Connects a raw rdmastor endpoint to one of the verbs provider, both at this\n"
	"local address, and verifies private data, messages, CQ data, reads and writes\n"
	"in both directions. Each of the two takes a turn as the listener.\n";

static void *run_side(void *argument)
{
	struct side *side = argument;

	side_open(side);
	side_connect(side);
	if (side->is_raw) {
		side_lead(side);
		side_follow(side);
	} else {
		side_follow(side);
		side_lead(side);
	}
	side_disconnect(side);
	side_close(side);
	return NULL;
}

static void run_pair(const char *address, bool raw_listens)
{
	struct meeting meeting = { .address = address };
	struct side raw = { .meeting = &meeting,
			    .is_raw = true,
			    .listens = raw_listens };
	struct side verbs = { .meeting = &meeting, .listens = !raw_listens };
	pthread_t thread;

	if (pthread_barrier_init(&meeting.barrier, NULL, 2) ||
	    pthread_create(&thread, NULL, run_side, &verbs))
		ft_fail("cannot start a thread");
	run_side(&raw);
	pthread_join(thread, NULL);
	pthread_barrier_destroy(&meeting.barrier);
	printf("%s listens: all verified\n",
	       side_provider(raw_listens ? &raw : &verbs));
}

int main(int argc, char **argv)
{
	if (argc != 2)
		ft_usage_error("give one address");
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		fputs(usage, stdout);
		return 0;
	}
	if (argv[1][0] == '-')
		ft_usage_error("unknown option '%s'", argv[1]);
	run_pair(argv[1], true);
	run_pair(argv[1], false);
	return 0;
}
