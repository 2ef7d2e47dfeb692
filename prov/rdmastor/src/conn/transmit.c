/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The send side of a connection: turns what the protocol wants into a burst of
 * work requests, as far as the credits go, and posts it with one doorbell.
 *
 * A completion retires its own request and all before it. So only the last of
 * a burst is signalled, and enough in between to keep the pipe full.
 */
#include "base/os.h"
#include "base/probe.h"
#include "conn/frame.h"
#include "conn/internal.h"

#define MAX_BURST 16
#define BUFFER_STEP 4
/* A few round trips on hardware. */
#define PAUSE_NSEC 20000

struct burst {
	size_t count;
	bool responds;
	struct rs_send_wr wr[MAX_BURST];
	/* Buffers of inline requests, free again once the burst is posted. */
	size_t staged_count;
	struct rs_buf *staged[MAX_BURST];
};

static unsigned int ring_after(const struct rs_conn *conn, unsigned int slot)
{
	return slot + 1 == conn->worker->send_depth ? 0 : slot + 1;
}

/*
 * Buffers return on local completion, so waiting for one is safe. But they may
 * all be with stalled peers, so a connection's first is worth the lock limit.
 */
struct rs_buf *rs_conn_get_buf(struct rs_conn *conn)
{
	struct rs_buffers *pool = &conn->worker->send_buffers;

	if (rs_likely(pool->free))
		return rs_buffers_get(pool);
	conn->worker->buffer_tally.misses++;
	if (!rs_buffers_grow(pool, BUFFER_STEP, false) ||
	    (!rs_conn_has_work(conn) && !rs_buffers_grow(pool, 1, true)))
		return rs_buffers_get(pool);
	conn->worker->buffer_tally.refusals++;
	rs_list_append_once(&conn->worker->starved, &conn->starved);
	return NULL;
}

static void commit(struct rs_conn *conn, struct burst *burst,
		   struct rs_wqe *wqe)
{
	if (wqe->kind != RS_WQE_RESPONSE)
		rs_tx_credits_take(&conn->worker->tx_credits,
				   &conn->tx_credits);
	conn->rdma_is_next = wqe->kind != RS_WQE_RDMA;
	conn->next = ring_after(conn, conn->next);
	wqe->err = 0;
	burst->wr[burst->count++].wr.wr_id = (uintptr_t)wqe;
}

/* For the request that is being added, whose bytes are in its buffer. */
static bool try_inline(struct rs_conn *conn, struct burst *burst,
		       struct rs_wqe *wqe)
{
	struct rs_send_wr *wr = &burst->wr[burst->count];

	if (wr->sge.length > conn->qp.inline_size)
		return false;
	wr->wr.send_flags = IBV_SEND_INLINE;
	burst->staged[burst->staged_count++] = wqe->buf;
	wqe->buf = NULL;
	return true;
}

/* The peer waits to hear of these changes, and can wait for the rest. */
static bool notice_due(const struct rs_conn *conn)
{
	return conn->notices_told & ~conn->notices & RS_NOTICES_HOLDING ||
	       conn->notices & ~conn->notices_told &
		       (RS_NOTICE_CLOSING | RS_NOTICE_BLOCKED);
}

/* Nothing follows CLOSING, so no credit need be kept back from it. */
static bool can_pay(const struct rs_conn *conn)
{
	return rs_credits_can_send(&conn->window.credits) ||
	       (conn->window.credits.held &&
		conn->notices & ~conn->notices_told & RS_NOTICE_CLOSING);
}

/* Whether a frame has to go even if no request does. */
static inline bool must_speak(const struct rs_conn *conn)
{
	return conn->pending & RS_PENDING_RESPONSE ||
	       rs_credits_noop_due(&conn->window.credits) ||
	       (conn->notices != conn->notices_told && notice_due(conn));
}

static RS_NEVER_INLINE bool add_frame(struct rs_conn *conn, struct burst *burst)
{
	struct rs_worker *worker = conn->worker;
	struct rs_credits *credits = &conn->window.credits;
	struct rs_send_wr *wr = &burst->wr[burst->count];
	struct rs_wqe *wqe = &conn->ring[conn->next];
	struct rs_frame_header *header;
	struct rs_credit_update update;
	struct rs_buf *buf;
	bool request;
	size_t len;

	if (!can_pay(conn))
		return false;
	request = conn->pending & RS_PENDING_REQUEST &&
		  rs_tx_credits_admit(&worker->tx_credits, &conn->tx_credits);
	if (!request && !must_speak(conn))
		return false;
	buf = rs_conn_get_buf(conn);
	if (!buf)
		return false;

	burst->responds |= conn->pending & RS_PENDING_RESPONSE;
	wqe->kind = request ? RS_WQE_REQUEST : RS_WQE_RESPONSE;
	wqe->invalidate = 0;
	header = (struct rs_frame_header *)buf->data;
	len = worker->ops->fill(conn, wqe, (char *)(header + 1));
	update = rs_credits_spend(credits, len);
	if (rs_unlikely(credits->held < conn->fewest_credits))
		conn->fewest_credits = credits->held;
	update.flags |= conn->notices;
	conn->notices_told = conn->notices;
	*header = rs_frame_encode(update);
	worker->stats.frames_sent++;
	worker->stats.noops_sent += !len;

	len += sizeof(*header);
	rs_wr_set(wr, IBV_WR_SEND, rs_buf_sge(buf, len));
	if (rs_unlikely(wqe->invalidate))
		rs_wr_set_imm_or_inv(wr, IBV_WR_SEND_WITH_INV, wqe->invalidate);
	wqe->buf = buf;
	worker->stats.frames_inline += try_inline(conn, burst, wqe);
	conn->sends++;
	commit(conn, burst, wqe);
	return true;
}

