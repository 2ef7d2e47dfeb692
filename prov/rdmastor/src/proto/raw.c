/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/raw.h"

#include "proto/budget.h"
#include "proto/order.h"
#include "proto/post.h"
#include "proto/send.h"

/* A message is one request with one key, so all of it is pinned at once. */
static int pin_message(struct rs_proto *proto, const struct rs_call *call,
		       const struct rs_iov *iov, unsigned int flags,
		       struct rs_raw_buffer *buffer)
{
	struct iovec bytes = rs_iov_at(iov, 0);
	struct rs_mr_pools *pools = rs_proto_pools(proto);
	int err = -EFAULT;

	if (bytes.iov_len == iov->len)
		err = rs_rw_get_mr(pools, rs_call_pin(proto, call),
				   rs_range_of(bytes), flags | RS_MR_REQUIRED,
				   &buffer->mr);
	if (!err || err == -ENOMEM)
		return err;

	bytes = (struct iovec){ malloc(iov->len), iov->len };
	err = bytes.iov_base ?
		      rs_rw_get_mr(pools, NULL, rs_range_of(bytes),
				   flags | RS_MR_REQUIRED, &buffer->mr) :
		      -ENOMEM;
	if (err)
		free(bytes.iov_base);
	else
		buffer->staging = bytes.iov_base;
	return err;
}

static int pin_send(struct rs_proto *proto, const struct rs_call *call,
		    struct rs_op *op)
{
	struct rs_raw_buffer buffer = { 0 };
	struct rs_rma *rma = op->send.rma;
	int err = pin_message(proto, call, &op->iov, 0, &buffer);

	if (err)
		return err;
	if (rma->rw.mr)
		rs_rw_put_mr(rs_proto_pools(proto), rma->rw.mr);
	rma->rw.mr = buffer.mr;
	rma->staging = buffer.staging;
	if (rma->staging) {
		rs_iov_gather(&op->iov, 0, rma->staging, op->iov.len);
		rs_iov_set(&op->iov,
			   &(struct iovec){ rma->staging, op->iov.len }, 1);
	}
	return 0;
}

static int make_send(struct rs_proto *proto, const struct rs_call *call,
		     struct rs_op *op)
{
	struct rs_rma *rma = op->send.rma;

	op->entry.flags = FI_MSG | FI_SEND;
	op->counts_as = RS_COUNTS_SEND;
	rma->segments[0].len = op->iov.len;
	rma->takes_receive = true;
	if (call->flags & FI_RDMASTOR_INVALIDATE)
		rma->rw.last_opcode = IBV_WR_SEND_WITH_INV;
	else
		rma->rw.last_opcode = call->flags & FI_REMOTE_CQ_DATA ?
					      IBV_WR_SEND_WITH_IMM :
					      IBV_WR_SEND;
	return op->iov.len > RS_BUF_SIZE ? pin_send(proto, call, op) : 0;
}

static int enqueue(struct rs_proto *proto, const struct rs_call *call,
		   const struct rs_remote *remote)
{
	static const struct rs_remote nowhere;
	struct rs_conn *conn = call->peer->conn;
	struct rs_rma *rma;
	struct rs_op *op;
	size_t len;
	int err = 0;

	if (conn && call->flags & FI_READ && !conn->depths.ours)
		return -FI_EOPNOTSUPP;
	op = rs_rma_create(proto, call, remote ? remote : &nowhere);
	if (!op)
		return -ENOMEM;
	len = op->iov.len;
	rma = op->send.rma;
	/*
	 * What has no bytes is still one request, and we have nothing else to
	 * send.
	 */
	rma->count = rs_max(rma->count, 1);
	/* A key has four bytes here, so none names a table. */
	rma->resolved = rma->count;
	rma->rw.guards = false;
	rma->rw.immediate = (uint32_t)call->data;
	op->send.flags = 0;
	if (!remote) {
		err = make_send(proto, call, op);
	} else if (call->flags & FI_REMOTE_CQ_DATA) {
		rma->rw.last_opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
		rma->takes_receive = true;
	}
	if (err) {
		rs_rma_free(proto, rma);
		rs_op_put(call->ep->sends.cq, op);
		/* Those that are under way will let go of their pins. */
		return err == -ENOMEM && conn && rs_channel_of(conn)->held ?
			       -FI_EAGAIN :
			       err;
	}

	err = rs_send_submit(proto, op, call->peer, call->flags);
	if (!err && !remote) {
		proto->worker.stats.eager_sent++;
		proto->worker.stats.bytes_sent += len;
	}
	return err;
}

