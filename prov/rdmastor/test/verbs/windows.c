/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Memory windows. */
#include <string.h>

#include "verbs/rig.h"

#define START 4096
#define LENGTH 100

static uint64_t window_addr(void)
{
	return (uintptr_t)b.memory + START;
}

static struct ibv_qp *loopback_qp(struct side *side)
{
	struct ibv_qp *qp = rig_new_qp(side, NULL);
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.ah_attr = { .grh.hop_limit = 1,
			     .is_global = 1,
			     .port_num = 1 },
		.timeout = 14,
	};

	cr_assert(!ibv_query_gid(side->context, 1, 0, &attr.ah_attr.grh.dgid));
	cr_assert(!ibv_modify_qp(qp, &attr,
				 IBV_QP_STATE | IBV_QP_PKEY_INDEX |
					 IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	cr_assert_eq(ibv_modify_qp(qp, &attr, IBV_QP_STATE), EINVAL);
	cr_assert(!ibv_modify_qp(qp, &attr,
				 IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
					 IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
					 IBV_QP_MAX_DEST_RD_ATOMIC |
					 IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	cr_assert(!ibv_modify_qp(qp, &attr,
				 IBV_QP_STATE | IBV_QP_TIMEOUT |
					 IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					 IBV_QP_SQ_PSN |
					 IBV_QP_MAX_QP_RD_ATOMIC));
	return qp;
}

static void bind_type_1(struct ibv_qp *qp, struct ibv_mw *mw, uint64_t length)
{
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { b.mr, window_addr(), length,
			       IBV_ACCESS_REMOTE_READ },
	};
	uint32_t before = mw->rkey;

	cr_assert(!ibv_bind_mw(qp, mw, &bind));
	cr_assert_eq(mw->rkey, ibv_inc_rkey(before));
	cr_assert_eq(rig_completion(&b, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
}

static enum ibv_wc_status read_through(uint32_t key, uint32_t length)
{
	return rig_access(IBV_WR_RDMA_READ, window_addr(), length, key);
}

RIG_TEST(windows, type_1_is_bound_and_revoked_on_a_side_qp)
{
	struct ibv_mw *mw = ibv_alloc_mw(b.pd, IBV_MW_TYPE_1);
	struct ibv_qp *side_qp = loopback_qp(&b);
	uint32_t key;

	rig_connect();
	memset(b.memory + START, 'w', LENGTH);
	bind_type_1(side_qp, mw, LENGTH);
	key = mw->rkey;
	cr_assert_eq(read_through(key, LENGTH), IBV_WC_SUCCESS);
	cr_assert_eq(strlen(a.memory), LENGTH);
	cr_assert_eq(ibv_dereg_mr(b.mr), EINVAL);

	/* Soft-RoCE does not enforce a window's end. */
	cr_assert_eq(read_through(key, LENGTH + 1), IBV_WC_SUCCESS);

	bind_type_1(side_qp, mw, 0);
	world_expect_access_errors();
	cr_assert_eq(read_through(key, LENGTH), IBV_WC_REM_ACCESS_ERR);
	cr_assert(!ibv_dealloc_mw(mw));
	cr_assert(!ibv_destroy_qp(side_qp));
}

RIG_TEST(windows, a_window_has_only_its_own_rights)
{
	struct ibv_mw *mw = ibv_alloc_mw(b.pd, IBV_MW_TYPE_1);

	rig_connect();
	bind_type_1(b.qp, mw, LENGTH);
	world_expect_access_errors();
	cr_assert_eq(rig_access(IBV_WR_RDMA_WRITE, window_addr(), 1, mw->rkey),
		     IBV_WC_REM_ACCESS_ERR);
	cr_assert(!ibv_dealloc_mw(mw));
}

/* The message that follows the bind finds the window ready. */
static uint32_t bind_type_2_and_tell(struct ibv_mw *mw)
{
	struct ibv_send_wr tell = { .opcode = IBV_WR_SEND };
	uint32_t key = ibv_inc_rkey(mw->rkey);

	rig_post_recv(&a, 0, 1);
	rig_post(b.qp, (struct ibv_send_wr){
			       .next = &tell,
			       .opcode = IBV_WR_BIND_MW,
			       .bind_mw = { mw,
					    key,
					    { b.mr, window_addr(), LENGTH,
					      IBV_ACCESS_REMOTE_READ } },
		       });
	/* The library leaves this to us, but reads it at the next bind. */
	mw->rkey = key;
	rig_completion(&a, IBV_WC_SUCCESS);
	cr_assert_eq(read_through(key, LENGTH), IBV_WC_SUCCESS);
	return key;
}

static void invalidate_locally(uint32_t key)
{
	rig_post(b.qp, (struct ibv_send_wr){ .opcode = IBV_WR_LOCAL_INV,
					     .send_flags = IBV_SEND_SIGNALED,
					     .invalidate_rkey = key });
	cr_assert_eq(rig_completion(&b, IBV_WC_SUCCESS).opcode,
		     IBV_WC_LOCAL_INV);
}

RIG_TEST(windows, a_local_invalidation_ends_the_key)
{
	struct ibv_mw *mw = ibv_alloc_mw(b.pd, IBV_MW_TYPE_2);
	uint32_t key;

	rig_connect();
	key = bind_type_2_and_tell(mw);
	invalidate_locally(key);
	world_expect_access_errors();
	cr_assert_eq(read_through(key, LENGTH), IBV_WC_REM_ACCESS_ERR);
	cr_assert(!ibv_dealloc_mw(mw));
}

RIG_TEST(windows, type_2_is_invalidated_from_either_side)
{
	struct ibv_mw *mw = ibv_alloc_mw(b.pd, IBV_MW_TYPE_2);
	struct ibv_wc wc;
	uint32_t key;

	rig_connect();
	key = bind_type_2_and_tell(mw);
	invalidate_locally(key);

	key = bind_type_2_and_tell(mw);
	rig_post_recv(&b, 0, 1);
	rig_post(a.qp, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_INV,
					     .invalidate_rkey = key });
	wc = rig_completion(&b, IBV_WC_SUCCESS);
	cr_assert_eq(wc.invalidated_rkey, key);
	cr_assert_not(wc.wc_flags & IBV_WC_WITH_INV);

	world_expect_access_errors();
	cr_assert_eq(read_through(key, LENGTH), IBV_WC_REM_ACCESS_ERR);
	cr_assert(!ibv_dealloc_mw(mw));
}
