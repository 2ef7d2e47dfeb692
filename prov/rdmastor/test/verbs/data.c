/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Work requests, their completions, and the errors that end a QP. */
#include <string.h>

#include "verbs/rig.h"

RIG_TEST(data, the_device_has_the_limits_of_soft_roce)
{
	struct ibv_qp_init_attr qp = { .send_cq = a.cq,
				       .recv_cq = a.cq,
				       .cap = { 1, 1, 1, 1, 513 },
				       .qp_type = IBV_QPT_RC };
	struct ibv_device_attr device;
	struct ibv_port_attr port;

	cr_assert(!ibv_query_device(a.context, &device));
	cr_expect_eq(device.max_cqe, 32767);
	cr_expect_eq(device.max_sge, 32);
	cr_expect_eq(device.max_qp_rd_atom, 128);
	cr_expect_eq(device.max_qp_wr, 1048576, "%d", device.max_qp_wr);
	cr_expect_eq(device.max_srq_wr, 1048576, "%d", device.max_srq_wr);
	cr_assert(!ibv_query_port(a.context, 1, &port));
	cr_expect_eq(port.state, IBV_PORT_ACTIVE);
	cr_expect_eq(port.active_mtu, IBV_MTU_4096);
	cr_expect_eq(port.max_msg_sz, 1U << 31, "%u", port.max_msg_sz);

	cr_assert(!ibv_create_qp(a.pd, &qp) && errno == EINVAL);
	cr_assert(!ibv_create_cq(a.context, 32768, NULL, NULL, 0));
	cr_assert_eq(ibv_resize_cq(a.cq, 32768), EINVAL);
}

RIG_TEST(data, a_chain_arrives_in_order_and_signals_where_asked)
{
	char text[] = "inline";
	struct ibv_sge copied = { (uintptr_t)text, sizeof(text), 0 };
	struct ibv_sge pieces[] = { rig_sge(&a, 3, 3), rig_sge(&a, 0, 3) };
	struct ibv_send_wr last = { .wr_id = 2,
				    .sg_list = pieces,
				    .num_sge = 2,
				    .opcode = IBV_WR_SEND,
				    .send_flags = IBV_SEND_SIGNALED };
	struct ibv_wc wc;

	rig_connect();
	memcpy(a.memory, "defabc", 7);
	rig_post_recv(&b, 0, 100);
	rig_post_recv(&b, 100, 100);
	rig_post(a.qp, (struct ibv_send_wr){ .wr_id = 1,
					     .next = &last,
					     .sg_list = &copied,
					     .num_sge = 1,
					     .opcode = IBV_WR_SEND,
					     .send_flags = IBV_SEND_INLINE });
	memset(text, 0, sizeof(text));

	wc = rig_completion(&a, IBV_WC_SUCCESS);
	cr_assert(wc.wr_id == 2 && wc.opcode == IBV_WC_SEND);
	rig_no_completion(&a);

	cr_assert_eq(ibv_resize_cq(b.cq, 1), EINVAL);
	cr_assert(!ibv_resize_cq(b.cq, 1000) && b.cq->cqe >= 1000);
	wc = rig_completion(&b, IBV_WC_SUCCESS);
	cr_assert(wc.wr_id == 0 && wc.opcode == IBV_WC_RECV);
	cr_assert(wc.byte_len == sizeof(text) && wc.qp_num == b.qp->qp_num);
	cr_assert_eq(rig_completion(&b, IBV_WC_SUCCESS).wr_id, 100);
	cr_assert_str_eq(b.memory, "inline");
	cr_assert_str_eq(b.memory + 100, "abcdef");
}

