/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "path/resolver.h"

#include <errno.h>

#include "base/os.h"
#include "base/probe.h"
#include "path/query.h"

/*
 * rdma_resolve_route() gets this many of our timeouts. Linux resends its query
 * at each tenth of the total, and the SA answers every copy, so this keeps the
 * first resend two round trips away. Older kernels send only once, so it must
 * not be much more.
 */
#define CM_TIMEOUT_FACTOR 5
/* Other processes cannot wake us, so we poll, less often as time passes. */
#define SHORTEST_POLL RS_MSEC
#define LONGEST_POLL (RS_SA_TOKEN_MSEC * RS_MSEC / 4)

static void on_answer(struct rs_resolver *resolver, struct rs_path_query *query,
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
		on_answer(resolver, query, NULL);
	else if (answer->count && rs_sa_record(answer, 0, &query->key, &record))
		on_answer(resolver, query, &record);
	else
		on_drop(resolver, query);
}

static void delegate_to_cm(struct rs_resolver *resolver,
			   struct rs_path_query *query, unsigned int msec)
{
	query->cm_request = rs_list_pop(&query->requests,
					struct rs_path_request, link);
	query->cm_request->status = RS_PATH_USE_CM;
	query->cm_request->timeout_msec = msec;
	rs_list_append(&resolver->ready, &query->cm_request->link);
}

static uint64_t timeout_of(const struct rs_resolver *resolver,
			   const struct rs_path_query *query)
{
	uint64_t timeout = rs_sa_window_timeout(rs_resolver_window(resolver));

	if (resolver->sa)
		return rs_sa_backoff(timeout, query->doublings);
	return rs_sa_backoff(CM_TIMEOUT_FACTOR * timeout, query->doublings > 0);
}

static void send_query(struct rs_resolver *resolver,
		       struct rs_path_query *query)
{
	unsigned int msec;

	rs_assert(query->token.sa_window);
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
		delegate_to_cm(resolver, query, msec);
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
					  query->node.key, &query->token);

		if (admission == RS_WINDOW_FULL)
			return;
		/* Another process may have just written the record. */
		if (admission == RS_ADMITTED &&
		    !rs_path_query_finish_from_cache(resolver, query))
			send_query(resolver, query);
	}
}

static void check_timeouts(struct rs_resolver *resolver)
{
	struct rs_path_query *query;

	/* rdma_cm times its own queries out. */
	rs_list_for_each_safe(query, &resolver->sent, struct rs_path_query,
			      link) {
		if (!query->cm_request && rs_now() >= query->deadline)
			on_drop(resolver, query);
		else
			rs_sa_window_renew(&query->token);
	}
}

static void poll_cache(struct rs_resolver *resolver)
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
	check_timeouts(resolver);
	poll_cache(resolver);
	rs_table_query_watch(resolver);
	send_queued(resolver);
	/* Publishes table_at. */
	rs_segment_sync(resolver->cache->segment);

	if (is_idle(resolver))
		return RS_NEVER;
	now = rs_now();
	return now + rs_clamp((now - resolver->moved_at) / 8, SHORTEST_POLL,
			      LONGEST_POLL);
}

struct rs_path_request *rs_resolver_next(struct rs_resolver *resolver)
{
	struct rs_path_request *request;

	if (rs_list_empty(&resolver->ready))
		return NULL;
	request = rs_list_first(&resolver->ready, struct rs_path_request, link);
	rs_request_unlink(request);
	return request;
}

int rs_resolver_submit(struct rs_resolver *resolver,
		       struct rs_path_request *request)
{
	const struct rs_path_key *key = &request->entry.key;
	struct rs_path_entry entry = { .key = *key, .is_absent = true };

	rs_assert(!request->query && !request->link.next);
	/* A DGID of zero would ask for the table, and no port has it. */
	if (rs_sa_is_table(key) ||
	    rs_path_cache_find(resolver->cache, key, &entry)) {
		rs_request_finish(resolver, request, &entry, RS_PATH_CACHED);
		resolver->hits++;
		return 0;
	}
	resolver->misses++;
	RS_PROBE(path_miss, &key->dgid, key->pkey);
	return rs_path_query_join(resolver, request);
}

void rs_resolver_cancel(struct rs_resolver *resolver,
			struct rs_path_request *request)
{
	struct rs_path_query *query = request->query;

	rs_request_unlink(request);
	request->query = NULL;
	if (!query)
		return;
	/* A MAD that has been sent keeps its token until it is answered. */
	if (query->cm_request == request) {
		query->cm_request = NULL;
		rs_path_query_requeue(resolver, query);
	} else if (!query->token.sa_window && rs_list_empty(&query->requests)) {
		rs_path_query_free(resolver, query);
	}
}

void rs_resolver_cm_done(struct rs_resolver *resolver,
			 struct rs_path_request *request, int err,
			 const struct ibv_path_record *record)
{
	struct rs_path_query *query = request->query;

	rs_assert(query->cm_request == request);
	query->cm_request = NULL;
	if (err)
		rs_list_append(&query->requests, &request->link);
	else
		request->query = NULL;
	request->entry.born = query->sent_at;

	if (err == -ETIMEDOUT || err == -EBUSY)
		on_drop(resolver, query);
	else if (err || record)
		on_answer(resolver, query, err ? NULL : record);
	else
		rs_path_query_requeue(resolver, query);
}

int rs_resolver_init(struct rs_resolver *resolver)
{
	rs_list_init(&resolver->queued);
	rs_list_init(&resolver->sent);
	rs_list_init(&resolver->ready);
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
