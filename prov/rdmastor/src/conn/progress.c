/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * One round of progress: poll a batch, repost its receives in one chain, and
 * only then let connections send. That order is what makes a granted credit
 * true, and it lets one frame answer a whole batch.
 */
#include <string.h>

#include "base/log.h"
#include "conn/frame.h"
#include "conn/internal.h"

static void on_error(struct rs_conn *conn, const struct ibv_wc *wc)
{
	if (wc->status == IBV_WC_RNR_RETRY_EXC_ERR)
		conn->engine->stats.rnr_errors++;
	if (conn->state == RS_CONN_AWAITS_COMPLETIONS) {
		rs_conn_fail(conn, -ECONNRESET);
		return;
	}
	/*
	 * We halted the QP ourselves. If that was to drop an attempt, what is
	 * queued on the connection waits for the next.
	 */
	if (conn->state == RS_CONN_AWAITS_REAPING)
		return;
	rs_warn("lost the connection to %s: %s\n", rs_conn_name(conn),
		rs_wc_text(wc));
	/*
	 * A refusal is the fault of one request, and the rest are bystanders.
	 */
	rs_conn_fail(conn, wc->status == IBV_WC_REM_ACCESS_ERR ?
				   -ECONNABORTED :
				   rs_wc_error(wc));
}

static void on_work_done(const struct ibv_wc *wc)
{
	struct rs_work *work = (struct rs_work *)(uintptr_t)wc->wr_id;
	struct rs_conn *conn = work->conn;

	if (rs_unlikely(wc->status == IBV_WC_WR_FLUSH_ERR)) {
		on_error(conn, wc);
		return;
	}
	while (work != &conn->ring[conn->oldest])
		rs_conn_retire_oldest(conn, 0);
	/* In any state: the peer's goodbye can overtake its refusal. */
	if (rs_unlikely(wc->status != IBV_WC_SUCCESS)) {
		work->err = rs_wc_error(wc);
		on_error(conn, wc);
		return;
	}
	rs_conn_retire_oldest(conn, 0);
	conn->lively = true;

	if (rs_unlikely(conn->state == RS_CONN_AWAITS_COMPLETIONS) &&
	    !rs_conn_has_work(conn))
		rs_conn_fail(conn, -ECONNRESET);
	rs_list_append_once(&conn->engine->ready, &conn->ready);
}

static int take_frame(struct rs_conn *conn, const struct rs_buf *buf,
		      size_t len)
{
	const struct rs_frame_header *header = (const void *)buf->data;
	struct rs_engine *engine = conn->engine;
	struct rs_credit_news news;

	if (len < sizeof(*header))
		return -EPROTO;
	news = rs_frame_decode(header);
	conn->peer_notices = news.flags & RS_NOTICES;
	news.flags &= ~RS_NOTICES;
	if (rs_srq_receive(&engine->srq, &conn->window, news))
		return -EPROTO;
	return engine->ops->receive(conn, (const char *)(header + 1),
				    len - sizeof(*header));
}

/* Returns whether a receive has brought something that is to be taken in. */
static inline bool hear(struct rs_conn *conn, const struct ibv_wc *wc)
{
	if (rs_unlikely(wc->status != IBV_WC_SUCCESS)) {
		on_error(conn, wc);
		return false;
	}
	if (rs_unlikely(conn->deaf))
		return false;
	if (rs_unlikely(conn->state == RS_CONN_AWAITS_CONFIRMATION))
		rs_conn_open(conn);
	conn->heard++;
	conn->lively = true;
	return true;
}

static void on_frame(struct rs_engine *engine, struct ibv_wc *wc,
		     const struct rs_buf *buf)
{
	uint32_t invalidated = rs_wc_take_invalidated(wc);
	struct rs_conn *conn = rs_conn_by_qp(engine, wc->qp_num);
	int err;

	if (rs_unlikely(!conn))
		return;
	/* Nothing is posted before the whole batch has been taken in. */
	if (!engine->srq.is_shared)
		rs_srq_recycle(&engine->srq, &conn->window);
	if (!hear(conn, wc))
		return;

	conn->invalidated = invalidated;
	err = take_frame(conn, buf, wc->byte_len);
	if (rs_unlikely(err)) {
		rs_warn("cannot take a frame from %s (%s): ending the connection\n",
			rs_conn_name(conn), strerror(-err));
		conn->deaf = true;
		rs_conn_fail(conn, err);
	}
	rs_list_append_once(&engine->ready, &conn->ready);
}

static void on_raw_receive(struct rs_engine *engine, struct ibv_wc *wc)
{
	struct rs_conn *conn = rs_conn_by_qp(engine, wc->qp_num);

	/* One that was merely flushed ends with its connection. */
	if (conn && (hear(conn, wc) || wc->status != IBV_WC_WR_FLUSH_ERR))
		engine->ops->arrived(conn, wc);
}

