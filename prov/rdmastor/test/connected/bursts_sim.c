/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Requests and completions in bursts. Only the simulation counts the calls. */
#include "connected/net.h"
#include "sim/sim.h"

#define BURST 5

static void inject(struct pair pair, size_t number, uint64_t flags)
{
	struct iovec bytes = { bed_pattern(8, number), 8 };
	const struct fi_msg message = { .msg_iov = &bytes,
					.iov_count = 1,
					.context = bed_op() };

	BED_MUST(fi_sendmsg(pair.client->node.ep, &message, FI_INJECT | flags));
	/* What is held has to be a copy. */
	memset(bytes.iov_base, 0xff, bytes.iov_len);
}

RAW_TEST(bursts, sends_that_promise_more_share_a_doorbell, 5)
{
	struct pair pair = pair_open(NULL);
	struct bed_op *recvs[BURST];
	size_t before;

	for (size_t i = 0; i < BURST; i++)
		recvs[i] = net_recv(pair.server->node.ep, 8);
	before = sim_counts().doorbells;
	for (size_t i = 0; i < BURST; i++) {
		inject(pair, i, i + 1 < BURST ? FI_MORE : 0);
		net_allow(pair.client, i + 2);
	}
	cr_assert_eq(sim_counts().doorbells, before + 1);
	for (size_t i = 0; i < BURST; i++)
		bed_received(recvs[i], 8, i);
}

RAW_TEST(bursts, a_send_that_nothing_follows_leaves_with_progress, 5)
{
	struct pair pair = pair_open(NULL);
	struct bed_op *recv = net_recv(pair.server->node.ep, 8);
	uint64_t began;

	net_poll_for(NET_QUIET_MSEC);
	began = world_msec();
	inject(pair, 1, FI_MORE);
	bed_received(recv, 8, 1);
	/* On the simulated clock, and so long before any keepalive. */
	cr_assert_lt(world_msec() - began, NET_QUIET_MSEC);
}

static void check_unattended(struct pair pair, size_t number)
{
	struct bed_op *recv = net_recv(pair.server->node.ep, 8);
	uint64_t began = world_msec();

	inject(pair, number, FI_MORE);
	bed_received(recv, 8, number);
	cr_assert_lt(world_msec() - began, 2000);
}

RAW_TEST(bursts, a_held_send_leaves_though_the_application_has_gone, 3)
{
	struct pair pair = pair_open(NULL);

	pair.client->party->node.away = true;
	/* By the second, the progress thread has taken over, and sleeps. */
	check_unattended(pair, 1);
	net_poll_for(NET_QUIET_MSEC);
	check_unattended(pair, 2);
}

RAW_TEST(bursts, so_does_one_that_is_held_when_its_credit_comes, 3)
{
	struct pair pair = pair_open(NULL);
	struct bed_op *recv = net_recv(pair.server->node.ep, 8);
	uint64_t began;

	pair.client->party->node.away = true;
	net_allow(pair.client, 0);
	net_poll_for(2000);
	began = world_msec();
	inject(pair, 1, FI_MORE);
	net_allow(pair.client, 1);
	bed_received(recv, 8, 1);
	cr_assert_lt(world_msec() - began, NET_QUIET_MSEC);
}

RAW_TEST(bursts, credits_free_a_send_at_once_after_a_burst_has_ended, 3)
{
	struct pair pair = pair_open(NULL);
	size_t before;

	net_recv(pair.server->node.ep, 8);
	net_recv(pair.server->node.ep, 8);
	net_allow(pair.client, 1);
	inject(pair, 1, FI_MORE);
	inject(pair, 2, 0);
	before = sim_counts().doorbells;
	net_allow(pair.client, 2);
	cr_assert_eq(sim_counts().doorbells, before + 1);
}

RAW_TEST(bursts, a_call_that_cannot_pin_ends_the_burst, 3)
{
	struct pair pair = pair_open(NULL);
	size_t before;

	net_recv(pair.server->node.ep, 8);
	inject(pair, 1, FI_MORE);
	before = sim_counts().doorbells;
	sim_set_lock_limit(0);
	cr_assert_lt(fi_send(pair.client->node.ep, bed_zeros(LARGE), LARGE,
			     NULL, 0, bed_op()),
		     0);
	cr_assert_eq(sim_counts().doorbells, before + 1);
}

BOTH_TEST(bursts, a_reader_that_always_finds_entries_still_makes_progress, 2)
{
	const size_t backlog = 40;
	struct pair pair = pair_open(NULL);
	struct fid_cq *cq = pair.server->party->node.cq;
	struct fi_cq_tagged_entry entry;
	size_t before;

	for (size_t i = 0; i < backlog; i++) {
		net_recv(pair.server->node.ep, 8);
		inject(pair, i, 0);
	}
	for (uint64_t end = world_msec() + NET_QUIET_MSEC; world_msec() < end;
	     world_idle()) {
		fi_cq_read(pair.client->party->node.cq, NULL, 0);
		fi_cq_read(cq, NULL, 0);
	}
	before = sim_counts().polls;
	for (size_t i = 0; i < backlog; i++)
		cr_assert_eq(fi_cq_read(cq, &entry, 1), 1);
	cr_assert_gt(sim_counts().polls, before);
}
