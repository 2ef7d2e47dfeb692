/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Posting a receive, which may find its message waiting; peeks; and withdrawal.
 */
#include "proto/post.h"

#include "proto/fetch.h"
#include "proto/recv.h"
#include "proto/stock.h"
#include "proto/unexpected.h"

static void fetch_late(struct rs_channel *channel, struct rs_op *op,
		       const struct rs_ticket *ticket)
{
	int err = rs_fetch_start(channel, op, ticket);

	if (!err) {
		rs_conn_pump(&channel->conn);
		return;
	}
	/* Only the connection's end will tell the sender. */
	rs_recv_end(op, err);
	rs_conn_fail(&channel->conn, err);
}

/* Gives a message that was taken out of matching to its receive. */
static void deliver(struct rs_ep *ep, struct rs_unexpected *message,
		    struct rs_op *op)
{
	struct rs_channel *channel = message->channel;

	rs_recv_describe(op, &message->envelope, message->arrival.source);
	if (message->err) {
		rs_op_blame(op, message->arrival.source);
		rs_recv_end(op, message->err);
	} else if (message->is_offer) {
		fetch_late(channel, op, &message->ticket);
	} else if (channel) {
		rs_iov_scatter(&op->iov, 0, message->payload,
			       channel->inflow.offset);
		channel->inflow.recv = op;
	} else {
		rs_iov_scatter(&op->iov, 0, message->payload,
			       message->envelope.len);
		rs_recv_end(op, 0);
	}
	rs_unexpected_free(ep, message);
}

/*
 * Lets waiting messages draw on @stock. Returns whether that was the end of it,
 * which it also is if memory runs out.
 */
static bool serve_waiting(struct rs_ep *ep, struct rs_op *stock, int *err)
{
	bool tagged = stock->entry.flags & FI_TAGGED, is_spent = false;
	struct rs_unexpected *message;

	while (!is_spent && (message = rs_unexpected_find(
				     ep, tagged, &stock->posted.pattern))) {
		struct rs_outlet *outlet =
			rs_peer_outlet(ep, message->arrival.source);
		struct rs_op *op = NULL;

		if (!rs_stock_is_too_full(stock, message->envelope.len))
			op = rs_stock_draw(stock, outlet, message->envelope.len,
					   &is_spent);
		if (!op && !stock->entry.buf) {
			rs_op_put(stock->outlet->recvs.cq, stock);
			*err = -ENOMEM;
			return true;
		}
		is_spent |= !op;
		if (is_spent)
			*err = rs_stock_drop(stock, outlet, 0);
		if (op) {
			rs_unexpected_take(ep, message);
			deliver(ep, message, op);
		}
	}
	return is_spent;
}

/* Returns whether @op needs no posting. */
static bool take_waiting(struct rs_ep *ep, struct rs_op *op, int *err)
{
	struct rs_unexpected *message;

	if (op->is_stock)
		return serve_waiting(ep, op, err);
	message = rs_unexpected_find(ep, op->entry.flags & FI_TAGGED,
				     &op->posted.pattern);
	if (!message)
		return false;
	rs_unexpected_take(ep, message);
	deliver(ep, message, op);
	return true;
}

int rs_recv_post_late(struct rs_ep *ep, struct rs_op *op)
{
	int err = 0;

	if (take_waiting(ep, op, &err))
		return err;
	if (rs_unlikely(ep->engine.fault)) {
		/* A buffer that has taken messages has been accepted. */
		if (op->entry.buf)
			return rs_stock_drop(op, op->outlet, ep->engine.fault);
		rs_op_put(op->outlet->recvs.cq, op);
		return ep->engine.fault;
	}
	rs_recv_post(ep, op);
	return 0;
}

static void peek(struct rs_ep *ep, struct rs_op *op, bool claim)
{
	struct rs_unexpected *message;

	op->counts_as = RS_COUNTS_NOWHERE;
	/* A loop of peeks always has an entry to read, and so never polls. */
	rs_engine_progress(&ep->engine);
	message = rs_unexpected_find(ep, true, &op->posted.pattern);
	if (!message) {
		rs_recv_end(op,
			    ep->engine.fault ? ep->engine.fault : -FI_ENOMSG);
		return;
	}
	if (op->discards) {
		rs_unexpected_take(ep, message);
		deliver(ep, message, op);
		return;
	}

	message->seen = true;
	if (claim) {
		rs_unexpected_take(ep, message);
		rs_unexpected_claim(ep, message, op->entry.op_context);
	}
	rs_recv_describe(op, &message->envelope, message->arrival.source);
	rs_op_finish(op, &op->outlet->recvs, 0);
}

int rs_ep_probe(struct rs_ep *ep, const struct rs_call *call)
{
	struct rs_op *op = rs_recv_create(call);
	struct rs_unexpected *message;

	if (!op)
		return -ENOMEM;
	if (call->flags & FI_PEEK) {
		peek(ep, op, call->flags & FI_CLAIM);
		return 0;
	}

	message = rs_unexpected_unclaim(ep, call->context);
	if (!message) {
		rs_op_put(op->outlet->recvs.cq, op);
		return -EINVAL;
	}
	deliver(ep, message, op);
	return 0;
}

/* A shared context has no queue, and borrows that of one of its endpoints. */
static struct rs_outlet *outlet_to_tell(const struct rs_op *op)
{
	struct rs_outlet *told = op->outlet, *sharer;

	if (!told->is_shared)
		return told;
	rs_list_for_each(sharer, &op->outlet->sharers, struct rs_outlet,
			 sharers) {
		told = sharer;
		if (!told->recvs.is_mute)
			break;
	}
	return told;
}

static int withdraw(struct rs_ep *ep, struct rs_op *op, int err)
{
	rs_recv_unpost(ep, op);
	if (op->is_stock)
		return rs_stock_drop(op, outlet_to_tell(op), err);
	rs_recv_end(op, err);
	return 0;
}

int rs_ep_cancel(struct rs_ep *ep, const struct rs_outlet *outlet,
		 const void *context)
{
	struct rs_op *op;

	for (int tagged = 0; tagged < 2; tagged++)
		rs_list_for_each(op, &rs_ep_matcher(ep, tagged)->posted,
				 struct rs_op, posted.order)
			if (op->entry.op_context == context &&
			    op->outlet == outlet)
				return withdraw(ep, op, -FI_ECANCELED);
	return 0;
}

static bool fail_posted(struct rs_ep *ep, const struct rs_peer *peer,
			bool wildcards_too, int err)
{
	bool found = false;
	struct rs_op *op;

	for (int tagged = 0; tagged < 2; tagged++) {
		struct rs_matcher *matcher = rs_ep_matcher(ep, tagged);

		rs_list_for_each_safe(op, &matcher->posted, struct rs_op,
				      posted.order) {
			const struct rs_peer *source =
				op->posted.pattern.source;

			if (!wildcards_too && !peer->awaited)
				return found;
			if (source ? peer && source != peer : !wildcards_too)
				continue;
			if (peer)
				rs_op_blame(op, peer);
			withdraw(ep, op, err);
			found = true;
		}
	}
	return found;
}

void rs_recv_fail_posted(struct rs_ep *ep, const struct rs_peer *peer, int err)
{
	fail_posted(ep, peer, !peer, err);
}

bool rs_recv_fail_open_to(struct rs_ep *ep, const struct rs_peer *peer, int err)
{
	return fail_posted(ep, peer, true, err);
}
