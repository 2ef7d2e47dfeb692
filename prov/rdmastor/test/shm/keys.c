/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * RMA between processes, which the target's processor serves. api/keys.c has a
 * key's rights and bounds in detail.
 */
#include "shm/rig.h"

#define SEEDS 250
#define POISON_ID 0xee

/* The peer's. */
static struct bed_region *region;
static char *exposed;

static void expose(struct bed_node *self, uint64_t access)
{
	bed_fill(exposed, HUGE, PEER_ID);
	region = bed_register(self, exposed, HUGE, access);
	peer_notes->chunk = region->chunk;
}

static void exposes_for_both(struct bed_node *self, struct bed_node *other)
{
	expose(self, BED_REMOTE);
}

static void exposes_for_reads(struct bed_node *self, struct bed_node *other)
{
	expose(self, FI_REMOTE_READ);
}

static void revokes(struct bed_node *self, struct bed_node *other)
{
	bed_deregister(region);
	bed_fill(exposed, HUGE, POISON_ID);
}

/*
 * The test sees the peer's region, and the peer makes no calls
 * between steps.
 */
static void open_target(peer_step *exposes)
{
	exposed = bed_pages(HUGE / PAGE, MAP_SHARED);
	open_home();
	connect_peer(NULL);
	peer_run(exposes);
}

SHM_TEST(keys, rma_completes_while_the_target_makes_no_calls, 1)
{
	open_target(exposes_for_both);
	bed_check_remote(home, peer, &peer_notes->chunk, 1, PEER_ID);
	bed_wait(bed_write(home, peer, &peer_notes->chunk, 1,
			   FI_DELIVERY_COMPLETE, 1));
	bed_check(exposed, HUGE, 1);
}

static void expect_read_refused(struct fi_rma_iov chunk)
{
	struct bed_op *read = bed_read(home, peer, &chunk, 1, 0);

	bed_refused(read);
	bed_check_zeros(read->buf, chunk.len);
}

SHM_TEST(keys, rights_bounds_and_revocation_hold_across_processes, 1)
{
	struct fi_rma_iov chunk;

	open_target(exposes_for_reads);
	chunk = peer_notes->chunk;
	bed_refused(bed_write(home, peer, &chunk, 1, 0, 1));
	expect_read_refused(
		(struct fi_rma_iov){ chunk.addr + HUGE - 8, 9, chunk.key });
	expect_read_refused(
		(struct fi_rma_iov){ chunk.addr - 1, 8, chunk.key });
	bed_check_remote(home, peer, &chunk, 1, PEER_ID);
	peer_run(revokes);
	expect_read_refused(chunk);
	check_bystander();
}

/* Home's progress thread would finish it, so the peer waits for nothing. */
static void revokes_once_touched(struct bed_node *self, struct bed_node *other)
{
	const volatile char *first = exposed;
	const char old = *first;

	signal_home();
	WORLD_UNTIL(*first != old, bed_poll());
	revokes(self, other);
}

SHM_TEST(keys, a_write_stops_landing_once_its_key_is_closed, SEEDS)
{
	struct bed_op *write;

	open_target(exposes_for_both);
	peer_begin(revokes_once_touched);
	await_signal();
	write = bed_write(home, peer, &peer_notes->chunk, 1,
			  FI_DELIVERY_COMPLETE, 1);
	peer_finish();
	if (bed_result(write))
		bed_refused(write);
	bed_check(exposed, HUGE, POISON_ID);
	check_bystander();
}

SHM_TEST(keys, a_read_discloses_nothing_once_its_key_is_closed, SEEDS)
{
	const uint64_t *got, *before = bed_pattern(HUGE, PEER_ID);
	struct bed_op *read;

	open_target(exposes_for_both);
	read = bed_read(home, peer, &peer_notes->chunk, 1, 0);
	got = read->buf;
	rig_await_first_byte(read);
	home->away = true;
	peer_run(revokes);
	home->away = false;
	if (bed_result(read))
		bed_refused(read);
	else
		bed_check(got, HUGE, PEER_ID);
	for (size_t i = 0; i < HUGE / sizeof(*got); i++)
		cr_assert(!got[i] || got[i] == before[i],
			  "word %zu was read after the key was closed", i);
	check_bystander();
}
