/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nvmf/keepalive.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Slot 0 stays free for the shutdown. */
#define SLOT 1
#define BEATS_PER_TIMEOUT 4
#define NAP_SECONDS 0.1

/* EINTR only brings the next keep-alive forward: the eventfd stays ready. */
static bool is_told_to_stop(struct keepalive *keepalive, double seconds)
{
	struct pollfd stop = { .fd = keepalive->stop, .events = POLLIN };

	return poll(&stop, 1, (int)(seconds * 1000)) > 0;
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
	int stop, err;

	if (!timeout)
		return 0;
	stop = eventfd(0, EFD_CLOEXEC);
	if (stop < 0)
		return fail("cannot make an eventfd: %s", strerror(errno));
	*keepalive = (struct keepalive){ .admin = admin,
					 .timeout = timeout,
					 .stop = stop,
					 .answered_at = now() };
	/* A signal has to interrupt the main thread's read or write. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(&keepalive->thread, NULL, beat, keepalive);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!err)
		return 0;
	close(stop);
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
	eventfd_write(keepalive->stop, 1);
	pthread_join(keepalive->thread, NULL);
	close(keepalive->stop);
	keepalive->admin = NULL;
}