RIG_TEST(data, reads_and_writes)
{
	uint64_t remote = (uintptr_t)b.memory;
	struct ibv_wc wc;

	rig_connect();
	memset(b.memory + 10000, 'b', 10000);
	cr_assert(!rig_access(IBV_WR_RDMA_READ, remote + 10000, 10000,
			      b.mr->rkey));
	cr_assert(!rig_access(IBV_WR_RDMA_WRITE, remote, 10000, b.mr->rkey));
	cr_assert_eq(strlen(b.memory), 20000);

	/* Nothing looks at the key of an empty access. */
	cr_assert(!rig_access(IBV_WR_RDMA_WRITE, 0, 0, 0));
	cr_assert(!rig_access(IBV_WR_RDMA_READ, 0, 0, 0));
	rig_no_completion(&b);

	rig_post_recv(&b, 0, 1);
	cr_assert(!rig_access(IBV_WR_RDMA_WRITE_WITH_IMM, remote, 50,
			      b.mr->rkey));
	wc = rig_completion(&b, IBV_WC_SUCCESS);
	cr_assert_eq(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
	cr_assert(wc.wc_flags & IBV_WC_WITH_IMM && wc.byte_len == 50);
}

RIG_TEST(data, a_fence_waits_for_reads)
{
	struct ibv_sge sge = rig_sge(&a, 0, 9000);
	struct ibv_send_wr echo = { .sg_list = &sge,
				    .num_sge = 1,
				    .opcode = IBV_WR_SEND,
				    .send_flags = IBV_SEND_FENCE };

	rig_connect();
	memset(b.memory, 'b', 9000);
	rig_post_recv(&b, 10000, 9000);
	rig_post(a.qp, (struct ibv_send_wr){ .next = &echo,
					     .sg_list = &sge,
					     .num_sge = 1,
					     .opcode = IBV_WR_RDMA_READ,
					     .wr.rdma = { (uintptr_t)b.memory,
							  b.mr->rkey } });
	rig_completion(&b, IBV_WC_SUCCESS);
	cr_assert_eq(strlen(b.memory + 10000), 9000);
}

RIG_TEST(data, registration)
{
	static const char constant[] = "read-only";
	struct ibv_mr *mr;

	cr_assert(!ibv_reg_mr(b.pd, (void *)constant, sizeof(constant),
			      IBV_ACCESS_LOCAL_WRITE));
	cr_assert_eq(errno, EFAULT);
	cr_assert(!ibv_reg_mr(b.pd, b.memory, 1, IBV_ACCESS_REMOTE_WRITE));
	cr_assert_eq(errno, EINVAL);

	mr = ibv_reg_mr_iova2(b.pd, (void *)constant, sizeof(constant),
			      (uintptr_t)constant % 4096,
			      IBV_ACCESS_REMOTE_READ);
	cr_assert(mr);
	rig_connect();
	cr_assert(!rig_access(IBV_WR_RDMA_READ, (uintptr_t)constant % 4096,
			      sizeof(constant), mr->rkey));
	cr_assert_str_eq(a.memory, constant);
	cr_assert(!ibv_dereg_mr(mr));
}

static void assert_refused(enum ibv_wr_opcode opcode, uint64_t addr,
			   uint32_t key)
{
	world_expect_access_errors();
	rig_connect();
	cr_assert_eq(rig_access(opcode, addr, 2, key), IBV_WC_REM_ACCESS_ERR);
	WORLD_UNTIL(rig_qp_state(a.qp) == IBV_QPS_ERR, world_idle());
	WORLD_UNTIL(rig_qp_state(b.qp) == IBV_QPS_ERR, world_idle());
}

RIG_TEST(data, a_wrong_key_ends_both_qps)
{
	assert_refused(IBV_WR_RDMA_READ, (uintptr_t)b.memory, b.mr->rkey ^ 1);
}

RIG_TEST(data, a_byte_too_far_ends_both_qps)
{
	assert_refused(IBV_WR_RDMA_WRITE, (uintptr_t)b.memory + RIG_MEMORY - 1,
		       b.mr->rkey);
}

RIG_TEST(data, a_missing_right_ends_both_qps)
{
	struct ibv_mr *mr = ibv_reg_mr(b.pd, b.memory, 100,
				       IBV_ACCESS_REMOTE_READ);

	assert_refused(IBV_WR_RDMA_WRITE, (uintptr_t)b.memory, mr->rkey);
	cr_assert(!ibv_dereg_mr(mr));
}

RIG_TEST(data, a_silent_peer_exhausts_the_retries)
{
	uint64_t start;

	rig_connect();
	rig_halt(b.qp);
	start = world_msec();
	rig_post(a.qp,
		 (struct ibv_send_wr){ .wr_id = 1, .opcode = IBV_WR_SEND });
	rig_post(a.qp,
		 (struct ibv_send_wr){ .wr_id = 2, .opcode = IBV_WR_SEND });

	/* Errors complete even the requests that did not ask for it. */
	cr_assert_eq(rig_completion(&a, IBV_WC_RETRY_EXC_ERR).wr_id, 1);
	cr_assert_geq(world_msec() - start, 500);
	cr_assert_eq(rig_completion(&a, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
	rig_send(&a, 1);
	rig_completion(&a, IBV_WC_WR_FLUSH_ERR);
}

RIG_TEST(data, an_error_flushes_own_receives_but_not_shared_ones)
{
	struct ibv_async_event event;

	cr_assert(!ibv_destroy_qp(a.qp));
	a.qp = rig_new_qp(&a, NULL);
	rig_connect();
	rig_post_recv(&a, 1, 1);
	rig_post_recv(&a, 2, 1);
	rig_send(&b, 1);
	cr_assert_eq(rig_completion(&a, IBV_WC_SUCCESS).wr_id, 1);
	rig_completion(&b, IBV_WC_SUCCESS);
	rig_halt(a.qp);
	cr_assert_eq(rig_completion(&a, IBV_WC_WR_FLUSH_ERR).wr_id, 2);

	rig_post_recv(&b, 0, 1);
	rig_halt(b.qp);
	rig_no_completion(&b);
	cr_assert(!ibv_get_async_event(b.context, &event));
	cr_expect_eq(event.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
	cr_expect_eq(event.element.qp, b.qp);
	ibv_ack_async_event(&event);
}

RIG_TEST(data, completions_outlive_their_qp)
{
	uint32_t qp_num = b.qp->qp_num;

	rig_connect();
	rig_post_recv(&b, 0, 1);
	rig_send(&a, 1);
	rig_completion(&a, IBV_WC_SUCCESS);
	cr_assert(!ibv_destroy_qp(b.qp));
	b.qp = NULL;
	cr_assert_eq(rig_completion(&b, IBV_WC_SUCCESS).qp_num, qp_num);
}

static int wakeups_after_a_message(void)
{
	struct ibv_cq *cq;
	void *owner;
	int count = 0;

	rig_post_recv(&b, 0, 1);
	rig_send(&a, 1);
	rig_completion(&a, IBV_WC_SUCCESS);
	rig_no_completion(&a);
	for (; !ibv_get_cq_event(b.wakeups, &cq, &owner); count++) {
		cr_assert(cq == b.cq && owner == &b);
		ibv_ack_cq_events(cq, 1);
	}
	return count;
}

RIG_TEST(data, arming_gives_one_wakeup_for_a_later_completion)
{
	struct ibv_cq *cq;
	void *owner;

	rig_connect();
	cr_assert_eq(wakeups_after_a_message(), 0);
	cr_assert(!ibv_req_notify_cq(b.cq, 0));
	cr_assert(ibv_get_cq_event(b.wakeups, &cq, &owner) && errno == EAGAIN);
	cr_assert_eq(wakeups_after_a_message(), 1);
	cr_assert_eq(wakeups_after_a_message(), 0);
}
