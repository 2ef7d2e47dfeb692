/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Fills a frame from a connection's queues: responses first, then as many
 * sends as fit. A message of up to 4 KiB is never split. An inject that is not
 * wholly in frames when its call returns has been copied.
 */
#include "conn/frame.h"
#include "proto/atomic.h"
#include "proto/order.h"
#include "proto/rndv_tx.h"

/* Splitting a message for less than this is not worth a record. */
#define SMALLEST_PART 1024

struct cursor {
	char *at;
	char *end;
};

static inline size_t room(const struct cursor *frame)
{
	return (size_t)(frame->end - frame->at);
}

/*
 * Padding must not show the peer what the buffer held before. This clears the
 * last word of a record, so it comes before what else is in that word.
 */
static inline void clear_padding(char *record_end)
{
	memset(record_end - RS_RECORD_ALIGN, 0, RS_RECORD_ALIGN);
}

/* How much of what @op has left fits after a header; SIZE_MAX if too little. */
static inline size_t part_that_fits(const struct cursor *frame,
				    const struct rs_op *op, size_t header)
{
	size_t left = op->send.end - op->send.offset;

	if (rs_likely(header + left <= room(frame)))
		return left;
	if (op->iov.len <= RS_INJECT_SIZE ||
	    room(frame) < header + SMALLEST_PART)
		return SIZE_MAX;
	return room(frame) - header;
}

/* Puts @size bytes after a header. Returns whether they were the last. */
static inline bool put_payload(struct cursor *frame, struct rs_op *op,
			       size_t header, size_t size)
{
	char *payload = frame->at + header;

	frame->at = payload + rs_round_up(size, RS_RECORD_ALIGN);
	if (size % RS_RECORD_ALIGN)
		clear_padding(frame->at);
	rs_iov_gather(&op->iov, op->send.offset, payload, size);
	op->send.offset += size;
	return op->send.offset == op->send.end;
}

static inline struct rs_wire_eager envelope(const struct rs_op *op,
					    struct rs_record record)
{
	return (struct rs_wire_eager){ record, htole64(op->entry.tag),
				       htole64(op->entry.data) };
}

/* Each of these returns whether @op has nothing more to put in a frame. */
static inline bool put_eager(struct cursor *frame, struct rs_op *op)
{
	struct rs_wire_eager *first = (void *)frame->at;
	size_t header = op->send.offset ? sizeof(first->record) :
					  sizeof(*first);
	size_t size = part_that_fits(frame, op, header);

	if (size == SIZE_MAX)
		return false;
	if (op->send.offset)
		*(struct rs_record *)frame->at = rs_record_make(RS_RECORD_MORE,
								0, size, 0);
	else
		*first = envelope(op, rs_record_make(RS_RECORD_EAGER,
						     op->send.flags, size,
						     op->iov.len));
	return put_payload(frame, op, header, size);
}

static bool put_offer(struct cursor *frame, struct rs_op *op)
{
	struct rs_wire_rts *wire = (void *)frame->at;
	struct rs_rndv_desc desc;
	unsigned int flags;

	if (room(frame) < sizeof(*wire))
		return false;
	desc = rs_rndv_tx_announce(op->send.rndv);
	flags = op->send.flags | desc.flags;
	wire->envelope =
		envelope(op, rs_record_make(RS_RECORD_RTS, flags, 0, desc.key));
	wire->id = htole64(desc.id);
	wire->addr = htole64(desc.addr);
	wire->len = htole64(op->iov.len);
	frame->at += sizeof(*wire);
	return true;
}

static bool put_push(struct cursor *frame, struct rs_op *op)
{
	struct rs_wire_id *wire = (void *)frame->at;
	size_t size = part_that_fits(frame, op, sizeof(*wire));
	bool last;

	if (size == SIZE_MAX)
		return false;
	last = put_payload(frame, op, sizeof(*wire), size);
	wire->record = rs_record_make(RS_RECORD_DATA, last ? RS_FLAG_LAST : 0,
				      size, 0);
	wire->id = htole64(rs_rndv_tx_id(op->send.rndv));
	if (last)
		rs_rndv_tx_pushed(op->send.rndv);
	return last;
}

static bool put_notify(struct cursor *frame, const struct rs_op *op)
{
	struct rs_wire_notify *wire = (void *)frame->at;
	const struct rs_rma *rma = op->send.rma;
	unsigned int flags = (op->send.flags & RS_FLAG_CQ_DATA) |
			     (rma->rw.writes ? 0 : RS_FLAG_FETCH);
	size_t size = rs_rma_list_keys(rma, NULL) * sizeof(uint32_t);
	size_t span = sizeof(*wire) + rs_round_up(size, RS_RECORD_ALIGN);

	if (room(frame) < span)
		return false;
	clear_padding(frame->at + span);
	*wire = (struct rs_wire_notify){
		rs_record_make(RS_RECORD_NOTIFY, flags, size, 0),
		htole64(op->iov.len), htole64(op->entry.data)
	};
	rs_rma_list_keys(rma, (uint32_t *)(wire + 1));
	frame->at += span;
	return true;
}

static bool put_atomic(struct cursor *frame, const struct rs_atomic *atomic)
{
	if (room(frame) < atomic->span)
		return false;
	memcpy(frame->at, &atomic->wire, atomic->span);
	frame->at += atomic->span;
	return true;
}

