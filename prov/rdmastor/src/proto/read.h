/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * READ sequences. A sequence belongs to no thread: it is a remote range, a
 * local buffer and a cursor. The engine pulls READs from it as credits allow,
 * taking a connection's sequences in turn, and whoever polls the last
 * completion finishes it.
 *
 * Each READ pins its own target and lets go on completion, or else goes through
 * one of our buffers. Either way it waits for nothing but the device.
 */
#ifndef RS_PROTO_READ_H
#define RS_PROTO_READ_H

#include "proto/channel.h"

struct rs_read_seq {
	/* On the channel's list while there is more to post. */
	struct rs_list link;
	const struct rs_iov *local;
	size_t offset;
	uint64_t remote_addr;
	uint32_t remote_key;
	unsigned int in_flight;
	size_t left;
	/* Pinning has failed, and is not tried again before this offset. */
	size_t bounce_until;
	/* Not called if the connection ends first. */
	void (*on_done)(struct rs_read_seq *seq);
};

void rs_read_init(struct rs_read_seq *seq, const struct rs_iov *local,
		  void (*on_done)(struct rs_read_seq *seq));

/* Reads @len bytes, at least one, to where the cursor stands. */
void rs_read_start(struct rs_channel *channel, struct rs_read_seq *seq,
		   uint64_t addr, uint32_t key, size_t len);

bool rs_read_next(struct rs_conn *conn, struct rs_work *work,
		  struct rs_send_wr *wr);
void rs_read_retire(struct rs_channel *channel, struct rs_work *work, int err);

#endif
