/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A QP's own receive queue, immediate data, and waiting for a receive. */
#include <endian.h>
#include <string.h>

#include "verbs/rig.h"

#define IMMEDIATE 0x01020304

static void give_own_queue(struct side *side)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };

	cr_assert(!ibv_destroy_qp(side->qp));
	side->qp = rig_new_qp(side, NULL);
	cr_assert(!ibv_modify_qp(side->qp, &attr,
				 IBV_QP_STATE | IBV_QP_PKEY_INDEX |
					 IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
}

static void post_empty_recv(void)
{
	struct ibv_recv_wr wr = { .wr_id = 7 }, *bad;

	cr_assert(!ibv_post_recv(b.qp, &wr, &bad));
}

static void post_immediate(enum ibv_wr_opcode opcode, uint32_t len)
{
	struct ibv_sge sge = rig_sge(&a, 0, len);

	rig_post(a.qp, (struct ibv_send_wr){
			       .sg_list = &sge,
			       .num_sge = len ? 1 : 0,
			       .opcode = opcode,
			       .send_flags = IBV_SEND_SIGNALED,
			       .imm_data = htobe32(IMMEDIATE),
			       .wr.rdma = { (uintptr_t)b.memory, b.mr->rkey },
		       });
}

static void assert_immediate(enum ibv_wc_opcode opcode, uint32_t len)
{
	struct ibv_wc wc = rig_completion(&b, IBV_WC_SUCCESS);

	cr_assert(wc.opcode == opcode && wc.byte_len == len);
	cr_assert(wc.wc_flags & IBV_WC_WITH_IMM);
	cr_assert_eq(be32toh(wc.imm_data), IMMEDIATE);
	rig_completion(&a, IBV_WC_SUCCESS);
}

RIG_TEST(receives, those_posted_before_connecting_are_used_in_order)
{
	give_own_queue(&b);
	rig_post_recv(&b, 100, 8);
	rig_post_recv(&b, 200, 8);
	rig_connect();
	rig_send(&a, 8);
	rig_send(&a, 3);
	cr_assert_eq(rig_completion(&b, IBV_WC_SUCCESS).wr_id, 100);
	cr_assert_eq(rig_completion(&b, IBV_WC_SUCCESS).byte_len, 3);
}

RIG_TEST(receives, a_qp_that_never_connected_flushes_them)
{
	give_own_queue(&b);
	rig_post_recv(&b, 1, 1);
	rig_post_recv(&b, 2, 1);
	rig_halt(b.qp);
	cr_assert_eq(rig_completion(&b, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
	cr_assert_eq(rig_completion(&b, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
}

RIG_TEST(receives, one_posted_after_the_error_is_flushed_by_another_halt)
{
	give_own_queue(&b);
	rig_halt(b.qp);
	rig_no_completion(&b);
	rig_post_recv(&b, 1, 1);
	rig_halt(b.qp);
	cr_assert_eq(rig_completion(&b, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
}

RIG_TEST(receives, a_qp_cannot_be_halted_before_it_is_initialised)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	cr_assert_eq(ibv_modify_qp(b.qp, &attr, IBV_QP_STATE), EINVAL);
}

RIG_TEST(receives, immediate_data_takes_a_receive_and_no_room)
{
	give_own_queue(&b);
	rig_connect();
	memcpy(a.memory, "text", 5);
	rig_post_recv(&b, 100, 5);
	post_immediate(IBV_WR_SEND_WITH_IMM, 5);
	assert_immediate(IBV_WC_RECV, 5);
	cr_assert_str_eq(b.memory + 100, "text");

	post_empty_recv();
	post_immediate(IBV_WR_SEND_WITH_IMM, 0);
	assert_immediate(IBV_WC_RECV, 0);

	post_empty_recv();
	post_immediate(IBV_WR_RDMA_WRITE_WITH_IMM, 5);
	assert_immediate(IBV_WC_RECV_RDMA_WITH_IMM, 5);
	cr_assert_str_eq(b.memory, "text");
}

RIG_TEST(receives, a_longer_message_ends_both_qps)
{
	struct ibv_wc wc;

	give_own_queue(&b);
	rig_connect();
	world_expect_access_errors();
	rig_post_recv(&b, 100, 8);
	rig_post_recv(&b, 200, 9);
	rig_send(&a, 9);

	wc = rig_next_completion(&b);
	cr_assert_eq(wc.wr_id, 100);
	if (wc.status == IBV_WC_LOC_LEN_ERR) {
		rig_completion(&a, IBV_WC_REM_INV_REQ_ERR);
	} else {
		cr_assert_eq(wc.status, IBV_WC_LOC_QP_OP_ERR, "%d", wc.status);
		rig_completion(&a, IBV_WC_REM_OP_ERR);
	}
	cr_assert_eq(rig_completion(&b, IBV_WC_WR_FLUSH_ERR).wr_id, 200);
	WORLD_UNTIL(rig_qp_state(a.qp) == IBV_QPS_ERR, world_idle());
}

static void connect_patiently(void)
{
	struct ibv_qp_attr attr = { .min_rnr_timer = 12 };
	struct rdma_conn_param reply;

	give_own_queue(&b);
	reply = rig_param(&b);
	reply.rnr_retry_count = 7;
	rig_connect_with(rig_param(&a), reply);
	cr_assert(!ibv_modify_qp(b.qp, &attr, IBV_QP_MIN_RNR_TIMER));
}

RIG_TEST(receives, with_7_rnr_retries_a_request_waits_for_one)
{
	connect_patiently();
	post_immediate(IBV_WR_SEND_WITH_IMM, 0);
	post_immediate(IBV_WR_RDMA_WRITE_WITH_IMM, 1);
	rig_no_completion(&a);
	post_empty_recv();
	assert_immediate(IBV_WC_RECV, 0);
	rig_no_completion(&a);
	post_empty_recv();
	assert_immediate(IBV_WC_RECV_RDMA_WITH_IMM, 1);
}

RIG_TEST(receives, the_wait_for_one_ends_when_the_peer_falls_silent)
{
	connect_patiently();
	rig_send(&a, 1);
	rig_no_completion(&a);
	rig_halt(b.qp);
	rig_completion(&a, IBV_WC_RETRY_EXC_ERR);
}
