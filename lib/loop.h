/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The event loop of one NFS client or one NVMe namespace.
 *
 * Nothing in the library waits but loop_wait(). All else is a handler of a
 * channel or of a timer, and runs under the loop's lock, in whichever thread
 * calls the library. Handlers do not send. They queue their requests, and
 * transmit() sends what it can after each turn and before the lock is released,
 * so no handler is entered twice.
 *
 * Of the threads that wait, one is the leader: it polls, and then sleeps in
 * epoll. The others sleep until their flag is set, or the leader leaves. While
 * nobody calls, the keeper thread takes the turns.
 */
#ifndef LIB_LOOP_H
#define LIB_LOOP_H

#include <math.h>
#include <pthread.h>

#include "lib/channel.h"

#define NEVER ((double)INFINITY)

struct timer {
	double at;
	void (*expired)(struct timer *timer);
	SLIST_ENTRY(timer) in_loop;
};

struct keeper {
	pthread_t thread;
	pthread_cond_t wake;
	double wake_at;
	bool is_running;
};

struct loop {
	pthread_mutex_t lock;
	void (*transmit)(struct loop *loop);
	const struct user_hooks *hooks;
	SLIST_HEAD(, channel) channels;
	SLIST_HEAD(, timer) timers;
	/* No timer is earlier. */
	double next_timer;
	uint64_t turns;

	/* It has the links' descriptors, and the eventfd. */
	int epoll_fd;
	int event_fd;
	bool is_signalled;
	/* Once the application polls epoll_fd: it is readable while this is
	 * set. */
	const bool *watched_flag;

	LIST_HEAD(, waiter) waiters;
	struct waiter *leader;
	/* Until when the leader sleeps, or 0. */
	double asleep_until;
	struct keeper keeper;
};

/* What a handler needs done, and must not wait for. */
struct slow_job {
	struct loop *loop;
	/* In a thread of its own, with the loop unlocked. */
	void (*run)(struct slow_job *job);
	/* It expires after that. Its handler joins the job. */
	struct timer finished;
	pthread_t thread;
	bool is_started, has_run;
};

/* It is returned locked. After a failure it needs no closing. */
int loop_open(struct loop *loop, void (*transmit)(struct loop *loop),
	      const struct user_hooks *hooks);
/* It has to be locked. No handler runs afterwards. */
void loop_close(struct loop *loop);

/* They stay in the loop until it is closed. */
void loop_add_channel(struct loop *loop, struct channel *channel,
		      const struct channel_ops *ops);
void loop_add_timer(struct loop *loop, struct timer *timer,
		    void (*expired)(struct timer *timer));
/* NEVER stops it, as does its expiry. */
void timer_set(struct loop *loop, struct timer *timer, double at);

void loop_lock(struct loop *loop);
void loop_unlock(struct loop *loop);
/* Takes a turn, unless a leader does. */
void loop_poll(struct loop *loop);
bool loop_is_busy(const struct loop *loop);
/* Runs the loop until *@flag is set, and returns it. */
bool loop_wait(struct loop *loop, const bool *flag, double deadline);
/* The same with no deadline. It gives up a while after an interrupt. */
bool loop_await(struct loop *loop, const bool *flag);
/* Waits on @cond, with the loop unlocked meanwhile. */
void loop_sleep(struct loop *loop, pthread_cond_t *cond, double deadline);

/* keeper.c, with the loop locked. */
int keeper_start(struct loop *loop);
void keeper_stop(struct loop *loop);
int slow_job_start(struct slow_job *job);
/* If it has yet to run, the loop is unlocked meanwhile. */
void slow_job_join(struct slow_job *job);

#endif
