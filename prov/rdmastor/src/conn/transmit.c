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
	return slot + 1 == conn->engine->send_depth ? 0 : slot + 1;
}

/*
 * Buffers return on local completion, so waiting for one is safe. But they may
 * all be with stalled peers, so a connection's first is worth the lock limit.
 */
struct rs_buf *rs_conn_get_buf(struct rs_conn *conn)
{
	struct rs_buffers *pool = &conn->engine->send_buffers;

	if (rs_likely(pool->free))
		return rs_buffers_get(pool);
	conn->engine->buffer_tally.misses++;
	if (!rs_buffers_grow(pool, BUFFER_STEP, false) ||
	    (!rs_conn_has_work(conn) && !rs_buffers_grow(pool, 1, true)))
		return rs_buffers_get(pool);
	conn->engine->buffer_tally.refusals++;
	rs_list_append_once(&conn->engine->starved, &conn->starved);
	return NULL;
}

static void commit(struct rs_conn *conn, struct burst *burst,
		   struct rs_work *work)
{
	if (work->kind != RS_WORK_RESPONSE)
		rs_quota_take(&conn->engine->quota, &conn->quota);
	conn->rdma_is_next = work->kind != RS_WORK_RDMA;
	conn->next = ring_after(conn, conn->next);
	work->err = 0;
	burst->wr[burst->count++].wr.wr_id = (uintptr_t)work;
}

/* For the request that is being added, whose bytes are in its buffer. */
static bool try_inline(struct rs_conn *conn, struct burst *burst,
		       struct rs_work *work)
{
	struct rs_send_wr *wr = &burst->wr[burst->count];

	if (wr->sge.length > conn->qp.inline_size)
		return false;
	wr->wr.send_flags = IBV_SEND_INLINE;
	burst->staged[burst->staged_count++] = work->buf;
	work->buf = NULL;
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
	return conn->wants & RS_WANT_RESPONSE ||
	       rs_credits_noop_due(&conn->window.credits) ||
	       (conn->notices != conn->notices_told && notice_due(conn));
}

static RS_NEVER_INLINE bool add_frame(struct rs_conn *conn, struct burst *burst)
{
	struct rs_engine *engine = conn->engine;
	struct rs_credits *credits = &conn->window.credits;
	struct rs_send_wr *wr = &burst->wr[burst->count];
	struct rs_work *work = &conn->ring[conn->next];
	struct rs_frame_header *header;
	struct rs_credit_news news;
	struct rs_buf *buf;
	bool request;
	size_t len;

	if (!can_pay(conn))
		return false;
	request = conn->wants & RS_WANT_REQUEST &&
		  rs_quota_admits(&engine->quota, &conn->quota);
	if (!request && !must_speak(conn))
		return false;
	buf = rs_conn_get_buf(conn);
	if (!buf)
		return false;

	burst->responds |= conn->wants & RS_WANT_RESPONSE;
	work->kind = request ? RS_WORK_REQUEST : RS_WORK_RESPONSE;
	work->invalidate = 0;
	header = (struct rs_frame_header *)buf->data;
	len = engine->ops->fill(conn, work, (char *)(header + 1));
	news = rs_credits_spend(credits, len);
	if (rs_unlikely(credits->held < conn->fewest_credits))
		conn->fewest_credits = credits->held;
	news.flags |= conn->notices;
	conn->notices_told = conn->notices;
	*header = rs_frame_encode(news);
	engine->stats.frames_sent++;
	engine->stats.noops_sent += !len;

	len += sizeof(*header);
	rs_wr_set(wr, IBV_WR_SEND, rs_buf_sge(buf, len));
	if (rs_unlikely(work->invalidate))
		rs_wr_set_imm_or_inv(wr, IBV_WR_SEND_WITH_INV,
				     work->invalidate);
	work->buf = buf;
	engine->stats.frames_inline += try_inline(conn, burst, work);
	conn->sends++;
	commit(conn, burst, work);
	return true;
}

static RS_NEVER_INLINE bool add_rdma(struct rs_conn *conn, struct burst *burst)
{
	struct rs_engine *engine = conn->engine;
	struct rs_send_wr *wr = &burst->wr[burst->count];
	struct rs_work *work = &conn->ring[conn->next];

	if (!rs_quota_admits(&engine->quota, &conn->quota))
		return false;

	work->kind = RS_WORK_RDMA;
	work->buf = NULL;
	if (!engine->ops->next_rdma(conn, work, wr))
		return false;
	if (wr->wr.opcode != IBV_WR_RDMA_READ && work->buf)
		try_inline(conn, burst, work);
	conn->rdmas_posted++;
	if (++conn->rdmas > conn->most_rdmas && engine->kind != RS_ENGINE_RAW)
		conn->most_rdmas = conn->rdmas;
	engine->stats.reads += wr->wr.opcode == IBV_WR_RDMA_READ;
	engine->stats.writes += wr->wr.opcode == IBV_WR_RDMA_WRITE ||
				wr->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	commit(conn, burst, work);
	return true;
}

