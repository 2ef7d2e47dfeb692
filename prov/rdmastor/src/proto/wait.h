/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What completion queues, counters and event queues have in common: a lock, the
 * engines that a look at them drives, and a descriptor to sleep on.
 *
 * An application that is about to sleep arms the bell, and the next change
 * rings it. Both happen under the lock, so none can fall between the last look
 * and the sleep. Meanwhile the service thread makes progress for those engines.
 * So one descriptor covers connections, credits, timers and READs alike.
 *
 * Arming empties the descriptor, which a thread that the ring was for may not
 * have seen yet. A queue's entries need only one reader, but every thread that
 * sleeps on a counter has to wake. Those that sleep in our calls are counted,
 * and nobody arms until they are out. Those that poll the descriptor themselves
 * are watchers until their next call, which may never come. So a ring is held
 * for them only briefly, and then repeated at doubling intervals.
 *
 * Callers hold the bell's lock, except where a comment says otherwise.
 */
#ifndef RS_PROTO_WAIT_H
#define RS_PROTO_WAIT_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/thread.h"
#include "conn/worker.h"

/* One of the application's threads, on a list. */
struct rs_app_thread {
	struct rs_list link;
	pthread_t id;
	/* For a watcher: the first ring that it has to see, and the latest. */
	uint64_t first_ring;
	uint64_t last_ring;
};

/* These concern the calling thread, and give NULL if they fail. */
struct rs_app_thread *rs_app_thread_find(struct rs_list *threads);
struct rs_app_thread *rs_app_thread_add(struct rs_list *threads);
void rs_app_threads_clear(struct rs_list *threads);

struct rs_wait {
	struct rs_lock lock;
	/* Changes need the engine's lock too. */
	struct rs_list bindings;
	/* Set while it drives just one, which shares its lock. */
	struct rs_worker *sole_worker;

	/* An eventfd, or -1 if nobody may sleep. */
	int fd;
	bool rung;
	/* The service thread reads it without the lock. */
	atomic_bool armed;
	size_t sleepers;
	/* Someone may be watching the descriptor, unknown to us. */
	bool is_watched;

	/* Whether every watcher has to wake, and so is on the list. */
	bool wakes_all;
	struct rs_list watchers;
	/* Repeats rings. It starts when a watcher first misses one. */
	struct rs_thread *repeater;
	uint64_t next_repeat;
};

/* Ties a bell to an engine, for as many endpoints as they share. */
struct rs_cq_binding {
	struct rs_list on_wait;
	struct rs_list on_worker;
	struct rs_wait *wait;
	struct rs_worker *worker;
	size_t users;
};

/* These two need no lock. @shared is as for rs_lock_init(). */
int rs_wait_open(struct rs_wait *wait, struct rs_mutex *shared, bool can_sleep);
void rs_wait_close(struct rs_wait *wait);

/* These four need the engine's lock instead. */
struct rs_cq_binding *rs_cq_binding_get(struct rs_wait *wait,
					struct rs_worker *worker);
void rs_cq_binding_put(struct rs_cq_binding *binding);
/* Unties @wait from @worker, if they are tied, however often. */
void rs_cq_binding_remove(const struct rs_wait *wait, struct rs_worker *worker);
bool rs_worker_is_awaited(struct rs_worker *worker);

void rs_wait_signal(struct rs_wait *wait);

/* Something has changed. */
static inline void rs_wait_notify(struct rs_wait *wait)
{
	if (rs_unlikely(
		    atomic_load_explicit(&wait->armed, memory_order_relaxed)))
		rs_wait_signal(wait);
}

/* The calling thread is awake, and will ask before it sleeps again. */
void rs_wait_unwatch(struct rs_wait *wait);

/* The rest drop the lock for a while. */

void rs_wait_progress_each(struct rs_wait *wait);

/* As a rule there is one engine, under the same lock. */
static inline void rs_wait_progress(struct rs_wait *wait)
{
	if (rs_likely(wait->sole_worker))
		rs_worker_progress(wait->sole_worker);
	else
		rs_wait_progress_each(wait);
}

/*
 * For a caller that has found nothing: returns 0 when it should look again, or
 * -EINTR after a caught signal.
 */
int rs_wait_sleep(struct rs_wait *wait, uint64_t deadline);

/* Of several answers, the highest counts. */
enum rs_sleep {
	RS_SLEEP_YES,
	/* Others have yet to see the last ring. Pause, with no lock held. */
	RS_SLEEP_NOT_YET,
	RS_SLEEP_NO,
};

/* For the same caller: whether it may go and sleep on the descriptor. */
enum rs_sleep rs_wait_try(struct rs_wait *wait);

#endif