static inline bool put_request(struct cursor *frame, struct rs_op *op)
{
	if (rs_likely(op->send.step == RS_SEND_EAGER))
		return put_eager(frame, op);
	if (op->send.step == RS_SEND_OFFER)
		return put_offer(frame, op);
	if (op->send.step == RS_SEND_ATOMIC)
		return put_atomic(frame, op->send.atomic);
	return put_notify(frame, op);
}

static void put_pushes(struct cursor *frame, struct rs_channel *channel)
{
	struct rs_op *op;

	rs_list_for_each_safe(op, &channel->pushes, struct rs_op, link) {
		if (!put_push(frame, op))
			return;
		rs_list_unlink(&op->link);
	}
}

/* Decided this late, so that a long queue does not overshoot the budget. */
static void keep_payload(struct rs_channel *channel, struct rs_op *op)
{
	struct rs_stats *stats = &channel->conn.worker->stats;
	bool is_inject = op->send.copy;

	if (op->send.step != RS_SEND_EAGER || op->send.offset || is_inject ||
	    op->iov.len <= RS_SMALL_COPY || !rs_rndv_tx_create(channel, op))
		return;
	stats->eager_sent--;
	stats->rendezvous_sent++;
}

/* The plain sends at the front of the queue, for as long as they fit whole. */
static void put_plain_run(struct cursor *frame, struct rs_channel *channel,
			  struct rs_wqe *wqe)
{
	struct rs_list *node = channel->requests.next;
	char *at = frame->at;

	for (; node != &channel->requests; node = node->next) {
		struct rs_op *op = rs_container_of(node, struct rs_op, link);
		struct rs_wire_eager *wire = (void *)at;
		size_t len = op->iov.len, span = rs_eager_span(len);

		if (!op->is_plain || span > (size_t)(frame->end - at))
			break;
		at += span;
		clear_padding(at);
		*wire = envelope(op, rs_record_make(RS_RECORD_EAGER,
						    op->send.flags, len, len));
		op->send.offset = len;
		channel->request_count--;
		memcpy(wire + 1, op->iov.piece->iov_base, len);
	}
	rs_list_move_front(&wqe->messages, &channel->requests, node);
	frame->at = at;
}

static void put_messages(struct cursor *frame, struct rs_channel *channel,
			 struct rs_wqe *wqe)
{
	for (;;) {
		struct rs_op *op;

		if (rs_likely(!channel->stopped &&
			      !(channel->conn.peer_notices & RS_NOTICE_FULL)))
			put_plain_run(frame, channel, wqe);
		if (!rs_channel_has_request(channel))
			break;

		op = rs_list_first(&channel->requests, struct rs_op, link);
		if (rs_unlikely(channel->conn.peer_notices & RS_NOTICE_FULL))
			keep_payload(channel, op);
		if (!put_request(frame, op))
			break;
		rs_list_unlink(&op->link);
		channel->request_count--;

		/* It ends with its offer, the peer's answer, or this frame. */
		if (op->send.rndv)
			continue;
		if (rs_unlikely(op->send.atomic))
			rs_list_append(&channel->atomics, &op->link);
		else if (rs_unlikely(op->send.flags & RS_FLAG_ACK) &&
			 !op->send.rma)
			rs_list_append(&channel->unacked, &op->link);
		else
			rs_list_append(&wqe->messages, &op->link);
	}
}

static void put_requests(struct cursor *frame, struct rs_channel *channel,
			 struct rs_wqe *wqe)
{
	rs_list_init(&wqe->messages);
	if (rs_unlikely(!rs_list_empty(&channel->pushes))) {
		if (channel->push_is_next)
			put_pushes(frame, channel);
		channel->push_is_next = !channel->push_is_next;
	}
	put_messages(frame, channel, wqe);
	put_pushes(frame, channel);
	rs_order_moved(channel);
	rs_channel_note_requests(channel);
}

static void put_responses(struct cursor *frame, struct rs_channel *channel,
			  struct rs_wqe *wqe)
{
	struct rs_response *response;

	if (channel->acks_due) {
		*(struct rs_record *)frame->at =
			rs_record_make(RS_RECORD_ACK, 0, 0, channel->acks_due);
		frame->at += sizeof(struct rs_record);
		channel->acks_due = 0;
	}

	rs_list_for_each_safe(response, &channel->responses, struct rs_response,
			      link) {
		/* A frame can invalidate only one key. */
		if (room(frame) < response->size ||
		    (response->invalidate && wqe->invalidate))
			return;
		wqe->invalidate |= response->invalidate;
		memcpy(frame->at, response->bytes, response->size);
		frame->at += response->size;
		rs_list_move(&channel->packed, &response->link);
	}
	channel->conn.pending &= ~RS_PENDING_RESPONSE;
}

size_t rs_pack_frame(struct rs_conn *conn, struct rs_wqe *wqe, char *to)
{
	struct cursor frame = { to, to + RS_FRAME_ROOM };

	if (conn->pending & RS_PENDING_RESPONSE)
		put_responses(&frame, rs_channel_of(conn), wqe);
	if (wqe->kind == RS_WQE_REQUEST)
		put_requests(&frame, rs_channel_of(conn), wqe);
	return (size_t)(frame.at - to);
}
