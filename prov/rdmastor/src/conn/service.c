/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The service thread's work: connection events, device events, timers, and
 * standing in for an application that has stopped calling.
 *
 * The data path must not pay for the last of these, so it only counts its
 * polls. The thread looks at that count now and then. If it has not moved, the
 * thread arms the completion queue and makes progress itself, until the
 * application is back. It looks rarely, unless work is waiting or progress is
 * automatic. An application that goes to sleep says so, and need not be missed.
 *
 * A domain may have thousands of engines. The thread serves those that have
 * called it, have input or are due, and the rest only in a round once a second.
 */
#include "base/log.h"
#include "base/os.h"
#include "conn/internal.h"

#define IDLE_LOOK_MSEC 250
#define HURRIED_LOOK_MSEC 2
#define OVERDUE_MSEC 100
#define ROUND_MSEC 1000
/* Each may cost slow device commands, and the data path wants the lock. */
#define EVENTS_PER_RUN 4
#define SMALL_SNAPSHOT (8 * RS_KIB)

void rs_service_call(struct rs_engine *engine)
{
	atomic_store(&engine->watch.called, true);
	rs_thread_wake(engine->domain->service);
}

void rs_service_hurry(struct rs_engine *engine)
{
	struct rs_watch *watch = &engine->watch;

	watch->saw_backlog = true;
	if (watch->hurried)
		return;
	watch->hurried = true;
	watch->next_look = 0;
	rs_service_call(engine);
}

static void on_device_event(struct rs_engine *engine,
			    const struct rs_device_event *event)
{
	struct rs_conn *conn;

	switch (event->broken) {
	case RS_EVENT_QP:
		conn = rs_conn_by_qp(engine, event->number);
		if (!conn)
			break;
		rs_warn("lost the connection to %s: %s\n", rs_conn_name(conn),
			event->text);
		rs_conn_fail(conn, -ECONNABORTED);
		break;
	/* QPs outlive a short flap. After a long one, their retries run out. */
	case RS_EVENT_PORT:
	case RS_EVENT_PATHS:
		rs_routes_port_changed(engine, event->number);
		break;
	case RS_EVENT_QUEUES:
		if (event->owner == engine)
			rs_engine_break(engine, event->text);
		break;
	case RS_EVENT_DEVICE:
		rs_engine_break(engine, event->text);
	}
}

static void take_device_events(struct rs_domain *domain)
{
	struct rs_device_event event;
	struct rs_engine *engine;

	while (!domain->device_gone &&
	       rs_device_next_event(&domain->device, &event)) {
		if (event.broken == RS_EVENT_PORT)
			rs_warn("port %u of %s is down\n", event.number,
				rs_device_name(&domain->device));
		rs_list_for_each(engine, &domain->engines, struct rs_engine,
				 engines) {
			rs_lock_inner(&engine->lock);
			on_device_event(engine, &event);
			rs_unlock_inner(&engine->lock);
		}
		/* Its descriptor would stay readable for ever. */
		domain->device_gone = event.broken == RS_EVENT_DEVICE;
		if (domain->device_gone)
			rs_thread_unwatch(domain->service,
					  rs_device_fd(&domain->device));
	}
}

static void take_events(struct rs_engine *engine)
{
	struct rs_watch *watch = &engine->watch;
	struct rs_cm_event event;

	if (rs_queues_take_wakeup(&engine->queues)) {
		watch->armed = false;
		if (engine->domain->auto_progress && !watch->standing_in)
			watch->next_look = 0;
	}
	for (int i = 0;
	     i < EVENTS_PER_RUN && rs_cm_next_event(&engine->cm, &event); i++)
		rs_connect_event(engine, &event);
}

/* A timeout may change the whole list, so the due ones are set apart first. */
static void run_timers(struct rs_engine *engine, uint64_t now)
{
	struct rs_conn *conn;
	struct rs_list due;

	rs_list_init(&due);
	rs_list_for_each_safe(conn, &engine->timed, struct rs_conn, timed)
		if (conn->deadline <= now)
			rs_list_move(&due, &conn->timed);
	while (!rs_list_empty(&due))
		rs_connect_timeout(rs_list_pop(&due, struct rs_conn, timed));
}

static void review_quotas(struct rs_engine *engine, uint64_t now)
{
	struct rs_conn *conn;

	if (rs_list_empty(&engine->quota.waiters) ||
	    now < engine->watch.next_review)
		return;
	engine->watch.next_review = now + OVERDUE_MSEC * RS_MSEC;
	rs_list_for_each(conn, &engine->conns, struct rs_conn, conns)
		rs_quota_review(&engine->quota, &conn->quota);
}

static bool should_hurry(const struct rs_engine *engine)
{
	const struct rs_watch *watch = &engine->watch;

	/* While the queue is armed, nothing has happened that needs us. */
	return watch->saw_backlog || engine->backlogged ||
	       engine->bind_done.pending ||
	       (engine->domain->auto_progress && !watch->armed);
}

