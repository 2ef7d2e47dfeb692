/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The protocol's side of a connection, and what this folder's files share. */
#ifndef RS_PROTO_CHANNEL_H
#define RS_PROTO_CHANNEL_H

#include "mr/region.h"
#include "proto/proto.h"
#include "proto/wire.h"

/* A record that waits for a frame, inside the object that it speaks for. */
struct rs_response {
	struct rs_list link;
	/* May be NULL. May free the response. */
	void (*on_posted)(struct rs_response *response);
	/* A key of the peer's that its frame is to invalidate, or zero. */
	uint32_t invalidate;
	const void *bytes;
	size_t size;
};

/* A type 2 window that is bound on the connection which will use it. */
struct rs_bind {
	/* On the channel's list until it is posted. */
	struct rs_list link;
	struct rs_rkey *rkey;
};

/* An eager message whose later frames are still to come. */
struct rs_eager_rx {
	/* One of these is set. */
	struct rs_op *recv;
	struct rs_unexpected *unexpected;
	size_t offset;
	size_t len;
	bool wants_ack;
};

struct rs_channel {
	struct rs_conn conn;
	struct rs_ep *ep;

	/* Sends, in order. */
	struct rs_list requests;
	size_t request_count;
	/* Those of them that would rather wait for their key. */
	size_t unready;
	/* The peer has no room for new messages: its RS_NOTICES_HOLDING. */
	uint8_t stopped;
	/*
	 * Sends with bytes that were asked for. They take turns with the rest.
	 */
	bool push_is_next;
	struct rs_list pushes;
	struct rs_list responses;
	/* Responses in frames that are about to be posted. */
	struct rs_list packed;
	/* Messages that have arrived and are still to be acknowledged. */
	uint32_t acks_due;
	/* What the replies among them cost. */
	size_t reply_bytes;
	/* Sequences with something to post, and windows to bind. */
	struct rs_list rw_ctxs;
	struct rs_list binds;

	/* Our operations that have begun and not ended. */
	size_t begun;
	struct rs_list rmas;
	/* Those that may not begin yet, and what they wait for; see order.h. */
	struct rs_list parked;
	size_t reads;
	size_t unposted_reads;
	size_t unposted_writes;
	size_t result_bytes;
	/* Raw only: the peer's receives that we have used, and may use. */
	uint64_t receives_used;
	uint64_t receives_allowed;
	/* Those that are parked, and the RMA operations that have begun. */
	size_t held;
	/* Atomics and queries that await their answers, which come in order. */
	struct rs_list atomics;
	struct rs_list queries;
	/* Sends with FI_DELIVERY_COMPLETE that are wholly in frames. */
	struct rs_list unacked;

	struct rs_eager_rx eager_rx;
	/* Unexpected messages that still depend on this connection. */
	struct rs_list incomplete;
	struct rs_list rndv_txs;
	struct rs_list rndv_rxs;
	/* Fetches that hold or await a range, and those waiting to ask. */
	unsigned int asking;
	struct rs_list unasked;
};

/* What a message says about itself. */
struct rs_envelope {
	uint64_t tag;
	uint64_t data;
	size_t len;
	unsigned int flags;
};

/* How to get at a message that stays with its sender. */
struct rs_rndv_desc {
	uint64_t id;
	uint64_t addr;
	uint32_t key;
	/* The wire's RS_FLAG_RKEY and RS_FLAG_INVALIDATE. */
	unsigned int flags;
};

static inline struct rs_channel *rs_channel_of(struct rs_conn *conn)
{
	return rs_container_of(conn, struct rs_channel, conn);
}

static inline struct rs_proto *
rs_channel_proto(const struct rs_channel *channel)
{
	return rs_container_of(channel->conn.worker, struct rs_proto, worker);
}

static inline struct rs_mr_pools *rs_proto_pools(const struct rs_proto *proto)
{
	return &proto->worker.domain->pools;
}

static inline struct rs_matcher *rs_proto_matcher(struct rs_proto *proto,
						  bool tagged)
{
	return tagged ? &proto->tagged : &proto->untagged;
}

static inline struct rs_ep *rs_peer_ep(const struct rs_proto *proto,
				       const struct rs_peer *peer)
{
	return peer->socket ?
		       rs_container_of(peer->socket, struct rs_ep, socket) :
		       proto->ep;
}

/* The application's own pin of a call's buffer, or NULL. */
static inline struct rs_mr_entry *rs_call_pin(const struct rs_proto *proto,
					      const struct rs_call *call)
{
	struct rs_mr_entry *mr = call->region ? call->region->local_mr : NULL;

	/* The keys of another domain would mean nothing here. */
	return mr && rs_mr_is_on(mr, &proto->worker.domain->device) ? mr : NULL;
}

static inline void rs_op_set_err_addr(struct rs_op *op,
				      const struct rs_peer *peer)
{
	op->err_addr = peer->name;
}

static inline void *rs_copy_alloc(struct rs_proto *proto, size_t len)
{
	return len <= RS_SMALL_COPY ? rs_pool_get(&proto->copy_pool) :
				      malloc(len);
}

static inline void rs_copy_free(struct rs_proto *proto, void *copy, size_t len)
{
	if (len <= RS_SMALL_COPY)
		rs_pool_put(&proto->copy_pool, copy);
	else
		free(copy);
}

