/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "conn/resolver.h"

#include <errno.h>
#include <stdlib.h>

#include "base/os.h"

/*
 * A table pays from this many hosts on, or in a large subnet from this share of
 * it: a record in a table costs the administrator about that share of a query.
 */
#define TABLE_HOSTS 32
#define TABLE_SHARE 32
#define TABLE_ATTEMPTS 4
#define TABLE_PATIENCE 4
#define DEMAND_SPAN (60000 * RS_MSEC)

#define LONGEST_TIMEOUT (16000 * RS_MSEC)
#define FIRST_PAUSE (20 * RS_MSEC)
#define DOUBLINGS 5
/* Other processes cannot wake us, so we look; more rarely, the longer it takes.
 */
#define SHORTEST_LOOK RS_MSEC
#define LONGEST_LOOK (RS_TICKET_MSEC * RS_MSEC / 4)

struct rs_errand {
	/* Its key is the hash of the one below. */
	struct rs_node node;
	struct rs_path_key key;
	/* On the list of the queued or of the sent. */
	struct rs_list link;
	struct rs_list requests;
	unsigned int attempts;

	bool is_sent;
	struct rs_ticket_hold ticket;
	uint32_t id;
	uint64_t sent_at;
	uint64_t deadline;
	/* The request that has been given the turn. It is not on the list. */
	struct rs_path_request *runner;
};

void rs_demand_note(struct rs_demand *demand, uint64_t host)
{
	uint64_t bit = rs_stir(host, 0) % RS_DEMAND_BITS, mask = UINT64_C(1)
								 << bit % 64;

	if (!demand->hosts || rs_now() - demand->since > DEMAND_SPAN)
		*demand = (struct rs_demand){ .since = rs_now() };
	demand->hosts += !(demand->seen[bit / 64] & mask);
	demand->seen[bit / 64] |= mask;
}

static struct rs_throttle *throttle_of(const struct rs_resolver *resolver)
{
	return &resolver->store->segment->throttle;
}

