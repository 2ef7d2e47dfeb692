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

void rs_service_call(struct rs_worker *worker)
{
	atomic_store(&worker->watch.called, true);
	rs_thread_wake(worker->domain->service);
}

void rs_service_hurry(struct rs_worker *worker)
{
	struct rs_watch *watch = &worker->watch;

	watch->saw_backlog = true;
	if (watch->hurried)
		return;
	watch->hurried = true;
	watch->next_look = 0;
	rs_service_call(worker);
}

static void on_device_event(struct rs_worker *worker,
			    const struct rs_device_event *event)
{
	struct rs_conn *conn;

	switch (event->broken) {
	case RS_EVENT_QP:
		conn = rs_conn_by_qp(worker, event->number);
		if (!conn)
			break;
		rs_warn("lost the connection to %s: %s\n", rs_conn_name(conn),
			event->text);
		rs_conn_fail(conn, -ECONNABORTED);
		break;
	/* QPs outlive a short flap. After a long one, their retries run out. */
	case RS_EVENT_PORT:
	case RS_EVENT_PATHS:
		rs_routes_port_changed(worker, event->number);
		break;
	case RS_EVENT_QUEUES:
		if (event->owner == worker)
			rs_worker_break(worker, event->text);
		break;
	case RS_EVENT_DEVICE:
		rs_worker_break(worker, event->text);
	}
}

static void take_device_events(struct rs_domain *domain)
{
	struct rs_device_event event;
	struct rs_worker *worker;

	while (!domain->device_gone &&
	       rs_device_next_event(&domain->device, &event)) {
		if (event.broken == RS_EVENT_PORT)
			rs_warn("port %u of %s is down\n", event.number,
				rs_device_name(&domain->device));
		rs_list_for_each(worker, &domain->workers, struct rs_worker,
				 workers) {
			rs_lock_inner(&worker->lock);
			on_device_event(worker, &event);
			rs_unlock_inner(&worker->lock);
		}
		/* Its descriptor would stay readable for ever. */
		domain->device_gone = event.broken == RS_EVENT_DEVICE;
		if (domain->device_gone)
			rs_thread_unwatch(domain->service,
					  rs_device_fd(&domain->device));
	}
}

static void take_events(struct rs_worker *worker)
{
	struct rs_watch *watch = &worker->watch;
	struct rs_cm_event event;

	if (rs_queues_take_wakeup(&worker->queues)) {
		watch->armed = false;
		if (worker->domain->auto_progress && !watch->standing_in)
			watch->next_look = 0;
	}
	for (int i = 0;
	     i < EVENTS_PER_RUN && rs_cm_next_event(&worker->cm, &event); i++)
		rs_connect_event(worker, &event);
}

/* A timeout may change the whole list, so the due ones are set apart first. */
static void run_timers(struct rs_worker *worker, uint64_t now)
{
	struct rs_conn *conn;
	struct rs_list due;

	rs_list_init(&due);
	rs_list_for_each_safe(conn, &worker->timed, struct rs_conn, timed)
		if (conn->deadline <= now)
			rs_list_move(&due, &conn->timed);
	while (!rs_list_empty(&due))
		rs_connect_timeout(rs_list_pop(&due, struct rs_conn, timed));
}

static void review_quotas(struct rs_worker *worker, uint64_t now)
{
	struct rs_conn *conn;

	if (rs_list_empty(&worker->tx_credits.waiters) ||
	    now < worker->watch.next_review)
		return;
	worker->watch.next_review = now + OVERDUE_MSEC * RS_MSEC;
	rs_list_for_each(conn, &worker->conns, struct rs_conn, conns)
		rs_tx_credits_review(&worker->tx_credits, &conn->tx_credits);
}

static bool should_hurry(const struct rs_worker *worker)
{
	const struct rs_watch *watch = &worker->watch;

	/* While the queue is armed, nothing has happened that needs us. */
	return watch->saw_backlog || worker->backlogged ||
	       worker->bind_done.pending ||
	       (worker->domain->auto_progress && !watch->armed);
}

