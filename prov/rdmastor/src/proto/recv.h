/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What a message that arrives (recv.c) and a receive that is posted (post.c)
 * share.
 */
#ifndef RS_PROTO_RECV_H
#define RS_PROTO_RECV_H

#include "proto/channel.h"

void rs_recv_name_source(struct rs_op *op, struct rs_peer *peer);

static inline void rs_recv_note_envelope(struct rs_op *op,
					 const struct rs_envelope *envelope)
{
	op->entry.len = envelope->len;
	op->entry.tag = envelope->tag;
	if (envelope->flags & RS_FLAG_CQ_DATA) {
		op->entry.flags |= FI_REMOTE_CQ_DATA;
		op->entry.data = envelope->data;
	}
}

static inline void rs_recv_describe(struct rs_op *op,
				    const struct rs_envelope *envelope,
				    struct rs_peer *peer)
{
	rs_recv_note_envelope(op, envelope);
	if (rs_unlikely(op->ep->identify))
		rs_recv_name_source(op, peer);
}

static inline void rs_recv_unpost(struct rs_proto *proto, struct rs_op *op)
{
	struct rs_peer *peer = op->posted.pattern.source;

	rs_match_unpost(rs_proto_matcher(proto, op->entry.flags & FI_TAGGED),
			&op->posted);
	if (peer) {
		peer->awaited--;
		rs_peer_put(&proto->worker, peer);
	}
}

#endif
