/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Stands in for lib/link.c, the keeper thread and the clock. A fake server
 * answers the requests that it holds in a seeded order, and a script says what
 * goes wrong. Time passes only in a wait, and at once.
 */
#ifndef UTIL_TEST_WIRE_H
#define UTIL_TEST_WIRE_H

#include <limits.h>

#include "common/tool.h"
#include "lib/link.h"

#define TIMEOUT 10
#define ALWAYS UINT_MAX
/* A script's operations are a server's own, which are less, and this one. */
#define CONNECT 0x200
/* A host is named by one digit, which is its path. Any other name is path 0. */
#define WIRE_PATHS 3

/* What a script does to a request. A positive number is a status to give. */
enum effect {
	/* These three break the connection. */
	LOSE_REQUEST = -1,
	LOSE_REPLY = -2,
	RESTART = -3,
	/* The server loses what is not durable, and carries on. */
	FORGET = -4,
	IGNORE = -5,
	ANSWER_TWICE = -6,
	INTERRUPT = -7,
	/* The reply takes most of TIMEOUT. */
	DAWDLE = -8,
};

struct message {
	size_t len;
	uint32_t words[LINK_MAX_REQUEST / 4];
};

struct round_trip {
	struct greeting greeting;
	unsigned int path;
	struct message request, reply;
	/* How many requests the reply lets the client have at the server. */
	uint32_t grant;
};

struct server {
	void (*greet)(struct greeting *answer);
	/* Returns what consult_script() gave. */
	int (*serve)(struct round_trip *exchange);
};

extern struct wire {
	const struct server *server;
	/* Sees each reply and each structure that a server writes. */
	void (*tamper)(void *bytes, size_t *len);
	/* It has lied so well that no client could tell. */
	bool is_deceitful;
	/* The device has keys that a server can invalidate. */
	bool can_invalidate;
	/* It says so, and then a link gives none. */
	bool refuses_link_keys;
	/* Nothing gets through, and there is no local port for it. */
	bool is_cut[WIRE_PATHS], has_no_port[WIRE_PATHS];

	/* The latest operation, and how often each has come. */
	unsigned int operation, seen[CONNECT + 1];
	/* Requests that the server holds, with the one that it is serving. */
	unsigned int held, most_held;
	unsigned int links, fabrics;
} wire;

void wire_reset(const struct server *server, uint64_t seed);
/* Breaks every connection. */
void wire_break(void);
/* Lets time pass, and takes the turns that the keeper would. */
void wire_idle(struct rdmastor *handle, double seconds);
uint32_t pick(size_t bound);

/* Counts an operation's requests from 1. */
void script(unsigned int operation, unsigned int first, unsigned int last,
	    int effect);
/* Returns the effect on this request, or 0. */
int consult_script(unsigned int operation);
bool is_carried_out(int effect);

#endif
