/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Finds PathRecords: in the cache if it has them, and otherwise with as few SA
 * queries as possible, within the node's window (sa_window.h).
 *
 * Requests for one key share one query. If another process is already asking
 * for the key, we only wait for its record to appear in the cache. A process
 * that has wanted many hosts lately asks for the whole table instead. Whatever
 * that lacks is then asked for singly, so a truncated table only costs time,
 * and never proves a path absent.
 *
 * Without access to umad we cannot send MADs. When a query's turn comes, one of
 * its requests is then told to call rdma_resolve_route(), and to report back.
 *
 * Nothing here blocks or calls back. The owner calls rs_resolver_progress(),
 * and collects requests with rs_resolver_next(). Queries are retried until
 * their requests are cancelled.
 */
#ifndef RS_PATH_RESOLVER_H
#define RS_PATH_RESOLVER_H

#include "base/table.h"
#include "path/sa_window.h"
#include "stat/stats.h"

#define RS_DEMAND_BITS 4096
#define RS_TABLE_ATTEMPTS 4

/* Estimates how many distinct hosts were wanted lately. Zeroed, none. */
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
	/* Resolve it within timeout_msec, and call rs_resolver_cm_done(). */
	RS_PATH_USE_CM,
};

/* Zeroed, it is idle. The caller sets the entry's key. */
struct rs_path_request {
	struct rs_path_entry entry;
	enum rs_path_status status;
	unsigned int timeout_msec;

	struct rs_path_query *query;
	/* On its query's list or the "ready" list; otherwise next is NULL. */
	struct rs_list link;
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
	bool is_busy;
	struct rs_sa_token token;
};

struct rs_resolver {
	/* The owner sets these four. @sa is NULL without umad. */
	struct rs_path_cache *cache;
	struct rs_sa *sa;
	const struct rs_demand *demand;
	struct rs_stats *stats;

	struct rs_table queries;
	struct rs_list queued;
	struct rs_list sent;
	struct rs_list ready;
	struct rs_table_query table;
	/*
	 * New queries start with this back-off until one is answered, or a slow
	 * SA would make each of them time out in turn.
	 */
	unsigned int doublings;
	uint32_t last_id;
	/* When the latest query to be answered was sent. */
	uint64_t answered_up_to;
	uint64_t writes_seen;
	/* When a query last changed state, and when a back-off ends. */
	uint64_t moved_at, resume_at;
	/* Requests that the cache could answer at once, and the others. */
	uint64_t hits;
	uint64_t misses;
};

/* @host is a hash of its address, of whatever kind. */
void rs_demand_note(struct rs_demand *demand, uint64_t host);

int rs_resolver_init(struct rs_resolver *resolver);
/* Every request has ended or been cancelled. */
void rs_resolver_destroy(struct rs_resolver *resolver);

/* @request is idle. Fails only without memory. */
int rs_resolver_submit(struct rs_resolver *resolver,
		       struct rs_path_request *request);
/* Makes it idle, whatever its state. */
void rs_resolver_cancel(struct rs_resolver *resolver,
			struct rs_path_request *request);

/*
 * The outcome of RS_PATH_USE_CM. On success the request is idle, and @record
 * may still be NULL. On failure rs_resolver_next() will return it again.
 */
void rs_resolver_cm_done(struct rs_resolver *resolver,
			 struct rs_path_request *request, int err,
			 const struct ibv_path_record *record);

/* Call it after any of the above. Returns when to call again, or RS_NEVER. */
uint64_t rs_resolver_progress(struct rs_resolver *resolver);
/* The next request whose status has been set, or NULL. */
struct rs_path_request *rs_resolver_next(struct rs_resolver *resolver);

#endif
