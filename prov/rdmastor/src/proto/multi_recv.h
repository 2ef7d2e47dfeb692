/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Posted receives that a message does not complete as they are, but takes a
 * receive of its own from. One that was posted to a shared context belongs to
 * no endpoint until then, and an FI_MULTI_RECV buffer serves many messages.
 *
 * Such a buffer is spent once it has less than FI_OPT_MIN_MULTI_RECV left, or
 * too little for the next message, which then goes on to another. Its parts may
 * end in any order, so the one that ends last reports that it is free. If they
 * have all ended by then, a CQ entry of its own does.
 */
#ifndef RS_PROTO_MULTI_RECV_H
#define RS_PROTO_MULTI_RECV_H

#include "proto/ep.h"

/* Whether a message has to pass @multi by. An unused one truncates instead. */
static inline bool rs_multi_recv_is_too_full(const struct rs_op *multi,
					     size_t len)
{
	return multi->entry.buf && len > multi->iov.len;
}

/*
 * A receive for a message that has come to @ep, or NULL without memory. If
 * *@is_spent, the caller takes @multi out of matching and releases it.
 */
struct rs_op *rs_multi_recv_take(struct rs_op *multi, struct rs_ep *ep,
				 size_t len, bool *is_spent);

/*
 * For one that has left matching: spent, or withdrawn with @err. Any CQ entry
 * goes to @ep. Without memory it fails, and makes none.
 */
int rs_multi_recv_release(struct rs_op *multi, struct rs_ep *ep, int err);

/* Reports a part, and after the last one that its buffer is free. */
void rs_multi_recv_complete_part(struct rs_op *part, int err);

#endif