static struct rs_errand *find_errand(const struct rs_resolver *resolver,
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

static struct rs_errand *create_errand(struct rs_resolver *resolver,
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

static void free_errand(struct rs_resolver *resolver, struct rs_errand *errand)
{
	land(resolver, errand);
	rs_table_remove(&resolver->errands, &errand->node);
	if (resolver->table == errand)
		resolver->table = NULL;
	free(errand);
}

static void list_request(struct rs_list *list, struct rs_path_request *request)
{
	rs_list_append(list, &request->link);
	request->is_listed = true;
}

static void unlist_request(struct rs_path_request *request)
{
	if (request->is_listed)
		rs_list_cut(&request->link);
	request->is_listed = false;
}

static void tell(struct rs_resolver *resolver, struct rs_path_request *request,
		 const struct rs_path_entry *entry, enum rs_path_news news)
{
	unlist_request(request);
	request->entry = *entry;
	request->news = entry->is_absent ? RS_PATH_ABSENT : news;
	request->errand = NULL;
	list_request(&resolver->news, request);
	resolver->stats->paths_cached += request->news == RS_PATH_CACHED;
}

static void finish(struct rs_resolver *resolver, struct rs_errand *errand,
		   const struct rs_path_entry *entry, enum rs_path_news news)
{
	struct rs_path_request *request;

	rs_list_for_each_safe(request, &errand->requests,
			      struct rs_path_request, link)
		tell(resolver, request, entry, news);
	free_errand(resolver, errand);
}

/* Returns whether the store had the answer, which ends the errand. */
static bool finish_from_store(struct rs_resolver *resolver,
			      struct rs_errand *errand)
{
	struct rs_path_entry entry;

	if (!rs_path_store_find(resolver->store, &errand->key, &entry))
		return false;
	finish(resolver, errand, &entry, RS_PATH_CACHED);
	return true;
}

/* The record comes before the ticket goes, or another process would ask again.
 */
static void keep(struct rs_resolver *resolver,
		 const struct rs_path_entry *entry)
{
	struct rs_errand *errand = find_errand(resolver, &entry->key);

	rs_path_store_put(resolver->store, entry);
	resolver->writes_seen++;
	if (errand && !errand->runner)
		finish(resolver, errand, entry, RS_PATH_ANSWERED);
}

static void conclude(struct rs_resolver *resolver, struct rs_errand *errand,
		     const struct ibv_path_record *record)
{
	struct rs_path_entry entry = { .key = errand->key,
				       .born = errand->sent_at,
				       .is_absent = !record };

	if (record)
		entry.record = *record;
	rs_throttle_answered(throttle_of(resolver), errand->sent_at);
	keep(resolver, &entry);
}

static uint64_t back_off(uint64_t span, unsigned int attempts)
{
	span = rs_min(span << rs_min(attempts, DOUBLINGS), LONGEST_TIMEOUT);
	return span + rs_random() % (span / 2);
}

/* From here on, the node asks singly for what it lacks. */
static void end_table(struct rs_resolver *resolver)
{
	atomic_store(&resolver->store->segment->table_at, rs_now());
	free_errand(resolver, resolver->table);
}

static void requeue(struct rs_resolver *resolver, struct rs_errand *errand)
{
	land(resolver, errand);
	if (rs_list_empty(&errand->requests))
		free_errand(resolver, errand);
	else
		rs_list_append(&resolver->queued, &errand->link);
}

static void on_drop(struct rs_resolver *resolver, struct rs_errand *errand)
{
	resolver->stats->path_drops++;
	rs_throttle_dropped(throttle_of(resolver), errand->sent_at);
	resolver->resume_at = rs_now() +
			      back_off(FIRST_PAUSE, errand->attempts++);
	if (errand != resolver->table)
		requeue(resolver, errand);
	else if (errand->attempts < TABLE_ATTEMPTS)
		land(resolver, errand);
	else
		end_table(resolver);
}

static void take_table(struct rs_resolver *resolver,
		       const struct rs_sa_answer *answer)
{
	const struct rs_errand *table = resolver->table;
	struct rs_path_entry entry = { .key = table->key,
				       .born = table->sent_at };
	size_t sound = 0;

	while (sound < answer->count &&
	       rs_sa_record(answer, sound, &table->key, &entry.record))
		sound++;
	/* Damage may have begun within the record before the first that shows
	 * it. */
	if (sound < answer->count)
		sound = rs_left(sound, 1);
	for (size_t i = 0; i < sound; i++) {
		rs_sa_record(answer, i, &table->key, &entry.record);
		entry.key.dgid = entry.record.dgid;
		keep(resolver, &entry);
	}
	resolver->stats->path_tables_short += sound < answer->count ||
					      !rs_list_empty(&resolver->queued);
	end_table(resolver);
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
		return;
	if (errand == resolver->table && answer->status != RS_SA_BUSY)
		take_table(resolver, answer);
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
	list_request(&resolver->news, errand->runner);
}

/* It has its ticket. */
static void send_query(struct rs_resolver *resolver, struct rs_errand *errand)
{
	uint64_t patience = errand == resolver->table ? TABLE_PATIENCE : 1;
	uint64_t timeout =
		back_off(patience * rs_throttle_timeout(throttle_of(resolver)),
			 errand->attempts);
	unsigned int msec = (unsigned int)(timeout / RS_MSEC);

	errand->id = ++resolver->last_id;
	errand->sent_at = rs_now();
	errand->deadline = errand->sent_at + timeout;
	resolver->moved_at = errand->sent_at;
	resolver->stats->path_queries++;
	resolver->stats->path_tables += errand == resolver->table;
	rs_list_move(&resolver->sent, &errand->link);
	if (!resolver->sa)
		give_turn(resolver, errand, msec);
	else if (rs_sa_ask(resolver->sa, &errand->key, errand->id, msec))
		errand->deadline = 0;
}

static enum rs_admission admit(struct rs_resolver *resolver,
			       struct rs_errand *errand)
{
	enum rs_admission admission = rs_throttle_take(
		throttle_of(resolver), errand->node.key, &errand->ticket);

	errand->is_sent = admission == RS_ADMITTED;
	return admission;
}

static bool table_pays(const struct rs_resolver *resolver)
{
	const struct rs_path_store *store = resolver->store;
	uint64_t last = atomic_load(&store->segment->table_at);

	/* LIDs are given out from 1 up, so ours says how large the subnet is at
	 * least. */
	return resolver->sa &&
	       resolver->demand->hosts >=
		       rs_max(TABLE_HOSTS,
			      resolver->sa->port->lid / TABLE_SHARE) &&
	       (!last || last < rs_path_store_valid_from(store) ||
		rs_now() - last > store->lifetime / 2);
}

/* Returns whether the queued errands should wait for a table, ours or
 * another's. */
static bool awaits_table(struct rs_resolver *resolver)
{
	struct rs_path_key key =
		rs_list_first(&resolver->queued, struct rs_errand, link)->key;

	memset(&key.dgid, 0, sizeof(key.dgid));
	if ((resolver->table && resolver->table->is_sent) ||
	    rs_throttle_is_asked(throttle_of(resolver), rs_path_key_hash(&key)))
		return true;
	if (!resolver->table && table_pays(resolver))
		resolver->table = create_errand(resolver, &key);
	if (!resolver->table)
		return false;
	if (admit(resolver, resolver->table) != RS_ADMITTED)
		return true;
	/* Another process may have got one since we looked. */
	if (table_pays(resolver))
		send_query(resolver, resolver->table);
	else
		free_errand(resolver, resolver->table);
	return true;
}

static void send_queued(struct rs_resolver *resolver)
{
	struct rs_errand *errand;

	if (rs_list_empty(&resolver->queued) ||
	    rs_now() < resolver->resume_at ||
	    rs_now() < rs_path_store_valid_from(resolver->store) ||
	    awaits_table(resolver))
		return;
	rs_list_for_each_safe(errand, &resolver->queued, struct rs_errand,
			      link) {
		enum rs_admission admission = admit(resolver, errand);

		if (admission == RS_WINDOW_FULL)
			return;
		if (admission == RS_ADMITTED &&
		    !finish_from_store(resolver, errand))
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
	uint64_t writes = atomic_load(&resolver->store->segment->writes);
	struct rs_errand *errand;

	if (writes == resolver->writes_seen)
		return;
	resolver->writes_seen = writes;
	rs_list_for_each_safe(errand, &resolver->queued, struct rs_errand, link)
		finish_from_store(resolver, errand);
}

uint64_t rs_resolver_run(struct rs_resolver *resolver)
{
	struct rs_sa_answer answer;
	uint64_t now;

	while (resolver->sa && !rs_list_empty(&resolver->sent) &&
	       rs_sa_next_answer(resolver->sa, &answer))
		take_answer(resolver, &answer);
	watch_sent(resolver);
	look_at_store(resolver);
	send_queued(resolver);

	if (rs_list_empty(&resolver->queued) && rs_list_empty(&resolver->sent))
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
	unlist_request(request);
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
		tell(resolver, request, &entry, RS_PATH_CACHED);
		return 0;
	}
	errand = find_errand(resolver, key);
	if (!errand) {
		errand = create_errand(resolver, key);
		if (!errand)
			return -ENOMEM;
		rs_list_append(&resolver->queued, &errand->link);
		resolver->moved_at = rs_now();
	}
	request->errand = errand;
	list_request(&errand->requests, request);
	return 0;
}

void rs_resolver_cancel(struct rs_resolver *resolver,
			struct rs_path_request *request)
{
	struct rs_errand *errand = request->errand;

	unlist_request(request);
	request->errand = NULL;
	if (!errand)
		return;
	/* Any other query that is out goes on, and counts against the window.
	 */
	if (errand->runner == request) {
		errand->runner = NULL;
		requeue(resolver, errand);
	} else if (!errand->is_sent && rs_list_empty(&errand->requests)) {
		free_errand(resolver, errand);
	}
}

void rs_resolver_learn(struct rs_resolver *resolver,
		       struct rs_path_request *request, int err,
		       const struct ibv_path_record *record)
{
	struct rs_errand *errand = request->errand;

	errand->runner = NULL;
	if (err)
		list_request(&errand->requests, request);
	else
		request->errand = NULL;
	request->entry.born = errand->sent_at;

	if (err == -ETIMEDOUT || err == -EBUSY)
		on_drop(resolver, errand);
	else if (err || record)
		conclude(resolver, errand, err ? NULL : record);
	else
		requeue(resolver, errand);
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
		free_errand(resolver, errand);
	if (resolver->table)
		free_errand(resolver, resolver->table);
	rs_table_destroy(&resolver->errands);
}
