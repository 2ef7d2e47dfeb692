/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A buffer is used until it is cached, replaced at the same address, and used
 * again. The same trials then run against a sabotaged monitor, to show that
 * each of them would catch a stale page.
 */
#include <stdatomic.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "mr/monitor.h"
#include "stale/rig.h"
#include "stale/ways.h"

static _Atomic enum {
	INTACT,
	/* Changes never reach the cache. */
	DEAF,
	/* Any memory passes for watched. */
	CREDULOUS,
	/* Each time that a cache asks, everything has gone. */
	AMNESIC
} sabotage;

bool __real_rs_monitor_next(uint64_t *cursor, struct rs_range *gone);
bool __real_rs_monitor_watch(struct rs_range range, struct rs_seams *seams);
bool __real_rs_monitor_confirm(struct rs_range range,
			       const struct rs_seams *seams);

bool __wrap_rs_monitor_next(uint64_t *cursor, struct rs_range *gone)
{
	static _Thread_local bool told;

	switch (atomic_load(&sabotage)) {
	case DEAF:
		*cursor = rs_monitor_cursor();
		return false;
	case AMNESIC:
		*gone = RS_EVERY_ADDRESS;
		told = !told;
		return told;
	default:
		return __real_rs_monitor_next(cursor, gone);
	}
}

bool __wrap_rs_monitor_watch(struct rs_range range, struct rs_seams *seams)
{
	return __real_rs_monitor_watch(range, seams) || sabotage == CREDULOUS;
}

bool __wrap_rs_monitor_confirm(struct rs_range range,
			       const struct rs_seams *seams)
{
	return __real_rs_monitor_confirm(range, seams) || sabotage != INTACT;
}

static uint64_t invalidations(void)
{
	return rig_counters(rig.subject).cache_invalidations;
}

static void expect_right(const struct way *way, enum rig_use use,
			 struct part part)
{
	bool cached = way->kind->cacheable && rig.mode == RIG_CACHED;
	struct place place;
	uint64_t before;

	way->kind->obtain(&place);
	rig_warm(use, place.buf, PLACE_LEN, way->kind->cacheable);
	before = invalidations();
	way->replace(&place, part);
	cr_assert(rig_carry(use, place.buf, PLACE_LEN),
		  "stale bytes: %s, %s, %zu bytes at %zu", rig_use_names[use],
		  way->name, part.len, part.offset);

	/* That use may have come too soon for the cache to hear of it. */
	if (cached && invalidations() == before) {
		rig_settle();
		cr_assert(rig_carry(use, place.buf, PLACE_LEN));
	}
	cr_assert_eq(invalidations() > before, cached, "invalidations: %s, %s",
		     rig_use_names[use], way->name);
	way->kind->release(&place);
}

/* Over the uses, each part is replaced both through libc and round it. */
static void try_every_way(enum rig_use use)
{
	const struct part parts[] = {
		{ 0, PLACE_LEN, use % 2 },
		{ 0, PAGE, !(use % 2) },
		{ PLACE_LEN / 2, PAGE, use % 2 },
		{ PLACE_LEN - PAGE, PAGE, !(use % 2) },
	};
	/* With no cache, nothing depends on the part. */
	size_t count = rig.mode == RIG_CACHED ? BED_COUNT(parts) : 1;

	for (const struct way *way = ways; way < ways + way_count; way++)
		for (size_t i = 0; i < (way->ignores_part ? 1 : count); i++)
			expect_right(way, use, parts[i]);
}

TestSuite(replaced, .init = ways_prepare_heap);

RIG_TEST(replaced, in_messages)
{
	try_every_way(RIG_SEND);
	try_every_way(RIG_RECEIVE);
}

RIG_TEST(replaced, in_rma)
{
	for (enum rig_use use = RIG_READ_INTO; use < RIG_USE_COUNT; use++)
		try_every_way(use);
}

/* Cases that only a cache has */

BED_TEST(replaced, while_the_old_pages_are_still_registered, 1)
{
	char *buf = host_map_apart(PLACE_LEN);

	rig_open(RIG_CACHED);
	for (enum rig_use use = 0; use < RIG_USE_COUNT; use++) {
		struct fid_mr *old;

		rig_warm(use, buf, PLACE_LEN, true);
		old = rig_register(rig.subject, buf, PLACE_LEN, FI_REMOTE_READ);
		host_map_over(buf, PLACE_LEN);
		rig_warm(use, buf, PLACE_LEN, true);
		cr_assert(!fi_close(&old->fid));
		rig_warm(use, buf, PLACE_LEN, true);
	}
}

/* On Soft-RoCE a send is pinned by itself, and a write is merged. */
BED_TEST(replaced, at_the_far_end_of_a_merged_entry, 1)
{
	char *low = host_map_apart(2 * PLACE_LEN), *high = low + PLACE_LEN - 1;

	rig_open(RIG_CACHED);
	rig_warm(RIG_WRITE_FROM, low, PLACE_LEN, true);
	rig_warm(RIG_WRITE_FROM, high, PLACE_LEN, true);
	cr_assert_gt(rig_counters(rig.subject).cache_merges, 0);
	host_map_over(low, PAGE);
	rig_warm(RIG_WRITE_FROM, high, PLACE_LEN, true);
	rig_warm(RIG_WRITE_FROM, low, PLACE_LEN, true);
}

