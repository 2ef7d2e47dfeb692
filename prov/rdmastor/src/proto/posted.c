/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/posted.h"

#include "proto/multi_recv.h"

/* A shared context has no CQ, and borrows that of one of its endpoints. */
static struct rs_ep *ep_to_tell(const struct rs_op *op)
{
	struct rs_ep *told = op->ep, *user;

	if (!told->is_srx)
		return told;
	rs_list_for_each(user, &op->ep->srx_users, struct rs_ep, srx_users) {
		told = user;
		if (!told->recvs.is_muted)
			break;
	}
	return told;
}

static int withdraw(struct rs_proto *proto, struct rs_op *op, int err)
{
	rs_posted_remove(proto, op);
	if (op->is_multi)
		return rs_multi_recv_release(op, ep_to_tell(op), err);
	rs_rx_complete(op, err);
	return 0;
}

int rs_posted_cancel(struct rs_proto *proto, const struct rs_ep *ep,
		     const void *context)
{
	struct rs_op *op;

	for (int tagged = 0; tagged < 2; tagged++)
		rs_list_for_each(op, &rs_proto_matcher(proto, tagged)->posted,
				 struct rs_op, posted.order)
			if (op->entry.op_context == context && op->ep == ep)
				return withdraw(proto, op, -FI_ECANCELED);
	return 0;
}

static bool fail(struct rs_proto *proto, const struct rs_peer *peer,
		 bool any_source_too, int err)
{
	bool found = false;
	struct rs_op *op;

	for (int tagged = 0; tagged < 2; tagged++) {
		struct rs_matcher *matcher = rs_proto_matcher(proto, tagged);

		rs_list_for_each_safe(op, &matcher->posted, struct rs_op,
				      posted.order) {
			const struct rs_peer *source =
				op->posted.pattern.source;

			if (!any_source_too && !peer->directed_recvs)
				return found;
			if (source ? peer && source != peer : !any_source_too)
				continue;
			if (peer)
				op->err_addr = peer->name;
			withdraw(proto, op, err);
			found = true;
		}
	}
	return found;
}

void rs_posted_fail(struct rs_proto *proto, const struct rs_peer *peer, int err)
{
	fail(proto, peer, !peer, err);
}

bool rs_posted_fail_open_to(struct rs_proto *proto, const struct rs_peer *peer,
			    int err)
{
	return fail(proto, peer, true, err);
}
