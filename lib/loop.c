/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/loop.h"

#include <sched.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Sleeping costs several system calls, and a reply is often nearer. */
#define POLLS_BEFORE_SLEEP 16
#define LONGEST_SLEEP 3600.0
/* Another thread may take the signal, so an interrupt is looked for. */
#define NAP_SECONDS 0.1
/* An answer leaves less to clean up than a cancelled request does. */
#define SECONDS_AFTER_INTERRUPT 2

struct waiter {
	const bool *flag;
	pthread_cond_t wake;
	LIST_ENTRY(waiter) in_loop;
};

static void close_descriptors(struct loop *loop)
{
	if (loop->epoll_fd >= 0)
		close(loop->epoll_fd);
	if (loop->event_fd >= 0)
		close(loop->event_fd);
}

int loop_open(struct loop *loop, void (*transmit)(struct loop *loop),
	      const struct user_hooks *hooks)
{
	struct epoll_event event = { .events = EPOLLIN };
	int err = 0;

	*loop = (struct loop){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.transmit = transmit,
		.hooks = hooks,
		.next_timer = NEVER,
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
	};
	if (loop->epoll_fd < 0 || loop->event_fd < 0 ||
	    epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, loop->event_fd, &event))
		err = errno;
	loop_lock(loop);
	if (!err)
		err = keeper_start(loop);
	if (!err)
		return 0;
	pthread_mutex_unlock(&loop->lock);
	close_descriptors(loop);
	return set_last_error(err, "cannot start an event loop: %s",
			      strerror(err));
}

void loop_close(struct loop *loop)
{
	struct channel *channel;

	keeper_stop(loop);
	SLIST_FOREACH(channel, &loop->channels, in_loop)
		channel_close(channel);
	pthread_mutex_unlock(&loop->lock);
	close_descriptors(loop);
}

void loop_add_channel(struct loop *loop, struct channel *channel,
		      const struct channel_ops *ops)
{
	channel->ops = ops;
	channel->epoll_fd = loop->epoll_fd;
	SLIST_INSERT_HEAD(&loop->channels, channel, in_loop);
}

void loop_add_timer(struct loop *loop, struct timer *timer,
		    void (*expired)(struct timer *timer))
{
	*timer = (struct timer){ .at = NEVER, .expired = expired };
	SLIST_INSERT_HEAD(&loop->timers, timer, in_loop);
}

void timer_set(struct loop *loop, struct timer *timer, double at)
{
	timer->at = at;
	loop->next_timer = MIN(loop->next_timer, at);
	if (at < loop->keeper.wake_at)
		pthread_cond_signal(&loop->keeper.wake);
}

static void run_timers(struct loop *loop, double time)
{
	struct timer *timer;

	loop->next_timer = NEVER;
	SLIST_FOREACH(timer, &loop->timers, in_loop) {
		if (timer->at <= time) {
			timer->at = NEVER;
			timer->expired(timer);
		}
		loop->next_timer = MIN(loop->next_timer, timer->at);
	}
}

static bool poll_channels(struct loop *loop, bool busy)
{
	struct channel *channel;
	bool has_worked = false;

	SLIST_FOREACH(channel, &loop->channels, in_loop)
		if (channel_is_busy(channel) == busy)
			has_worked |= channel_poll(channel);
	return has_worked;
}

static void transmit(struct loop *loop)
{
	struct channel *channel;

	loop->transmit(loop);
	SLIST_FOREACH(channel, &loop->channels, in_loop)
		channel_flush(channel);
}

/*
 * An idle channel's only event is its loss, so it is looked at last. The clock
 * is read first: a process that was stopped finds its replies before any
 * time-out. Returns that reading.
 */
static double take_turn(struct loop *loop, bool is_thorough)
{
	const double time = now();

	loop->turns++;
	if (!poll_channels(loop, true) && is_thorough)
		poll_channels(loop, false);
	if (time >= loop->next_timer)
		run_timers(loop, time);
	transmit(loop);
	return time;
}

void loop_poll(struct loop *loop)
{
	if (!loop->leader)
		take_turn(loop, true);
}

bool loop_is_busy(const struct loop *loop)
{
	const struct channel *channel;

	SLIST_FOREACH(channel, &loop->channels, in_loop)
		if (channel_is_busy(channel))
			return true;
	return false;
}

