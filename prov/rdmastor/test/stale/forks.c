/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* fork() shares pages until they are written, and pinned ones must not move. */
#include <stdatomic.h>

#include "stale/rig.h"

#define LEN (64 * KIB)
#define INHERITED_ID 7

static char *buf;
static atomic_bool *child_may_go;

static void carry_every_way(void)
{
	for (enum rig_use use = 0; use < RIG_USE_COUNT; use++)
		cr_assert(rig_carry(use, buf, LEN), "stale bytes: %s",
			  rig_use_names[use]);
}

static void keep_own_copy(void)
{
	WORLD_UNTIL(*child_may_go, world_sleep(1));
	bed_check(buf, LEN, INHERITED_ID);
	memset(buf, 0, LEN);
	SYS(munmap(buf, LEN));
}

static pid_t fork_idle_child(void)
{
	child_may_go = (void *)host_map(PAGE, MAP_SHARED | MAP_ANONYMOUS, -1);
	bed_fill(buf, LEN, INHERITED_ID);
	return host_fork(keep_own_copy);
}

static void dismiss(pid_t child)
{
	*child_may_go = true;
	host_join(child);
}

static void parent_carries_on(void)
{
	pid_t child;

	/* Pinned before the fork. */
	rig_warm(RIG_SEND, buf, LEN, true);
	child = fork_idle_child();
	carry_every_way();
	dismiss(child);
	rig_warm(RIG_SEND, buf, LEN, true);

	/* Replaced while the child lives. */
	child = fork_idle_child();
	host_map_over(buf, LEN);
	carry_every_way();
	dismiss(child);
}

/* The first MR is only for reading, and a write then follows it. */
static void parent_pins_a_page_that_the_child_shares(void)
{
	struct bed_op *recv = bed_recv(rig.peer, LEN, 0), *send = bed_op();
	pid_t child;

	host_map_over(buf, LEN);
	child = fork_idle_child();
	rig_settle();
	BED_POST(fi_tsend(rig.subject->ep, buf, LEN, NULL,
			  bed_addr(rig.subject, rig.peer), 0, send));
	bed_wait(send);
	bed_received(recv, LEN, INHERITED_ID);
	carry_every_way();
	dismiss(child);
}

static void use_own_domain(void)
{
	rig_open(rig.mode);
	for (enum rig_use use = 0; use < RIG_USE_COUNT; use++) {
		rig_warm(use, buf, LEN, true);
		host_map_over(buf, LEN);
		cr_assert(rig_carry(use, buf, LEN));
	}
	cr_assert_eq(rig_counters(rig.subject).cache_invalidations > 0,
		     rig.mode == RIG_CACHED);
}

static void child_opens_a_domain(void)
{
	rig_warm(RIG_SEND, buf, LEN, true);
	bed_fill(buf, LEN, INHERITED_ID);
	host_join(host_fork(use_own_domain));
	bed_check(buf, LEN, INHERITED_ID);
	carry_every_way();
}

RIG_TEST(forks, leave_both_sides_their_own_bytes)
{
	buf = host_map_apart(LEN);
	parent_carries_on();
	parent_pins_a_page_that_the_child_shares();
	child_opens_a_domain();

	host_map_over(buf, LEN);
	SYS(madvise(buf, LEN, MADV_WIPEONFORK));
	rig_warm(RIG_SEND, buf, LEN, true);
	host_join(host_fork(use_own_domain));
	carry_every_way();
}
