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

int rs_engine_rename(struct rs_engine *engine, const union rs_addr *name)
{
	union rs_addr bound = *name;
	int err = rs_cm_bind(&engine->cm, &engine->domain->device, &bound);

	if (err)
		rs_explain_binding(name, err);
	else
		engine->name = bound;
	return err;
}

static int acquire(struct rs_engine *engine)
{
	bool has_srq = engine->srq.is_shared && engine->kind != RS_ENGINE_RAW;
	size_t most_conns = engine->srq.depth / RS_MIN_RX_CREDITS;
	int err;

	if (rs_table_init(&engine->peers) || rs_table_init(&engine->by_qp))
		return -ENOMEM;
	engine->queues.has_binds = engine->kind == RS_ENGINE_RAW ||
				   engine->domain->pools.windows.type ==
					   IBV_MW_TYPE_2;
	err = rs_queues_open(
		&engine->queues, &engine->domain->device,
		has_srq ? engine->srq.depth : 0,
		engine->srq.depth + most_conns * engine->send_depth, engine);
	if (!err)
		err = rs_buffers_grow(&engine->send_buffers, FIRST_SEND_BUFFERS,
				      true);
	return err ? err : rs_cm_open(&engine->cm);
}

int rs_engine_open(struct rs_engine *engine, struct rs_domain *domain,
		   const struct rs_engine_ops *ops, const union rs_addr *name)
{
	const struct rs_options *options = &domain->options;
	int err;

	rs_lock_init(&engine->lock, rs_domain_shared_mutex(domain));
	rs_bind_done_init(&engine->bind_done);
	engine->domain = domain;
	engine->ops = ops;
	engine->name = *name;
	engine->options = options;
	engine->send_depth = rs_send_depth(options);
	engine->incarnation = rs_random();
	rs_list_init(&engine->conns);
	rs_list_init(&engine->ready);
	rs_list_init(&engine->starved);
	rs_list_init(&engine->timed);
	rs_list_init(&engine->failed);
	rs_list_init(&engine->engines);
	rs_list_init(&engine->drives);
	rs_routes_init(&engine->routes);
	rs_quota_init(&engine->quota, options->interface_credits,
		      options->peer_credits);
	rs_buffers_init(&engine->send_buffers, &domain->pools);
	rs_srq_init(&engine->srq, &engine->queues, &domain->pools, options,
		    &engine->stats);

	err = acquire(engine);
	if (err)
		rs_alert(
			"cannot create an endpoint on %s (%s): raise RLIMIT_MEMLOCK (\"ulimit -l\") or RLIMIT_NOFILE (\"ulimit -n\")\n",
			rs_device_name(&domain->device), strerror(-err));
	else if (engine->kind == RS_ENGINE_RDM)
		err = rs_engine_rename(engine, name);
	if (err)
		rs_engine_close(engine);
	return err;
}

static void unwatch(struct rs_engine *engine)
{
	struct rs_thread *service = engine->domain->service;

	rs_thread_unwatch(service, rs_cm_fd(&engine->cm));
	if (!engine->fault)
		rs_thread_unwatch(service, rs_queues_fd(&engine->queues));
}

int rs_engine_start(struct rs_engine *engine)
{
	struct rs_thread *service = engine->domain->service;
	bool *has_input = &engine->watch.has_input;
	int err;

	if (rs_list_linked(&engine->engines))
		return 0;
	err = rs_thread_watch(service, rs_cm_fd(&engine->cm), has_input);
	if (!err)
		err = rs_thread_watch(service, rs_queues_fd(&engine->queues),
				      has_input);
	if (!err && engine->cm.listener)
		err = rs_cm_listen(engine->cm.listener);
	if (err) {
		unwatch(engine);
		return err;
	}

	rs_list_append(&engine->domain->engines, &engine->engines);
	engine->number = engine->domain->engines_started++;
	engine->domain->has_news = true;
	rs_service_call(engine);
	return 0;
}

/* Takes leave of each peer to which everything has been delivered. */
static void part_where_done(struct rs_engine *engine)
{
	struct rs_conn *conn;

	rs_list_for_each(conn, &engine->conns, struct rs_conn, conns) {
		if (conn->wants || rs_conn_has_work(conn))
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

void rs_engine_pause(struct rs_engine *engine)
{
	rs_unlock(&engine->lock);
	rs_pause();
	rs_lock(&engine->lock);
	rs_engine_take_binds(engine);
}

bool rs_linger_is_over(struct rs_linger *linger, const struct rs_engine *engine,
		       size_t unfinished)
{
	uint64_t now = rs_now();

	if (!linger->deadline || unfinished < linger->unfinished)
		linger->deadline = now + engine->options->linger * RS_MSEC;
	linger->unfinished = unfinished;
	return now >= linger->deadline;
}

static size_t count_unfinished(struct rs_engine *engine)
{
	struct rs_conn *conn;
	size_t count = 0;

	rs_list_for_each(conn, &engine->conns, struct rs_conn, conns)
		count += engine->ops->unfinished(conn);
	return count;
}

void rs_engine_stop(struct rs_engine *engine)
{
	struct rs_linger linger = { 0 };
	struct rs_conn *conn;

	for (;;) {
		rs_engine_drain(engine);
		part_where_done(engine);
		rs_engine_reap(engine);
		if (rs_list_empty(&engine->conns) ||
		    rs_linger_is_over(&linger, engine,
				      count_unfinished(engine)))
			break;
		rs_engine_pause(engine);
	}

	rs_list_for_each(conn, &engine->conns, struct rs_conn, conns)
		rs_conn_cut_short(conn);
	rs_engine_reap(engine);
	while (engine->bind_done.pending)
		rs_engine_pause(engine);
}

void rs_engine_close(struct rs_engine *engine)
{
	if (rs_list_linked(&engine->engines))
		unwatch(engine);
	rs_list_remove(&engine->engines);
	rs_routes_destroy(&engine->routes);
	rs_cm_close(&engine->cm);
	rs_queues_close(&engine->queues);
	rs_srq_destroy(&engine->srq);
	rs_buffers_destroy(&engine->send_buffers);
	rs_table_destroy(&engine->by_qp);
	rs_table_destroy(&engine->peers);
}

int rs_engine_try_room(struct rs_engine *engine)
{
	struct rs_peer *peer = rs_peer_create();
	struct rs_conn *conn;

	if (!peer)
		return -ENOMEM;
	peer->name = engine->name;
	conn = rs_conn_create(engine, peer);
	rs_peer_put(engine, peer);
	return conn ? rs_conn_create_qp(conn) : -ENOMEM;
}
