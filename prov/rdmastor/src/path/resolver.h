/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Finding paths: from the store if it has them, and otherwise with as few
 * queries as will do, within the node's window.
 *
 * Requests for one key become one errand. An errand whose key another process
 * is asking about just waits for the record to appear. A process that has
 * wanted many hosts lately asks for the whole table instead; whatever that
 * lacks is then asked for singly, so a short table costs only time, and never
 * proves a path absent.
 *
 * Without umad, the request whose turn it is gets told to resolve the route
 * itself, and brings the outcome back.
 *
 * Nothing here waits or calls back. The owner runs it when it says, and takes
 * the requests that have news. It keeps trying until a request is cancelled.
 */
#ifndef RS_PATH_RESOLVER_H
#define RS_PATH_RESOLVER_H

#include "base/table.h"
#include "path/sa_window.h"
#include "stat/stats.h"

#define RS_DEMAND_BITS 4096
#define RS_TABLE_ATTEMPTS 4

/* Roughly which hosts a process has wanted lately. Zeroed, none. */
struct rs_demand {
	uint64_t since;
	size_t hosts;
	uint64_t seen[RS_DEMAND_BITS / 64];
};

enum rs_path_status {
	/* These three end a request. With the first two, the entry is set. */
	RS_PATH_CACHED,
	RS_PATH_ANSWERED,
	RS_PATH_ABSENT,
	/*
	 * Resolve the route within "timeout_msec", and call
	 * rs_resolver_cm_done().
	 */
	RS_PATH_USE_CM,
};

/* Zeroed, it is idle. The caller sets the entry's key. */
struct rs_path_request {
	struct rs_path_entry entry;
	enum rs_path_status status;
	unsigned int timeout_msec;

	struct rs_path_query *query;
	/* On its errand's list, or on that of the news, if "is_listed". */
	struct rs_list link;
	bool is_listed;
};

/* See table_query.c. With no attempts, none is under way. */
struct rs_table_query {
	struct rs_path_key key;
	unsigned int attempts;
	/* Each attempt has the next id. */
	uint32_t first_id;
	uint64_t sent_at[RS_TABLE_ATTEMPTS];
	uint64_t overdue_at;
	uint64_t retry_at;
	bool is_turned_away;
	bool has_ticket;
	struct rs_ticket_hold ticket;
};

struct rs_resolver {
	/*
	 * The owner sets these four. Without an administrator there are no
	 * tables.
	 */
	struct rs_path_cache *cache;
	struct rs_sa *sa;
	const struct rs_demand *demand;
	struct rs_stats *stats;

	struct rs_table queries;
	struct rs_list queued;
	struct rs_list sent;
	struct rs_list news;
	struct rs_table_query table;
	/*
	 * The least for any errand's timeout, until one is answered. Otherwise
	 * a slow administrator would have each of them time out in its turn.
	 */
	unsigned int doublings;
	uint32_t last_id;
	/* When the query was sent that was answered last. */
	uint64_t answered_up_to;
	uint64_t writes_seen;
	uint64_t moved_at;
	uint64_t resume_at;
	/* Requests that the store could answer at once, and the others. */
	uint64_t hits;
	uint64_t misses;
};

/* @host is a hash of its address, of whatever kind. */
void rs_demand_note(struct rs_demand *demand, uint64_t host);

int rs_resolver_init(struct rs_resolver *resolver);
/* No request is left. */
void rs_resolver_destroy(struct rs_resolver *resolver);

/* @request is idle. Fails only without memory. */
int rs_resolver_submit(struct rs_resolver *resolver,
		       struct rs_path_request *request);
/* Makes it idle, whatever its state. */
void rs_resolver_cancel(struct rs_resolver *resolver,
			struct rs_path_request *request);

/*
 * The outcome of a request's turn. With no error it is idle again, and @record
 * may still be NULL. Otherwise there will be more news.
 */
void rs_resolver_cm_done(struct rs_resolver *resolver,
			 struct rs_path_request *request, int err,
			 const struct ibv_path_record *record);

/*
 * Returns when to run again, or RS_NEVER. Each call above also calls for a run.
 */
uint64_t rs_resolver_progress(struct rs_resolver *resolver);
/* The next request with news, or NULL. */
struct rs_path_request *rs_resolver_next(struct rs_resolver *resolver);

#endif