static void look_at_application(struct rs_engine *engine, uint64_t now)
{
	struct rs_watch *watch = &engine->watch;
	bool away = engine->polls == watch->polls_seen ||
		    engine->ops->is_awaited(engine);

	/*
	 * A short absence shows only at a look, but a return or a sleep at
	 * once.
	 */
	if (now < watch->next_look && away == watch->standing_in)
		return;
	if (now < watch->next_look && away && !engine->ops->is_awaited(engine))
		return;

	watch->polls_seen = engine->polls;
	watch->standing_in = away;
	watch->hurried = !away && should_hurry(engine);
	watch->saw_backlog = false;
	if (away)
		watch->next_look = RS_NEVER;
	else
		watch->next_look = now + (watch->hurried ? HURRIED_LOOK_MSEC :
							   IDLE_LOOK_MSEC) *
						 RS_MSEC;
}

/* Arming comes first, or a completion could slip in unseen. */
static void stand_in(struct rs_engine *engine)
{
	if (!engine->watch.armed && !engine->fault)
		engine->watch.armed = !rs_queues_arm(&engine->queues);
	rs_engine_take_binds(engine);
	rs_engine_drain(engine);
}

void rs_engine_hand_over(struct rs_engine *engine)
{
	struct rs_watch *watch = &engine->watch;

	watch->polls_seen = engine->polls;
	watch->standing_in = true;
	stand_in(engine);
	rs_engine_reap(engine);
	/* These two make no completion that would wake the thread. */
	if (engine->bind_done.pending || !rs_list_empty(&engine->quota.waiters))
		rs_service_call(engine);
}

static uint64_t next_deadline(const struct rs_engine *engine, uint64_t now)
{
	const struct rs_watch *watch = &engine->watch;
	uint64_t next = rs_min(watch->next_look, watch->next_check);
	const struct rs_conn *conn;

	if (watch->standing_in &&
	    (engine->bind_done.pending || (!watch->armed && !engine->fault)))
		next = rs_min(next, now + RS_MSEC);
	if (!rs_list_empty(&engine->quota.waiters))
		next = rs_min(next, watch->next_review);
	rs_list_for_each(conn, &engine->timed, struct rs_conn, timed)
		next = rs_min(next, conn->deadline);
	return next;
}

static uint64_t serve(struct rs_engine *engine, uint64_t now)
{
	struct rs_watch *watch = &engine->watch;
	uint64_t next;

	atomic_store(&watch->called, false);
	if (watch->has_input)
		take_events(engine);
	watch->has_input = false;
	run_timers(engine, now);
	next = rs_routes_run(engine);
	look_at_application(engine, now);
	rs_liveness_check(engine, now);
	if (watch->standing_in)
		stand_in(engine);
	review_quotas(engine, now);
	next = rs_min(next, engine->ops->run_timers(engine, now));
	rs_engine_reap(engine);
	return rs_min(next, next_deadline(engine, now));
}

static bool needs_serving(const struct rs_watch *watch, uint64_t now)
{
	return watch->due <= now || watch->has_input ||
	       atomic_load(&watch->called);
}

/* Returns whether every engine is to be served. */
static bool serve_domain(struct rs_domain *domain, uint64_t now)
{
	bool is_round = domain->has_input || now >= domain->next_round;

	/* A large registration must not hold up the rest. */
	if (rs_try_inner(&domain->pools.lock)) {
		rs_pools_maintain(&domain->pools);
		rs_unlock_inner(&domain->pools.lock);
	}
	if (domain->has_input)
		take_device_events(domain);
	domain->has_input = false;
	if (is_round)
		domain->next_round = rs_next_tick(now, ROUND_MSEC * RS_MSEC);
	return is_round;
}

/*
 * A process that is stopped in its first second should show its name and its
 * peers. But describing a thousand for each new one would slow a job's start.
 */
static bool snapshot_is_due(const struct rs_domain *domain, bool is_round)
{
	return domain->snapshot.fd >= 0 &&
	       (is_round ||
		(domain->has_news && domain->snapshot.size < SMALL_SNAPSHOT));
}

uint64_t rs_service_run(void *arg, bool readable)
{
	struct rs_domain *domain = arg;
	struct rs_engine *engine;
	uint64_t now, next;
	bool is_round, describes;

	rs_domain_lock(domain);
	if (readable)
		rs_thread_mark_readable(domain->service);
	now = rs_now();
	is_round = serve_domain(domain, now);
	next = domain->next_round;
	rs_list_for_each(engine, &domain->engines, struct rs_engine, engines) {
		if (is_round || needs_serving(&engine->watch, now)) {
			rs_lock_inner(&engine->lock);
			engine->watch.due = serve(engine, now);
			rs_unlock_inner(&engine->lock);
		}
		next = rs_min(next, engine->watch.due);
	}
	describes = snapshot_is_due(domain, is_round);
	if (describes)
		rs_domain_describe(domain, now);
	rs_domain_unlock(domain);
	if (describes)
		rs_snapshot_publish(&domain->snapshot);
	return next;
}
