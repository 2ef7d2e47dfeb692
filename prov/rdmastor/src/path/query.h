/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Internal to the resolver. A query is the search for one key's path, on behalf
 * of every request for that key. It is "queued" until it gets a token, and then
 * "sent" until it is answered or times out.
 */
#ifndef RS_PATH_QUERY_H
#define RS_PATH_QUERY_H

#include "path/resolver.h"

struct rs_path_query {
	/* In the resolver's table, by the hash of @key. */
	struct rs_node node;
	struct rs_path_key key;
	/* On the resolver's "queued" or "sent" list. */
	struct rs_list link;
	struct rs_list requests;
	/* How often its timeout has been doubled. */
	unsigned int doublings;

	/* Held while it is sent. */
	struct rs_sa_token token;
	uint32_t id;
	uint64_t sent_at;
	uint64_t deadline;
	/* Without umad: the request that asks rdma_cm. Not on @requests. */
	struct rs_path_request *cm_request;
};

static inline struct rs_sa_window *
rs_resolver_window(const struct rs_resolver *resolver)
{
	return &resolver->cache->segment->sa_window;
}

static inline void rs_request_unlink(struct rs_path_request *request)
{
	if (request->link.next)
		rs_list_unlink(&request->link);
	request->link.next = NULL;
}

/* query.c */
/* Adds @request to the query for its key, and queues that if it is new. */
int rs_path_query_join(struct rs_resolver *resolver,
		       struct rs_path_request *request);
void rs_path_query_free(struct rs_resolver *resolver,
			struct rs_path_query *query);
/* Releases its token. It is freed if no request waits for it. */
void rs_path_query_requeue(struct rs_resolver *resolver,
			   struct rs_path_query *query);
/* Returns whether the cache had the answer, which frees the query. */
bool rs_path_query_finish_from_cache(struct rs_resolver *resolver,
				     struct rs_path_query *query);
void rs_request_finish(struct rs_resolver *resolver,
		       struct rs_path_request *request,
		       const struct rs_path_entry *entry,
		       enum rs_path_status status);

/* Caches an answer, and finishes the query for its key. */
void rs_resolver_keep(struct rs_resolver *resolver,
		      const struct rs_path_entry *entry);
/* After a timeout or a busy reply: halves the window, and pauses. */
void rs_resolver_back_off(struct rs_resolver *resolver, uint64_t sent_at,
			  unsigned int doublings);

/* table_query.c */
/* Whether queued queries should wait for a table. Asks for one if it pays. */
bool rs_table_query_is_awaited(struct rs_resolver *resolver);
/* Ignores an answer that is not to the table query. */
void rs_table_query_take(struct rs_resolver *resolver,
			 const struct rs_sa_answer *answer);
void rs_table_query_watch(struct rs_resolver *resolver);
void rs_table_query_close(struct rs_resolver *resolver);

#endif
