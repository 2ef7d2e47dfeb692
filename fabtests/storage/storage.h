/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * rdmastor-storage's server, clients and trials. A client works in rounds: it
 * sends some requests, each with a list of its pages, and waits for all the
 * replies. The server READs each request's pages, verifies them and replies.
 *
 * Nothing here blocks or starts a thread, so it runs on real threads and a real
 * device (main.c) or in a simulation. Times are in nanoseconds.
 */
#ifndef FT_STORAGE_H
#define FT_STORAGE_H

#include "common/fabric.h"

#define NS_PER_MS UINT64_C(1000000)
#define STORAGE_PAGE_SIZE ((size_t)4096)
#define STORAGE_PAGES ((size_t)16)
#define STORAGE_LIST_SIZE (STORAGE_PAGES * STORAGE_PAGE_SIZE)
#define CLIENT_MAX_DEPTH 16
#define SERVER_MAX_THREADS 256

/* The reply is its round. Client and server share a byte order. */
struct storage_request {
	uint32_t client, round;
	uint32_t number; /* decides the order of the pages */
	/*
	 * If not 0, the client is to be stalled with this many requests at the
	 * server. The server starts none of them until it has them all.
	 */
	uint32_t stall_depth;
	struct fi_rma_iov pages[STORAGE_PAGES];
};

/* Which of the client's pages is @index in the list. No two of them merge. */
static inline size_t storage_page(const struct storage_request *request,
				  size_t index)
{
	return (request->number + 7 * index) % STORAGE_PAGES;
}

static inline uint64_t storage_page_seed(uint32_t client, size_t page)
{
	return client * STORAGE_PAGES + page;
}

struct client {
	struct client_plan {
		uint32_t depth; /* requests in a round; with 0, none starts */
		/* Rounds start this far apart, and lost time is not made up. */
		uint64_t period, next_start;
		bool stall_next; /* the next round is the one to be stalled */
		bool may_fail;	 /* an error is no reason to end the program */
	} plan;
	_Atomic bool frozen; /* it makes no calls */

	/* When it finished each round. */
	uint64_t *round_ends;
	size_t rounds, capacity;

	struct ft_endpoint *endpoint;
	fi_addr_t server;
	char *pages;
	struct fid_mr *mr;
	struct storage_request request; /* the next to be sent */
	uint32_t unsent, unanswered;
	struct client_send {
		struct fi_context2 context;
		struct storage_request request;
		bool busy;
	} sends[CLIENT_MAX_DEPTH];
	struct client_receive {
		struct fi_context2 context;
		uint32_t round;
	} receives[CLIENT_MAX_DEPTH];
};

/* The server and its clients, and the world that they run in. */
extern struct cluster {
	uint32_t threads; /* the server's */
	uint32_t client_count;
	struct client *clients;

	uint64_t (*now)(void);
	/* Lets the server and the clients work for a moment. */
	void (*step)(void);
	/* Leaves READs from @client unanswered. Any thread may call it. */
	void (*stall)(uint32_t client);
	void (*resume)(uint32_t client);
} cluster;

/* client.c: one thread drives all clients. */

void client_open(uint32_t id, struct ft_endpoint *endpoint, fi_addr_t server);

/* Comes before its endpoint closes. */
void client_close(struct client *client);

/* Says whether there was anything to do. */
bool client_step(struct client *client, uint64_t now);

/* Gives up on the present round, so that another starts. */
void client_abandon_round(struct client *client);

/* server.c: its threads share one endpoint. */

enum server_mode {
	/* Whichever thread sees a request's READ complete carries it on. */
	SERVER_ASYNC,
	/* The baseline: a thread takes no other request during its READ. */
	SERVER_WAITING,
	SERVER_MODES
};

extern struct server_stats {
	_Atomic size_t requests;      /* that have arrived and have not ended */
	_Atomic size_t stalled_reads; /* those whose READ is being stalled */
	/* These count from server_begin(). */
	_Atomic size_t put_off; /* by peer_room() */
	_Atomic uint64_t completed[SERVER_MAX_THREADS];
} server_stats;

/* @addrs has each client's address. */
void server_open(struct ft_endpoint *endpoint, const fi_addr_t *addrs);

/* Comes after its endpoint has closed. */
void server_close(void);

/*
 * Starts a trial, on a server that holds no request. A thread calls @stall just
 * before it READs for a request that has a stall_depth.
 */
void server_begin(enum server_mode mode, void (*stall)(uint32_t client));

/* Says whether there was anything to do. */
bool server_step(uint32_t thread);

/* Since server_begin(). */
uint64_t server_longest_stalled_read(uint32_t client);

/* trial.c */

struct trial {
	enum server_mode mode;
	uint32_t victims; /* how many clients to stall; they are the first */
	/* Requests in each round of a victim, and of any other client. */
	uint32_t victim_depth, depth;
	uint64_t period; /* of each client's rounds; 0 makes a closed loop */
	uint64_t warm_up, before, stall;
};

struct outcome {
	/* Requests a second that the server completed, for all clients. */
	double rate_before, rate_during;
	/* Of the other clients' throughput before the stall. */
	double least_share, median_share;
	/* The longest time from round to round that any of them saw. */
	uint64_t longest_gap;
	/* A server whose threads are all stuck never reaches some victims. */
	uint32_t stalled_clients;
	/* Requests whose READ was outstanding as the stall ended. */
	size_t stalled_reads;
	/* Each stalled client had a READ outstanding for at least this long. */
	uint64_t outstanding;
};

extern const char *const server_mode_names[SERVER_MODES];

void trial_print_heading(void);

/* Prints a row. Fails unless every client is served after the stall. */
struct outcome trial_run(const struct trial *trial);

/* Runs the first client alone, and prints what each thread completed. */
void trial_run_single(enum server_mode mode, uint64_t time);

#endif
