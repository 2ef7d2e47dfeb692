/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "paths/asker.h"

#include <stdlib.h>

#define PATIENCE (120000 * RS_MSEC)

/* The caller opens its cache. */
static struct asker *create(void)
{
	struct asker *asker = calloc(1, sizeof(*asker));

	cr_assert(asker);
	BED_MUST(rs_sa_query_port(&asker->port, NULL, 0));
	BED_MUST(rs_sa_open(&asker->sa, &asker->port));
	asker->resolver = (struct rs_resolver){ .cache = &asker->cache,
						.sa = &asker->sa,
						.demand = &asker->demand,
						.stats = &asker->stats };
	BED_MUST(rs_resolver_init(&asker->resolver));
	return asker;
}

struct asker *asker_open(void)
{
	struct asker *asker = create();

	BED_MUST(rs_path_cache_share(&asker->cache, folder(), &asker->port,
				     LIFETIME));
	return asker;
}

struct asker *asker_open_alone(size_t slots)
{
	struct asker *asker = create();

	BED_MUST(rs_path_cache_create(&asker->cache, slots, LIFETIME));
	return asker;
}

void asker_close(struct asker *asker)
{
	for (size_t host = 0; host <= SIM_HOSTS; host++)
		rs_resolver_cancel(&asker->resolver, &asker->requests[host]);
	rs_resolver_destroy(&asker->resolver);
	rs_sa_close(&asker->sa);
	rs_path_cache_close(&asker->cache);
	free(asker);
}

void asker_run(void (*body)(struct asker *asker))
{
	struct asker *asker;

	sim_use_infiniband();
	folder_empty();
	asker = asker_open();
	body(asker);
	asker_close(asker);
}

struct rs_path_key key_to(unsigned int host)
{
	return (struct rs_path_key){ .sgid = sim_host_gid(1),
				     .dgid = sim_host_gid(host),
				     .pkey = RS_PKEY_MASK };
}

struct rs_path_entry entry_to(unsigned int host)
{
	struct rs_path_entry entry = { .key = key_to(host), .born = rs_now() };
	const struct ibv_path_record wanted = { .sgid = entry.key.sgid,
						.pkey = UINT16_MAX };

	entry.is_absent = !sim_find_path(&wanted, host, &entry.record);
	return entry;
}

bool is_cached(const struct asker *asker, unsigned int host)
{
	struct rs_path_key key = key_to(host);
	struct rs_path_entry entry;

	return rs_path_cache_find(&asker->cache, &key, &entry);
}

void asker_ask(struct asker *asker, unsigned int count)
{
	for (unsigned int host = 1; host <= count; host++) {
		struct rs_path_request *request = &asker->requests[host];

		*request =
			(struct rs_path_request){ .entry.key = key_to(host) };
		rs_demand_note(&asker->demand, host);
		if (rs_resolver_submit(&asker->resolver, request))
			BED_MUST(rs_resolver_submit(&asker->resolver, request));
		asker->waiting++;
	}
}

void asker_step(struct asker *asker)
{
	uint64_t next = rs_resolver_progress(&asker->resolver);

	while (rs_resolver_next(&asker->resolver))
		asker->waiting--;
	if (!asker->waiting)
		return;
	cr_assert_neq(next, RS_NEVER, "a request is forgotten");
	sim_advance(rs_sub_sat(next, rs_now()));
}

void asker_await(struct asker *asker, unsigned int count)
{
	uint64_t limit = rs_now() + PATIENCE;

	while (asker->waiting && rs_now() < limit)
		asker_step(asker);
	cr_assert_eq(asker->waiting, 0, "%zu paths never came", asker->waiting);
	for (unsigned int host = 1; host <= count; host++) {
		const struct rs_path_request *request = &asker->requests[host];
		struct rs_path_entry truth = entry_to(host);

		if (truth.is_absent != (request->status == RS_PATH_ABSENT) ||
		    (!truth.is_absent &&
		     memcmp(&request->entry.record, &truth.record,
			    sizeof(truth.record)) != 0))
			cr_assert_fail("the path to host %u is wrong", host);
	}
}

void asker_resolve(struct asker *asker, unsigned int count)
{
	asker_ask(asker, count);
	asker_await(asker, count);
}
