/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * One round of progress: poll a batch, repost its receive buffers in one chain,
 * and only then let connections send. That order is what backs each granted
 * credit with a posted buffer, and it lets one frame answer a whole batch.
 */
#include <string.h>

#include "base/log.h"
#include "rc/frame.h"
#include "rc/rc.h"

void rs_rc_break(struct rs_rc_iface *iface, const char *cause)
{
	/* If the device has gone, the descriptor stays readable. */
	rs_iface_unwatch(&iface->base, rs_queues_fd(&iface->queues));
	rs_iface_break(&iface->base, cause);
}

static void on_error(struct rs_rc_conn *conn, const struct ibv_wc *wc)
{
	struct rs_conn *base = &conn->base;

	if (wc->status == IBV_WC_RNR_RETRY_EXC_ERR)
		base->worker->stats.rnr_errors++;
	if (base->state == RS_CONN_DRAINING) {
		rs_conn_fail(base, -ECONNRESET);
		return;
	}
	/* We halted the QP ourselves, to end the connection or an attempt. */
	if (base->state == RS_CONN_FAILED || conn->cm_state == RS_RC_NO_ATTEMPT)
		return;
	rs_warn("lost the connection to %s: %s\n", rs_peer_name(base->peer),
		rs_wc_text(wc));
	/* Only the WQE that was refused is to report an access error. */
	rs_conn_fail(base, wc->status == IBV_WC_REM_ACCESS_ERR ?
				   -ECONNABORTED :
				   rs_wc_error(wc));
}

void rs_rc_complete_oldest(struct rs_rc_conn *conn, int err)
{
	struct rs_wqe *wqe = &conn->sq[conn->head];
	struct rs_rc_iface *iface = conn->iface;
	struct rs_conn *base = &conn->base;

	rs_assert(rs_conn_has_wqes(base));
	if (++conn->head == iface->send_depth)
		conn->head = 0;
	if (wqe->kind == RS_WQE_RDMA) {
		base->rdmas--;
		base->reads -= wqe->is_read;
	} else {
		base->sends--;
	}
	if (wqe->kind != RS_WQE_RESPONSE) {
		rs_tx_credits_return(&iface->base.tx_credits,
				     &base->tx_credits);
		base->worker->upcalls->complete(base->peer, wqe,
						wqe->err ? wqe->err : err);
	}
	if (wqe->buf)
		rs_buffers_put(&iface->send_buffers, wqe->buf);
}

static void on_send_completion(const struct ibv_wc *wc)
{
	struct rs_wqe *wqe = (struct rs_wqe *)(uintptr_t)wc->wr_id;
	struct rs_rc_conn *conn = rs_rc_conn_of(wqe->conn);

	if (rs_unlikely(wc->status == IBV_WC_WR_FLUSH_ERR)) {
		on_error(conn, wc);
		return;
	}
	while (wqe != &conn->sq[conn->head])
		rs_rc_complete_oldest(conn, 0);
	/* In any state, since the peer's DREQ can overtake its NAK. */
	if (rs_unlikely(wc->status != IBV_WC_SUCCESS)) {
		wqe->err = rs_wc_error(wc);
		on_error(conn, wc);
		return;
	}
	rs_rc_complete_oldest(conn, 0);
	conn->base.had_traffic = true;

	if (rs_unlikely(conn->base.state == RS_CONN_DRAINING) &&
	    !rs_conn_has_wqes(&conn->base))
		rs_conn_fail(&conn->base, -ECONNRESET);
	rs_conn_set_ready(&conn->base);
}

/* Returns whether the receive has brought something to deliver. */
static inline bool check_receive(struct rs_rc_conn *conn,
				 const struct ibv_wc *wc)
{
	if (rs_unlikely(wc->status != IBV_WC_SUCCESS)) {
		on_error(conn, wc);
		return false;
	}
	if (rs_unlikely(conn->drops_frames))
		return false;
	if (rs_unlikely(conn->base.state == RS_CONN_CONNECTING) &&
	    conn->cm_state == RS_RC_REP_SENT)
		rs_rc_conn_open(conn);
	conn->base.stats.received++;
	conn->base.had_traffic = true;
	return true;
}

