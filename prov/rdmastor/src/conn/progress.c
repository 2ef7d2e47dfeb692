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
		conn->worker->stats.rnr_errors++;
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
	struct rs_wqe *wqe = (struct rs_wqe *)(uintptr_t)wc->wr_id;
	struct rs_conn *conn = wqe->conn;

	if (rs_unlikely(wc->status == IBV_WC_WR_FLUSH_ERR)) {
		on_error(conn, wc);
		return;
	}
	while (wqe != &conn->ring[conn->oldest])
		rs_conn_retire_oldest(conn, 0);
	/* In any state: the peer's goodbye can overtake its refusal. */
	if (rs_unlikely(wc->status != IBV_WC_SUCCESS)) {
		wqe->err = rs_wc_error(wc);
		on_error(conn, wc);
		return;
	}
	rs_conn_retire_oldest(conn, 0);
	conn->lively = true;

	if (rs_unlikely(conn->state == RS_CONN_AWAITS_COMPLETIONS) &&
	    !rs_conn_has_work(conn))
		rs_conn_fail(conn, -ECONNRESET);
	rs_list_append_once(&conn->worker->ready, &conn->ready);
}

static int take_frame(struct rs_conn *conn, const struct rs_buf *buf,
		      size_t len)
{
	const struct rs_frame_header *header = (const void *)buf->data;
	struct rs_worker *worker = conn->worker;
	struct rs_credit_update update;

	if (len < sizeof(*header))
		return -EPROTO;
	update = rs_frame_decode(header);
	conn->peer_notices = update.flags & RS_NOTICES;
	update.flags &= ~RS_NOTICES;
	if (rs_srq_receive(&worker->srq, &conn->window, update))
		return -EPROTO;
	return worker->ops->receive(conn, (const char *)(header + 1),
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

static void on_frame(struct rs_worker *worker, struct ibv_wc *wc,
		     const struct rs_buf *buf)
{
	uint32_t invalidated = rs_wc_take_invalidated(wc);
	struct rs_conn *conn = rs_conn_by_qp(worker, wc->qp_num);
	int err;

	if (rs_unlikely(!conn))
		return;
	/* Nothing is posted before the whole batch has been taken in. */
	if (!worker->srq.is_shared)
		rs_srq_recycle(&worker->srq, &conn->window);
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
	rs_list_append_once(&worker->ready, &conn->ready);
}

static void on_raw_receive(struct rs_worker *worker, struct ibv_wc *wc)
{
	struct rs_conn *conn = rs_conn_by_qp(worker, wc->qp_num);

	/* One that was merely flushed ends with its connection. */
	if (conn && (hear(conn, wc) || wc->status != IBV_WC_WR_FLUSH_ERR))
		worker->ops->arrived(conn, wc);
}

static void renew_window(struct rs_worker *worker, struct rs_conn *conn)
{
	struct rs_rx_credits *recalled = rs_srq_renew(&worker->srq,
						      &conn->window);

	if (!worker->srq.is_shared && rs_srq_fill(&worker->srq, &conn->window))
		rs_conn_fail(conn, -EIO);
	if (rs_unlikely(recalled))
		rs_list_append_once(&worker->ready,
				    &rs_container_of(recalled, struct rs_conn,
						     window)
					     ->ready);
}

/* Those that have waited for the interface or a buffer go first. */
static void pump_waiters(struct rs_worker *worker)
{
	struct rs_tx_credits *turn;

	while ((turn = rs_tx_credits_next(&worker->tx_credits)))
		rs_conn_tx_progress(
			rs_container_of(turn, struct rs_conn, tx_credits));
	while (!rs_list_empty(&worker->starved) && worker->send_buffers.free)
		rs_conn_tx_progress(
			rs_list_pop(&worker->starved, struct rs_conn, starved));
}

void rs_worker_flush_ready(struct rs_worker *worker)
{
	while (!rs_list_empty(&worker->ready)) {
		struct rs_conn *conn = rs_list_pop(&worker->ready,
						   struct rs_conn, ready);

		if (conn->window.credits.consumed &&
		    conn->state == RS_CONN_OPEN)
			renew_window(worker, conn);
		rs_conn_tx_progress(conn);
	}
}

static RS_NEVER_INLINE void take_batch(struct rs_worker *worker, int count)
{
	struct rs_buf *received[RS_REPOST_BATCH];
	struct ibv_wc *wc = worker->wc;
	size_t frames = 0;

	for (int i = 0; i < count; i++) {
		if (!(wc[i].wr_id & RS_RECV_ID)) {
			on_work_done(&wc[i]);
		} else if (rs_unlikely(worker->kind == RS_EP_RAW)) {
			on_raw_receive(worker, &wc[i]);
		} else {
			received[frames] =
				(struct rs_buf *)(uintptr_t)(wc[i].wr_id -
							     RS_RECV_ID);
			on_frame(worker, &wc[i], received[frames++]);
		}
	}
	if (frames && rs_srq_repost(&worker->srq, received, frames))
		rs_worker_break(worker, "posting receive buffers failed");

	pump_waiters(worker);
	rs_worker_flush_ready(worker);
}

static inline void take_polled(struct rs_worker *worker, int count)
{
	if (count > 0)
		take_batch(worker, count);
	else if (rs_unlikely(count))
		rs_worker_break(worker, "polling failed");
	else
		rs_worker_flush_ready(worker);
}

static int poll_batch(struct rs_worker *worker)
{
	int count = rs_queues_poll(&worker->queues, worker->wc,
				   RS_REPOST_BATCH);

	take_polled(worker, count);
	return count > 0 ? count : 0;
}

/* Polls all that is in the completion queue now, however much follows. */
void rs_worker_drain(struct rs_worker *worker)
{
	size_t left = worker->queues.cq_reserved;
	int count;

	while (left && (count = poll_batch(worker)))
		left = rs_sub_sat(left, (size_t)count);
}

/* Also serves those who wait for what the reaped, or the overdue, gave up. */
void rs_worker_destroy_failed(struct rs_worker *worker)
{
	do {
		while (!rs_list_empty(&worker->failed))
			rs_conn_destroy(rs_list_first(&worker->failed,
						      struct rs_conn, failed));
		pump_waiters(worker);
	} while (!rs_list_empty(&worker->failed));
}

void rs_worker_break(struct rs_worker *worker, const char *cause)
{
	struct rs_conn *conn;

	if (worker->fault)
		return;
	rs_alert(
		"endpoint %s is broken, as %s: see the kernel's log, and open a new one\n",
		rs_addr_format(&worker->name).text, cause);
	worker->fault = -EIO;
	/* If the device has gone, its descriptor stays readable. */
	rs_thread_unwatch(worker->domain->service,
			  rs_queues_fd(&worker->queues));
	rs_list_for_each(conn, &worker->conns, struct rs_conn, conns)
		rs_conn_fail(conn, worker->fault);
	worker->ops->broken(worker);
}

void rs_worker_take_binds(struct rs_worker *worker)
{
	struct rs_mr_pools *pools = &worker->domain->pools;

	while (worker->bind_done.pending) {
		struct rs_rkey *rkey;

		rs_lock_inner(&pools->lock);
		rkey = rs_bind_done_next(pools, &worker->bind_done);
		rs_unlock_inner(&pools->lock);
		if (!rkey)
			return;
		worker->ops->rkey_changed(rkey);
	}
}

void rs_worker_carry_on(struct rs_worker *worker, int count)
{
	if (worker->bind_done.pending)
		rs_worker_take_binds(worker);
	take_polled(worker, count);
	if (rs_unlikely(!rs_list_empty(&worker->failed)))
		rs_worker_destroy_failed(worker);
	/* The side queue wakes nobody, should this be the last call. */
	if (worker->bind_done.pending)
		rs_service_hurry(worker);
}
