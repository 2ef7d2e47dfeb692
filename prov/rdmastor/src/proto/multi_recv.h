/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Stock: posted receives that a message does not complete as they are, but
 * draws a receive of its own from. Those of a shared context belong to no
 * endpoint until then, and a multi-receive buffer serves many messages.
 *
 * Such a buffer is spent once it has too little room, or too little for the
 * next message, which then goes on to another. Its parts may end in any order,
 * so the one that ends last says that it is free. If none is left to, an entry
 * of its own does.
 */
#ifndef RS_PROTO_MULTI_RECV_H
#define RS_PROTO_MULTI_RECV_H

#include "proto/channel.h"

/* Whether a message of @len bytes has to pass @multi by. */
static inline bool rs_multi_recv_is_too_full(const struct rs_op *multi,
					     size_t len)
{
	return multi->entry.buf && len > multi->iov.len;
}

/*
 * A receive for a message that has come to @ep, or NULL without memory. If
 * *@is_spent, the caller takes @multi out of matching and drops it.
 */
struct rs_op *rs_multi_recv_take(struct rs_op *multi, struct rs_ep *ep,
				 size_t len, bool *is_spent);

/*
 * For stock that has left matching: spent, or withdrawn with @err. What has to
 * be said goes to @ep. Fails, having said nothing, without memory.
 */
int rs_multi_recv_release(struct rs_op *multi, struct rs_ep *ep, int err);

/* Reports a part, and after the last one that its buffer is free. */
void rs_multi_recv_complete_part(struct rs_op *part, int err);

#endif
