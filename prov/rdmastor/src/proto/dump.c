/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What waits on a channel, and for what, for rdmastor-stat. */
#include "proto/raw.h"
#include "proto/rma.h"
#include "proto/rndv_rx.h"
#include "proto/rndv_tx.h"

#define SEQUENCES_SHOWN 8
#define RECEIVES_SEEN 8

struct census {
	struct rs_channel *channel;
	struct rs_snapshot *snapshot;
	unsigned int rw_ctxs;
};

/* Says what an entry of one of the channel's lists is, and waits for. */
typedef struct rs_snap_sequence classify_fn(const struct rs_channel *channel,
					    const struct rs_list *link);

static struct rs_snap_sequence wait_of(enum rs_waiter waiter,
				       enum rs_resource resource)
{
	return (struct rs_snap_sequence){ .waiter = (uint16_t)waiter,
					  .resource = (uint16_t)resource };
}

static struct rs_snap_sequence with_progress(struct rs_snap_sequence wait,
					     const struct rs_rw_ctx *rw,
					     size_t bytes)
{
	wait.in_flight = rw->in_flight;
	wait.posted_bytes = rw->offset;
	wait.bytes = bytes;
	return wait;
}

static struct rs_snap_sequence classify_fetch(const struct rs_channel *channel,
					      const struct rs_list *link)
{
	const struct rs_rndv_rx *rx = rs_container_of(link, struct rs_rndv_rx,
						      link);
	/* Otherwise it has no place yet among those that ask. */
	enum rs_resource resource = RS_FOR_PEER;

	if (rs_list_linked(&rx->response.link))
		resource = rs_conn_frame_awaits(&channel->conn, false);
	else if (rx->awaits_answer)
		resource = RS_FOR_ANSWER;
	else if (rx->rw.segments_left)
		resource = rs_conn_rdma_awaits(&channel->conn);
	else if (rx->rw.in_flight)
		resource = RS_FOR_DEVICE;
	return with_progress(wait_of(RS_WAITER_RECEIVE, resource), &rx->rw,
			     rs_min(rx->op->entry.len, rx->op->iov.len));
}

static struct rs_snap_sequence classify_rma(const struct rs_channel *channel,
					    const struct rs_list *link)
{
	const struct rs_rma *rma = rs_container_of(link, struct rs_rma, link);
	const struct rs_rw_ctx *rw = &rma->rw;
	enum rs_resource resource = RS_FOR_DEVICE;

	if (rma->resolved < rma->count)
		resource = RS_FOR_ANSWER;
	else if (rw->segments_left || rw->flushes)
		resource = rs_conn_rdma_awaits(&channel->conn);
	if (rs_rw_is_send(rw))
		return wait_of(RS_WAITER_SEND, resource);
	return with_progress(wait_of(rw->writes ? RS_WAITER_WRITE :
						  RS_WAITER_READ,
				     resource),
			     rw, rma->op->iov.len);
}

static struct rs_snap_sequence classify_offer(const struct rs_channel *channel,
					      const struct rs_list *link)
{
	switch (rs_container_of(link, struct rs_rndv_tx, link)->state) {
	case RS_RNDV_AWAITS_RECEIVER:
		return wait_of(RS_WAITER_SEND, RS_FOR_RECEIVER);
	case RS_RNDV_AWAITS_RANGE_KEY:
	case RS_RNDV_AWAITS_REVOCATION:
		return wait_of(RS_WAITER_SEND, RS_FOR_KEY);
	default:
		/* It is counted among the requests or the pushes. */
		return wait_of(RS_WAITER_COUNT, 0);
	}
}

