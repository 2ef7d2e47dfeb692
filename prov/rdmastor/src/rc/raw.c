/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A raw endpoint's receives, which go to its QP's own receive queue. */
#include "rc/rc.h"

static int post(struct rs_rc_conn *conn, const struct rs_recv_wqe *recv)
{
	struct rs_recv_wr wr[1];

	rs_recv_wr_set(wr, RS_RECV_ID,
		       (struct ibv_sge){ (uintptr_t)recv->local.addr,
					 recv->local.len, recv->local.lkey });
	return rs_queues_post_recv(&conn->iface->queues, &conn->qp, wr, 1) ?
		       0 :
		       -EIO;
}

int rs_rc_post_recv(struct rs_conn *base, struct rs_recv_wqe *recv)
{
	struct rs_rc_conn *conn = rs_rc_conn_of(base);
	int err = rs_queues_reserve(&conn->iface->queues, 1);

	if (err)
		return err;
	rs_list_append(&base->recvs, &recv->link);
	base->recv_count++;
	if (conn->can_receive && !base->err && post(conn, recv))
		rs_conn_fail(base, -EIO);
	return 0;
}

int rs_rc_post_early_recvs(struct rs_rc_conn *conn)
{
	const struct rs_recv_wqe *recv;

	rs_list_for_each(recv, &conn->base.recvs, struct rs_recv_wqe, link)
		if (post(conn, recv))
			return -EIO;
	return 0;
}

void rs_rc_complete_recv(struct rs_rc_conn *conn, struct ibv_wc *wc)
{
	struct rs_conn *base = &conn->base;
	struct rs_recv_wqe *recv = rs_list_pop(&base->recvs, struct rs_recv_wqe,
					       link);
	int err = 0;

	base->recv_count--;
	rs_queues_release(&conn->iface->queues, 1);
	recv->byte_len = wc->byte_len;
	recv->is_write = wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM;
	recv->has_imm = wc->wc_flags & IBV_WC_WITH_IMM;
	recv->imm = be32toh(wc->imm_data);
	recv->invalidated_rkey = rs_wc_take_invalidated(wc);
	if (wc->status != IBV_WC_SUCCESS)
		err = rs_wc_is_overlong(wc) ? -FI_ETRUNC : rs_wc_error(wc);
	base->worker->upcalls->recv_done(base->peer, recv, err);
}
