/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A port that goes down and comes back, and a device that goes for good. */
#include "progress/gauge.h"
#include "progress/link.h"
#include "progress/peer.h"

#define FLAP_MSEC 500

static struct bed_node *home, *peer;

/* A stopped peer cannot report the event by hanging up first. */
static void connect_to_stopped_peer(void)
{
	bed_set("LINGER", "10");
	home = rig_open();
	peer = peer_start(home);
	peer_greet(home, peer);
	peer_stop();
}

BED_TEST(links, a_port_may_go_down_and_come_back, 12)
{
	struct bed_op *rndv, *directed, *send;

	home = rig_open();
	peer = rig_open();
	bed_transfer(home, peer, LARGE);
	rndv = bed_send(home, peer, LARGE, 1, 1);
	directed = rig_recv_from(home, peer, 8, 2);
	bed_poll_for(20);

	link_set(false);
	send = bed_send(peer, home, 8, 2, 2);
	bed_poll_for(FLAP_MSEC);
	link_set(true);

	bed_wait(send);
	bed_received(directed, 8, 2);
	cr_assert_not(rndv->done, "%s", fi_strerror(rndv->entry.err));
	bed_received(bed_recv(peer, LARGE, 1), LARGE, 1);
	bed_wait(rndv);
}

void link_expect_fatal(void (*strike)(struct bed_node *node))
{
	struct bed_op *ops[3];
	char byte;

	connect_to_stopped_peer();
	ops[0] = bed_send(home, peer, LARGE, 1, 1);
	ops[1] = rig_recv_from(home, peer, 8, 1);
	ops[2] = bed_recv(home, 8, 2);
	bed_poll_for(20);

	strike(home);
	for (size_t i = 0; i < BED_COUNT(ops); i++)
		cr_assert_eq(bed_result(ops[i]), FI_EIO, "operation %zu: %s", i,
			     fi_strerror(ops[i]->entry.err));
	cr_assert_eq(fi_tinject(home->ep, "", 1, bed_addr(home, peer), 1),
		     -FI_EIO);
	cr_assert_eq(fi_trecv(home->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, 1, 0,
			      bed_op()),
		     -FI_EIO);
	gauge_expect_rest("broken", 1);
	bed_poll_for(20);
	bed_close(home);
}

static void remove_device(struct bed_node *node)
{
	link_remove_device();
}

BED_TEST(links, removing_the_device_ends_everything, 12)
{
	link_expect_fatal(remove_device);
}