static void look_at_application(struct rs_worker *worker, uint64_t now)
{
	struct rs_watch *watch = &worker->watch;
	bool away = worker->polls == watch->polls_seen ||
		    worker->ops->is_awaited(worker);

	/*
	 * A short absence shows only at a look, but a return or a sleep at
	 * once.
	 */
	if (now < watch->next_look && away == watch->standing_in)
		return;
	if (now < watch->next_look && away && !worker->ops->is_awaited(worker))
		return;

	watch->polls_seen = worker->polls;
	watch->standing_in = away;
	watch->hurried = !away && should_hurry(worker);
	watch->saw_backlog = false;
	if (away)
		watch->next_look = RS_NEVER;
	else
		watch->next_look = now + (watch->hurried ? HURRIED_LOOK_MSEC :
							   IDLE_LOOK_MSEC) *
						 RS_MSEC;
}

/* Arming comes first, or a completion could slip in unseen. */
static void stand_in(struct rs_worker *worker)
{
	if (!worker->watch.armed && !worker->fault)
		worker->watch.armed = !rs_queues_arm(&worker->queues);
	rs_worker_take_binds(worker);
	rs_worker_drain(worker);
}

void rs_worker_hand_over(struct rs_worker *worker)
{
	struct rs_watch *watch = &worker->watch;

	watch->polls_seen = worker->polls;
	watch->standing_in = true;
	stand_in(worker);
	rs_worker_destroy_failed(worker);
	/* These two make no completion that would wake the thread. */
	if (worker->bind_done.pending ||
	    !rs_list_empty(&worker->tx_credits.waiters))
		rs_service_call(worker);
}

static uint64_t next_deadline(const struct rs_worker *worker, uint64_t now)
{
	const struct rs_watch *watch = &worker->watch;
	uint64_t next = rs_min(watch->next_look, watch->next_check);
	const struct rs_conn *conn;

	if (watch->standing_in &&
	    (worker->bind_done.pending || (!watch->armed && !worker->fault)))
		next = rs_min(next, now + RS_MSEC);
	if (!rs_list_empty(&worker->tx_credits.waiters))
		next = rs_min(next, watch->next_review);
	rs_list_for_each(conn, &worker->timed, struct rs_conn, timed)
		next = rs_min(next, conn->deadline);
	return next;
}

static uint64_t serve(struct rs_worker *worker, uint64_t now)
{
	struct rs_watch *watch = &worker->watch;
	uint64_t next;

	atomic_store(&watch->called, false);
	if (watch->has_input)
		take_events(worker);
	watch->has_input = false;
	run_timers(worker, now);
	next = rs_routes_run(worker);
	look_at_application(worker, now);
	rs_liveness_check(worker, now);
	if (watch->standing_in)
		stand_in(worker);
	review_quotas(worker, now);
	next = rs_min(next, worker->ops->run_timers(worker, now));
	rs_worker_destroy_failed(worker);
	return rs_min(next, next_deadline(worker, now));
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
	struct rs_worker *worker;
	uint64_t now, next;
	bool is_round, describes;

	rs_domain_lock(domain);
	if (readable)
		rs_thread_mark_readable(domain->service);
	now = rs_now();
	is_round = serve_domain(domain, now);
	next = domain->next_round;
	rs_list_for_each(worker, &domain->workers, struct rs_worker, workers) {
		if (is_round || needs_serving(&worker->watch, now)) {
			rs_lock_inner(&worker->lock);
			worker->watch.due = serve(worker, now);
			rs_unlock_inner(&worker->lock);
		}
		next = rs_min(next, worker->watch.due);
	}
	describes = snapshot_is_due(domain, is_round);
	if (describes)
		rs_domain_dump(domain, now);
	rs_domain_unlock(domain);
	if (describes)
		rs_snapshot_publish(&domain->snapshot);
	return next;
}
