/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* An administrator that is overloaded, or whose replies are short or wrong. */
#include <infiniband/umad_sa.h>
#include <stdlib.h>

#include "paths/asker.h"

#define HEADER_SIZE offsetof(struct umad_sa_packet, data)
#define RECORD_SIZE sizeof(struct ibv_path_record)
/* Too few for a table, and enough. */
#define FEW 24
#define MANY 100

static bool is_table(const struct umad_sa_packet *mad)
{
	return mad->mad_hdr.method == UMAD_SA_METHOD_GET_TABLE_RESP;
}

static unsigned int window_of(const struct asker *asker)
{
	return rs_sa_window_size(&asker->cache.segment->sa_window);
}

ASKER_TEST(window, processes_share_it, 1)
{
	struct asker *other = asker_open();

	sim_subnet()->delay = 50 * RS_MSEC;
	asker_ask(asker, 1);
	asker_step(asker);
	asker_ask(other, FEW);
	asker_step(other);
	cr_assert_eq(sim_subnet()->queries, window_of(asker));
	cr_assert_lt(window_of(asker), FEW);
	while (asker->waiting || other->waiting) {
		asker_step(asker);
		asker_step(other);
	}
	asker_await(other, FEW);
	cr_assert_eq(sim_subnet()->queries, FEW);
	asker_close(other);
}

static void shrinks_after(struct asker *asker, unsigned int *mishaps)
{
	unsigned int first = window_of(asker), grown;

	asker_resolve(asker, FEW);
	grown = window_of(asker);
	cr_assert_gt(grown, first);

	rs_path_cache_flush(&asker->cache, 0);
	*mishaps = 1;
	asker_resolve(asker, 1);
	cr_assert_lt(window_of(asker), grown);
	cr_assert_eq(asker->stats.path_drops, 1);
	cr_assert_eq(sim_subnet()->queries, FEW + 2);
}

ASKER_TEST(window, answers_widen_it_and_a_drop_narrows_it, 3)
{
	shrinks_after(asker, &sim_subnet()->drops);
}

ASKER_TEST(window, answers_widen_it_and_a_busy_reply_narrows_it, 3)
{
	shrinks_after(asker, &sim_subnet()->busy_replies);
}

ASKER_TEST(window, a_busy_administrator_is_not_hammered, 3)
{
	uint64_t end = rs_now() + 10000 * RS_MSEC;

	sim_subnet()->busy_replies = 100000;
	asker_ask(asker, 1);
	while (rs_now() < end)
		asker_step(asker);
	cr_assert_lt(sim_subnet()->queries, 40);
	sim_subnet()->busy_replies = 0;
	asker_await(asker, 1);
}

ASKER_TEST(tables, a_whole_one_is_the_only_query, 1)
{
	asker_resolve(asker, MANY);
	cr_assert_eq(sim_subnet()->queries, 1);
	cr_assert_eq(asker->stats.path_tables, 1);
	cr_assert_eq(asker->stats.path_tables_short, 0);
	cr_assert(is_cached(asker, SIM_HOSTS));
}

ASKER_TEST(tables, one_that_lacks_a_host_does_not_prove_it_absent, 1)
{
	sim_subnet()->lids[5] = 0;
	asker_resolve(asker, MANY);
	cr_assert_eq(sim_subnet()->queries, 2);
}

/* What follows the cut may be there as zeros, or be missing. */
static void cut_table(void *mad, size_t *len)
{
	size_t cut = HEADER_SIZE + sim_random(MANY / 2 * RECORD_SIZE);

	if (!is_table(mad))
		return;
	memset((char *)mad + cut, 0, *len - cut);
	if (sim_random(2))
		*len = cut;
}

/* As ibsim does it. */
static void keep_one_packet(void *mad, size_t *len)
{
	if (!is_table(mad))
		return;
	*len = HEADER_SIZE + 3 * RECORD_SIZE;
	((char *)mad)[*len - 1]++;
}

static void refuse_table(void *mad, size_t *len)
{
	if (is_table(mad))
		((struct umad_hdr *)mad)->status =
			htobe16(UMAD_SA_STATUS_TOO_MANY_RECORDS << 8);
}