int rs_raw_transmit(struct rs_proto *proto, const struct rs_call *call,
		    const struct rs_remote *remote)
{
	int err = enqueue(proto, call, remote);

	return err ? rs_send_refuse(proto, err) : 0;
}

void rs_raw_allow(struct rs_conn *conn, uint64_t receives)
{
	rs_channel_of(conn)->receives_allowed = receives;
	rs_order_moved(rs_channel_of(conn));
	/* What this frees joins a burst that is being held. */
	if (!rs_conn_holds_burst(conn))
		rs_conn_tx_progress(conn);
}

static int post(struct rs_conn *conn, const struct rs_op *op)
{
	struct ibv_sge local = { .length = (uint32_t)op->iov.len };
	struct rs_recv_wr request[1];

	if (op->raw.mr) {
		local.addr =
			(uintptr_t)(op->raw.staging ?
					    op->raw.staging :
					    rs_iov_at(&op->iov, 0).iov_base);
		local.lkey = rs_mr_lkey(op->raw.mr);
	}
	rs_recv_wr_set(request, RS_RECV_ID, local);
	return rs_queues_post_recv(&conn->worker->queues, &conn->qp, request,
				   1) ?
		       0 :
		       -EIO;
}

static void release(struct rs_proto *proto, struct rs_op *op)
{
	if (op->raw.mr)
		rs_rw_put_mr(rs_proto_pools(proto), op->raw.mr);
	free(op->raw.staging);
	rs_queues_release(&proto->worker.queues, 1);
}

static int acquire(struct rs_proto *proto, const struct rs_call *call,
		   struct rs_op *op)
{
	int err = rs_queues_reserve(&proto->worker.queues, 1);

	op->raw = (struct rs_raw_buffer){ 0 };
	if (err || !op->iov.len)
		return err;
	err = pin_message(proto, call, &op->iov, RS_MR_WRITE, &op->raw);
	if (err)
		rs_queues_release(&proto->worker.queues, 1);
	return err;
}

int rs_raw_recv(struct rs_proto *proto, const struct rs_call *call)
{
	const struct rs_socket *socket = &call->ep->socket;
	struct rs_conn *conn = socket->conn;
	struct rs_op *op;
	int err;

	if (conn && rs_raw_of(conn)->receive_count >= socket->recv_depth)
		return -FI_EAGAIN;
	op = rs_recv_create(call);
	if (!op)
		return -ENOMEM;
	if (!conn) {
		rs_recv_end(op, -FI_ECANCELED);
		return 0;
	}
	err = acquire(proto, call, op);
	if (err) {
		rs_op_put(call->ep->recvs.cq, op);
		return err;
	}

	rs_list_append(&rs_raw_of(conn)->receives, &op->link);
	rs_raw_of(conn)->receive_count++;
	if (conn->live && !conn->err && post(conn, op))
		rs_conn_fail(conn, -EIO);
	return 0;
}

static int raw_started(struct rs_conn *conn)
{
	const struct rs_op *op;

	rs_list_for_each(op, &rs_raw_of(conn)->receives, struct rs_op, link)
		if (post(conn, op))
			return -EIO;
	return 0;
}

static void end_oldest(struct rs_raw *raw, int err)
{
	struct rs_op *op = rs_list_pop(&raw->receives, struct rs_op, link);

	raw->receive_count--;
	release(rs_channel_proto(&raw->channel), op);
	if (err)
		rs_op_set_err_addr(op, raw->channel.conn.peer);
	rs_recv_end(op, err);
}

