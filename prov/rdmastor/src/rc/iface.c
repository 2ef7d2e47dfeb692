/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Opening and closing an iface, and the events that concern it as a whole. */
#include <string.h>

#include "base/log.h"
#include "rc/rc.h"
#include "rc/transport.h"

/* With one, everything can make progress, however little can be locked. */
#define FIRST_SEND_BUFFERS 1
/* Each may cost slow device commands, and the data path wants the lock. */
#define CM_EVENTS_PER_RUN 4

static void unwatch(struct rs_rc_iface *iface)
{
	rs_iface_unwatch(&iface->base, rs_cm_fd(&iface->cm));
	rs_iface_unwatch(&iface->base, rs_queues_fd(&iface->queues));
}

static int start(struct rs_iface *base)
{
	struct rs_rc_iface *iface = rs_rc_iface_of(base);
	int err = rs_iface_watch(base, rs_cm_fd(&iface->cm));

	if (!err)
		err = rs_iface_watch(base, rs_queues_fd(&iface->queues));
	if (!err && iface->cm.listener)
		err = rs_cm_listen(iface->cm.listener);
	if (err)
		unwatch(iface);
	return err;
}

static void close_iface(struct rs_iface *base)
{
	struct rs_rc_iface *iface = rs_rc_iface_of(base);

	if (base->worker->is_started)
		unwatch(iface);
	rs_routes_destroy(&iface->routes);
	rs_cm_close(&iface->cm);
	rs_queues_close(&iface->queues);
	rs_buffers_destroy(&iface->srq.buffers);
	rs_buffers_destroy(&iface->send_buffers);
	rs_table_destroy(&iface->by_qp);
	free(iface);
}

static int arm(struct rs_iface *base)
{
	return rs_queues_arm(&rs_rc_iface_of(base)->queues);
}

static bool on_input(struct rs_iface *base)
{
	struct rs_rc_iface *iface = rs_rc_iface_of(base);
	bool cq_has_fired = rs_queues_take_wakeup(&iface->queues);
	struct rs_cm_event event;

	for (int i = 0;
	     i < CM_EVENTS_PER_RUN && rs_cm_next_event(&iface->cm, &event); i++)
		rs_rc_on_cm_event(iface, &event);
	return cq_has_fired;
}

static void on_rail_event(struct rs_iface *base,
			  const struct rs_device_event *event)
{
	struct rs_rc_iface *iface = rs_rc_iface_of(base);
	struct rs_rc_conn *conn;

	switch (event->broken) {
	case RS_EVENT_QP:
		conn = rs_rc_find_conn(iface, event->number);
		if (!conn)
			break;
		rs_warn("lost the connection to %s: %s\n",
			rs_peer_name(conn->base.peer), event->text);
		rs_conn_fail(&conn->base, -ECONNABORTED);
		break;
	/* QPs outlive a short flap. After a long one, their retries run out. */
	case RS_EVENT_PORT:
	case RS_EVENT_PATHS:
		rs_routes_port_changed(&iface->routes, event->number);
		break;
	case RS_EVENT_QUEUES:
		if (event->owner == iface)
			rs_rc_break(iface, event->text);
		break;
	case RS_EVENT_DEVICE:
		rs_rc_break(iface, event->text);
	}
}

static void dump(const struct rs_iface *base, struct rs_snap_endpoint *record)
{
	const struct rs_rc_iface *iface = rs_rc_iface_of(base);
	uint64_t misses = iface->buffer_stats.misses;
	struct rs_snap_pool *pools = record->pools;

	if (iface->qp_err)
		record->flags |= RS_SNAP_FULL;
	pools[RS_POOL_SEND] = (struct rs_snap_pool){
		.hits = rs_sub_sat(base->worker->stats.frames_sent -
					   base->worker->stats.shm_frames_sent +
					   iface->buffer_stats.for_rdma,
				   misses - iface->buffer_stats.refusals),
		.misses = misses,
		.size = iface->send_buffers.count,
		.used = iface->send_buffers.count,
	};
	for (const struct rs_buf *buf = iface->send_buffers.free; buf;
	     buf = buf->next)
		pools[RS_POOL_SEND].used--;
	pools[RS_POOL_RECEIVE] = (struct rs_snap_pool){
		.hits = iface->srq.frames,
		.misses = iface->srq.refusals,
		.size = iface->srq.buffers.count,
		.used = iface->srq.promised,
	};
	pools[RS_POOL_PATH] = rs_routes_dump(&iface->routes);
}