BED_TEST(replaced, under_two_domains, 1)
{
	char *buf = host_map_apart(PLACE_LEN);
	struct bed_node *subjects[2];

	rig_open(RIG_CACHED);
	subjects[0] = rig.subject;
	subjects[1] = rig_open_node();
	for (int round = 0; round < 2; round++) {
		host_map_over(buf, PLACE_LEN);
		for (size_t i = 0; i < BED_COUNT(subjects); i++) {
			rig.subject = subjects[i];
			rig_warm(RIG_SEND, buf, PLACE_LEN, true);
			cr_assert_eq(invalidations(), round);
		}
	}
}

BED_TEST(replaced, and_then_lost_in_a_flood_of_changes, 1)
{
	char *buf = host_map_apart(PLACE_LEN + PAGE);

	rig_open(RIG_CACHED);
	rig_warm(RIG_SEND, buf, PLACE_LEN, true);
	host_map_over(buf, PLACE_LEN);
	for (size_t i = 0; i < RS_MONITOR_RING; i++)
		SYS(madvise(buf + PLACE_LEN, PAGE, MADV_DONTNEED));
	rig_warm(RIG_SEND, buf, PLACE_LEN, true);
	cr_assert_gt(invalidations(), 0);
}

/* With no event, and in a way that no hook sees. */
static void unmap_unseen(char *addr, size_t len)
{
	host_segment_over(addr, len, true);
	SYS(shmdt(addr));
}

BED_TEST(replaced, unseen_and_then_watched_for_a_neighbour, 1)
{
	char *buf = host_map_apart(2 * PLACE_LEN);

	rig_open(RIG_CACHED);
	rig_warm(RIG_SEND, buf, PLACE_LEN, true);
	unmap_unseen(buf, 2 * PLACE_LEN);
	host_map_over(buf, 2 * PLACE_LEN);
	rig_warm(RIG_SEND, buf + PLACE_LEN, PLACE_LEN, true);
	rig_warm(RIG_SEND, buf, PLACE_LEN, true);
}

BED_TEST(replaced, unseen_and_then_covered_by_a_watched_mapping, 1)
{
	char *low = host_map_apart(2 * PLACE_LEN), *buf = low + PLACE_LEN;
	char *other = host_map_apart(PLACE_LEN);

	rig_open(RIG_CACHED);
	rig_warm(RIG_SEND, other, PLACE_LEN, true);
	rig_warm(RIG_SEND, buf, PLACE_LEN, true);
	unmap_unseen(buf, PLACE_LEN);
	SYS(mremap(low, PLACE_LEN, 2 * PLACE_LEN, 0));
	rig_warm(RIG_SEND, buf, PLACE_LEN, true);

	unmap_unseen(low, 2 * PLACE_LEN);
	SYS(syscall(SYS_mremap, other, PLACE_LEN, 2 * PLACE_LEN,
		    MREMAP_MAYMOVE | MREMAP_FIXED, low));
	rig_warm(RIG_SEND, buf, PLACE_LEN, true);
}

/* More seams than an entry remembers, and then fewer. */
BED_TEST(replaced, unseen_in_one_of_several_mappings, 1)
{
	rig_open(RIG_CACHED);
	for (size_t count = 8; count > 1; count /= 2) {
		char *buf = host_map_apart(PLACE_LEN);
		size_t len = PLACE_LEN / count;

		for (size_t i = 0; i < count; i += 2)
			SYS(madvise(buf + i * len, len, MADV_DONTDUMP));
		for (size_t i = 0; i < count; i++) {
			rig_warm(RIG_SEND, buf, PLACE_LEN, true);
			unmap_unseen(buf + i * len, len);
			host_map_over(buf + i * len, len);
		}
		rig_warm(RIG_SEND, buf, PLACE_LEN, true);
	}
}

BED_TEST(replaced, in_a_container_that_has_only_the_device, 1)
{
	char *buf = host_map_apart(PLACE_LEN);

	host_refuse_userfaultfd(true);
	rig_open(RIG_CACHED);
	rig_warm(RIG_SEND, buf, PLACE_LEN, true);
	host_map_over(buf, PLACE_LEN);
	rig_warm(RIG_SEND, buf, PLACE_LEN, true);
}

/* Sabotage */

static bool goes_stale(const struct way *way, enum rig_use use)
{
	struct place place;
	bool stale;

	way->kind->obtain(&place);
	/* The last trial's stale entry may be at the same address. */
	sabotage = AMNESIC;
	rig_settle();
	cr_assert(rig_carry(use, place.buf, PLACE_LEN));

	sabotage = way->kind->cacheable ? DEAF : CREDULOUS;
	rig_warm(use, place.buf, PLACE_LEN, true);
	way->replace(&place,
		     (struct part){ .offset = PLACE_LEN / 2, .len = PAGE });
	rig_settle();
	stale = !rig_carry(use, place.buf, PLACE_LEN);
	way->kind->release(&place);
	return stale;
}

static void expect_stale(enum rig_use use)
{
	for (const struct way *way = ways; way < ways + way_count; way++)
		cr_expect_eq(goes_stale(way, use), !way->spares_pins, "%s, %s",
			     rig_use_names[use], way->name);
}

BED_TEST(replaced, goes_stale_once_invalidation_is_broken, 1)
{
	rig_open(RIG_CACHED);
	for (enum rig_use use = 0; use < RIG_USE_COUNT; use++)
		expect_stale(use);
}
