/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "path/resolver.h"

#include <errno.h>

#include "base/os.h"
#include "base/probe.h"
#include "path/query.h"

/*
 * Linux repeats rdma_resolve_route()'s query at each tenth of the timeout, and
 * the administrator answers every copy. This keeps the first repeat two round
 * trips away. An older kernel sends only once, so it must not be much more.
 */
#define TURN_PATIENCE 5
/*
 * Other processes cannot wake us, so we look; more rarely, the longer it takes.
 */
#define SHORTEST_LOOK RS_MSEC
#define LONGEST_LOOK (RS_TICKET_MSEC * RS_MSEC / 4)

static void conclude(struct rs_resolver *resolver, struct rs_path_query *query,
		     const struct ibv_path_record *record)
{
	struct rs_path_entry entry = { .key = query->key,
				       .born = query->sent_at,
				       .is_absent = !record };

	if (record)
		entry.record = *record;
	resolver->doublings = 0;
	resolver->answered_up_to = query->sent_at;
	rs_sa_window_answered(rs_resolver_window(resolver), query->sent_at);
	rs_resolver_keep(resolver, &entry);
}

static void on_drop(struct rs_resolver *resolver, struct rs_path_query *query)
{
	rs_resolver_back_off(resolver, query->sent_at, query->doublings++);
	resolver->doublings = (unsigned int)rs_max(resolver->doublings,
						   query->doublings);
	rs_path_query_requeue(resolver, query);
}

static struct rs_path_query *find_sent(const struct rs_resolver *resolver,
				       uint32_t id)
{
	struct rs_path_query *query;

	rs_list_for_each(query, &resolver->sent, struct rs_path_query, link)
		if (query->id == id)
			return query;
	return NULL;
}

static void take_answer(struct rs_resolver *resolver,
			const struct rs_sa_answer *answer)
{
	struct rs_path_query *query = find_sent(resolver, answer->id);
	struct ibv_path_record record;

	if (!query)
		rs_table_query_take(resolver, answer);
	else if (answer->status == RS_SA_NO_PATH ||
		 answer->status == RS_SA_REFUSED)
		conclude(resolver, query, NULL);
	else if (answer->count && rs_sa_record(answer, 0, &query->key, &record))
		conclude(resolver, query, &record);
	else
		on_drop(resolver, query);
}

static void give_turn(struct rs_resolver *resolver, struct rs_path_query *query,
		      unsigned int msec)
{
	query->runner = rs_list_pop(&query->requests, struct rs_path_request,
				    link);
	query->runner->status = RS_PATH_USE_CM;
	query->runner->timeout_msec = msec;
	rs_request_list(&resolver->news, query->runner);
}

static uint64_t timeout_of(const struct rs_resolver *resolver,
			   const struct rs_path_query *query)
{
	uint64_t timeout = rs_sa_window_timeout(rs_resolver_window(resolver));

	if (resolver->sa)
		return rs_sa_backoff(timeout, query->doublings);
	return rs_sa_backoff(TURN_PATIENCE * timeout, query->doublings > 0);
}

/* It has its ticket. */
static void send_query(struct rs_resolver *resolver,
		       struct rs_path_query *query)
{
	unsigned int msec;

	query->doublings = (unsigned int)rs_max(query->doublings,
						resolver->doublings);
	msec = (unsigned int)(timeout_of(resolver, query) / RS_MSEC);
	query->id = ++resolver->last_id;
	query->sent_at = rs_now();
	query->deadline = query->sent_at + msec * RS_MSEC;
	resolver->moved_at = query->sent_at;
	resolver->stats->path_queries++;
	rs_list_move(&resolver->sent, &query->link);
	if (!resolver->sa)
		give_turn(resolver, query, msec);
	else if (rs_sa_ask(resolver->sa, &query->key, query->id, msec))
		query->deadline = 0;
}

static void send_queued(struct rs_resolver *resolver)
{
	struct rs_path_query *query;

	if (rs_list_empty(&resolver->queued) ||
	    rs_now() < resolver->resume_at ||
	    rs_now() < rs_path_cache_valid_from(resolver->cache) ||
	    rs_table_query_is_awaited(resolver))
		return;
	rs_list_for_each_safe(query, &resolver->queued, struct rs_path_query,
			      link) {
		enum rs_admission admission =
			rs_sa_window_take(rs_resolver_window(resolver),
					  query->node.key, &query->ticket);

		if (admission == RS_WINDOW_FULL)
			return;
		query->is_sent = admission == RS_ADMITTED;
		if (query->is_sent &&
		    !rs_path_query_finish_from_cache(resolver, query))
			send_query(resolver, query);
	}
}

