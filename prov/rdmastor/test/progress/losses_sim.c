/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A packet that is lost as an endpoint closes is sent again in time. */
#include "progress/rig.h"
#include "sim/sim.h"

#define SEEDS 12
#define MAX_LOSSES 3

static struct bed_node *stayer, *closer;

static unsigned int connect_and_draw_losses(void)
{
	/* RoCE's on Linux 6.12 and on 6.1: 0.5 s and 2.1 s. */
	sim_set_ack_timeout(sim_random(2) ? 17 : 19);
	stayer = rig_open();
	closer = rig_open();
	bed_transfer(stayer, closer, 8);
	bed_poll_for(20);
	return 1 + (unsigned int)sim_random(MAX_LOSSES);
}

BED_TEST(losses, the_last_message_to_a_closing_peer_succeeds, SEEDS)
{
	unsigned int losses = connect_and_draw_losses();
	struct bed_op *recv = bed_recv(closer, 8, 1), *send;

	sim_lose_acks(stayer->verbs, losses);
	send = bed_send(stayer, closer, 8, 1, 1);
	bed_received(recv, 8, 1);
	bed_close(closer);
	bed_wait(send);
}

BED_TEST(losses, a_peer_that_closes_is_not_taken_for_dead, SEEDS)
{
	unsigned int losses = connect_and_draw_losses();
	struct bed_op *recv = rig_recv_from(stayer, closer, 8, 1);

	sim_lose_requests(closer->verbs, losses);
	bed_close(closer);
	bed_poll_for(15000);
	cr_assert_not(recv->done, "%s", fi_strerror(recv->entry.err));
}