static void fills_in_after(struct asker *asker, sim_reply_tap *tap)
{
	sim_subnet()->tap = tap;
	asker_resolve(asker, MANY);
	cr_assert_eq(sim_subnet()->tables, 1);
	cr_assert_eq(asker->stats.path_tables_short, 1);
	cr_assert_leq(sim_subnet()->queries, 1 + MANY);
}

ASKER_TEST(tables, single_queries_fill_in_after_any_cut, 100)
{
	fills_in_after(asker, cut_table);
}

ASKER_TEST(tables, the_last_record_of_one_packet_is_not_trusted, 1)
{
	fills_in_after(asker, keep_one_packet);
}

ASKER_TEST(tables, single_queries_follow_a_refusal, 1)
{
	fills_in_after(asker, refuse_table);
}

ASKER_TEST(tables, a_short_one_is_not_repeated_with_a_lifetime_of_zero, 1)
{
	asker->cache.lifetime = 0;
	fills_in_after(asker, keep_one_packet);
}

static void be_busy_for_tables(void *mad, size_t *len)
{
	if (is_table(mad))
		((struct umad_hdr *)mad)->status =
			htobe16(UMAD_SA_STATUS_NO_RESOURCES << 8);
}

ASKER_TEST(tables, one_that_never_comes_is_given_up, 3)
{
	sim_subnet()->tap = be_busy_for_tables;
	asker_resolve(asker, MANY);
	cr_assert(sim_subnet()->tables > 1 && sim_subnet()->tables < 10);
}

/* Spoils the first reply, in the way that the seed picks. */
static void spoil_once(void *bytes, size_t *len)
{
	struct umad_sa_packet *mad = bytes;
	struct ibv_path_record record;

	memcpy(&record, mad->data, sizeof(record));
	switch (world_case(14)) {
	case 0:
		record.dgid = sim_host_gid(2);
		break;
	case 1:
		record.sgid = sim_host_gid(2);
		break;
	case 2:
		record.dlid = 0;
		break;
	case 3:
		record.slid = htobe16(0xc001);
		break;
	case 4:
		record.pkey = htobe16(0x8002);
		break;
	case 5:
		record.mtu = IBV_MTU_4096 + 1;
		break;
	case 6:
		record.rate = 0;
		break;
	case 7:
		record.reversible_numpath = 0;
		break;
	case 8:
		mad->mad_hdr.tid ^= htobe64(0x1000);
		break;
	case 9:
		mad->mad_hdr.attr_id++;
		break;
	case 10:
		mad->mad_hdr.mgmt_class++;
		break;
	case 11:
		/* The kernel's word that the query has timed out. */
		mad->mad_hdr.method = UMAD_METHOD_GET;
		*len = sizeof(mad->mad_hdr);
		break;
	default:
		*len = sim_random(HEADER_SIZE + RECORD_SIZE);
	}
	memcpy(mad->data, &record, sizeof(record));
	sim_subnet()->tap = NULL;
}

ASKER_TEST(replies, a_malformed_one_is_asked_for_again, 28)
{
	sim_subnet()->tap = spoil_once;
	asker_resolve(asker, 1);
	cr_assert_eq(sim_subnet()->queries, 2);
}

static void parse_random_reply(size_t len)
{
	const struct umad_hdr header = {
		.mgmt_class = UMAD_CLASS_SUBN_ADM,
		.method = sim_random(2) ? UMAD_SA_METHOD_GET_TABLE_RESP :
					  UMAD_METHOD_GET_RESP,
		.attr_id = htobe16(UMAD_SA_ATTR_PATH_REC),
	};
	uint8_t *mad = malloc(len + 1);
	struct rs_sa_answer answer;

	cr_assert(mad);
	for (size_t i = 0; i < len; i++)
		mad[i] = sim_random(2) ? 0 : sim_random(32);
	memcpy(mad, &header, rs_min(len, sizeof(header)));
	if (rs_sa_parse(&answer, mad, len) && answer.count)
		cr_assert(answer.stride >= RECORD_SIZE &&
			  HEADER_SIZE + answer.count * answer.stride <= len);
	free(mad);
}

WORLD_TEST(replies, no_record_lies_beyond_the_end, 2)
{
	for (size_t len = 0; len < 600; len++)
		parse_random_reply(len);
}
