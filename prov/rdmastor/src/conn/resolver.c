/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "conn/resolver.h"

#include <errno.h>

#include "base/os.h"
#include "base/probe.h"
#include "conn/errand.h"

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

static void conclude(struct rs_resolver *resolver, struct rs_errand *errand,
		     const struct ibv_path_record *record)
{
	struct rs_path_entry entry = { .key = errand->key,
				       .born = errand->sent_at,
				       .is_absent = !record };

	if (record)
		entry.record = *record;
	resolver->doublings = 0;
	resolver->answered_up_to = errand->sent_at;
	rs_throttle_answered(rs_resolver_throttle(resolver), errand->sent_at);
	rs_resolver_keep(resolver, &entry);
}

static void on_drop(struct rs_resolver *resolver, struct rs_errand *errand)
{
	rs_resolver_back_off(resolver, errand->sent_at, errand->doublings++);
	resolver->doublings = (unsigned int)rs_max(resolver->doublings,
						   errand->doublings);
	rs_errand_requeue(resolver, errand);
}

static struct rs_errand *find_sent(const struct rs_resolver *resolver,
				   uint32_t id)
{
	struct rs_errand *errand;

	rs_list_for_each(errand, &resolver->sent, struct rs_errand, link)
		if (errand->id == id)
			return errand;
	return NULL;
}

static void take_answer(struct rs_resolver *resolver,
			const struct rs_sa_answer *answer)
{
	struct rs_errand *errand = find_sent(resolver, answer->id);
	struct ibv_path_record record;

	if (!errand)
		rs_table_query_take(resolver, answer);
	else if (answer->status == RS_SA_NO_PATH ||
		 answer->status == RS_SA_REFUSED)
		conclude(resolver, errand, NULL);
	else if (answer->count &&
		 rs_sa_record(answer, 0, &errand->key, &record))
		conclude(resolver, errand, &record);
	else
		on_drop(resolver, errand);
}

static void give_turn(struct rs_resolver *resolver, struct rs_errand *errand,
		      unsigned int msec)
{
	errand->runner = rs_list_pop(&errand->requests, struct rs_path_request,
				     link);
	errand->runner->news = RS_PATH_YOUR_TURN;
	errand->runner->timeout_msec = msec;
	rs_request_list(&resolver->news, errand->runner);
}

static uint64_t timeout_of(const struct rs_resolver *resolver,
			   const struct rs_errand *errand)
{
	uint64_t timeout = rs_throttle_timeout(rs_resolver_throttle(resolver));

	if (resolver->sa)
		return rs_throttle_stretch(timeout, errand->doublings);
	return rs_throttle_stretch(TURN_PATIENCE * timeout,
				   errand->doublings > 0);
}

/* It has its ticket. */
static void send_query(struct rs_resolver *resolver, struct rs_errand *errand)
{
	unsigned int msec;

	errand->doublings = (unsigned int)rs_max(errand->doublings,
						 resolver->doublings);
	msec = (unsigned int)(timeout_of(resolver, errand) / RS_MSEC);
	errand->id = ++resolver->last_id;
	errand->sent_at = rs_now();
	errand->deadline = errand->sent_at + msec * RS_MSEC;
	resolver->moved_at = errand->sent_at;
	resolver->stats->path_queries++;
	rs_list_move(&resolver->sent, &errand->link);
	if (!resolver->sa)
		give_turn(resolver, errand, msec);
	else if (rs_sa_ask(resolver->sa, &errand->key, errand->id, msec))
		errand->deadline = 0;
}

static void send_queued(struct rs_resolver *resolver)
{
	struct rs_errand *errand;

	if (rs_list_empty(&resolver->queued) ||
	    rs_now() < resolver->resume_at ||
	    rs_now() < rs_path_store_valid_from(resolver->store) ||
	    rs_table_query_is_awaited(resolver))
		return;
	rs_list_for_each_safe(errand, &resolver->queued, struct rs_errand,
			      link) {
		enum rs_admission admission =
			rs_throttle_take(rs_resolver_throttle(resolver),
					 errand->node.key, &errand->ticket);

		if (admission == RS_WINDOW_FULL)
			return;
		errand->is_sent = admission == RS_ADMITTED;
		if (errand->is_sent &&
		    !rs_errand_finish_from_store(resolver, errand))
			send_query(resolver, errand);
	}
}

