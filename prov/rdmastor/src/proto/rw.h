/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Sequences of READs or WRITEs. A sequence belongs to no thread: it is a list
 * of remote segments, a local buffer and a cursor. The engine pulls requests
 * from it as credits allow, taking a connection's sequences in turn, and
 * whoever polls the last completion finishes it.
 *
 * Each request pins its own part of the buffer and lets go on completion, or
 * else goes through one of our buffers. Either way it waits for nothing but the
 * device.
 */
#ifndef RS_PROTO_RW_H
#define RS_PROTO_RW_H

#include "proto/channel.h"

struct rs_rw_ctx {
	/* On the channel's list while there is more to post. */
	struct rs_list link;
	const struct rs_iov *local;
	size_t offset;
	/* The owner's, and used up in place. */
	struct fi_rma_iov *segment;
	size_t segments_left;

	bool writes;
	/*
	 * The device checks one request at a time. So where a segment takes
	 * several, its last byte goes first, and an overrun changes nothing.
	 */
	bool guards;
	bool guarded;
	/* End with a READ, whose answer shows the writes to be in memory. */
	bool flushes;
	/*
	 * Raw only: the opcode of its last request, if special, and what that
	 * carries.
	 */
	enum ibv_wr_opcode last_opcode;
	uint32_t immediate;
	/* The application's own pin of the buffer, or NULL. */
	struct rs_mr_entry *mr;
	/* Pinning has failed, and is not tried again before this offset. */
	size_t bounce_until;

	unsigned int in_flight;
	/* The first failure. The connection is then ending. */
	int err;
	/* The last request is being posted. May be NULL. */
	void (*on_posted)(struct rs_rw_ctx *rw);
	/* Not called if the connection ends first. */
	void (*on_done)(struct rs_rw_ctx *rw);
};

/*
 * Goes on from the cursor. Without any segment it flushes, and only on a raw
 * connection may one be empty.
 */
void rs_rw_start(struct rs_channel *channel, struct rs_rw_ctx *rw,
		 struct fi_rma_iov *segments, size_t count);

/* A SEND is one request, so the owner has pinned it if no buffer holds it. */
static inline bool rs_rw_is_send(const struct rs_rw_ctx *rw)
{
	return rw->last_opcode && rw->last_opcode != IBV_WR_RDMA_WRITE_WITH_IMM;
}

/*
 * rs_mr_get() and rs_mr_put(), for a caller that holds the engine's lock. The
 * application's own pin, @local_mr, is taken if there is one and it will do.
 */
int rs_rw_get_mr(struct rs_mr_pools *pools, struct rs_mr_entry *local_mr,
		 struct rs_range range, unsigned int flags,
		 struct rs_mr_entry **mr);
void rs_rw_put_mr(struct rs_mr_pools *pools, struct rs_mr_entry *mr);

/* Builds a request of the sequence whose turn it is, unless that must wait. */
bool rs_rw_next(struct rs_channel *channel, struct rs_wqe *wqe,
		struct rs_send_wr *wr);
void rs_rw_retire(struct rs_channel *channel, struct rs_wqe *wqe, int err);

#endif
