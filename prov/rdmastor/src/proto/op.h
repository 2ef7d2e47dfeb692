/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* An operation, from the call that starts it until its completion is read. */
#ifndef RS_PROTO_OP_H
#define RS_PROTO_OP_H

#include <rdma/fi_eq.h>

#include "base/addr.h"
#include "base/iov.h"
#include "proto/match.h"

/* What a send or an RMA operation will put on the wire next. */
enum rs_send_step {
	RS_SEND_EAGER,
	RS_SEND_OFFER,
	RS_SEND_RDMA,
	RS_SEND_NOTIFY,
	RS_SEND_ATOMIC
};

enum rs_counts_as {
	RS_COUNTS_SEND,
	RS_COUNTS_RECV,
	RS_COUNTS_READ,
	RS_COUNTS_WRITE,
	RS_COUNTS_REMOTE_READ,
	RS_COUNTS_REMOTE_WRITE,
	RS_COUNTS_NOWHERE
};

struct rs_send {
	uint8_t step;
	bool fence;
	/* It stays with the sender, however small, until it is matched. */
	bool awaits_match;
	/* The flags of its envelope on the wire. */
	unsigned int flags;
	/* The bytes that are still to be put in frames. */
	size_t offset;
	size_t end;
	/* Set once it has begun, which its order may put off. */
	struct rs_channel *channel;
	/* Room for an inject's bytes, in case it has to wait. */
	void *copy;
	struct rs_rndv_tx *rndv;
	struct rs_rma *rma;
	struct rs_atomic *atomic;
};

/* The device's view of a raw message's buffer. */
struct rs_raw_buffer {
	struct rs_mr_entry *mr;
	/* A copy, where the buffer is in pieces or cannot be pinned. */
	void *staging;
};

struct rs_op {
	struct rs_list link;
	/* Every CQ format is a prefix of this one. */
	struct fi_cq_tagged_entry entry;
	struct rs_ep *ep;
	/* Positive, as the application sees it. */
	int err;
	/* An enum rs_counts_as. */
	uint8_t counts_as;
	/*
	 * Its buffer is one piece, and it asks for nothing special. A plain
	 * send also has at most 4 KiB. Runs of these have loops of their
	 * own, which know no other case.
	 */
	bool is_plain;
	/* A receive that messages draw others from; see stock.h. */
	bool is_multi;
	/* Report it only if it fails. */
	bool quiet;
	/* A receive that wants no payload, and is not truncated by one. */
	bool discards;
	/* The peer that its error is about. Without one it has no family. */
	union rs_addr err_addr;
	size_t overflow;
	uint64_t source;
	/* The multi-receive buffer that it is a part of, or NULL. */
	struct rs_op *whole;
	/*
	 * For such a buffer: its parts that have not ended, and its place in
	 * matching.
	 */
	size_t holds;
	struct rs_iov iov;
	union {
		struct rs_posted posted;
		struct rs_send send;
		struct rs_raw_buffer raw;
	};
};

#endif
