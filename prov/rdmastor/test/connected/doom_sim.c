/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "connected/doom.h"
#include "sim/sim.h"

static struct party *client;

void doom_dial(struct party *server)
{
	client = party_open(NULL);
	end_dial(client, server);
	client->node.away = true;
}

struct end *doom_connect(struct party *server, void (*step)(struct end *self))
{
	struct pair pair;

	client = party_open(NULL);
	pair = pair_connect(client, server);
	step(pair.client);
	client->node.away = true;
	return pair.server;
}

void doom_kill(void)
{
	sim_kill(client->node.verbs);
}
