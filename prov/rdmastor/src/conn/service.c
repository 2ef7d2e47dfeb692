/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The service thread's work: connection events, device events, timers, and
 * standing in for an application that has stopped calling.
 *
 * The data path must not pay for the last of these, so it only counts its
 * polls. The thread looks at that count now and then. If it has not moved, the
 * thread arms the completion queue and makes progress itself, until the
 * application is back. It looks rarely, unless messages are waiting to leave.
 */
#include "base/log.h"
#include "base/os.h"
#include "conn/internal.h"

#define IDLE_LOOK_MSEC 250
#define HURRIED_LOOK_MSEC 2
#define OVERDUE_MSEC 100
#define TIDY_MSEC 1000
/* Each may cost slow device commands, and the data path wants the lock. */
#define EVENTS_PER_RUN 4

void rs_service_hurry(struct rs_engine *engine)
{
	struct rs_watch *watch = &engine->watch;

	watch->saw_backlog = true;
	if (watch->hurried)
		return;
	watch->hurried = true;
	watch->next_look = 0;
	rs_worker_wake(engine->domain->service);
}

static void take_device_events(struct rs_domain *domain)
{
	struct rs_device_event event;
	struct rs_engine *engine;

	while (rs_device_next_event(&domain->device, &event)) {
		if (event.broken == RS_EVENT_QP) {
			struct rs_conn *conn = event.owner;

			rs_warn("lost the connection to %s: %s\n",
				rs_conn_name(conn), event.text);
			rs_conn_fail(conn, -ECONNABORTED);
			continue;
		}
		rs_list_for_each(engine, &domain->engines, struct rs_engine,
				 engines)
			if (event.broken == RS_EVENT_DEVICE ||
			    event.owner == engine)
				rs_engine_break(engine, event.text);
	}
}

static void take_events(struct rs_engine *engine)
{
	struct rs_cm_event event;

	if (rs_queues_take_wakeup(&engine->queues))
		engine->watch.armed = false;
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

static void look_at_application(struct rs_engine *engine, uint64_t now)
{
	struct rs_watch *watch = &engine->watch;
	bool away = engine->polls == watch->polls_seen;

	if (!away)
		watch->standing_in = false;
	if (now < watch->next_look)
		return;

	/* While we stand in, completions wake us, and there is no hurry. */
	watch->polls_seen = engine->polls;
	watch->standing_in = away;
	watch->hurried = !away && (watch->saw_backlog || engine->backlogged);
	watch->saw_backlog = false;
	watch->next_look = now + (watch->hurried ? HURRIED_LOOK_MSEC :
						   IDLE_LOOK_MSEC) *
					 RS_MSEC;
}

/* Arming comes first, or a completion could slip in unseen. */
static void stand_in(struct rs_engine *engine)
{
	if (!engine->watch.armed)
		engine->watch.armed = !rs_queues_arm(&engine->queues);
	rs_engine_drain(engine);
}

static uint64_t next_deadline(const struct rs_engine *engine)
{
	uint64_t next = engine->watch.next_look;
	const struct rs_conn *conn;

	rs_list_for_each(conn, &engine->timed, struct rs_conn, timed)
		if (conn->deadline < next)
			next = conn->deadline;
	return next;
}

static uint64_t serve(struct rs_engine *engine, bool readable)
{
	uint64_t now = rs_now();

	if (readable)
		take_events(engine);
	run_timers(engine, now);
	look_at_application(engine, now);
	if (engine->watch.standing_in)
		stand_in(engine);
	review_quotas(engine, now);
	rs_engine_reap(engine);
	return next_deadline(engine);
}

uint64_t rs_service_run(void *arg, bool readable)
{
	struct rs_domain *domain = arg;
	uint64_t next = rs_now() + TIDY_MSEC * RS_MSEC;
	struct rs_engine *engine;

	rs_domain_lock(domain);
	rs_mem_tidy(&domain->mem);
	rs_grants_poll(&domain->mem);
	if (readable)
		take_device_events(domain);
	rs_list_for_each(engine, &domain->engines, struct rs_engine, engines) {
		uint64_t deadline = serve(engine, readable);

		if (deadline < next)
			next = deadline;
		/* The side queue wakes nobody. */
		if (engine->watch.standing_in &&
		    rs_grants_pending(&domain->mem))
			next = rs_min(next, rs_now() + RS_MSEC);
	}
	rs_domain_unlock(domain);
	return next;
}