static RS_NEVER_INLINE bool add_rdma(struct rs_conn *conn, struct burst *burst)
{
	struct rs_worker *worker = conn->worker;
	struct rs_send_wr *wr = &burst->wr[burst->count];
	struct rs_wqe *wqe = &conn->ring[conn->next];

	if (!rs_tx_credits_admit(&worker->tx_credits, &conn->tx_credits))
		return false;

	wqe->kind = RS_WQE_RDMA;
	wqe->buf = NULL;
	if (!worker->ops->next_rdma(conn, wqe, wr))
		return false;
	if (wr->wr.opcode != IBV_WR_RDMA_READ && wqe->buf)
		try_inline(conn, burst, wqe);
	conn->rdmas_posted++;
	if (++conn->rdmas > conn->most_rdmas && worker->kind != RS_EP_RAW)
		conn->most_rdmas = conn->rdmas;
	worker->stats.reads += wr->wr.opcode == IBV_WR_RDMA_READ;
	worker->stats.writes += wr->wr.opcode == IBV_WR_RDMA_WRITE ||
				wr->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	commit(conn, burst, wqe);
	return true;
}

/* Most pumps, and the last round of each, end at these two. */
static inline bool frame_is_due(const struct rs_conn *conn)
{
	return (conn->pending & RS_PENDING_REQUEST || must_speak(conn)) &&
	       conn->sends < conn->worker->options->conn_sends;
}

/* RDMA leaves the peer's last credit to messages, unless it has one. */
static inline bool access_is_due(const struct rs_conn *conn)
{
	return conn->pending & RS_PENDING_RDMA &&
	       conn->rdmas < conn->rdma_limit &&
	       (!conn->rdmas ||
		conn->rdmas + 1 < conn->worker->tx_credits.peer_limit);
}

static inline bool add_work(struct rs_conn *conn, struct burst *burst)
{
	bool rdma_is_first = conn->rdma_is_next;

	return (rdma_is_first && access_is_due(conn) &&
		add_rdma(conn, burst)) ||
	       (frame_is_due(conn) && add_frame(conn, burst)) ||
	       (!rdma_is_first && access_is_due(conn) && add_rdma(conn, burst));
}

static void post_burst(struct rs_conn *conn, struct burst *burst)
{
	struct rs_worker *worker = conn->worker;
	size_t stride = (worker->options->conn_sends + 1) / 2;
	int err;

	for (size_t left = burst->count; left; left = rs_sub_sat(left, stride))
		burst->wr[left - 1].wr.send_flags |= IBV_SEND_SIGNALED;
	err = rs_qp_post(&conn->qp, burst->wr, burst->count);

	while (burst->staged_count)
		rs_buffers_put(&worker->send_buffers,
			       burst->staged[--burst->staged_count]);
	if (conn->sends >= conn->most_sends) {
		conn->most_sends = conn->sends;
		if (conn->sends == worker->options->conn_sends)
			conn->filled_at = rs_now();
	}
	if (rs_unlikely(err))
		rs_conn_fail(conn, err);
	else if (burst->responds)
		worker->ops->responded(conn);
}

static RS_NEVER_INLINE void post_bursts(struct rs_conn *conn)
{
	struct burst burst;

	do {
		burst.count = 0;
		burst.staged_count = 0;
		burst.responds = false;
		while (burst.count < MAX_BURST && add_work(conn, &burst))
			;
		if (burst.count)
			post_burst(conn, &burst);
	} while (burst.count == MAX_BURST && conn->state == RS_CONN_OPEN);
}

/* The limits that frames and RDMA requests have in common. */
static enum rs_resource shared_awaits(const struct rs_conn *conn, bool transfer,
				      enum rs_resource otherwise)
{
	const struct rs_tx_credits *tx_credits = &conn->tx_credits;

