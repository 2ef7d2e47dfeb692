/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Threads allocate, send and free at once, so that each keeps being handed an
 * address that another has only just given up.
 */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "stale/rig.h"

#define THREADS 4
#define ROUNDS 90
#define LEN (64 * KIB)
/* Uses of one allocation, of which the later ones can hit. */
#define USES 2

/* Its counter is the context of its operations, which any thread may reap. */
struct talker {
	pthread_t thread;
	uint64_t tag;
	unsigned int posted;
	atomic_uint completed;
};

static void reap(struct bed_node *node)
{
	struct fi_cq_tagged_entry entry;
	ssize_t count = fi_cq_read(node->cq, &entry, 1);

	cr_assert(count == 1 || count == -FI_EAGAIN);
	if (count == 1)
		atomic_fetch_add((atomic_uint *)entry.op_context, 1);
}

static void reap_both(void)
{
	reap(rig.subject);
	reap(rig.peer);
	world_idle();
}

static void exchange(struct talker *talker, char *out, char *in)
{
	uint64_t id = talker->tag << 16 | talker->posted;

	bed_fill(out, LEN, id);
	cr_assert(!fi_tsend(rig.subject->ep, out, LEN, NULL,
			    bed_addr(rig.subject, rig.peer), talker->tag,
			    &talker->completed));
	cr_assert(!fi_trecv(rig.peer->ep, in, LEN, NULL, FI_ADDR_UNSPEC,
			    talker->tag, 0, &talker->completed));
	talker->posted += 2;
	WORLD_UNTIL(talker->completed == talker->posted, reap_both());
	bed_check(in, LEN, id);
}

static void use(struct talker *talker, char *pair)
{
	cr_assert(pair);
	for (int i = 0; i < USES; i++)
		exchange(talker, pair, pair + LEN);
}

static void *talk(void *arg)
{
	for (unsigned int round = 0; round < ROUNDS; round++) {
		char *pair;

		if (round % 3) {
			pair = host_map(2 * LEN, PRIVATE_ANONYMOUS, -1);
			use(arg, pair);
			SYS(munmap(pair, 2 * LEN));
		} else {
			pair = malloc(2 * LEN);
			use(arg, pair);
			free(pair);
			malloc_trim(0);
		}
	}
	return NULL;
}

RIG_TEST(threads, allocate_free_and_send_at_once)
{
	struct talker talkers[THREADS] = { 0 };

	/* Trimming then waits for the monitor, holding the lock that all need.
	 */
	cr_assert(mallopt(M_ARENA_MAX, 1));
	cr_assert(mallopt(M_MMAP_THRESHOLD, MIB));
	for (size_t i = 0; i < THREADS; i++) {
		talkers[i].tag = i;
		cr_assert(!pthread_create(&talkers[i].thread, NULL, talk,
					  &talkers[i]));
	}
	for (size_t i = 0; i < THREADS; i++)
		cr_assert(!pthread_join(talkers[i].thread, NULL));

	for (int i = 0; i < 2; i++) {
		struct fi_rdmastor_counters counters =
			rig_counters(i ? rig.subject : rig.peer);

		cr_assert_eq(counters.cache_hits > 0, rig.mode == RIG_CACHED);
		cr_assert_eq(counters.cache_invalidations > 0,
			     rig.mode == RIG_CACHED);
	}
}
