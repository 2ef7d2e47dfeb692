/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The life of an errand, and of the requests that wait for it. */
#include "conn/errand.h"

#include <stdlib.h>

#include "base/os.h"

#define FIRST_PAUSE (20 * RS_MSEC)

struct rs_errand *rs_errand_find(const struct rs_resolver *resolver,
				 const struct rs_path_key *key)
{
	uint64_t hash = rs_path_key_hash(key);
	struct rs_node *node = NULL;

	while ((node = rs_table_find(&resolver->errands, hash, node)))
		if (rs_path_key_equal(
			    &rs_container_of(node, struct rs_errand, node)->key,
			    key))
			return rs_container_of(node, struct rs_errand, node);
	return NULL;
}

struct rs_errand *rs_errand_create(struct rs_resolver *resolver,
				   const struct rs_path_key *key)
{
	struct rs_errand *errand = calloc(1, sizeof(*errand));

	if (!errand)
		return NULL;
	errand->key = *key;
	rs_list_init(&errand->link);
	rs_list_init(&errand->requests);
	rs_table_insert(&resolver->errands, &errand->node,
			rs_path_key_hash(key));
	return errand;
}

/* Takes an errand off its list, and gives up its ticket. */
static void land(struct rs_resolver *resolver, struct rs_errand *errand)
{
	if (errand->is_sent)
		rs_throttle_release(&errand->ticket);
	errand->is_sent = false;
	rs_list_remove(&errand->link);
	resolver->moved_at = rs_now();
}

void rs_errand_free(struct rs_resolver *resolver, struct rs_errand *errand)
{
	land(resolver, errand);
	rs_table_remove(&resolver->errands, &errand->node);
	free(errand);
}

void rs_request_list(struct rs_list *list, struct rs_path_request *request)
{
	rs_list_append(list, &request->link);
	request->is_listed = true;
}

void rs_request_unlist(struct rs_path_request *request)
{
	if (request->is_listed)
		rs_list_cut(&request->link);
	request->is_listed = false;
}

void rs_request_tell(struct rs_resolver *resolver,
		     struct rs_path_request *request,
		     const struct rs_path_entry *entry, enum rs_path_news news)
{
	rs_request_unlist(request);
	request->entry = *entry;
	request->news = entry->is_absent ? RS_PATH_ABSENT : news;
	request->errand = NULL;
	rs_request_list(&resolver->news, request);
	resolver->stats->paths_cached += request->news == RS_PATH_CACHED;
}

static void finish(struct rs_resolver *resolver, struct rs_errand *errand,
		   const struct rs_path_entry *entry, enum rs_path_news news)
{
	struct rs_path_request *request;

	rs_list_for_each_safe(request, &errand->requests,
			      struct rs_path_request, link)
		rs_request_tell(resolver, request, entry, news);
	rs_errand_free(resolver, errand);
}

bool rs_errand_finish_from_store(struct rs_resolver *resolver,
				 struct rs_errand *errand)
{
	struct rs_path_entry entry;

	if (!rs_path_store_find(resolver->store, &errand->key, &entry))
		return false;
	finish(resolver, errand, &entry, RS_PATH_CACHED);
	return true;
}

/*
 * The record comes before the ticket goes, or another process would ask again.
 */
void rs_resolver_keep(struct rs_resolver *resolver,
		      const struct rs_path_entry *entry)
{
	struct rs_errand *errand = rs_errand_find(resolver, &entry->key);

	rs_path_store_put(resolver->store, entry);
	resolver->writes_seen++;
	if (errand && !errand->runner)
		finish(resolver, errand, entry, RS_PATH_ANSWERED);
}

void rs_errand_requeue(struct rs_resolver *resolver, struct rs_errand *errand)
{
	land(resolver, errand);
	if (rs_list_empty(&errand->requests))
		rs_errand_free(resolver, errand);
	else
		rs_list_append(&resolver->queued, &errand->link);
}

void rs_resolver_back_off(struct rs_resolver *resolver, uint64_t sent_at,
			  unsigned int doublings)
{
	resolver->stats->path_drops++;
	rs_throttle_dropped(rs_resolver_throttle(resolver), sent_at);
	resolver->resume_at = rs_now() +
			      rs_throttle_stretch(FIRST_PAUSE, doublings);
}
