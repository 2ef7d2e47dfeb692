/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Transfers while one side makes no calls, and what idleness costs. */
#include "progress/gauge.h"
#include "progress/peer.h"
#include "progress/sleeper.h"

#define LEN (4 * MIB)

#define PROGRESS_TEST(name, seeds)                   \
	static void name(enum fi_progress progress); \
	BED_TEST(absence, name##_manual, seeds)      \
	{                                            \
		name(FI_PROGRESS_MANUAL);            \
	}                                            \
	BED_TEST(absence, name##_auto, seeds)        \
	{                                            \
		name(FI_PROGRESS_AUTO);              \
	}                                            \
	static void name(enum fi_progress progress)

static struct bed_node *home, *peer;
/* The peer's, from one step to the next. */
static struct bed_op *posted;

static void open_pair(enum fi_progress progress)
{
	bed_set("LINGER", "10");
	home = rig_open_at(NULL, progress);
	cr_assert_eq(home->info->domain_attr->data_progress, progress);
	peer = peer_start(home);
}

/* It has to connect, and to answer requests for keys. */
PROGRESS_TEST(a_sender_may_make_no_calls, 3)
{
	bed_set("HEADER_KEYS", "0");
	open_pair(progress);
	peer_notes->len = LEN;
	peer_run(peer_posts_send);
	bed_received(bed_recv(home, LEN, PEER_ID), LEN, PEER_ID);
}

static void posts_a_receive(struct bed_node *self, struct bed_node *sender)
{
	posted = bed_recv(self, LEN, 1);
}

static void has_the_data(struct bed_node *self, struct bed_node *sender)
{
	bed_check(posted->buf, LEN, 1);
	bed_wait(posted);
}

PROGRESS_TEST(a_receiver_may_make_no_calls, 3)
{
	open_pair(progress);
	peer_run(posts_a_receive);
	bed_wait(bed_send(home, peer, LEN, 1, 1));
	peer_run(has_the_data);
}

PROGRESS_TEST(an_idle_endpoint_rests, 1)
{
	struct sleeper sleeper;

	open_pair(progress);
	peer_greet(home, peer);
	/* A simulated peer's wake-ups would count too. */
	peer_stop();
	bed_recv(home, 8, 1);
	gauge_expect_rest("making no calls", 1);

	sleeper = sleeper_open(home);
	cr_assert(sleeper_may_sleep(&sleeper));
	gauge_expect_rest("waiting", 1);
	cr_assert_not(sleeper_sleep(&sleeper, 0));
	sleeper_close(&sleeper);
}