static const struct rs_iface_ops iface_ops = {
	.start = start,
	.close = close_iface,
	.connect = rs_rc_connect,
	.poll = rs_rc_poll,
	.drain = rs_rc_drain,
	.arm = arm,
	.on_input = on_input,
	.on_rail_event = on_rail_event,
	.dump = dump,
};

static int open_queues(struct rs_rc_iface *iface, struct rs_rail *rail,
		       bool is_raw)
{
	size_t srq_depth = iface->srq.depth;
	size_t most_conns = srq_depth / RS_MIN_RX_CREDITS;
	int err = rs_table_init(&iface->by_qp);

	iface->queues.has_binds = is_raw ||
				  rail->pools.windows.type == IBV_MW_TYPE_2;
	if (!err)
		err = rs_queues_open(
			&iface->queues, &rail->device,
			iface->srq.is_shared && !is_raw ? srq_depth : 0,
			srq_depth + most_conns * iface->send_depth, iface);
	if (!err)
		err = rs_buffers_grow(&iface->send_buffers, FIRST_SEND_BUFFERS,
				      true);
	return err ? err : rs_cm_open(&iface->cm);
}

/* After a failure, closing the worker frees what has been made. */
int rs_rc_open(struct rs_worker *worker, struct rs_rail *rail)
{
	struct rs_rc_iface *iface = calloc(1, sizeof(*iface));
	int err;

	if (!iface)
		return -ENOMEM;
	rs_iface_init(&iface->base, worker, rail, &iface_ops);
	iface->send_depth = rs_send_depth(worker->options);
	rs_list_init(&iface->buffer_waiters);
	rs_buffers_init(&iface->send_buffers, &rail->pools);
	rs_srq_init(&iface->srq, &iface->queues, &rail->pools, worker->options,
		    &worker->stats);
	rs_routes_init(&iface->routes, &iface->base, rs_rc_on_route_error);

	err = open_queues(iface, rail, worker->type == RS_EP_RAW);
	if (err)
		rs_alert(
			"cannot create an endpoint on %s (%s): raise RLIMIT_MEMLOCK (\"ulimit -l\") or RLIMIT_NOFILE (\"ulimit -n\")\n",
			rs_device_name(&rail->device), strerror(-err));
	return err;
}

static struct rs_rc_iface *find_iface(const struct rs_worker *worker)
{
	return rs_rc_iface_of(rs_iface_find(worker, &iface_ops));
}

int rs_rc_bind(struct rs_worker *worker, const union rs_addr *name)
{
	struct rs_rc_iface *iface = find_iface(worker);
	union rs_addr bound = *name;
	int err = rs_cm_bind(&iface->cm, &iface->base.rail->device, &bound);

	if (err)
		rs_explain_binding(name, err);
	else
		worker->name = bound;
	return err;
}

int rs_rc_create_conn(struct rs_peer *peer)
{
	return rs_rc_conn_create(find_iface(peer->worker), peer) ? 0 : -ENOMEM;
}

int rs_rc_try_conn(struct rs_worker *worker)
{
	struct rs_peer *peer = rs_peer_create(worker, worker->ep);
	struct rs_rc_conn *conn;

	if (!peer)
		return -ENOMEM;
	peer->name = worker->name;
	conn = rs_rc_conn_create(find_iface(worker), peer);
	rs_peer_put(peer);
	return conn ? rs_rc_create_qp(conn) : -ENOMEM;
}
