/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Posting a receive, which may find its message waiting; peeks; and withdrawal.
 */
#include "proto/post.h"

#include "proto/multi_recv.h"
#include "proto/recv.h"
#include "proto/rndv_rx.h"
#include "proto/unexpected.h"

static void fetch_late(struct rs_channel *channel, struct rs_op *op,
		       const struct rs_rndv_desc *desc)
{
	int err = rs_rndv_rx_start(channel, op, desc);

	if (!err) {
		rs_conn_tx_progress(&channel->conn);
		return;
	}
	/* Only the connection's end will tell the sender. */
	rs_recv_end(op, err);
	rs_conn_fail(&channel->conn, err);
}

/* Gives a message that was taken out of matching to its receive. */
static void deliver(struct rs_proto *proto, struct rs_unexpected *message,
		    struct rs_op *op)
{
	struct rs_channel *channel = message->channel;

	rs_recv_describe(op, &message->envelope, message->arrival.source);
	if (message->err) {
		rs_op_set_err_addr(op, message->arrival.source);
		rs_recv_end(op, message->err);
	} else if (message->is_rts) {
		fetch_late(channel, op, &message->desc);
	} else if (channel) {
		rs_iov_scatter(&op->iov, 0, message->payload,
			       channel->eager_rx.offset);
		channel->eager_rx.recv = op;
	} else {
		rs_iov_scatter(&op->iov, 0, message->payload,
			       message->envelope.len);
		rs_recv_end(op, 0);
	}
	rs_unexpected_free(proto, message);
}

/*
 * Lets waiting messages draw on @multi. Returns whether that was the end of it,
 * which it also is if memory runs out.
 */
static bool serve_waiting(struct rs_proto *proto, struct rs_op *multi, int *err)
{
	bool tagged = multi->entry.flags & FI_TAGGED, is_spent = false;
	struct rs_unexpected *message;

	while (!is_spent && (message = rs_unexpected_find(
				     proto, tagged, &multi->posted.pattern))) {
		struct rs_ep *ep = rs_peer_ep(proto, message->arrival.source);
		struct rs_op *op = NULL;

		if (!rs_multi_recv_is_too_full(multi, message->envelope.len))
			op = rs_multi_recv_take(
				multi, ep, message->envelope.len, &is_spent);
		if (!op && !multi->entry.buf) {
			rs_op_put(multi->ep->recvs.cq, multi);
			*err = -ENOMEM;
			return true;
		}
		is_spent |= !op;
		if (is_spent)
			*err = rs_multi_recv_release(multi, ep, 0);
		if (op) {
			rs_unexpected_take(proto, message);
			deliver(proto, message, op);
		}
	}
	return is_spent;
}

/* Returns whether @op needs no posting. */
static bool take_waiting(struct rs_proto *proto, struct rs_op *op, int *err)
{
	struct rs_unexpected *message;

	if (op->is_multi)
		return serve_waiting(proto, op, err);
	message = rs_unexpected_find(proto, op->entry.flags & FI_TAGGED,
				     &op->posted.pattern);
	if (!message)
		return false;
	rs_unexpected_take(proto, message);
	deliver(proto, message, op);
	return true;
}

int rs_recv_post_late(struct rs_proto *proto, struct rs_op *op)
{
	int err = 0;

	if (take_waiting(proto, op, &err))
		return err;
	if (rs_unlikely(proto->worker.fault)) {
		/* A buffer that has taken messages has been accepted. */
		if (op->entry.buf)
			return rs_multi_recv_release(op, op->ep,
						     proto->worker.fault);
		rs_op_put(op->ep->recvs.cq, op);
		return proto->worker.fault;
	}
	rs_recv_post(proto, op);
	return 0;
}

static void peek(struct rs_proto *proto, struct rs_op *op, bool claim)
{
	struct rs_unexpected *message;

	op->counts_as = RS_COUNTS_NOWHERE;
	/* A loop of peeks always has an entry to read, and so never polls. */
	rs_worker_progress(&proto->worker);
	message = rs_unexpected_find(proto, true, &op->posted.pattern);
	if (!message) {
		rs_recv_end(op, proto->worker.fault ? proto->worker.fault :
						      -FI_ENOMSG);
		return;
	}
	if (op->discards) {
		rs_unexpected_take(proto, message);
		deliver(proto, message, op);
		return;
	}

	message->seen = true;
	if (claim) {
		rs_unexpected_take(proto, message);
		rs_unexpected_claim(proto, message, op->entry.op_context);
	}
	rs_recv_describe(op, &message->envelope, message->arrival.source);
	rs_op_finish(op, &op->ep->recvs, 0);
}

int rs_ep_probe(struct rs_proto *proto, const struct rs_call *call)
{
	struct rs_op *op = rs_recv_create(call);
	struct rs_unexpected *message;

	if (!op)
		return -ENOMEM;
	if (call->flags & FI_PEEK) {
		peek(proto, op, call->flags & FI_CLAIM);
		return 0;
	}

	message = rs_unexpected_unclaim(proto, call->context);
	if (!message) {
		rs_op_put(op->ep->recvs.cq, op);
		return -EINVAL;
	}
	deliver(proto, message, op);
	return 0;
}

/* A shared context has no queue, and borrows that of one of its endpoints. */
static struct rs_ep *outlet_to_tell(const struct rs_op *op)
{
	struct rs_ep *told = op->ep, *sharer;

	if (!told->is_shared)
		return told;
	rs_list_for_each(sharer, &op->ep->sharers, struct rs_ep, sharers) {
		told = sharer;
		if (!told->recvs.is_muted)
			break;
	}
	return told;
}

static int withdraw(struct rs_proto *proto, struct rs_op *op, int err)
{
	rs_recv_unpost(proto, op);
	if (op->is_multi)
		return rs_multi_recv_release(op, outlet_to_tell(op), err);
	rs_recv_end(op, err);
	return 0;
}

int rs_ep_cancel(struct rs_proto *proto, const struct rs_ep *ep,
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

static bool fail_posted(struct rs_proto *proto, const struct rs_peer *peer,
			bool wildcards_too, int err)
{
	bool found = false;
	struct rs_op *op;

	for (int tagged = 0; tagged < 2; tagged++) {
		struct rs_matcher *matcher = rs_proto_matcher(proto, tagged);

		rs_list_for_each_safe(op, &matcher->posted, struct rs_op,
				      posted.order) {
			const struct rs_peer *source =
				op->posted.pattern.source;

			if (!wildcards_too && !peer->awaited)
				return found;
			if (source ? peer && source != peer : !wildcards_too)
				continue;
			if (peer)
				rs_op_set_err_addr(op, peer);
			withdraw(proto, op, err);
			found = true;
		}
	}
	return found;
}

void rs_recv_fail_posted(struct rs_proto *proto, const struct rs_peer *peer,
			 int err)
{
	fail_posted(proto, peer, !peer, err);
}

bool rs_recv_fail_open_to(struct rs_proto *proto, const struct rs_peer *peer,
			  int err)
{
	return fail_posted(proto, peer, true, err);
}
