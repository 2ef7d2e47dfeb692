/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/multi_recv.h"

static bool is_multi_recv(const struct rs_op *multi)
{
	return multi->entry.flags & FI_MULTI_RECV;
}

static void free_multi(struct rs_op *multi)
{
	rs_op_put(multi->ep->recvs.cq, multi);
}

static struct rs_op *copy_for(const struct rs_op *multi, struct rs_ep *ep)
{
	struct rs_op *op = rs_op_get(ep->recvs.cq);

	if (!op)
		return NULL;
	*op = *multi;
	op->ep = ep;
	op->is_multi = false;
	op->quiet &= ep->is_selective;
	return op;
}

struct rs_op *rs_multi_recv_take(struct rs_op *multi, struct rs_ep *ep,
				 size_t len, bool *is_spent)
{
	struct rs_op *op = copy_for(multi, ep);
	struct iovec *room = multi->iov.piece;

	*is_spent = op;
	if (!op || !is_multi_recv(multi))
		return op;

	len = rs_min(len, room->iov_len);
	op->whole = multi;
	op->entry.flags &= ~FI_MULTI_RECV;
	op->entry.buf = room->iov_base;
	rs_iov_set(&op->iov, &(struct iovec){ room->iov_base, len }, 1);

	multi->refs++;
	multi->entry.buf = room->iov_base;
	rs_iov_set(&multi->iov,
		   &(struct iovec){ (char *)room->iov_base + len,
				    room->iov_len - len },
		   1);
	*is_spent = multi->iov.len < rs_max(multi->ep->min_multi_recv, 1);
	return op;
}

int rs_multi_recv_release(struct rs_op *multi, struct rs_ep *ep, int err)
{
	struct rs_op *report = multi;

	if (--multi->refs) {
		multi->err = -err;
		return 0;
	}
	if (!err && !is_multi_recv(multi)) {
		free_multi(multi);
		return 0;
	}
	if (ep != multi->ep) {
		report = copy_for(multi, ep);
		free_multi(multi);
		if (!report)
			return -ENOMEM;
	}
	if (!err) {
		report->entry.flags = FI_MULTI_RECV;
		report->counts_as = RS_COUNTS_NOWHERE;
	}
	report->entry.buf = NULL;
	report->quiet = false;
	rs_op_finish(report, &ep->recvs, err);
	return 0;
}

void rs_multi_recv_complete_part(struct rs_op *part, int err)
{
	struct rs_ep *ep = part->ep;
	struct rs_op *multi = part->whole;

	/* A buffer that was withdrawn ends with its own error. */
	if (multi->err) {
		rs_op_finish(part, &ep->recvs, err);
		rs_multi_recv_release(multi, ep, -multi->err);
		return;
	}
	if (!--multi->refs) {
		free_multi(multi);
		part->entry.flags |= FI_MULTI_RECV;
		part->quiet = false;
	}
	rs_op_finish(part, &ep->recvs, err);
}