static void renew_window(struct rs_engine *engine, struct rs_conn *conn)
{
	struct rs_window *recalled = rs_srq_renew(&engine->srq, &conn->window);

	if (!engine->srq.is_shared && rs_srq_fill(&engine->srq, &conn->window))
		rs_conn_fail(conn, -EIO);
	if (rs_unlikely(recalled))
		rs_list_append_once(&engine->ready,
				    &rs_container_of(recalled, struct rs_conn,
						     window)
					     ->ready);
}

/* Those that have waited for the interface or a buffer go first. */
static void pump_waiters(struct rs_engine *engine)
{
	struct rs_peer_quota *turn;

	while ((turn = rs_quota_next(&engine->quota)))
		rs_conn_pump(rs_container_of(turn, struct rs_conn, quota));
	while (!rs_list_empty(&engine->starved) && engine->send_buffers.free)
		rs_conn_pump(
			rs_list_pop(&engine->starved, struct rs_conn, starved));
}

void rs_engine_pump_ready(struct rs_engine *engine)
{
	while (!rs_list_empty(&engine->ready)) {
		struct rs_conn *conn = rs_list_pop(&engine->ready,
						   struct rs_conn, ready);

		if (conn->window.credits.consumed &&
		    conn->state == RS_CONN_OPEN)
			renew_window(engine, conn);
		rs_conn_pump(conn);
	}
}

static RS_NEVER_INLINE void take_batch(struct rs_engine *engine, int count)
{
	struct rs_buf *received[RS_REPOST_BATCH];
	struct ibv_wc *wc = engine->wc;
	size_t frames = 0;

	for (int i = 0; i < count; i++) {
		if (!(wc[i].wr_id & RS_RECV_ID)) {
			on_work_done(&wc[i]);
		} else if (rs_unlikely(engine->kind == RS_ENGINE_RAW)) {
			on_raw_receive(engine, &wc[i]);
		} else {
			received[frames] =
				(struct rs_buf *)(uintptr_t)(wc[i].wr_id -
							     RS_RECV_ID);
			on_frame(engine, &wc[i], received[frames++]);
		}
	}
	if (frames && rs_srq_repost(&engine->srq, received, frames))
		rs_engine_break(engine, "posting receive buffers failed");

	pump_waiters(engine);
	rs_engine_pump_ready(engine);
}

static inline void take_polled(struct rs_engine *engine, int count)
{
	if (count > 0)
		take_batch(engine, count);
	else if (rs_unlikely(count))
		rs_engine_break(engine, "polling failed");
	else
		rs_engine_pump_ready(engine);
}

static int poll_batch(struct rs_engine *engine)
{
	int count = rs_queues_poll(&engine->queues, engine->wc,
				   RS_REPOST_BATCH);

	take_polled(engine, count);
	return count > 0 ? count : 0;
}

/* Polls all that is in the completion queue now, however much follows. */
void rs_engine_drain(struct rs_engine *engine)
{
	size_t left = engine->queues.cq_reserved;
	int count;

	while (left && (count = poll_batch(engine)))
		left = rs_sub_sat(left, (size_t)count);
}

/* Also serves those who wait for what the reaped, or the overdue, gave up. */
void rs_engine_reap(struct rs_engine *engine)
{
	do {
		while (!rs_list_empty(&engine->failed))
			rs_conn_reap(rs_list_first(&engine->failed,
						   struct rs_conn, failed));
		pump_waiters(engine);
	} while (!rs_list_empty(&engine->failed));
}

void rs_engine_break(struct rs_engine *engine, const char *cause)
{
	struct rs_conn *conn;

	if (engine->fault)
		return;
	rs_alert(
		"endpoint %s is broken, as %s: see the kernel's log, and open a new one\n",
		rs_addr_format(&engine->name).text, cause);
	engine->fault = -EIO;
	/* If the device has gone, its descriptor stays readable. */
	rs_thread_unwatch(engine->domain->service,
			  rs_queues_fd(&engine->queues));
	rs_list_for_each(conn, &engine->conns, struct rs_conn, conns)
		rs_conn_fail(conn, engine->fault);
	engine->ops->broken(engine);
}

void rs_engine_take_binds(struct rs_engine *engine)
{
	struct rs_mr_pools *pools = &engine->domain->pools;

	while (engine->bind_done.pending) {
		struct rs_rkey *rkey;

		rs_lock_inner(&pools->lock);
		rkey = rs_bind_done_next(pools, &engine->bind_done);
		rs_unlock_inner(&pools->lock);
		if (!rkey)
			return;
		engine->ops->rkey_changed(rkey);
	}
}

void rs_engine_carry_on(struct rs_engine *engine, int count)
{
	if (engine->bind_done.pending)
		rs_engine_take_binds(engine);
	take_polled(engine, count);
	if (rs_unlikely(!rs_list_empty(&engine->failed)))
		rs_engine_reap(engine);
	/* The side queue wakes nobody, should this be the last call. */
	if (engine->bind_done.pending)
		rs_service_hurry(engine);
}
