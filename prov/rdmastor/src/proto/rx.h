/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A message arrives, and meets its receive or waits for one. Payloads are
 * copied out of a frame at once, so a receive buffer never waits for the
 * application, and credits always flow.
 */
#ifndef RS_PROTO_RX_H
#define RS_PROTO_RX_H

#include "proto/peer.h"

/*
 * Takes in records for as long as each is a whole message that a plain receive
 * has room for. Returns where it stopped.
 */
const char *rs_rx_plain_batch(struct rs_proto_peer *peer, const char *at,
			      const char *end);
int rs_rx_on_eager(struct rs_proto_peer *peer, const struct rs_record *record);
int rs_rx_on_more(struct rs_proto_peer *peer, const struct rs_record *record);
int rs_rx_on_rts(struct rs_proto_peer *peer, const struct rs_record *record);
/* Fails the receive of an eager message that will never be whole. */
void rs_rx_flush(struct rs_proto_peer *peer, int err);

#endif