static void watch_sent(struct rs_resolver *resolver)
{
	struct rs_path_query *query;

	/* rdma_cm times a runner's query out by itself. */
	rs_list_for_each_safe(query, &resolver->sent, struct rs_path_query,
			      link) {
		if (!query->runner && rs_now() >= query->deadline)
			on_drop(resolver, query);
		else
			rs_sa_window_renew(&query->ticket);
	}
}

static void look_at_store(struct rs_resolver *resolver)
{
	struct rs_path_segment *segment = resolver->cache->segment;
	struct rs_path_query *query;

	rs_segment_sync(segment);
	if (segment->writes == resolver->writes_seen)
		return;
	resolver->writes_seen = segment->writes;
	rs_list_for_each_safe(query, &resolver->queued, struct rs_path_query,
			      link)
		rs_path_query_finish_from_cache(resolver, query);
}

static bool expects_answers(const struct rs_resolver *resolver)
{
	return !rs_list_empty(&resolver->sent) || resolver->table.attempts;
}

static bool is_idle(const struct rs_resolver *resolver)
{
	return rs_list_empty(&resolver->queued) && !expects_answers(resolver);
}

uint64_t rs_resolver_progress(struct rs_resolver *resolver)
{
	struct rs_sa_answer answer;
	uint64_t now;

	if (is_idle(resolver))
		return RS_NEVER;
	while (resolver->sa && expects_answers(resolver) &&
	       rs_sa_next_answer(resolver->sa, &answer))
		take_answer(resolver, &answer);
	watch_sent(resolver);
	look_at_store(resolver);
	rs_table_query_watch(resolver);
	send_queued(resolver);
	/* For the time of the last table. */
	rs_segment_sync(resolver->cache->segment);

	if (is_idle(resolver))
		return RS_NEVER;
	now = rs_now();
	return now +
	       rs_min(rs_max((now - resolver->moved_at) / 8, SHORTEST_LOOK),
		      LONGEST_LOOK);
}

struct rs_path_request *rs_resolver_next(struct rs_resolver *resolver)
{
	struct rs_path_request *request;

	if (rs_list_empty(&resolver->news))
		return NULL;
	request = rs_list_first(&resolver->news, struct rs_path_request, link);
	rs_request_unlist(request);
	return request;
}

int rs_resolver_submit(struct rs_resolver *resolver,
		       struct rs_path_request *request)
{
	const struct rs_path_key *key = &request->entry.key;
	struct rs_path_entry entry = { .key = *key, .is_absent = true };
	struct rs_path_query *query;

	/* No port has the GID that stands for a table. */
	if (rs_sa_is_table(key) ||
	    rs_path_cache_find(resolver->cache, key, &entry)) {
		rs_request_tell(resolver, request, &entry, RS_PATH_CACHED);
		resolver->hits++;
		return 0;
	}
	resolver->misses++;
	RS_PROBE(path_miss, &key->dgid, key->pkey);
	query = rs_path_query_find(resolver, key);
	if (!query) {
		query = rs_path_query_create(resolver, key);
		if (!query)
			return -ENOMEM;
		rs_list_append(&resolver->queued, &query->link);
		resolver->moved_at = rs_now();
	}
	request->query = query;
	rs_request_list(&query->requests, request);
	return 0;
}

void rs_resolver_cancel(struct rs_resolver *resolver,
			struct rs_path_request *request)
{
	struct rs_path_query *query = request->query;

	rs_request_unlist(request);
	request->query = NULL;
	if (!query)
		return;
	/*
	 * Any other query that is out goes on, and counts against the window.
	 */
	if (query->runner == request) {
		query->runner = NULL;
		rs_path_query_requeue(resolver, query);
	} else if (!query->is_sent && rs_list_empty(&query->requests)) {
		rs_path_query_free(resolver, query);
	}
}

void rs_resolver_cm_done(struct rs_resolver *resolver,
			 struct rs_path_request *request, int err,
			 const struct ibv_path_record *record)
{
	struct rs_path_query *query = request->query;

	query->runner = NULL;
	if (err)
		rs_request_list(&query->requests, request);
	else
		request->query = NULL;
	request->entry.born = query->sent_at;

	if (err == -ETIMEDOUT || err == -EBUSY)
		on_drop(resolver, query);
	else if (err || record)
		conclude(resolver, query, err ? NULL : record);
	else
		rs_path_query_requeue(resolver, query);
}

int rs_resolver_init(struct rs_resolver *resolver)
{
	rs_list_init(&resolver->queued);
	rs_list_init(&resolver->sent);
	rs_list_init(&resolver->news);
	return rs_table_init(&resolver->queries);
}

void rs_resolver_destroy(struct rs_resolver *resolver)
{
	struct rs_path_query *query;

	rs_list_for_each_safe(query, &resolver->sent, struct rs_path_query,
			      link)
		rs_path_query_free(resolver, query);
	rs_table_query_close(resolver);
	rs_table_destroy(&resolver->queries);
}
