/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The attributes with which rdma_cm has a caller move its own QP. */
#include <errno.h>

#include "sim/cm.h"

/*
 * Before rdma_connect() these grant no remote access, so the active side has
 * to apply them again once the reply has come.
 */
static int init_attrs(const struct sim_id *id, struct ibv_qp_attr *attr)
{
	attr->port_num = SIM_PORT;
	if (id->state >= SIM_ID_REQUEST_SENT)
		attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	if (id->local.responder_resources)
		attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ |
					 IBV_ACCESS_REMOTE_ATOMIC;
	return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
}

static int rtr_attrs(const struct sim_id *id, struct ibv_qp_attr *attr)
{
	attr->ah_attr.is_global = 1;
	attr->ah_attr.grh.hop_limit = 64;
	attr->ah_attr.port_num = SIM_PORT;
	attr->path_mtu = IBV_MTU_4096;
	attr->dest_qp_num = id->remote_qp_num;
	attr->max_dest_rd_atomic = id->local.responder_resources;
	return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
}

static int rts_attrs(const struct sim_id *id, struct ibv_qp_attr *attr)
{
	attr->timeout = id->ack_timeout;
	attr->retry_cnt = id->local.retry_count;
	attr->rnr_retry = id->rnr_retry;
	attr->max_rd_atomic = id->local.initiator_depth;
	return IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	       IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC;
}

int rdma_init_qp_attr(struct rdma_cm_id *rdma, struct ibv_qp_attr *attr,
		      int *mask)
{
	const struct sim_id *id = sim_id_of(rdma);
	enum ibv_qp_state state = attr->qp_state;
	bool knows_peer = id->state >= SIM_ID_REQUEST_RECEIVED;

	if (sim_id_call_fails(id, __func__))
		return -1;
	if (!rdma->verbs || id->state > SIM_ID_ESTABLISHED)
		return sim_cm_error(EINVAL);

	*attr = (struct ibv_qp_attr){ .qp_state = state };
	if (state == IBV_QPS_INIT)
		*mask = IBV_QP_STATE | init_attrs(id, attr);
	else if (state == IBV_QPS_RTR && knows_peer)
		*mask = IBV_QP_STATE | rtr_attrs(id, attr);
	else if (state == IBV_QPS_RTS && knows_peer)
		*mask = IBV_QP_STATE | rts_attrs(id, attr);
	else
		return sim_cm_error(EINVAL);
	return 0;
}