static void add_each(struct census *census, const struct rs_list *list,
		     classify_fn *classify)
{
	const struct rs_list *at = list->next;

	if (at == list)
		return;

	uint16_t counts[RS_WAITER_COUNT + 1][RS_RESOURCE_COUNT] = { 0 };

	for (size_t i = 0; at != list && rs_snapshot_step(census->snapshot, i);
	     at = at->next, i++) {
		struct rs_snap_sequence entry = classify(census->channel, at);

		counts[entry.waiter][entry.resource]++;
		if (entry.bytes && census->rw_ctxs++ < SEQUENCES_SHOWN)
			rs_snapshot_add(census->snapshot, RS_SNAP_SEQUENCE,
					&entry, sizeof(entry));
	}
	for (enum rs_waiter who = 0; who < RS_WAITER_COUNT; who++)
		for (enum rs_resource what = 0; what < RS_RESOURCE_COUNT;
		     what++)
			rs_snapshot_add_wait(census->snapshot, who, what,
					     counts[who][what], at != list);
}

static void add_all(const struct census *census, const struct rs_list *list,
		    enum rs_waiter waiter, enum rs_resource resource)
{
	const struct rs_list *at = list->next;
	size_t count = 0;

	for (; at != list && rs_snapshot_step(census->snapshot, count);
	     at = at->next)
		count++;
	rs_snapshot_add_wait(census->snapshot, waiter, resource, count,
			     at != list);
}

static enum rs_resource parked_await(const struct rs_channel *channel)
{
	const struct rs_op *op = rs_list_first(&channel->parked, struct rs_op,
					       link);

	if (!channel->conn.opened)
		return RS_FOR_CONNECTION;
	if (op->send.rma && op->send.rma->takes_receive &&
	    channel->receives_used >= channel->receives_allowed)
		return RS_FOR_ROOM;
	return RS_FOR_ORDER;
}

static void add_queued(const struct census *census)
{
	const struct rs_channel *channel = census->channel;
	enum rs_resource request = rs_conn_frame_awaits(&channel->conn, true);

	rs_snapshot_add_wait(census->snapshot, RS_WAITER_SEND,
			     rs_channel_has_request(channel) ? request :
							       RS_FOR_ROOM,
			     channel->request_count - channel->unready, false);
	rs_snapshot_add_wait(census->snapshot, RS_WAITER_SEND,
			     channel->conn.opened ? RS_FOR_KEY :
						    RS_FOR_CONNECTION,
			     channel->unready, false);
	add_all(census, &channel->pushes, RS_WAITER_SEND, request);
	add_all(census, &channel->responses, RS_WAITER_RESPONSE,
		rs_conn_frame_awaits(&channel->conn, false));
	if (!rs_list_empty(&channel->parked))
		add_all(census, &channel->parked, RS_WAITER_OPERATION,
			parked_await(channel));
}

void rs_channel_add_waits(struct rs_conn *conn, struct rs_snapshot *snapshot)
{
	struct rs_channel *channel = rs_channel_of(conn);
	struct census census = { channel, snapshot, 0 };

	if (conn->pending)
		add_queued(&census);
	add_each(&census, &channel->rndv_rxs, classify_fetch);
	add_each(&census, &channel->rmas, classify_rma);
	add_each(&census, &channel->rndv_txs, classify_offer);
	add_all(&census, &channel->unacked, RS_WAITER_SEND, RS_FOR_ANSWER);
	add_all(&census, &channel->atomics, RS_WAITER_ATOMIC, RS_FOR_ANSWER);
	if (conn->worker->kind == RS_EP_RAW)
		rs_snapshot_add_wait(snapshot, RS_WAITER_RECEIVE,
				     RS_FOR_MESSAGE,
				     rs_raw_of(conn)->receive_count, false);
}

static bool awaits_anyone(const struct rs_matcher *matcher)
{
	const struct rs_posted *posted;
	size_t seen = 0;

	rs_list_for_each(posted, &matcher->posted, struct rs_posted, order)
		if (!posted->pattern.source || ++seen == RECEIVES_SEEN)
			return !posted->pattern.source;
	return false;
}

void rs_proto_dump(struct rs_worker *worker, struct rs_snap_endpoint *record)
{
	const struct rs_proto *proto = rs_container_of(worker, struct rs_proto,
						       worker);

	record->unexpected_bytes = proto->unexpected_bytes;
	if (awaits_anyone(&proto->tagged) || awaits_anyone(&proto->untagged))
		record->flags |= RS_SNAP_AWAITS_ANYONE;
}
