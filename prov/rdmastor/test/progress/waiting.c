/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Sleeping on a completion queue, and all that has to go on meanwhile. */
#include "progress/peer.h"
#include "progress/sleeper.h"

#define SEEDS 12

static struct bed_node *home, *peer;

static void open_pair(void)
{
	bed_set("LINGER", "10");
	home = rig_open();
	peer = peer_start(home);
}

BED_TEST(waiting, the_descriptor_tells_of_a_completion_and_then_rests, SEEDS)
{
	enum fi_wait_obj kind = FI_WAIT_NONE;
	struct sleeper sleeper;
	struct bed_op *recv;

	open_pair();
	BED_MUST(fi_control(&home->cq->fid, FI_GETWAITOBJ, &kind));
	cr_assert_eq(kind, FI_WAIT_FD);
	sleeper = sleeper_open(home);
	recv = bed_recv(home, 8, PEER_ID);
	cr_assert(sleeper_may_sleep(&sleeper));
	cr_assert_not(sleeper_sleep(&sleeper, 20));

	peer_notes->len = 8;
	peer_run(peer_sends);
	cr_assert(sleeper_sleep(&sleeper, WORLD_PATIENCE_MSEC));
	cr_assert_not(sleeper_may_sleep(&sleeper));
	sleeper_await(&sleeper, recv);

	cr_assert(sleeper_may_sleep(&sleeper));
	cr_assert_not(sleeper_sleep(&sleeper, 20));
	sleeper_close(&sleeper);
}

BED_TEST(waiting, a_signal_wakes_the_descriptor, 1)
{
	struct sleeper sleeper = sleeper_open(rig_open());

	cr_assert(sleeper_may_sleep(&sleeper));
	BED_MUST(fi_cq_signal(sleeper.node->cq));
	cr_assert(sleeper_sleep(&sleeper, 0));

	WORLD_UNTIL(sleeper_may_sleep(&sleeper), world_idle());
	cr_assert_not(sleeper_sleep(&sleeper, 20));
	sleeper_close(&sleeper);
}

BED_TEST(waiting, a_signal_with_no_waiter_ends_the_next_wait_only, 1)
{
	static const enum fi_wait_obj kinds[] = { FI_WAIT_UNSPEC, FI_WAIT_FD,
						  FI_WAIT_YIELD };

	for (size_t i = 0; i < BED_COUNT(kinds); i++) {
		struct fid_cq *cq = bed_open(.wait_obj = kinds[i])->cq;
		struct fi_cq_tagged_entry entry;
		uint64_t start = world_msec();

		BED_MUST(fi_cq_signal(cq));
		cr_assert_eq(fi_cq_sread(cq, &entry, 1, NULL,
					 WORLD_PATIENCE_MSEC),
			     -FI_EAGAIN);
		cr_assert_lt(world_msec() - start, WORLD_PATIENCE_MSEC);

		start = world_msec();
		cr_assert_eq(fi_cq_sread(cq, &entry, 1, NULL, 50), -FI_EAGAIN);
		cr_assert_geq(world_msec() - start, 50);
	}
}

BED_TEST(waiting, sread_sleeps_through_a_connection_and_a_transfer, 3)
{
	struct fi_cq_tagged_entry entry;
	struct bed_op *recv;

	open_pair();
	home->away = true;
	recv = bed_recv(home, MIB, PEER_ID);
	peer_notes->len = MIB;
	peer_run(peer_posts_send);
	cr_assert_eq(
		fi_cq_sread(home->cq, &entry, 1, NULL, WORLD_PATIENCE_MSEC), 1);
	cr_assert_eq(entry.op_context, recv);
	bed_check(recv->buf, MIB, PEER_ID);
}

BED_TEST(waiting, a_sleeper_wakes_when_connecting_fails, SEEDS)
{
	struct bed_node *nobody = rig_open();
	struct fi_cq_err_entry entry;
	struct sleeper sleeper;
	struct bed_op *send;

	bed_close(nobody);
	bed_set("CONNECT_TIMEOUT", "300");
	sleeper = sleeper_open(rig_open());
	send = bed_send(sleeper.node, nobody, 8, 1, 1);
	entry = sleeper_next(&sleeper);
	cr_assert(entry.err && entry.op_context == send);
	cr_assert_leq(sleeper.sleeps, 2);
	sleeper_close(&sleeper);
}

static void wake_for_the_end_of_the_peer(void (*end)(void))
{
	struct fi_cq_err_entry entry;
	struct sleeper sleeper;
	struct bed_op *directed;

	open_pair();
	peer_greet(home, peer);
	sleeper = sleeper_open(home);
	directed = rig_recv_from(home, peer, 8, 1);
	cr_assert(sleeper_may_sleep(&sleeper));
	end();
	cr_assert(sleeper_sleep(&sleeper, WORLD_PATIENCE_MSEC));
	entry = sleeper_next(&sleeper);
	cr_assert(entry.err && entry.op_context == directed);
	sleeper_close(&sleeper);
}

BED_TEST(waiting, a_sleeper_wakes_when_its_peer_is_killed, SEEDS)
{
	wake_for_the_end_of_the_peer(peer_kill);
}

BED_TEST(waiting, a_sleeper_wakes_when_its_peer_times_out, SEEDS)
{
	bed_set("PEER_TIMEOUT", "600");
	wake_for_the_end_of_the_peer(peer_silence);
}

BED_TEST(waiting, credits_are_used_during_a_sleep, SEEDS)
{
	static const char page[INJECT_SIZE];
	struct sleeper sleeper;

	bed_set_minimum_credits();
	open_pair();
	sleeper = sleeper_open(home);
	for (size_t i = 0; i < 100; i++)
		BED_POST(fi_tinject(home->ep, page, sizeof(page),
				    bed_addr(home, peer), 1));
	sleeper_await(&sleeper, bed_send(home, peer, 8, 2, 2));
	cr_assert_leq(sleeper.sleeps, 2);
	sleeper_close(&sleeper);
}

BED_TEST(waiting, a_long_read_goes_on_during_a_sleep, 3)
{
	struct sleeper sleeper;
	struct bed_op *read;

	open_pair();
	peer_notes->len = MIB;
	peer_run(peer_exposes);
	sleeper = sleeper_open(home);
	read = bed_read(home, peer, rig_split(peer_notes->chunk, 256), 256, 0);
	sleeper_await(&sleeper, read);
	bed_check(read->buf, MIB, PEER_ID);
	cr_assert_leq(sleeper.sleeps, 2);
	sleeper_close(&sleeper);
}