static inline size_t rs_channel_backlog(const struct rs_channel *channel)
{
	return channel->request_count + channel->held;
}

/* Whether the first request may go. One that has begun must be finished. */
static inline bool rs_channel_has_request(const struct rs_channel *channel)
{
	const struct rs_op *op;

	if (channel->request_count <= channel->unready)
		return false;
	if (rs_likely(!channel->stopped))
		return true;
	op = rs_list_first(&channel->requests, struct rs_op, link);
	if (op->send.step < RS_SEND_NOTIFY)
		return op->send.offset;
	return !(channel->stopped & RS_NOTICE_CQ_FULL &&
		 op->send.flags & RS_FLAG_CQ_DATA);
}

static inline void rs_channel_note_requests(struct rs_channel *channel)
{
	unsigned int pending = channel->conn.pending &
			       ~(RS_PENDING_REQUEST | RS_PENDING_LATER);

	if (rs_channel_has_request(channel) || !rs_list_empty(&channel->pushes))
		pending |= RS_PENDING_REQUEST;
	else if (channel->request_count || !rs_list_empty(&channel->parked))
		pending |= RS_PENDING_LATER;
	channel->conn.pending = pending;
}

static inline void rs_channel_note_rdma(struct rs_channel *channel)
{
	channel->conn.pending &= ~RS_PENDING_RDMA;
	if (!rs_list_empty(&channel->rw_ctxs) ||
	    !rs_list_empty(&channel->binds))
		channel->conn.pending |= RS_PENDING_RDMA;
}

/* Queueing does not pump: the engine, or the application's call, does that. */
static inline void rs_channel_request(struct rs_channel *channel,
				      struct rs_op *op)
{
	rs_list_append(&channel->requests, &op->link);
	channel->request_count++;
	rs_channel_note_requests(channel);
}

static inline void rs_channel_respond(struct rs_channel *channel,
				      struct rs_response *response,
				      const void *bytes, size_t size)
{
	response->bytes = bytes;
	response->size = size;
	rs_list_append(&channel->responses, &response->link);
	channel->conn.pending |= RS_PENDING_RESPONSE;
}

/* channel.c */
extern const struct rs_upcalls rs_channel_ops;
void rs_channel_init(struct rs_conn *conn);
bool rs_channel_next_rdma(struct rs_conn *conn, struct rs_wqe *wqe,
			  struct rs_send_wr *wr);
size_t rs_channel_unfinished(struct rs_conn *conn);
bool rs_channel_awaits_table(struct rs_conn *conn);
void rs_channel_peer_lost(struct rs_worker *worker, struct rs_peer *peer,
			  int err);
void rs_channel_engine_broken(struct rs_worker *worker);

/* describe.c */
void rs_proto_dump(struct rs_worker *worker, struct rs_snap_endpoint *record);
void rs_channel_add_waits(struct rs_conn *conn, struct rs_snapshot *snapshot);

/* reply.c */
/*
 * Queues a response of @size bytes for the caller to fill in, a struct
 * rs_record first. Fails with -ENOMEM, or with -EPROTO if the peer has asked
 * for too much.
 */
int rs_reply_make(struct rs_channel *channel, size_t size, void **bytes);
void rs_reply_channel_closed(struct rs_channel *channel);

/* pack.c */
size_t rs_pack_frame(struct rs_conn *conn, struct rs_wqe *wqe, char *to);

/* send.c */
/* Begins the parked operations that now may. It does not pump. */
void rs_send_unpark(struct rs_channel *channel);
int rs_send_on_ack(struct rs_channel *channel, const struct rs_record *record);
void rs_send_channel_closed(struct rs_channel *channel, int err);
void rs_send_end(struct rs_proto *proto, struct rs_op *op, int err);
/* The same for the messages of one frame. */
void rs_send_end_frame(struct rs_channel *channel, struct rs_list *sent,
		       int err);

/* recv.c; the handlers of records fail with -EPROTO or -ENOMEM. */
/*
 * Takes in records for as long as each is a whole message that a plain receive
 * has room for. Returns where it stopped.
 */
const char *rs_recv_plain_run(struct rs_channel *channel, const char *at,
			      const char *end);
int rs_recv_on_eager(struct rs_channel *channel,
		     const struct rs_wire_eager *wire, size_t size);
int rs_recv_on_more(struct rs_channel *channel, const char *payload,
		    size_t size);
int rs_recv_on_rts(struct rs_channel *channel, const struct rs_wire_rts *wire);
void rs_recv_end(struct rs_op *op, int err);
/*
 * Reports a peer's access, with FI_RMA or FI_ATOMIC in @flags, that has CQ
 * data.
 */
int rs_recv_remote_data(struct rs_channel *channel, uint64_t flags, size_t len,
			uint64_t data);
void rs_recv_channel_closed(struct rs_channel *channel, int err);

/* post.c */
/* Ends the receives that are directed at @peer, or without one, all. */
void rs_recv_fail_posted(struct rs_proto *proto, const struct rs_peer *peer,
			 int err);
/* Ends those that take any source as well. Returns whether there were any. */
bool rs_recv_fail_open_to(struct rs_proto *proto, const struct rs_peer *peer,
			  int err);

#endif
