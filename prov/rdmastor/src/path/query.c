/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The life of a query, and of the requests that wait for it. */
#include "path/query.h"

#include <errno.h>
#include <stdlib.h>

#include "base/os.h"

#define FIRST_PAUSE (20 * RS_MSEC)

static struct rs_path_query *find(const struct rs_resolver *resolver,
				  const struct rs_path_key *key)
{
	uint64_t hash = rs_path_key_hash(key);
	struct rs_node *node = NULL;

	while ((node = rs_table_find(&resolver->queries, hash, node))) {
		struct rs_path_query *query =
			rs_container_of(node, struct rs_path_query, node);

		if (rs_path_key_equal(&query->key, key))
			return query;
	}
	return NULL;
}

int rs_path_query_join(struct rs_resolver *resolver,
		       struct rs_path_request *request)
{
	const struct rs_path_key *key = &request->entry.key;
	struct rs_path_query *query = find(resolver, key);

	if (!query) {
		query = calloc(1, sizeof(*query));
		if (!query)
			return -ENOMEM;
		query->key = *key;
		rs_list_init(&query->requests);
		rs_list_append(&resolver->queued, &query->link);
		rs_table_insert(&resolver->queries, &query->node,
				rs_path_key_hash(key));
		resolver->moved_at = rs_now();
	}
	request->query = query;
	rs_list_append(&query->requests, &request->link);
	return 0;
}

static void withdraw(struct rs_resolver *resolver, struct rs_path_query *query)
{
	rs_assert(!query->cm_request);
	rs_sa_window_release(&query->token);
	rs_list_remove(&query->link);
	resolver->moved_at = rs_now();
}

void rs_path_query_free(struct rs_resolver *resolver,
			struct rs_path_query *query)
{
	withdraw(resolver, query);
	rs_table_remove(&resolver->queries, &query->node);
	free(query);
}

void rs_request_finish(struct rs_resolver *resolver,
		       struct rs_path_request *request,
		       const struct rs_path_entry *entry,
		       enum rs_path_status status)
{
	rs_request_unlink(request);
	request->entry = *entry;
	request->status = entry->is_absent ? RS_PATH_ABSENT : status;
	request->query = NULL;
	rs_list_append(&resolver->ready, &request->link);
	resolver->stats->paths_cached += request->status == RS_PATH_CACHED;
}

static void finish(struct rs_resolver *resolver, struct rs_path_query *query,
		   const struct rs_path_entry *entry,
		   enum rs_path_status status)
{
	struct rs_path_request *request;

	rs_list_for_each_safe(request, &query->requests, struct rs_path_request,
			      link)
		rs_request_finish(resolver, request, entry, status);
	rs_path_query_free(resolver, query);
}

bool rs_path_query_finish_from_cache(struct rs_resolver *resolver,
				     struct rs_path_query *query)
{
	struct rs_path_entry entry;

	if (!rs_path_cache_find(resolver->cache, &query->key, &entry))
		return false;
	finish(resolver, query, &entry, RS_PATH_CACHED);
	return true;
}

/* Write the record before releasing the token, or others would ask again. */
void rs_resolver_keep(struct rs_resolver *resolver,
		      const struct rs_path_entry *entry)
{
	struct rs_path_query *query = find(resolver, &entry->key);

	rs_path_cache_put(resolver->cache, entry);
	resolver->writes_seen++;
	if (query && !query->cm_request)
		finish(resolver, query, entry, RS_PATH_ANSWERED);
}

void rs_path_query_requeue(struct rs_resolver *resolver,
			   struct rs_path_query *query)
{
	withdraw(resolver, query);
	if (rs_list_empty(&query->requests))
		rs_path_query_free(resolver, query);
	else
		rs_list_append(&resolver->queued, &query->link);
}

void rs_resolver_back_off(struct rs_resolver *resolver, uint64_t sent_at,
			  unsigned int doublings)
{
	resolver->stats->path_drops++;
	rs_sa_window_dropped(rs_resolver_window(resolver), sent_at);
	resolver->resume_at = rs_now() + rs_sa_backoff(FIRST_PAUSE, doublings);
}
