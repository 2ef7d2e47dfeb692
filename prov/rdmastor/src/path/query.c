/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The life of an errand, and of the requests that wait for it. */
#include "path/query.h"

#include <stdlib.h>

#include "base/os.h"

#define FIRST_PAUSE (20 * RS_MSEC)

struct rs_path_query *rs_path_query_find(const struct rs_resolver *resolver,
					 const struct rs_path_key *key)
{
	uint64_t hash = rs_path_key_hash(key);
	struct rs_node *node = NULL;

	while ((node = rs_table_find(&resolver->queries, hash, node)))
		if (rs_path_key_equal(
			    &rs_container_of(node, struct rs_path_query, node)
				     ->key,
			    key))
			return rs_container_of(node, struct rs_path_query,
					       node);
	return NULL;
}

struct rs_path_query *rs_path_query_create(struct rs_resolver *resolver,
					   const struct rs_path_key *key)
{
	struct rs_path_query *query = calloc(1, sizeof(*query));

	if (!query)
		return NULL;
	query->key = *key;
	rs_list_init(&query->link);
	rs_list_init(&query->requests);
	rs_table_insert(&resolver->queries, &query->node,
			rs_path_key_hash(key));
	return query;
}

/* Takes an errand off its list, and gives up its ticket. */
static void land(struct rs_resolver *resolver, struct rs_path_query *query)
{
	if (query->is_sent)
		rs_sa_window_release(&query->ticket);
	query->is_sent = false;
	rs_list_remove(&query->link);
	resolver->moved_at = rs_now();
}

void rs_path_query_free(struct rs_resolver *resolver,
			struct rs_path_query *query)
{
	land(resolver, query);
	rs_table_remove(&resolver->queries, &query->node);
	free(query);
}

void rs_request_list(struct rs_list *list, struct rs_path_request *request)
{
	rs_list_append(list, &request->link);
	request->is_listed = true;
}

void rs_request_unlist(struct rs_path_request *request)
{
	if (request->is_listed)
		rs_list_unlink(&request->link);
	request->is_listed = false;
}

void rs_request_tell(struct rs_resolver *resolver,
		     struct rs_path_request *request,
		     const struct rs_path_entry *entry,
		     enum rs_path_status news)
{
	rs_request_unlist(request);
	request->entry = *entry;
	request->status = entry->is_absent ? RS_PATH_ABSENT : news;
	request->query = NULL;
	rs_request_list(&resolver->news, request);
	resolver->stats->paths_cached += request->status == RS_PATH_CACHED;
}

static void finish(struct rs_resolver *resolver, struct rs_path_query *query,
		   const struct rs_path_entry *entry, enum rs_path_status news)
{
	struct rs_path_request *request;

	rs_list_for_each_safe(request, &query->requests, struct rs_path_request,
			      link)
		rs_request_tell(resolver, request, entry, news);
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

/*
 * The record comes before the ticket goes, or another process would ask again.
 */
void rs_resolver_keep(struct rs_resolver *resolver,
		      const struct rs_path_entry *entry)
{
	struct rs_path_query *query = rs_path_query_find(resolver, &entry->key);

	rs_path_cache_put(resolver->cache, entry);
	resolver->writes_seen++;
	if (query && !query->runner)
		finish(resolver, query, entry, RS_PATH_ANSWERED);
}

void rs_path_query_requeue(struct rs_resolver *resolver,
			   struct rs_path_query *query)
{
	land(resolver, query);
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
