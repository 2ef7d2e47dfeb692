/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The mistakes at which the simulated fabric must stop a test. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/sim.h"
#include "verbs/rig.h"

static void (*mistake)(void);
static const char *complaint;

/* Only the child makes the mistake, so that its last words can be read. */
static void assert_stops(void)
{
	const struct rlimit no_core = { 0 };
	char said[512] = "";
	int ends[2], status;
	pid_t child;

	rig_connect();
	cr_assert(!pipe(ends));
	child = fork();
	if (!child) {
		setrlimit(RLIMIT_CORE, &no_core);
		dup2(ends[1], STDERR_FILENO);
		mistake();
		sim_settle();
		_exit(0);
	}
	close(ends[1]);
	cr_assert_eq(waitpid(child, &status, 0), child);
	cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT,
		  "nothing stopped at: %s", complaint);
	cr_assert_gt(read(ends[0], said, sizeof(said) - 1), 0);
	close(ends[0]);
	cr_assert(strstr(said, complaint), "%s", said);
	cr_assert(strstr(said, "RS_TEST_SEED="), "%s", said);
}

#define MISTAKE(name, text)             \
	static void name(void);         \
	WORLD_TEST(strictness, name, 1) \
	{                               \
		mistake = name;         \
		complaint = text;       \
		world_use_soft_roce();  \
		rig_run(assert_stops);  \
	}                               \
	static void name(void)

static void post_empty(enum ibv_wr_opcode opcode, unsigned int flags)
{
	rig_post(a.qp,
		 (struct ibv_send_wr){ .opcode = opcode, .send_flags = flags });
}

MISTAKE(no_receive_posted, "receiver not ready")
{
	post_empty(IBV_WR_SEND, 0);
}

MISTAKE(short_receive, "exceeds its receive buffer")
{
	rig_post_recv(&b, 0, 1);
	rig_send(&a, 2);
}

MISTAKE(slots_are_not_free_until_polled, "send queue of 16 entries overruns")
{
	for (int i = 0; i <= RIG_DEPTH; i++) {
		post_empty(IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
		sim_settle();
	}
}

MISTAKE(srq_overrun, "receive queue of 16 entries overruns")
{
	for (int i = 0; i <= RIG_DEPTH; i++)
		rig_post_recv(&b, 0, 1);
}

MISTAKE(cq_overrun, "CQ of 1 entries overruns")
{
	ibv_resize_cq(a.cq, 1);
	post_empty(IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
	post_empty(IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
}

MISTAKE(too_many_reads, "READs are outstanding")
{
	sim_stall(b.context);
	for (int i = 0; i <= RIG_READS; i++)
		post_empty(IBV_WR_RDMA_READ, 0);
}

MISTAKE(local_bound, "the range exceeds")
{
	rig_send(&a, RIG_MEMORY + 1);
}

MISTAKE(empty_piece, "an empty piece")
{
	struct ibv_sge empty = { 0 };

	sim_change_device()->misreads_empty_pieces = true;
	rig_post(a.qp, (struct ibv_send_wr){ .sg_list = &empty, .num_sge = 1 });
}

MISTAKE(no_first_piece, "a request with none")
{
	sim_change_device()->misreads_empty_pieces = true;
	post_empty(IBV_WR_RDMA_WRITE, 0);
}

MISTAKE(overlong_request, "a request of 2 bytes")
{
	sim_change_device()->max_message = 1;
	rig_send(&a, 2);
}

MISTAKE(deregistering_in_flight, "the key is not valid")
{
	sim_stall(b.context);
	rig_send(&a, 1);
	ibv_dereg_mr(a.mr);
	sim_resume(b.context);
}

MISTAKE(unexpected_access_error, "refuses a remote access")
{
	rig_access(IBV_WR_RDMA_READ, (uintptr_t)a.memory, 1, a.mr->rkey);
}

MISTAKE(wrong_order, "the CQ of a live QP")
{
	ibv_destroy_cq(a.cq);
}

MISTAKE(unacknowledged_event, "unacknowledged events")
{
	struct ibv_async_event event;

	sim_break(a.context);
	ibv_get_async_event(a.context, &event);
	ibv_destroy_qp(a.qp);
}

MISTAKE(leak, "leak: 2 qps")
{
	sim_stop();
}