	if (transfer &&
	    (tx_credits->used >= conn->worker->tx_credits.peer_limit ||
	     tx_credits->overdue))
		return RS_FOR_PEER;
	if (transfer && rs_list_linked(&tx_credits->waiting))
		return RS_FOR_INTERFACE;
	if (rs_list_linked(&conn->starved))
		return RS_FOR_BUFFER;
	return rs_conn_holds_burst(conn) ? RS_FOR_POLL : otherwise;
}

enum rs_resource rs_conn_frame_awaits(const struct rs_conn *conn, bool request)
{
	if (conn->state != RS_CONN_OPEN)
		return RS_FOR_CONNECTION;
	if (!can_pay(conn))
		return RS_FOR_WIRE;
	if (conn->sends >= conn->worker->options->conn_sends)
		return RS_FOR_SENDS;
	return shared_awaits(conn, request, RS_FOR_POLL);
}

enum rs_resource rs_conn_rdma_awaits(const struct rs_conn *conn)
{
	if (conn->state != RS_CONN_OPEN)
		return RS_FOR_CONNECTION;
	if (conn->rdmas >= conn->rdma_limit)
		return RS_FOR_READS;
	if (!access_is_due(conn))
		return RS_FOR_PEER;
	return shared_awaits(conn, true, conn->rdma_lacks);
}

/* A stall lasts for as long as work is left waiting for the same thing. */
static RS_NEVER_INLINE void note_backlog(struct rs_conn *conn)
{
	unsigned int pending = conn->pending;
	enum rs_resource resource = RS_FOR_POLL;

	rs_conn_set_backlogged(conn, pending || conn->parting);
	if (pending & (RS_PENDING_REQUEST | RS_PENDING_RESPONSE))
		resource = rs_conn_frame_awaits(conn,
						pending & RS_PENDING_REQUEST);
	else if (pending & RS_PENDING_RDMA)
		resource = rs_conn_rdma_awaits(conn);
	else if (pending && conn->peer_notices & RS_NOTICES_HOLDING)
		resource = RS_FOR_ROOM;

	if (resource != conn->stalled_on && resource < RS_STALL_KINDS) {
		conn->stalls[resource]++;
		conn->worker->stalls[resource]++;
		RS_PROBE(credit_stall, conn, &conn->peer->name,
			 rs_resource_name(resource));
	}
	conn->stalled_on = resource;

	if (resource == RS_FOR_ROOM && conn->state == RS_CONN_OPEN &&
	    !(conn->notices & RS_NOTICE_BLOCKED)) {
		conn->notices |= RS_NOTICE_BLOCKED;
		post_bursts(conn);
	}
}

void rs_conn_tx_progress(struct rs_conn *conn)
{
	if (rs_unlikely(conn->state != RS_CONN_OPEN))
		return;
	if (frame_is_due(conn) || access_is_due(conn))
		post_bursts(conn);
	if (rs_unlikely(conn->parting) && conn->state == RS_CONN_OPEN &&
	    !conn->pending && !rs_conn_has_work(conn))
		rs_conn_take_leave(conn);
	if (conn->pending || conn->parting || conn->backlogged)
		note_backlog(conn);
}

void rs_conn_submit(struct rs_conn *conn, bool more)
{
	struct rs_worker *worker = conn->worker;

	if (rs_likely(!more && !rs_worker_holds_bursts(worker))) {
		rs_conn_tx_progress(conn);
		return;
	}
	rs_list_append_once(&worker->ready, &conn->ready);
	if (!more)
		rs_worker_flush_ready(worker);
}

void rs_conn_probe(struct rs_conn *conn)
{
	struct rs_wqe *wqe = &conn->ring[conn->next];
	struct burst burst = { 0 };

	wqe->kind = RS_WQE_RESPONSE;
	wqe->buf = NULL;
	rs_wr_set(burst.wr, IBV_WR_RDMA_WRITE, (struct ibv_sge){ 0 });
	conn->sends++;
	conn->worker->stats.keepalives++;
	commit(conn, &burst, wqe);
	post_burst(conn, &burst);
}

bool rs_conn_worth_a_poll(const struct rs_conn *conn)
{
	return rs_now() - conn->filled_at > PAUSE_NSEC;
}

void rs_conn_retire_oldest(struct rs_conn *conn, int err)
{
	struct rs_worker *worker = conn->worker;
	struct rs_wqe *wqe = &conn->ring[conn->oldest];

	conn->oldest = ring_after(conn, conn->oldest);
	if (wqe->kind == RS_WQE_RDMA)
		conn->rdmas--;
	else
		conn->sends--;
	if (wqe->kind != RS_WQE_RESPONSE) {
		rs_tx_credits_return(&worker->tx_credits, &conn->tx_credits);
		worker->ops->retire(conn, wqe, wqe->err ? wqe->err : err);
	}
	if (wqe->buf)
		rs_buffers_put(&worker->send_buffers, wqe->buf);
}
