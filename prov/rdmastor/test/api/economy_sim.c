/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Work that the provider must spare the device. Only the simulation counts. */
#include "bed/bed.h"
#include "sim/sim.h"

#define BURST 20
#define NEIGHBOURS 32

BED_TEST(economy, sends_that_promise_more_share_a_doorbell, 5)
{
	struct bed_node *a = bed_open(), *b = bed_open();
	struct bed_op *recvs[BURST];
	size_t before;

	bed_transfer(a, b, 8);
	bed_poll_for(10);
	for (size_t i = 0; i < BURST; i++)
		recvs[i] = bed_recv(b, 64, i);
	before = sim_counts().doorbells;
	for (size_t i = 0; i < BURST; i++) {
		cr_assert_eq(sim_counts().doorbells, before);
		bed_send_flagged(a, b, 64, i, i + 1 < BURST ? FI_MORE : 0);
	}
	cr_assert_eq(sim_counts().doorbells, before + 1);
	for (size_t i = 0; i < BURST; i++)
		bed_received(recvs[i], 64, i);
}

BED_TEST(economy, a_send_to_one_peer_ends_the_burst_to_another, 5)
{
	struct bed_node *a = bed_open(), *b = bed_open(), *c = bed_open();
	size_t before;

	bed_transfer(a, b, 8);
	bed_transfer(a, c, 8);
	bed_poll_for(10);
	before = sim_counts().doorbells;
	bed_send_flagged(a, b, 64, 1, FI_MORE);
	bed_send(a, c, 64, 2, 2);
	cr_assert_eq(sim_counts().doorbells, before + 2);
	bed_received(bed_recv(b, 64, 1), 64, 1);
	bed_received(bed_recv(c, 64, 2), 64, 2);
}

BED_TEST(economy, a_held_send_leaves_though_the_application_has_gone, 3)
{
	struct bed_node *a = bed_open(), *b = bed_open();

	bed_transfer(a, b, 8);
	a->away = true;
	/* By the second, the progress thread has taken over, and sleeps. */
	for (uint64_t tag = 1; tag <= 2; tag++) {
		uint64_t began = world_msec();

		bed_send_flagged(a, b, 64, tag, FI_MORE);
		bed_received(bed_recv(b, 64, tag), 64, tag);
		cr_assert_lt(world_msec() - began, 2000);
		bed_poll_for(500);
	}
}

BED_TEST(economy, one_endpoints_events_leave_its_neighbours_alone, 2)
{
	struct bed_node *a = bed_open(), *b = bed_open();
	size_t before;

	bed_transfer(a, b, 8);
	for (size_t i = 0; i < NEIGHBOURS; i++) {
		struct bed_node *neighbour = bed_open(.sibling = b);

		/* With no connection, it would have nothing to poll. */
		bed_transfer(a, neighbour, 8);
		neighbour->away = true;
	}
	b->away = true;
	bed_poll_for(1000);
	a->away = true;

	before = sim_counts().polls;
	for (uint64_t tag = 0; tag < BURST; tag++) {
		bed_send(a, b, 64, tag, tag);
		bed_poll_for(5);
	}
	cr_assert_lt(sim_counts().polls - before,
		     (size_t)BURST * NEIGHBOURS / 2);
}