static void watch_sent(struct rs_resolver *resolver)
{
	struct rs_errand *errand;

	/* rdma_cm times a runner's query out by itself. */
	rs_list_for_each_safe(errand, &resolver->sent, struct rs_errand, link) {
		if (!errand->runner && rs_now() >= errand->deadline)
			on_drop(resolver, errand);
		else
			rs_throttle_renew(&errand->ticket);
	}
}

static void look_at_store(struct rs_resolver *resolver)
{
	struct rs_path_segment *segment = resolver->store->segment;
	struct rs_errand *errand;

	rs_segment_sync(segment);
	if (segment->writes == resolver->writes_seen)
		return;
	resolver->writes_seen = segment->writes;
	rs_list_for_each_safe(errand, &resolver->queued, struct rs_errand, link)
		rs_errand_finish_from_store(resolver, errand);
}

static bool expects_answers(const struct rs_resolver *resolver)
{
	return !rs_list_empty(&resolver->sent) || resolver->table.attempts;
}

static bool is_idle(const struct rs_resolver *resolver)
{
	return rs_list_empty(&resolver->queued) && !expects_answers(resolver);
}

uint64_t rs_resolver_run(struct rs_resolver *resolver)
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
	rs_segment_sync(resolver->store->segment);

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

int rs_resolver_ask(struct rs_resolver *resolver,
		    struct rs_path_request *request)
{
	const struct rs_path_key *key = &request->entry.key;
	struct rs_path_entry entry = { .key = *key, .is_absent = true };
	struct rs_errand *errand;

	/* No port has the GID that stands for a table. */
	if (rs_sa_is_table(key) ||
	    rs_path_store_find(resolver->store, key, &entry)) {
		rs_request_tell(resolver, request, &entry, RS_PATH_CACHED);
		resolver->hits++;
		return 0;
	}
	resolver->misses++;
	RS_PROBE(path_miss, &key->dgid, key->pkey);
	errand = rs_errand_find(resolver, key);
	if (!errand) {
		errand = rs_errand_create(resolver, key);
		if (!errand)
			return -ENOMEM;
		rs_list_append(&resolver->queued, &errand->link);
		resolver->moved_at = rs_now();
	}
	request->errand = errand;
	rs_request_list(&errand->requests, request);
	return 0;
}

void rs_resolver_cancel(struct rs_resolver *resolver,
			struct rs_path_request *request)
{
	struct rs_errand *errand = request->errand;

	rs_request_unlist(request);
	request->errand = NULL;
	if (!errand)
		return;
	/*
	 * Any other query that is out goes on, and counts against the window.
	 */
	if (errand->runner == request) {
		errand->runner = NULL;
		rs_errand_requeue(resolver, errand);
	} else if (!errand->is_sent && rs_list_empty(&errand->requests)) {
		rs_errand_free(resolver, errand);
	}
}

void rs_resolver_learn(struct rs_resolver *resolver,
		       struct rs_path_request *request, int err,
		       const struct ibv_path_record *record)
{
	struct rs_errand *errand = request->errand;

	errand->runner = NULL;
	if (err)
		rs_request_list(&errand->requests, request);
	else
		request->errand = NULL;
	request->entry.born = errand->sent_at;

	if (err == -ETIMEDOUT || err == -EBUSY)
		on_drop(resolver, errand);
	else if (err || record)
		conclude(resolver, errand, err ? NULL : record);
	else
		rs_errand_requeue(resolver, errand);
}

int rs_resolver_init(struct rs_resolver *resolver)
{
	rs_list_init(&resolver->queued);
	rs_list_init(&resolver->sent);
	rs_list_init(&resolver->news);
	return rs_table_init(&resolver->errands);
}

void rs_resolver_destroy(struct rs_resolver *resolver)
{
	struct rs_errand *errand;

	rs_list_for_each_safe(errand, &resolver->sent, struct rs_errand, link)
		rs_errand_free(resolver, errand);
	rs_table_query_close(resolver);
	rs_table_destroy(&resolver->errands);
}