static bool arm_channels(struct loop *loop)
{
	struct channel *channel;

	SLIST_FOREACH(channel, &loop->channels, in_loop)
		if (!channel_arm(channel))
			return false;
	return true;
}

static void set_signalled(struct loop *loop, bool is_signalled)
{
	eventfd_t count;

	if (is_signalled && !loop->is_signalled)
		eventfd_write(loop->event_fd, 1);
	else if (!is_signalled && loop->is_signalled)
		eventfd_read(loop->event_fd, &count);
	loop->is_signalled = is_signalled;
}

static void wake_followers(struct loop *loop)
{
	struct waiter *waiter;

	LIST_FOREACH(waiter, &loop->waiters, in_loop)
		if (*waiter->flag)
			pthread_cond_signal(&waiter->wake);
}

/* Whoever sleeps on epoll_fd must wake for all that this thread has changed. */
static void before_unlock(struct loop *loop)
{
	transmit(loop);
	wake_followers(loop);
	if (loop->asleep_until > 0) {
		if (*loop->leader->flag ||
		    loop->next_timer < loop->asleep_until ||
		    !arm_channels(loop))
			set_signalled(loop, true);
	} else if (loop->watched_flag && !loop->leader) {
		set_signalled(loop, *loop->watched_flag || !arm_channels(loop));
	}
}

void loop_lock(struct loop *loop)
{
	pthread_mutex_lock(&loop->lock);
}

void loop_unlock(struct loop *loop)
{
	before_unlock(loop);
	pthread_mutex_unlock(&loop->lock);
}

static double seconds_until(double deadline)
{
	const double left = deadline - now();

	return MIN(MAX(left, 0), LONGEST_SLEEP);
}

void loop_sleep(struct loop *loop, pthread_cond_t *cond, double deadline)
{
	struct timespec end;

	clock_gettime(CLOCK_MONOTONIC, &end);
	end.tv_nsec += (long)(seconds_until(deadline) * 1e9);
	end.tv_sec += end.tv_nsec / 1000000000;
	end.tv_nsec %= 1000000000;
	pthread_cond_clockwait(cond, &loop->lock, CLOCK_MONOTONIC, &end);
}

static void sleep_in_epoll(struct loop *loop, double deadline)
{
	const double until = MIN(deadline, loop->next_timer);
	struct epoll_event event;

	if (!arm_channels(loop))
		return;
	set_signalled(loop, false);
	loop->asleep_until = until;
	pthread_mutex_unlock(&loop->lock);
	epoll_wait(loop->epoll_fd, &event, 1,
		   (int)(seconds_until(until) * 1e3) + 1);
	loop_lock(loop);
	loop->asleep_until = 0;
}

static void lead(struct loop *loop, struct waiter *waiter, double deadline)
{
	loop->leader = waiter;
	for (unsigned int polls = 0;; polls += polls < POLLS_BEFORE_SLEEP) {
		const bool may_sleep = polls == POLLS_BEFORE_SLEEP;
		const double time = take_turn(loop, may_sleep);

		wake_followers(loop);
		if (*waiter->flag || time >= deadline)
			break;
		if (may_sleep) {
			sleep_in_epoll(loop, deadline);
		} else {
			pthread_mutex_unlock(&loop->lock);
			sched_yield();
			loop_lock(loop);
		}
	}
	loop->leader = NULL;
}

bool loop_wait(struct loop *loop, const bool *flag, double deadline)
{
	struct waiter waiter = { .flag = flag,
				 .wake = PTHREAD_COND_INITIALIZER };

	before_unlock(loop);
	LIST_INSERT_HEAD(&loop->waiters, &waiter, in_loop);
	while (!*flag && loop->leader && now() < deadline)
		loop_sleep(loop, &waiter.wake, deadline);
	if (!*flag && !loop->leader)
		lead(loop, &waiter, deadline);
	LIST_REMOVE(&waiter, in_loop);
	if (!loop->leader && !LIST_EMPTY(&loop->waiters))
		pthread_cond_signal(&LIST_FIRST(&loop->waiters)->wake);
	pthread_cond_destroy(&waiter.wake);
	return *flag;
}

bool loop_await(struct loop *loop, const bool *flag)
{
	if (!loop->hooks)
		return loop_wait(loop, flag, NEVER);
	while (!loop_wait(loop, flag, now() + NAP_SECONDS))
		if (loop->hooks->is_interrupted())
			return loop_wait(loop, flag,
					 now() + SECONDS_AFTER_INTERRUPT);
	return true;
}
