/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Opening and closing an engine. */
#include <string.h>

#include "base/log.h"
#include "base/os.h"
#include "conn/internal.h"

/* With one, everything can make progress, however tight the lock limit. */
#define FIRST_SEND_BUFFERS 1

void rs_explain_binding(const union rs_addr *name, int err)
{
	if (err == -EADDRINUSE)
		rs_alert("%s is in use: choose another port, or 0 for any\n",
			 rs_addr_format(name).text);
	/* The kernel says this too where either holder is a wildcard. */
	else if (err == -EADDRNOTAVAIL && rs_addr_port(name))
		rs_alert(
			"%s is in use or not this host's: choose another port, or an address that \"fi_info -p rdmastor -v\" lists\n",
			rs_addr_format(name).text);
	else
		rs_alert(
			"cannot take address %s (%s): use one that \"fi_info -p rdmastor -v\" lists for the domain's device\n",
			rs_addr_format(name).text, strerror(-err));
}

int rs_worker_rename(struct rs_worker *worker, const union rs_addr *name)
{
	union rs_addr bound = *name;
	int err = rs_cm_bind(&worker->cm, &worker->domain->device, &bound);

	if (err)
		rs_explain_binding(name, err);
	else
		worker->name = bound;
	return err;
}

static int acquire(struct rs_worker *worker)
{
	bool has_srq = worker->srq.is_shared && worker->kind != RS_EP_RAW;
	size_t most_conns = worker->srq.depth / RS_MIN_RX_CREDITS;
	int err;

	if (rs_table_init(&worker->peers) || rs_table_init(&worker->by_qp))
		return -ENOMEM;
	worker->queues.has_binds = worker->kind == RS_EP_RAW ||
				   worker->domain->pools.windows.type ==
					   IBV_MW_TYPE_2;
	err = rs_queues_open(
		&worker->queues, &worker->domain->device,
		has_srq ? worker->srq.depth : 0,
		worker->srq.depth + most_conns * worker->send_depth, worker);
	if (!err)
		err = rs_buffers_grow(&worker->send_buffers, FIRST_SEND_BUFFERS,
				      true);
	return err ? err : rs_cm_open(&worker->cm);
}

int rs_worker_open(struct rs_worker *worker, struct rs_domain *domain,
		   const struct rs_upcalls *ops, const union rs_addr *name)
{
	const struct rs_options *options = &domain->options;
	int err;

	rs_lock_init(&worker->lock, rs_domain_shared_mutex(domain));
	rs_bind_done_init(&worker->bind_done);
	worker->domain = domain;
	worker->ops = ops;
	worker->name = *name;
	worker->options = options;
	worker->send_depth = rs_send_depth(options);
	worker->incarnation = rs_random();
	rs_list_init(&worker->conns);
	rs_list_init(&worker->ready);
	rs_list_init(&worker->starved);
	rs_list_init(&worker->timed);
	rs_list_init(&worker->failed);
	rs_list_init(&worker->workers);
	rs_list_init(&worker->bindings);
	rs_routes_init(&worker->routes);
	rs_tx_credit_pool_init(&worker->tx_credits, options->interface_credits,
			       options->peer_credits);
	rs_buffers_init(&worker->send_buffers, &domain->pools);
	rs_srq_init(&worker->srq, &worker->queues, &domain->pools, options,
		    &worker->stats);

	err = acquire(worker);
	if (err)
		rs_alert(
			"cannot create an endpoint on %s (%s): raise RLIMIT_MEMLOCK (\"ulimit -l\") or RLIMIT_NOFILE (\"ulimit -n\")\n",
			rs_device_name(&domain->device), strerror(-err));
	else if (worker->kind == RS_EP_RDM)
		err = rs_worker_rename(worker, name);
	if (err)
		rs_worker_close(worker);
	return err;
}

static void unwatch(struct rs_worker *worker)
{
	struct rs_thread *service = worker->domain->service;

	rs_thread_unwatch(service, rs_cm_fd(&worker->cm));
	if (!worker->fault)
		rs_thread_unwatch(service, rs_queues_fd(&worker->queues));
}

