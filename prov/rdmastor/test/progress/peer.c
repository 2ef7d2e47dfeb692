/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The steps that many tests give their peer. */
#include "progress/peer.h"

struct peer_notes *peer_notes;

void peer_posts_send(struct bed_node *self, struct bed_node *home)
{
	bed_send(self, home, peer_notes->len, PEER_ID, PEER_ID);
}

void peer_sends(struct bed_node *self, struct bed_node *home)
{
	bed_wait(bed_send(self, home, peer_notes->len, PEER_ID, PEER_ID));
}

void peer_receives(struct bed_node *self, struct bed_node *home)
{
	bed_received(bed_recv(self, peer_notes->len, PEER_ID), peer_notes->len,
		     PEER_ID);
}

void peer_exposes(struct bed_node *self, struct bed_node *home)
{
	size_t len = peer_notes->len;

	peer_notes->chunk = bed_register(self, bed_pattern(len, PEER_ID), len,
					 BED_REMOTE)
				    ->chunk;
}

void peer_greet(struct bed_node *home, struct bed_node *peer)
{
	struct bed_op *send = bed_send(home, peer, 8, PEER_ID, PEER_ID);

	peer_notes->len = 8;
	peer_run(peer_receives);
	bed_wait(send);
	peer_run(peer_sends);
	bed_received(rig_recv_from(home, peer, 8, PEER_ID), 8, PEER_ID);
}
