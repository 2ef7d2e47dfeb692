/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "proto/raw.h"

#include "proto/order.h"
#include "proto/recv.h"
#include "proto/rma.h"
#include "proto/send.h"

/* A message is one WQE with one lkey, so one MR has to cover all of it. */
static int register_message(struct rs_proto *proto, const struct rs_call *call,
			    const struct rs_iov *iov, unsigned int flags,
			    struct rs_raw_buffer *buffer)
{
	struct iovec bytes = rs_iov_at(iov, 0);
	struct rs_mr_pools *pools = rs_proto_pools(proto);
	int err = -EFAULT;

	if (bytes.iov_len == iov->len)
		err = rs_rw_get_mr(pools, rs_call_mr(proto, call),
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

static int register_send(struct rs_proto *proto, const struct rs_call *call,
			 struct rs_op *op)
{
	struct rs_raw_buffer buffer = { 0 };
	struct rs_rma *rma = op->send.rma;
	int err = register_message(proto, call, &op->iov, 0, &buffer);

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
		rma->rw.last_opcode = RS_OP_SEND_INV;
	else
		rma->rw.last_opcode = call->flags & FI_REMOTE_CQ_DATA ?
					      RS_OP_SEND_IMM :
					      RS_OP_SEND;
	return op->iov.len > RS_BUF_SIZE ? register_send(proto, call, op) : 0;
}

static int enqueue(struct rs_proto *proto, const struct rs_call *call,
		   const struct rs_remote *remote)
{
	static const struct rs_remote nowhere;
	struct rs_proto_peer *peer = rs_proto_peer(call->peer);
	struct rs_rma *rma;
	struct rs_op *op;
	size_t len;
	int err = 0;

	if (call->flags & FI_READ && peer->base.accepts_sends &&
	    !peer->base.conn->limits.reads)
		return -FI_EOPNOTSUPP;
	op = rs_rma_create(proto, call, remote ? remote : &nowhere);
	if (!op)
		return -ENOMEM;
	len = op->iov.len;
	rma = op->send.rma;
	/* Even with no bytes it is one WQE, since there is no flush to send. */
	rma->count = rs_max(rma->count, 1);
	/* A key has four bytes here, so none names a table. */
	rma->resolved = rma->count;
	rma->rw.checks_end = false;
	rma->rw.imm = (uint32_t)call->data;
	op->send.flags = 0;
	if (!remote) {
		err = make_send(proto, call, op);
	} else if (call->flags & FI_REMOTE_CQ_DATA) {
		rma->rw.last_opcode = RS_OP_WRITE_IMM;
		rma->takes_receive = true;
	}
	if (err) {
		rs_tx_release(proto, op, 0);
		rs_op_put(call->ep->sends.cq, op);
		/* Those that are under way will let go of their MRs. */
		return err == -ENOMEM && peer->base.accepts_sends &&
				       peer->order.held ?
			       -FI_EAGAIN :
			       err;
	}

	err = rs_send_submit(peer, op, call->flags);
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

void rs_raw_allow(struct rs_peer *base, uint64_t receives)
{
	if (!base->conn)
		return;
	rs_proto_peer(base)->order.recvs_allowed = receives;
	rs_order_note_credits(rs_proto_peer(base));
	rs_send_resume(rs_proto_peer(base));
	/* What this starts joins an FI_MORE burst that is being held. */
	if (rs_conn_holds_burst(base->conn))
		rs_conn_review_backlog(base->conn);
	else
		rs_conn_tx_progress(base->conn);
}

static void release_buffer(struct rs_proto *proto, struct rs_raw_buffer *buffer)
{
	if (buffer->mr)
		rs_rw_put_mr(rs_proto_pools(proto), buffer->mr);
	free(buffer->staging);
}

static int post_recv(struct rs_proto *proto, const struct rs_call *call,
		     struct rs_conn *conn, struct rs_op *op)
{
	struct rs_raw_buffer buffer = { 0 };
	struct rs_sge *local = &op->raw_recv.wqe.local;
	int err;

	*local = (struct rs_sge){ .len = (uint32_t)op->iov.len };
	if (op->iov.len) {
		err = register_message(proto, call, &op->iov, RS_MR_WRITE,
				       &buffer);
		if (err)
			return err;
		local->addr = buffer.staging ?: rs_iov_at(&op->iov, 0).iov_base;
		local->lkey = rs_mr_lkey(buffer.mr);
	}
	op->raw_recv.buffer = buffer;
	err = conn->ops->post_recv(conn, &op->raw_recv.wqe);
	if (err)
		release_buffer(proto, &buffer);
	return err;
}

int rs_raw_recv(struct rs_proto *proto, const struct rs_call *call)
{
	struct rs_conn *conn = call->ep->cm.peer->conn;
	struct rs_op *op;
	int err;

	if (conn && conn->recv_count >= call->ep->cm.recv_depth)
		return -FI_EAGAIN;
	op = rs_recv_create(call);
	if (!op)
		return -ENOMEM;
	if (!conn) {
		rs_rx_complete(op, -FI_ECANCELED);
		return 0;
	}
	err = post_recv(proto, call, conn, op);
	if (err)
		rs_op_put(call->ep->recvs.cq, op);
	return err;
}

static void take_message(struct rs_proto_peer *peer, struct rs_op *op)
{
	const struct rs_recv_wqe *recv = &op->raw_recv.wqe;

	op->entry.len = recv->byte_len;
	if (recv->is_write) {
		op->entry.flags = FI_RMA | FI_REMOTE_WRITE;
		op->counts_as = RS_COUNTS_NOWHERE;
		op->discards = true;
		op->quiet = false;
	} else {
		peer->base.worker->stats.eager_received++;
		if (op->raw_recv.buffer.staging)
			rs_iov_scatter(&op->iov, 0, op->raw_recv.buffer.staging,
				       recv->byte_len);
	}
	if (recv->has_imm) {
		op->entry.flags |= FI_REMOTE_CQ_DATA;
		op->entry.data = recv->imm;
	}
	if (recv->invalidated_rkey)
		rs_mw2_invalidated(peer, recv->invalidated_rkey);
}

void rs_raw_recv_done(struct rs_peer *base, struct rs_recv_wqe *recv, int err)
{
	struct rs_op *op = rs_container_of(recv, struct rs_op, raw_recv.wqe);

	if (err)
		op->err_addr = base->name;
	else
		take_message(rs_proto_peer(base), op);
	release_buffer(rs_proto_of(base->worker), &op->raw_recv.buffer);
	rs_rx_complete(op, err);
}

void rs_raw_flush(struct rs_proto_peer *peer)
{
	struct rs_conn *conn = peer->base.conn;

	while (conn && !rs_list_empty(&conn->recvs))
		rs_raw_recv_done(&peer->base,
				 rs_list_pop(&conn->recvs, struct rs_recv_wqe,
					     link),
				 -FI_ECANCELED);
}