/* Most pumps, and the last round of each, end at these two. */
static inline bool frame_is_due(const struct rs_conn *conn)
{
	return (conn->wants & RS_WANT_REQUEST || must_speak(conn)) &&
	       conn->sends < conn->engine->options->conn_sends;
}

/* RDMA leaves the peer's last credit to messages, unless it has one. */
static inline bool access_is_due(const struct rs_conn *conn)
{
	return conn->wants & RS_WANT_RDMA && conn->rdmas < conn->rdma_limit &&
	       (!conn->rdmas ||
		conn->rdmas + 1 < conn->engine->quota.peer_limit);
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
	struct rs_engine *engine = conn->engine;
	size_t stride = (engine->options->conn_sends + 1) / 2;
	int err;

	for (size_t left = burst->count; left; left = rs_sub_sat(left, stride))
		burst->wr[left - 1].wr.send_flags |= IBV_SEND_SIGNALED;
	err = rs_qp_post(&conn->qp, burst->wr, burst->count);

	while (burst->staged_count)
		rs_buffers_put(&engine->send_buffers,
			       burst->staged[--burst->staged_count]);
	if (conn->sends >= conn->most_sends) {
		conn->most_sends = conn->sends;
		if (conn->sends == engine->options->conn_sends)
			conn->filled_at = rs_now();
	}
	if (rs_unlikely(err))
		rs_conn_fail(conn, err);
	else if (burst->responds)
		engine->ops->responded(conn);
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
	const struct rs_peer_quota *quota = &conn->quota;

	if (transfer &&
	    (quota->used >= conn->engine->quota.peer_limit || quota->overdue))
		return RS_FOR_PEER;
	if (transfer && rs_list_linked(&quota->waiting))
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
	if (conn->sends >= conn->engine->options->conn_sends)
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
	unsigned int wants = conn->wants;
	enum rs_resource resource = RS_FOR_POLL;

	rs_conn_set_backlogged(conn, wants || conn->parting);
	if (wants & (RS_WANT_REQUEST | RS_WANT_RESPONSE))
		resource = rs_conn_frame_awaits(conn, wants & RS_WANT_REQUEST);
	else if (wants & RS_WANT_RDMA)
		resource = rs_conn_rdma_awaits(conn);
	else if (wants && conn->peer_notices & RS_NOTICES_HOLDING)
		resource = RS_FOR_ROOM;

	if (resource != conn->stalled_on && resource < RS_STALL_KINDS) {
		conn->stalls[resource]++;
		conn->engine->stalls[resource]++;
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

void rs_conn_pump(struct rs_conn *conn)
{
	if (rs_unlikely(conn->state != RS_CONN_OPEN))
		return;
	if (frame_is_due(conn) || access_is_due(conn))
		post_bursts(conn);
	if (rs_unlikely(conn->parting) && conn->state == RS_CONN_OPEN &&
	    !conn->wants && !rs_conn_has_work(conn))
		rs_conn_take_leave(conn);
	if (conn->wants || conn->parting || conn->backlogged)
		note_backlog(conn);
}

void rs_conn_submit(struct rs_conn *conn, bool more)
{
	struct rs_engine *engine = conn->engine;

	if (rs_likely(!more && !rs_engine_holds_bursts(engine))) {
		rs_conn_pump(conn);
		return;
	}
	rs_list_append_once(&engine->ready, &conn->ready);
	if (!more)
		rs_engine_pump_ready(engine);
}

void rs_conn_probe(struct rs_conn *conn)
{
	struct rs_work *work = &conn->ring[conn->next];
	struct burst burst = { 0 };

	work->kind = RS_WORK_RESPONSE;
	work->buf = NULL;
	rs_wr_set(burst.wr, IBV_WR_RDMA_WRITE, (struct ibv_sge){ 0 });
	conn->sends++;
	conn->engine->stats.keepalives++;
	commit(conn, &burst, work);
	post_burst(conn, &burst);
}

bool rs_conn_worth_a_poll(const struct rs_conn *conn)
{
	return rs_now() - conn->filled_at > PAUSE_NSEC;
}

void rs_conn_retire_oldest(struct rs_conn *conn, int err)
{
	struct rs_engine *engine = conn->engine;
	struct rs_work *work = &conn->ring[conn->oldest];

	conn->oldest = ring_after(conn, conn->oldest);
	if (work->kind == RS_WORK_RDMA)
		conn->rdmas--;
	else
		conn->sends--;
	if (work->kind != RS_WORK_RESPONSE) {
		rs_quota_return(&engine->quota, &conn->quota);
		engine->ops->retire(conn, work, work->err ? work->err : err);
	}
	if (work->buf)
		rs_buffers_put(&engine->send_buffers, work->buf);
}
