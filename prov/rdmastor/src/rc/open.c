/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Opening and closing a worker's ifaces, one for each rail, and its listeners.
 */
#include <string.h>

#include "base/log.h"
#include "rc/replay.h"

/* With one, everything can make progress, however little can be locked. */
#define FIRST_SEND_BUFFERS 1
/* Kept frames may take this share of RLIMIT_MEMLOCK. */
#define KEEP_SHARE 16

struct listener {
	struct rs_list link;
	union rs_addr addr;
	struct rdma_cm_id *id;
};

static bool is_home(const struct rs_rc_iface *iface)
{
	return !iface->base.rail->index;
}

static void unwatch(struct rs_rc_iface *iface)
{
	if (is_home(iface))
		rs_iface_unwatch(&iface->base, rs_cm_fd(&iface->cm));
	rs_iface_unwatch(&iface->base, rs_queues_fd(&iface->queues));
}

int rs_rc_iface_start(struct rs_iface *base)
{
	struct rs_rc_iface *iface = rs_rc_iface_of(base);
	int err = is_home(iface) ? rs_iface_watch(base, rs_cm_fd(&iface->cm)) :
				   0;

	if (!err)
		err = rs_iface_watch(base, rs_queues_fd(&iface->queues));
	if (!err && iface->cm.listener)
		err = rs_cm_listen(iface->cm.listener);
	if (err)
		unwatch(iface);
	iface->is_down = base->rail->is_down;
	return err;
}

static void destroy(struct rs_rc_iface *iface)
{
	struct listener *listener;

	rs_list_for_each_safe(listener, &iface->listeners, struct listener,
			      link) {
		rs_cm_destroy(listener->id);
		free(listener);
	}
	rs_routes_destroy(&iface->routes);
	rs_cm_close(&iface->cm);
	rs_queues_close(&iface->queues);
	rs_buffers_destroy(&iface->srq.buffers);
	rs_buffers_destroy(&iface->send_buffers);
	rs_pool_destroy(&iface->kept_pool);
	rs_table_destroy(&iface->by_qp);
	rs_table_destroy(&iface->sessions);
	free(iface);
}

void rs_rc_iface_close(struct rs_iface *base)
{
	if (base->worker->is_started)
		unwatch(rs_rc_iface_of(base));
	destroy(rs_rc_iface_of(base));
}

static int open_queues(struct rs_rc_iface *iface, struct rs_rail *rail,
		       bool is_raw)
{
	size_t srq_depth = iface->srq.depth;
	size_t share =
		is_raw ? rs_options_raw_share(iface->base.worker->options) : 1;
	size_t most_conns = srq_depth / RS_MIN_RX_CREDITS / share;
	int err = rs_table_init(&iface->by_qp);

	iface->queues.has_binds = is_raw || rail->pools.transfer_windows;
	iface->qp_depth = iface->send_depth;
	if (!is_raw && rail->pools.transfer_windows)
		iface->qp_depth += RS_CONN_BINDS;
	if (!err)
		err = rs_queues_open(
			&iface->queues, &rail->device,
			iface->srq.is_shared && !is_raw ? srq_depth : 0,
			srq_depth + most_conns * iface->qp_depth, iface);
	if (!err)
		err = rs_buffers_grow(&iface->send_buffers, FIRST_SEND_BUFFERS,
				      true);
	if (err || rail->index)
		return err;
	return rs_table_init(&iface->sessions) ?: rs_cm_open(&iface->cm);
}

/* A raw endpoint cannot pack its messages, so each takes a credit. */
static void add_raw_credits(struct rs_tx_credit_pool *credits,
			    const struct rs_options *options,
			    const struct rs_device_limits *limits)
{
	/* One entry may be needed for padding; see hw/queues.h. */
	size_t room = rs_sub_sat(limits->send_depth, options->conn_sends + 1);

	if (options->has_peer_credits)
		return;
	credits->conn_limit = (unsigned int)rs_max(
		credits->conn_limit, rs_min(room, options->raw_credits));
	if (!options->has_interface_credits)
		credits->limit = 2 * credits->conn_limit;
}