static int deliver_frame(struct rs_rc_conn *conn, const struct rs_buf *buf,
			 size_t len)
{
	const struct rs_frame_header *header = (const void *)buf->data;
	struct rs_peer *peer = conn->base.peer;
	struct rs_credit_update update;

	if (len < sizeof(*header))
		return -EPROTO;
	update = rs_frame_decode(header);
	peer->remote_notices = update.flags & RS_NOTICES;
	update.flags &= ~RS_NOTICES;
	if (rs_srq_receive(&conn->iface->srq, &conn->rx_credits, update))
		return -EPROTO;
	return conn->base.worker->upcalls->receive(
		peer, (const char *)(header + 1), len - sizeof(*header));
}

static void on_frame(struct rs_rc_iface *iface, struct ibv_wc *wc,
		     const struct rs_buf *buf)
{
	uint32_t invalidated = rs_wc_take_invalidated(wc);
	struct rs_rc_conn *conn = rs_rc_find_conn(iface, wc->qp_num);
	int err;

	if (rs_unlikely(!conn))
		return;
	/* It can be freed this early, as nothing is posted during a batch. */
	if (!iface->srq.is_shared)
		rs_srq_recycle(&iface->srq, &conn->rx_credits);
	if (!check_receive(conn, wc))
		return;

	conn->base.invalidated_rkey = invalidated;
	err = deliver_frame(conn, buf, wc->byte_len);
	if (rs_unlikely(err)) {
		rs_warn("cannot take a frame from %s (%s): ending the connection\n",
			rs_peer_name(conn->base.peer), strerror(-err));
		conn->drops_frames = true;
		rs_conn_fail(&conn->base, err);
	}
	rs_conn_set_ready(&conn->base);
}

static void on_raw_receive(struct rs_rc_iface *iface, struct ibv_wc *wc)
{
	struct rs_rc_conn *conn = rs_rc_find_conn(iface, wc->qp_num);

	/* One that was merely flushed ends with its connection. */
	if (conn &&
	    (check_receive(conn, wc) || wc->status != IBV_WC_WR_FLUSH_ERR))
		rs_rc_complete_recv(conn, wc);
}

/* Those that have waited for a TX credit or a buffer send before the rest. */
void rs_rc_serve_waiters(struct rs_rc_iface *iface)
{
	rs_iface_serve_waiters(&iface->base);
	while (!rs_list_empty(&iface->buffer_waiters) &&
	       iface->send_buffers.free)
		rs_conn_tx_progress(&rs_list_pop(&iface->buffer_waiters,
						 struct rs_rc_conn, buffer_wait)
					     ->base);
}

static RS_NEVER_INLINE void handle_batch(struct rs_rc_iface *iface, int count)
{
	struct rs_buf *received[RS_REPOST_BATCH];
	struct ibv_wc *wc = iface->wc;
	size_t frames = 0;

	if (rs_unlikely(count < 0)) {
		rs_rc_break(iface, "polling failed");
		return;
	}
	iface->is_in_batch = true;
	for (int i = 0; i < count; i++) {
		if (!(wc[i].wr_id & RS_RECV_ID)) {
			on_send_completion(&wc[i]);
		} else if (rs_unlikely(iface->base.worker->type == RS_EP_RAW)) {
			on_raw_receive(iface, &wc[i]);
		} else {
			received[frames] =
				(struct rs_buf *)(uintptr_t)(wc[i].wr_id -
							     RS_RECV_ID);
			on_frame(iface, &wc[i], received[frames++]);
		}
	}
	if (frames && rs_srq_repost(&iface->srq, received, frames))
		rs_rc_break(iface, "posting receive buffers failed");
	iface->is_in_batch = false;

	rs_rc_serve_waiters(iface);
	rs_worker_flush_ready(iface->base.worker);
}

static inline int poll_batch(struct rs_rc_iface *iface)
{
	int count = rs_queues_poll(&iface->queues, iface->wc, RS_REPOST_BATCH);

	if (count)
		handle_batch(iface, count);
	return count;
}

/* A job within one node has no QP, and does not pay for the device's poll. */
void rs_rc_poll(struct rs_iface *base)
{
	struct rs_rc_iface *iface = rs_rc_iface_of(base);

	if (iface->by_qp.count)
		poll_batch(iface);
}

/* The CQ holds no more than is reserved, which bounds the loop under load. */
void rs_rc_drain(struct rs_iface *base)
{
	struct rs_rc_iface *iface = rs_rc_iface_of(base);
	size_t left = iface->queues.cq_reserved;
	int count;

	while (left && (count = poll_batch(iface)) > 0)
		left = rs_sub_sat(left, (size_t)count);
}
