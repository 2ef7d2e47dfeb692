/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A client works in rounds: it sends some requests, each with a list of its
 * pages, and waits for all the replies. One thread drives all clients.
 */
#ifndef FT_STORAGE_CLIENT_H
#define FT_STORAGE_CLIENT_H

#include "common/endpoint.h"
#include "storage/history.h"
#include "storage/protocol.h"

#define CLIENT_MAX_DEPTH 16

struct client_send {
	struct fi_context2 context;
	struct storage_request request;
	bool busy;
};

struct client_receive {
	struct fi_context2 context;
	struct storage_reply reply;
};

struct client_plan {
	/* Requests in a round. With 0, no further round starts. */
	uint32_t depth;
	/* Rounds start at least this far apart, and lost time is not made up.
	 */
	uint64_t period;
	uint64_t next_start;
	/* The next round is the one to be stalled. */
	bool doomed;
	/* An error is no reason to end the program. */
	bool may_fail;
};

struct client {
	struct client_plan plan;
	struct history history;
	/* While this is set, the client makes no calls. */
	_Atomic bool frozen;

	struct ft_endpoint *endpoint;
	fi_addr_t server;
	char *pages;
	struct fid_mr *region;
	/* The next to be sent. */
	struct storage_request request;
	uint32_t unsent, unanswered;
	struct client_send sends[CLIENT_MAX_DEPTH];
	struct client_receive receives[CLIENT_MAX_DEPTH];
};

void client_open(struct client *client, uint32_t id,
		 struct ft_endpoint *endpoint, fi_addr_t server);
/* Comes before its endpoint closes, and makes no further use of that. */
void client_close(struct client *client);

/* Does what can be done without waiting, and says whether there was any. */
bool client_step(struct client *client, uint64_t now);

/* Gives up on the present round, so that another starts. */
void client_abandon_round(struct client *client);

#endif
