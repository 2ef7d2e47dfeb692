/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "resolve.h"

#include "base/os.h"

static size_t take_news(struct rs_resolver *resolver)
{
	struct rs_path_request *request;
	size_t count = 0;

	for (; (request = rs_resolver_next(resolver)); count++)
		rs_container_of(request, struct wish, request)->is_answered =
			true;
	return count;
}

/* The manager may have moved, or the port, while we were asking. */
static void look_at_port(struct lookup *lookup)
{
	struct rs_sa_port now;

	if (rs_sa_query_port(&now, lookup->port.device, lookup->port.number))
		return;
	lookup->port = now;
	rs_path_cache_check(&lookup->cache, &now);
}

static void await_answers(struct lookup *lookup, struct rs_resolver *resolver,
			  size_t left, uint64_t patience)
{
	uint64_t deadline = rs_now() + patience, drops = 0;

	while (left && rs_now() < deadline) {
		uint64_t next = rs_min(rs_resolver_progress(resolver),
				       deadline);
		size_t answered = take_news(resolver);

		left -= answered;
		if (answered)
			deadline = rs_now() + patience;
		if (drops != lookup->stats.path_drops)
			look_at_port(lookup);
		drops = lookup->stats.path_drops;
		if (left)
			rs_sa_await(
				resolver->sa,
				(int)(rs_sub_sat(next, rs_now()) / RS_MSEC) +
					1);
	}
}

static int ask_all(struct lookup *lookup, struct rs_resolver *resolver,
		   struct rs_demand *demand)
{
	int err = rs_resolver_init(resolver);

	for (size_t i = 0; !err && i < lookup->count; i++) {
		struct rs_path_request *request = &lookup->wishes[i].request;

		rs_demand_note(demand, rs_path_key_hash(&request->entry.key));
		err = rs_resolver_submit(resolver, request);
	}
	return err;
}

int resolve(struct lookup *lookup, uint64_t patience)
{
	struct rs_demand demand = { 0 };
	struct rs_resolver resolver = { .cache = &lookup->cache,
					.demand = &demand,
					.stats = &lookup->stats };
	int err = ask_all(lookup, &resolver, &demand);
	size_t left = lookup->count - take_news(&resolver);
	struct rs_sa sa;

	if (!err && left)
		err = rs_sa_open(&sa, &lookup->port);
	if (!err && left) {
		resolver.sa = &sa;
		await_answers(lookup, &resolver, left, patience);
		rs_sa_close(&sa);
	}
	for (size_t i = 0; i < lookup->count; i++)
		rs_resolver_cancel(&resolver, &lookup->wishes[i].request);
	rs_resolver_destroy(&resolver);
	return err;
}