static void size_send_queues(struct rs_rc_iface *iface)
{
	const struct rs_worker *worker = iface->base.worker;
	struct rs_tx_credit_pool *credits = &iface->base.tx_credits;
	unsigned int sends = worker->options->conn_sends;

	if (worker->type == RS_EP_RAW)
		add_raw_credits(credits, worker->options,
				&iface->base.rail->device.limits);
	iface->send_depth = sends + credits->conn_limit;
	iface->signal_stride =
		((worker->type == RS_EP_RAW ? credits->conn_limit : sends) +
		 3) /
		4;
}

int rs_rc_iface_create(struct rs_worker *worker, struct rs_rail *rail,
		       const struct rs_iface_ops *ops,
		       rs_route_error_fn *on_route_error,
		       struct rs_rc_iface **out)
{
	struct rs_rc_iface *iface = rs_calloc_aligned(sizeof(*iface));
	int err;

	*out = iface;
	if (!iface)
		return -ENOMEM;
	rs_iface_init(&iface->base, worker, rail, ops);
	size_send_queues(iface);
	iface->keep_limit = rs_min(rail->pools.limit / KEEP_SHARE / RS_BUF_SIZE,
				   worker->options->rx_window);
	rs_list_init(&iface->buffer_waiters);
	rs_list_init(&iface->listeners);
	rs_pool_init(&iface->kept_pool, sizeof(struct rs_rc_kept));
	rs_buffers_init(&iface->send_buffers, &rail->pools);
	rs_srq_init(&iface->srq, &iface->queues, &rail->pools, worker->options,
		    &worker->stats);
	rs_routes_init(&iface->routes, &iface->base, on_route_error);

	err = open_queues(iface, rail, worker->type == RS_EP_RAW);
	if (err)
		rs_alert(
			"cannot create an endpoint on %s (%s): raise RLIMIT_MEMLOCK (\"ulimit -l\") or RLIMIT_NOFILE (\"ulimit -n\")\n",
			rs_device_name(&rail->device), strerror(-err));
	return err;
}

static int add_iface(struct rs_rc_iface *home, struct rs_rail *rail)
{
	struct rs_rc_iface *iface;
	int err = rs_rc_iface_create(home->base.worker, rail, home->base.ops,
				     home->routes.on_error, &iface);

	if (!err) {
		iface->home = home;
		err = rs_rc_iface_start(&iface->base);
	}
	if (!err) {
		home->ifaces[rail->index] = iface;
	} else if (iface) {
		rs_iface_remove(&iface->base);
		destroy(iface);
	}
	return err;
}

int rs_rc_iface_get(struct rs_rc_iface *home, unsigned int index,
		    struct rs_rc_iface **out)
{
	struct rs_domain *domain = home->base.worker->domain;
	struct rs_rail *rail = domain->rails[index];
	int err = 0;

	if (!home->ifaces[index])
		err = rs_domain_open_rail(domain, rail) ?:
							  add_iface(home, rail);
	*out = home->ifaces[index];
	return err ?: (*out)->is_broken ? -EIO : 0;
}

int rs_rc_listen(struct rs_rc_iface *home, union rs_addr *addr)
{
	struct listener *listener;
	int err;

	rs_list_for_each(listener, &home->listeners, struct listener, link) {
		if (rs_addr_same_host(&listener->addr, addr)) {
			*addr = listener->addr;
			return 0;
		}
	}
	listener = malloc(sizeof(*listener));
	err = listener ? rs_cm_listen_at(&home->cm, addr, &listener->id) :
			 -ENOMEM;
	if (err) {
		free(listener);
		return err;
	}
	listener->addr = *addr;
	rs_list_append(&home->listeners, &listener->link);
	return 0;
}
