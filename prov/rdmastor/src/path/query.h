/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the resolver's files share. An errand is the finding of one key's path.
 */
#ifndef RS_PATH_QUERY_H
#define RS_PATH_QUERY_H

#include "path/resolver.h"

struct rs_path_query {
	/* Its key is the hash of the one below. */
	struct rs_node node;
	struct rs_path_key key;
	/* On the list of the queued or of the sent. */
	struct rs_list link;
	struct rs_list requests;
	/* Of its timeout. */
	unsigned int doublings;

	bool is_sent;
	struct rs_ticket_hold ticket;
	uint32_t id;
	uint64_t sent_at;
	uint64_t deadline;
	/* The request that has been given the turn. It is not on the list. */
	struct rs_path_request *runner;
};

static inline struct rs_sa_window *
rs_resolver_window(const struct rs_resolver *resolver)
{
	return &resolver->cache->segment->sa_window;
}

/* errand.c */
struct rs_path_query *rs_path_query_find(const struct rs_resolver *resolver,
					 const struct rs_path_key *key);
/* It is on no list yet. */
struct rs_path_query *rs_path_query_create(struct rs_resolver *resolver,
					   const struct rs_path_key *key);
void rs_path_query_free(struct rs_resolver *resolver,
			struct rs_path_query *query);
/* Gives up its ticket. It ends if no request waits for it. */
void rs_path_query_requeue(struct rs_resolver *resolver,
			   struct rs_path_query *query);
/* Returns whether the store had the answer, which ends the errand. */
bool rs_path_query_finish_from_cache(struct rs_resolver *resolver,
				     struct rs_path_query *query);

void rs_request_list(struct rs_list *list, struct rs_path_request *request);
void rs_request_unlist(struct rs_path_request *request);
void rs_request_tell(struct rs_resolver *resolver,
		     struct rs_path_request *request,
		     const struct rs_path_entry *entry,
		     enum rs_path_status news);

/* Stores an answer, and ends the errand for its key. */
void rs_resolver_keep(struct rs_resolver *resolver,
		      const struct rs_path_entry *entry);
/* A query was dropped or turned away: cuts the window, and pauses. */
void rs_resolver_back_off(struct rs_resolver *resolver, uint64_t sent_at,
			  unsigned int doublings);

/* table_query.c */
/*
 * Whether the queued errands should wait for a table. Asks for one if it pays.
 */
bool rs_table_query_is_awaited(struct rs_resolver *resolver);
/* Ignores an answer to anything else. */
void rs_table_query_take(struct rs_resolver *resolver,
			 const struct rs_sa_answer *answer);
void rs_table_query_watch(struct rs_resolver *resolver);
void rs_table_query_close(struct rs_resolver *resolver);

#endif
