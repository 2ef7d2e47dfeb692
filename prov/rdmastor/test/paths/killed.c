/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Real processes, killed at the worst moments. They inherit the clock. */
#include <signal.h>
#include <sys/wait.h>

#include "paths/asker.h"

#define FEW 8
#define MANY 100

static void await_death(pid_t child)
{
	int status;

	cr_assert_eq(waitpid(child, &status, 0), child);
	cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* A write can end at a page's edge, if its process is killed. */
ASKER_TEST(killed, half_a_record_is_a_miss, 1)
{
	uint64_t old[RS_PATH_SLOT_WORDS], torn[RS_PATH_SLOT_WORDS];
	struct rs_path_entry entry = entry_to(2), found;
	struct rs_path_segment *segment = asker->cache.segment;
	size_t index = rs_path_key_hash(&entry.key) % RS_SHARED_PATH_SLOTS;

	rs_path_cache_put(&asker->cache, &entry);
	cr_assert(rs_path_cache_find(&asker->cache, &entry.key, &found));
	rs_segment_read(segment, index, 1, old);
	sim_advance(RS_MSEC);
	entry.born = rs_now();
	entry.record.mtu = IBV_MTU_256;
	rs_path_cache_put(&asker->cache, &entry);
	rs_segment_read(segment, index, 1, torn);
	memcpy(&torn[RS_PATH_SLOT_WORDS / 2], &old[RS_PATH_SLOT_WORDS / 2],
	       sizeof(old) / 2);
	rs_segment_write(segment, index, torn);

	cr_assert(!rs_path_cache_find(&asker->cache, &entry.key, &found));
	rs_path_cache_put(&asker->cache, &entry);
	cr_assert(rs_path_cache_find(&asker->cache, &entry.key, &found));
	cr_assert_eq(found.record.mtu, IBV_MTU_256);
}

/* Both ends of each record carry the same number. */
static _Noreturn void write_for_ever(struct rs_path_cache *cache,
				     uint64_t number)
{
	struct rs_path_entry entry = entry_to(2);

	alarm(60);
	for (;; number++) {
		entry.record.service_id = number;
		entry.record.preference = (uint8_t)number;
		rs_path_cache_put(cache, &entry);
	}
}

ASKER_TEST(killed, racing_writers_never_show_a_mixture, 3)
{
	struct rs_path_entry entry = entry_to(2), found;
	pid_t writers[2];
	size_t mixed = 0;

	for (size_t i = 0; i < BED_COUNT(writers); i++) {
		writers[i] = fork();
		cr_assert_geq(writers[i], 0);
		if (!writers[i])
			write_for_ever(&asker->cache, 100 * i);
	}
	for (size_t hits = 0; hits < 10000;) {
		if (!rs_path_cache_find(&asker->cache, &entry.key, &found))
			continue;
		hits++;
		mixed += (uint8_t)found.record.service_id !=
			 found.record.preference;
	}
	for (size_t i = 0; i < BED_COUNT(writers); i++) {
		kill(writers[i], SIGKILL);
		await_death(writers[i]);
	}
	cr_assert_eq(mixed, 0);
	rs_path_cache_put(&asker->cache, &entry);
	asker_resolve(asker, FEW);
}

static void outlives_an_asker_of(struct asker *asker, unsigned int count)
{
	uint64_t start = rs_now();
	pid_t child = fork();

	if (!child) {
		asker_ask(asker, count);
		rs_resolver_progress(&asker->resolver);
		(void)raise(SIGKILL);
	}
	await_death(child);
	asker_ask(asker, count);
	asker_step(asker);
	cr_assert_eq(sim_subnet()->queries, 0, "the child held no token");
	asker_await(asker, count);
	cr_assert_lt(rs_now() - start, RS_MSEC * 2 * RS_SA_TOKEN_MSEC);
}

ASKER_TEST(killed, tokens_for_the_whole_window_lapse, 1)
{
	outlives_an_asker_of(asker, FEW);
}

ASKER_TEST(killed, a_token_for_a_table_lapses, 1)
{
	outlives_an_asker_of(asker, MANY);
	cr_assert_eq(sim_subnet()->tables, 1);
}
