/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nvmf/keepalive.h"

#include <signal.h>
#include <string.h>
#include <time.h>

/* Slot 0 stays free for the shutdown. */
#define SLOT 1
#define BEATS_PER_TIMEOUT 4
#define NAP_SECONDS 0.1

static bool is_told_to_stop(struct keepalive *keepalive, double seconds)
{
	const double end = now() + seconds;
	struct timespec until = { .tv_sec = (time_t)end };

	until.tv_nsec = (long)((end - (double)until.tv_sec) * 1e9);
	return !sem_clockwait(&keepalive->stop, CLOCK_MONOTONIC, &until);
}

static void *beat(void *context)
{
	const struct command command = { .opcode = nvme_admin_keep_alive };
	struct keepalive *keepalive = context;
	struct completion done;
	int err = 0;

	/* An interrupted write still needs the controller, to flush. */
	defer_signals(false);
	while (!err && !is_told_to_stop(keepalive, (double)keepalive->timeout /
							   BEATS_PER_TIMEOUT)) {
		err = queue_send(keepalive->admin, SLOT, &command);
		if (err)
			break;
		do
			err = queue_poll(keepalive->admin, now() + NAP_SECONDS,
					 &done);
		while (err == -ETIMEDOUT && !is_told_to_stop(keepalive, 0));
		if (!err)
			keepalive->answered_at = now();
	}
	return NULL;
}

int keepalive_start(struct keepalive *keepalive, struct queue *admin,
		    unsigned int timeout)
{
	sigset_t all, before;
	int err;

	if (!timeout)
		return 0;
	*keepalive = (struct keepalive){ .admin = admin,
					 .timeout = timeout,
					 .answered_at = now() };
	sem_init(&keepalive->stop, 0, 0);
	/* A signal has to interrupt the main thread's read or write. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(&keepalive->thread, NULL, beat, keepalive);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!err)
		return 0;
	keepalive->admin = NULL;
	return fail("cannot start a thread: %s", strerror(err));
}

bool keepalive_is_answered(struct keepalive *keepalive)
{
	return keepalive->admin &&
	       now() - keepalive->answered_at < keepalive->timeout;
}

void keepalive_stop(struct keepalive *keepalive)
{
	if (!keepalive->admin)
		return;
	sem_post(&keepalive->stop);
	pthread_join(keepalive->thread, NULL);
	sem_destroy(&keepalive->stop);
	keepalive->admin = NULL;
}