static void raw_arrived(struct rs_conn *conn, struct ibv_wc *wc)
{
	struct rs_raw *raw = rs_raw_of(conn);
	struct rs_op *op = rs_list_first(&raw->receives, struct rs_op, link);
	uint32_t data = be32toh(wc->imm_data),
		 invalidated = rs_wc_take_invalidated(wc);

	if (wc->status != IBV_WC_SUCCESS) {
		end_oldest(raw, rs_wc_is_overlong(wc) ? -FI_ETRUNC :
							rs_wc_error(wc));
		return;
	}
	op->entry.len = wc->byte_len;
	if (wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
		op->entry.flags = FI_RMA | FI_REMOTE_WRITE;
		op->counts_as = RS_COUNTS_NOWHERE;
		op->discards = true;
		op->quiet = false;
	} else {
		conn->worker->stats.eager_received++;
		if (op->raw.staging)
			rs_iov_scatter(&op->iov, 0, op->raw.staging,
				       wc->byte_len);
	}
	if (wc->wc_flags & IBV_WC_WITH_IMM) {
		op->entry.flags |= FI_REMOTE_CQ_DATA;
		op->entry.data = data;
	}
	if (invalidated)
		rs_mw2_invalidated(raw, invalidated);
	end_oldest(raw, 0);
}

static void raw_init(struct rs_conn *conn)
{
	struct rs_raw *raw = rs_raw_of(conn);

	rs_channel_init(conn);
	raw->channel.receives_allowed = UINT64_MAX;
	rs_list_init(&raw->receives);
	rs_list_init(&raw->mw2s);
}

static bool is_read(const struct rs_rw_ctx *rw)
{
	return rw && !rw->writes;
}

static bool raw_next_rdma(struct rs_conn *conn, struct rs_wqe *wqe,
			  struct rs_send_wr *wr)
{
	struct rs_channel *channel = rs_channel_of(conn);

	if (conn->raw_reads >= conn->depths.ours &&
	    rs_list_empty(&channel->binds) &&
	    is_read(rs_list_first(&channel->rw_ctxs, struct rs_rw_ctx, link))) {
		conn->rdma_lacks = RS_FOR_READS;
		return false;
	}
	if (!rs_channel_next_rdma(conn, wqe, wr))
		return false;
	if (is_read(wqe->rdma.rw) && ++conn->raw_reads > conn->most_rdmas)
		conn->most_rdmas = conn->raw_reads;
	return true;
}

static void raw_retire(struct rs_conn *conn, struct rs_wqe *wqe, int err)
{
	conn->raw_reads -= is_read(wqe->rdma.rw);
	if (wqe->rdma.rw)
		rs_rw_retire(rs_channel_of(conn), wqe, err);
	/* Once the connection has failed, the lease may be gone. */
	else if (!conn->err)
		rs_mw2_bound(wqe->rdma.bind);
}

static void raw_halted(struct rs_conn *conn)
{
	rs_mw2_abandon_all(rs_raw_of(conn));
}

static void raw_closed(struct rs_conn *conn, int err)
{
	struct rs_raw *raw = rs_raw_of(conn);

	rs_send_channel_closed(&raw->channel, err);
	while (raw->receive_count)
		end_oldest(raw, -FI_ECANCELED);
}

const struct rs_upcalls rs_raw_ops = {
	.conn_size = sizeof(struct rs_raw),
	.init = raw_init,
	.next_rdma = raw_next_rdma,
	.retire = raw_retire,
	.started = raw_started,
	.arrived = raw_arrived,
	.unfinished = rs_channel_unfinished,
	.awaits_table = rs_channel_awaits_table,
	.halted = raw_halted,
	.closed = raw_closed,
	.broken = rs_channel_engine_broken,
	.peer_lost = rs_channel_peer_lost,
	.run_timers = rs_budget_review,
	.is_awaited = rs_worker_is_awaited,
	.describe = rs_proto_dump,
	.add_waits = rs_channel_add_waits,
};
