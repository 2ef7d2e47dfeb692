/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Takes a loop's turns while the application computes, or sleeps on the
 * descriptor. So keep-alives and lease renewals go out, and time-outs and
 * reconnections happen, whatever it does. Slow jobs get their threads here too.
 */
#include <signal.h>

#include "lib/loop.h"

/* Between its turns, while a channel is busy and while none is. */
#define BUSY_SECONDS 0.05
#define IDLE_SECONDS 1.0

static void *keep(void *context)
{
	struct loop *loop = context;
	struct keeper *keeper = &loop->keeper;
	uint64_t turns = 0;

	loop_lock(loop);
	while (keeper->is_running) {
		double time = now();

		if (loop->turns == turns || time >= loop->next_timer) {
			loop_poll(loop);
			loop_unlock(loop);
			loop_lock(loop);
		}
		turns = loop->turns;
		keeper->wake_at = time + (loop_is_busy(loop) ? BUSY_SECONDS :
							       IDLE_SECONDS);
		/* A leader runs the timers, and may be slow to get there. */
		keeper->wake_at =
			MIN(keeper->wake_at,
			    MAX(loop->next_timer,
				loop->leader ? time + BUSY_SECONDS : time));
		if (keeper->is_running)
			loop_sleep(loop, &keeper->wake, keeper->wake_at);
		keeper->wake_at = 0;
	}
	pthread_mutex_unlock(&loop->lock);
	return NULL;
}

/* Signals are for the application's threads. */
static int start_thread(pthread_t *thread, void *(*run)(void *), void *context)
{
	sigset_t all, before;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(thread, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return err;
}

int keeper_start(struct loop *loop)
{
	loop->keeper = (struct keeper){ .wake = PTHREAD_COND_INITIALIZER,
					.is_running = true };
	return start_thread(&loop->keeper.thread, keep, loop);
}

void keeper_stop(struct loop *loop)
{
	loop->keeper.is_running = false;
	pthread_cond_signal(&loop->keeper.wake);
	pthread_mutex_unlock(&loop->lock);
	pthread_join(loop->keeper.thread, NULL);
	loop_lock(loop);
}

static void *run_job(void *context)
{
	struct slow_job *job = context;

	job->run(job);
	loop_lock(job->loop);
	job->has_run = true;
	/* It is not started any more if somebody is already joining it. */
	if (job->is_started)
		timer_set(job->loop, &job->finished, now());
	loop_unlock(job->loop);
	return NULL;
}

int slow_job_start(struct slow_job *job)
{
	int err = start_thread(&job->thread, run_job, job);

	job->is_started = !err;
	job->has_run = false;
	return err;
}

void slow_job_join(struct slow_job *job)
{
	const bool needs_lock = !job->has_run;

	job->is_started = false;
	if (needs_lock)
		loop_unlock(job->loop);
	pthread_join(job->thread, NULL);
	if (needs_lock)
		loop_lock(job->loop);
}
