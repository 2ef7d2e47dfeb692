/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * For programs that link with WORLD_REAL_HOOKS. Outside the guest the provider
 * finds no device, whatever the machine has. And each worker's counters must
 * show, when it closes, that it used the transport under test.
 */
#include <rdma/rdma_cma.h>

#include "bed/real.h"
#include "proto/proto.h"

static bool may_mix;

struct ibv_device **__real_ibv_get_device_list(int *count);
int __real_rdma_create_id(struct rdma_event_channel *channel,
			  struct rdma_cm_id **id, void *context,
			  enum rdma_port_space space);
void __real_rs_proto_close(struct rs_proto *proto);

struct ibv_device **__wrap_ibv_get_device_list(int *count)
{
	if (world_has_device())
		return __real_ibv_get_device_list(count);
	errno = ENOSYS;
	return NULL;
}

int __wrap_rdma_create_id(struct rdma_event_channel *channel,
			  struct rdma_cm_id **id, void *context,
			  enum rdma_port_space space)
{
	if (world_has_device())
		return __real_rdma_create_id(channel, id, context, space);
	errno = ENODEV;
	return -1;
}

void world_mix_transports(void)
{
	may_mix = true;
}

static void check_transport(const struct rs_stats *stats, bool is_shm)
{
	cr_assert_eq(stats->shm_connections, is_shm ? stats->connections : 0,
		     "a connection took the wrong transport");
	cr_assert_eq(stats->shm_frames_sent, is_shm ? stats->frames_sent : 0,
		     "a frame took the wrong transport");
	if (!is_shm || world_refuses_cma())
		cr_assert_eq(stats->shm_bytes_read, 0);
}

/* Once the worker has closed, no thread changes its counters. */
void __wrap_rs_proto_close(struct rs_proto *proto)
{
	const struct rs_worker *worker = &proto->worker;

	__real_rs_proto_close(proto);
	runner_frames->all += worker->stats.frames_sent;
	runner_frames->shm += worker->stats.shm_frames_sent;
	if (!may_mix)
		check_transport(&worker->stats,
				world_over_shm() && worker->type != RS_EP_RAW);
}
