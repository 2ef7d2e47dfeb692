/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The server reads each request's pages, verifies them and replies. Its threads
 * share one endpoint, and each calls server_step() over and over. A step never
 * blocks, so a simulation can interleave those of several threads.
 */
#ifndef FT_STORAGE_SERVER_H
#define FT_STORAGE_SERVER_H

#include "common/endpoint.h"

enum server_mode {
	/* Whichever thread sees a request's READ complete carries it on. */
	SERVER_ASYNC,
	/* The baseline: a thread takes no other request while its READ lasts.
	 */
	SERVER_WAITING,
};

struct server_config {
	struct ft_endpoint *endpoint;
	/* By client. */
	const fi_addr_t *addrs;
	uint32_t clients;
	uint32_t threads;
	uint64_t (*now)(void);
};

/* Any thread calls this just before it READs for a doomed request. */
typedef void server_stall_fn(void *arg, uint32_t client);

struct server_load {
	/* Requests that have arrived and have not ended. */
	size_t requests;
	/* Doomed ones among them whose READ is outstanding. */
	size_t doomed_reads;
	/* How often peer_room() has put one off, since server_begin(). */
	size_t put_off;
};

struct server *server_open(const struct server_config *config);
/* Comes after its endpoint has closed. */
void server_close(struct server *server);

/* Starts a trial, on a server that holds no request. */
void server_begin(struct server *server, enum server_mode mode,
		  server_stall_fn *stall, void *arg);

/* Says whether there was anything to do. */
bool server_step(struct server *server, uint32_t thread);

struct server_load server_load(struct server *server);

/* These two also count from server_begin(). */
uint64_t server_completed_by(struct server *server, uint32_t thread);
uint64_t server_longest_doomed_read(struct server *server, uint32_t client);

#endif