int rs_worker_start(struct rs_worker *worker)
{
	struct rs_thread *service = worker->domain->service;
	bool *has_input = &worker->watch.has_input;
	int err;

	if (rs_list_linked(&worker->workers))
		return 0;
	err = rs_thread_watch(service, rs_cm_fd(&worker->cm), has_input);
	if (!err)
		err = rs_thread_watch(service, rs_queues_fd(&worker->queues),
				      has_input);
	if (!err && worker->cm.listener)
		err = rs_cm_listen(worker->cm.listener);
	if (err) {
		unwatch(worker);
		return err;
	}

	rs_list_append(&worker->domain->workers, &worker->workers);
	worker->number = worker->domain->workers_started++;
	worker->domain->has_news = true;
	rs_service_call(worker);
	return 0;
}

/* Takes leave of each peer to which everything has been delivered. */
static void part_where_done(struct rs_worker *worker)
{
	struct rs_conn *conn;

	rs_list_for_each(conn, &worker->conns, struct rs_conn, conns) {
		if (conn->pending || rs_conn_has_work(conn))
			continue;
		/* Our own other end may not have sent everything yet. */
		if (conn->peer->conn && conn->peer->conn != conn)
			continue;
		if (conn->state == RS_CONN_OPEN)
			rs_conn_take_leave(conn);
		else if (conn->state < RS_CONN_OPEN)
			rs_conn_fail(conn, -ECONNRESET);
	}
}

void rs_worker_pause(struct rs_worker *worker)
{
	rs_unlock(&worker->lock);
	rs_pause();
	rs_lock(&worker->lock);
	rs_worker_take_binds(worker);
}

bool rs_linger_is_over(struct rs_linger *linger, const struct rs_worker *worker,
		       size_t unfinished)
{
	uint64_t now = rs_now();

	if (!linger->deadline || unfinished < linger->unfinished)
		linger->deadline = now + worker->options->linger * RS_MSEC;
	linger->unfinished = unfinished;
	return now >= linger->deadline;
}

static size_t count_unfinished(struct rs_worker *worker)
{
	struct rs_conn *conn;
	size_t count = 0;

	rs_list_for_each(conn, &worker->conns, struct rs_conn, conns)
		count += worker->ops->unfinished(conn);
	return count;
}

void rs_worker_stop(struct rs_worker *worker)
{
	struct rs_linger linger = { 0 };
	struct rs_conn *conn;

	for (;;) {
		rs_worker_drain(worker);
		part_where_done(worker);
		rs_worker_destroy_failed(worker);
		if (rs_list_empty(&worker->conns) ||
		    rs_linger_is_over(&linger, worker,
				      count_unfinished(worker)))
			break;
		rs_worker_pause(worker);
	}

	rs_list_for_each(conn, &worker->conns, struct rs_conn, conns)
		rs_conn_cut_short(conn);
	rs_worker_destroy_failed(worker);
	while (worker->bind_done.pending)
		rs_worker_pause(worker);
}

void rs_worker_close(struct rs_worker *worker)
{
	if (rs_list_linked(&worker->workers))
		unwatch(worker);
	rs_list_remove(&worker->workers);
	rs_routes_destroy(&worker->routes);
	rs_cm_close(&worker->cm);
	rs_queues_close(&worker->queues);
	rs_srq_destroy(&worker->srq);
	rs_buffers_destroy(&worker->send_buffers);
	rs_table_destroy(&worker->by_qp);
	rs_table_destroy(&worker->peers);
}

int rs_worker_try_room(struct rs_worker *worker)
{
	struct rs_peer *peer = rs_peer_create();
	struct rs_conn *conn;

	if (!peer)
		return -ENOMEM;
	peer->name = worker->name;
	conn = rs_conn_create(worker, peer);
	rs_peer_put(worker, peer);
	return conn ? rs_conn_create_qp(conn) : -ENOMEM;
}
