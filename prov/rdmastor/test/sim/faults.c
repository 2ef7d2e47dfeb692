/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Faults that strike a whole context, or the whole device. */
#include "sim/cm.h"
#include "sim/verbs.h"

void sim_stall(struct ibv_context *context)
{
	sim_context_of(context)->stalled = true;
}

void sim_set_link_rate(uint64_t bytes_per_second)
{
	sim.nsec_per_byte = 1000 * RS_MSEC / bytes_per_second;
}

void sim_set_ack_timeout(uint8_t code)
{
	sim.ack_timeout = code;
}

void sim_lose_requests(struct ibv_context *context, unsigned int count)
{
	sim_context_of(context)->requests_to_lose = count;
}

void sim_lose_acks(struct ibv_context *context, unsigned int count)
{
	sim_context_of(context)->acks_to_lose = count;
	sim_allow_lost_acks();
}

static void kick_all(void)
{
	for (size_t i = 0; i < sim.qps.count; i++)
		if (sim.qps.slots[i])
			sim_requester_kick(sim.qps.slots[i]);
}

void sim_resume(struct ibv_context *context)
{
	sim_context_of(context)->stalled = false;
	kick_all();
}

void sim_hold_binds(bool hold)
{
	sim.binds_held = hold;
	kick_all();
}

void sim_fail_next_bind(void)
{
	sim.next_bind_fails = true;
}

static void break_qps(struct ibv_context *context, bool loopback)
{
	for (size_t i = 0; i < sim.qps.count; i++) {
		struct sim_qp *qp = sim.qps.slots[i];

		if (!qp || qp->ibv.context != context ||
		    sim_is_loopback(qp) != loopback ||
		    qp->attr.qp_state == IBV_QPS_ERR)
			continue;
		sim_raise_qp_event(qp, IBV_EVENT_QP_FATAL);
		sim_qp_set_error(qp);
	}
}

void sim_break(struct ibv_context *context)
{
	break_qps(context, false);
}

void sim_break_loopback(struct ibv_context *context)
{
	break_qps(context, true);
}

static void tell_all(struct ibv_async_event event)
{
	for (size_t i = 0; i < sim.contexts.count; i++)
		if (sim.contexts.slots[i])
			sim_raise_event(sim.contexts.slots[i], event, NULL);
}

void sim_raise_port_event(enum ibv_event_type type)
{
	tell_all((struct ibv_async_event){ .element.port_num = SIM_PORT,
					   .event_type = type });
}

/* Linux says so to a RoCE connection whose neighbour entry has failed. */
static void report_unreachable(void)
{
	for (size_t i = 0; i < sim.cm_channels.count; i++) {
		struct sim_cm_channel *channel = sim.cm_channels.slots[i];

		if (!channel || channel->dead)
			continue;
		for (struct sim_id *id = LIST_FIRST(&channel->ids); id;
		     id = LIST_NEXT(id, channel_link))
			if (id->state == SIM_ID_ESTABLISHED)
				sim_id_report(id, RDMA_CM_EVENT_UNREACHABLE,
					      -ETIMEDOUT, NULL);
	}
}

void sim_set_port(bool up)
{
	if (!up && !sim.subnet.is_infiniband)
		report_unreachable();
	sim.port_down = !up;
	sim_raise_port_event(up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
}

void sim_fail_device(void)
{
	sim.port_down = true;
	tell_all((struct ibv_async_event){
		.event_type = IBV_EVENT_DEVICE_FATAL,
	});
}

void sim_fail_queue(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event = { .event_type = type };

	for (size_t i = 0; i < sim.qps.count; i++) {
		struct ibv_qp *qp = sim.qps.slots[i];

		if (!qp || qp->context != context || !qp->qp_context)
			continue;
		if (type == IBV_EVENT_CQ_ERR) {
			event.element.cq = qp->recv_cq;
			sim_raise_event(context, event, qp->recv_cq);
		} else {
			event.element.srq = qp->srq;
			sim_raise_event(context, event, qp->srq);
		}
		return;
	}
	sim_fail("the context has no connection");
}

static bool serves_context(const struct sim_cm_channel *channel,
			   const struct ibv_context *context)
{
	const struct sim_id *id;

	for (id = LIST_FIRST(&channel->ids); id;
	     id = LIST_NEXT(id, channel_link)) {
		const struct sim_qp *qp = sim_qp_find(id->local.qp_num);

		if (qp && qp->ibv.context == context)
			return true;
	}
	return false;
}

/*
 * Nothing ties an rdma_cm channel to a context. It is taken to belong to the
 * same process if the same worker watches both, or if it connects its QPs.
 */
void sim_kill(struct ibv_context *context)
{
	struct rs_thread *worker = NULL;

	for (size_t i = 0; i < sim.channels.count; i++) {
		const struct sim_channel *channel = sim.channels.slots[i];

		if (channel && channel->context == context && channel->watcher)
			worker = channel->watcher;
	}
	if (worker)
		sim_thread_kill(worker);

	sim_break(context);
	sim_context_of(context)->dead = true;
	sim_resume(context);

	for (size_t i = 0; i < sim.cm_channels.count; i++) {
		struct sim_cm_channel *channel = sim.cm_channels.slots[i];

		if (channel && ((worker && channel->queue.watcher == worker) ||
				serves_context(channel, context)))
			sim_cm_channel_kill(channel);
	}
}
