/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * One SA GetTable query, for the paths to all destinations.
 *
 * While it holds its token, all queries of the node wait for it. An overdue
 * table may be lost, deep in the SA's queue, or never to come. So the token is
 * then released, and single queries go ahead. If one of those is answered
 * first, the table was lost, and is asked for again. The answer to any attempt
 * will do.
 */
#include "base/os.h"
#include "path/query.h"

/*
 * A table pays once this many hosts are wanted, or in a large subnet this share
 * of it: with 1,024 hosts, a record in a table costs OpenSM a 13th of a query.
 */
#define TABLE_HOSTS 32
#define TABLE_SHARE 16
#define DEMAND_SPAN (60000 * RS_MSEC)
/* The least time between tables, so single queries can fill the gaps. */
#define SHORTEST_GAP (10000 * RS_MSEC)

/* A table is overdue after this many timeouts of a single query. */
#define TIMEOUT_FACTOR 4
/* OpenSM lets a query wait this long. */
#define LONGEST_QUEUE (10000 * RS_MSEC)
/* A table is long, so the answer to a query this much later may overtake it. */
#define HEAD_START (250 * RS_MSEC)
/* The kernel discards a later answer. */
#define LISTEN_MSEC 25000

void rs_demand_note(struct rs_demand *demand, uint64_t host)
{
	uint64_t bit = rs_hash_mix(host, 0) % RS_DEMAND_BITS,
		 mask = UINT64_C(1) << bit % 64;

	if (!demand->hosts || rs_now() - demand->since > DEMAND_SPAN)
		*demand = (struct rs_demand){ .since = rs_now() };
	demand->hosts += !(demand->seen[bit / 64] & mask);
	demand->seen[bit / 64] |= mask;
}

static bool is_worthwhile(const struct rs_resolver *resolver)
{
	const struct rs_path_cache *cache = resolver->cache;
	uint64_t last = cache->segment->table_at;

	/* LIDs are assigned from 1 up, so ours bounds the subnet's size. */
	return resolver->sa &&
	       resolver->demand->hosts >=
		       rs_max(TABLE_HOSTS,
			      resolver->sa->port->lid / TABLE_SHARE) &&
	       (!last || last < rs_path_cache_valid_from(cache) ||
		rs_now() - last > rs_max(cache->lifetime / 2, SHORTEST_GAP));
}

void rs_table_query_close(struct rs_resolver *resolver)
{
	rs_sa_window_release(&resolver->table.token);
	resolver->table.attempts = 0;
}

/*
 * Lets the node's single queries go ahead. A flush since @sent_at has made this
 * table useless, so it then does not delay the next.
 */
static void end_waiting(struct rs_resolver *resolver, uint64_t sent_at)
{
	if (sent_at >= rs_path_cache_valid_from(resolver->cache))
		resolver->cache->segment->table_at = rs_now();
	rs_sa_window_release(&resolver->table.token);
	resolver->moved_at = rs_now();
}

static void on_busy(struct rs_resolver *resolver)
{
	struct rs_table_query *table = &resolver->table;
	unsigned int last = table->attempts - 1;

	rs_resolver_back_off(resolver, table->sent_at[last], last);
	table->retry_at = resolver->resume_at;
	table->is_busy = true;
}

static void attempt(struct rs_resolver *resolver)
{
	struct rs_table_query *table = &resolver->table;
	uint64_t timeout = rs_sa_window_timeout(rs_resolver_window(resolver));
	unsigned int number = table->attempts++;

	table->sent_at[number] = rs_now();
	table->overdue_at = rs_now() +
			    rs_sa_backoff(TIMEOUT_FACTOR * timeout, 0);
	table->retry_at = rs_now() + rs_sa_backoff(LONGEST_QUEUE, 0);
	table->is_busy = false;
	resolver->moved_at = rs_now();
	resolver->stats->path_queries++;
	resolver->stats->path_tables++;
	if (rs_sa_ask(resolver->sa, &table->key, table->first_id + number,
		      LISTEN_MSEC))
		on_busy(resolver);
}

bool rs_table_query_is_awaited(struct rs_resolver *resolver)
{
	struct rs_path_key key = rs_list_first(&resolver->queued,
					       struct rs_path_query, link)
					 ->key;
	struct rs_sa_window *sa_window = rs_resolver_window(resolver);
	struct rs_table_query *table = &resolver->table;

	memset(&key.dgid, 0, sizeof(key.dgid));
	if (table->token.sa_window ||
	    rs_sa_window_is_asked(sa_window, rs_path_key_hash(&key)))
		return true;
	if (table->attempts || !is_worthwhile(resolver))
		return false;
	if (rs_sa_window_take(sa_window, rs_path_key_hash(&key),
			      &table->token) != RS_ADMITTED)
		return true;
	/* Another process may have fetched a table since we looked. */
	if (!is_worthwhile(resolver)) {
		rs_sa_window_release(&table->token);
		return true;
	}
	table->key = key;
	table->first_id = resolver->last_id + 1;
	resolver->last_id += RS_TABLE_ATTEMPTS;
	attempt(resolver);
	return true;
}

static void keep_records(struct rs_resolver *resolver,
			 const struct rs_sa_answer *answer, uint64_t sent_at)
{
	const struct rs_path_key *key = &resolver->table.key;
	struct rs_path_entry entry = { .key = *key, .born = sent_at };
	size_t valid = 0;

	while (valid < answer->count &&
	       rs_sa_record(answer, valid, key, &entry.record))
		valid++;
	/* The record before the first bad one may be damaged too. */
	if (valid < answer->count)
		valid = rs_sub_sat(valid, 1);
	for (size_t i = 0; i < valid; i++) {
		rs_sa_record(answer, i, key, &entry.record);
		entry.key.dgid = entry.record.dgid;
		rs_resolver_keep(resolver, &entry);
	}
	resolver->stats->path_tables_short += valid < answer->count ||
					      !rs_list_empty(&resolver->queued);
}

void rs_table_query_take(struct rs_resolver *resolver,
			 const struct rs_sa_answer *answer)
{
	struct rs_table_query *table = &resolver->table;
	uint32_t number = answer->id - table->first_id;

	if (number >= table->attempts)
		return;
	if (answer->status != RS_SA_BUSY) {
		keep_records(resolver, answer, table->sent_at[number]);
		end_waiting(resolver, table->sent_at[number]);
		rs_table_query_close(resolver);
	} else if (number == table->attempts - 1 && !table->is_busy) {
		on_busy(resolver);
	}
}

static void retry(struct rs_resolver *resolver, uint64_t sent_at)
{
	if (!resolver->table.is_busy)
		rs_resolver_back_off(resolver, sent_at, 0);
	if (resolver->table.attempts < RS_TABLE_ATTEMPTS) {
		attempt(resolver);
		return;
	}
	end_waiting(resolver, sent_at);
	rs_table_query_close(resolver);
}

void rs_table_query_watch(struct rs_resolver *resolver)
{
	struct rs_table_query *table = &resolver->table;
	uint64_t now = rs_now(), sent_at;

	if (!table->attempts)
		return;
	sent_at = table->sent_at[table->attempts - 1];
	if (table->token.sa_window && now >= table->overdue_at)
		end_waiting(resolver, sent_at);
	rs_sa_window_renew(&table->token);

	if (!table->token.sa_window && !resolver->queries.count)
		rs_table_query_close(resolver);
	else if (now >= rs_path_cache_valid_from(resolver->cache) &&
		 (now >= table->retry_at ||
		  resolver->answered_up_to > sent_at + HEAD_START))
		retry(resolver, sent_at);
}
