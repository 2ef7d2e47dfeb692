/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Keeping the application's signals away from the provider's threads. */
#ifndef RS_BASE_SIGNALS_H
#define RS_BASE_SIGNALS_H

#include <pthread.h>
#include <signal.h>

static inline void rs_block_signals(sigset_t *before)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, before);
}

static inline void rs_restore_signals(const sigset_t *before)
{
	pthread_sigmask(SIG_SETMASK, before, NULL);
}

/*
 * Starts a thread with all signals blocked. They are the application's, and a
 * handler that unmapped memory on the monitor's thread would deadlock.
 */
static inline int rs_pthread_create(pthread_t *thread, void *(*run)(void *),
				    void *arg)
{
	sigset_t before;
	int err;

	rs_block_signals(&before);
	err = pthread_create(thread, NULL, run, arg);
	rs_restore_signals(&before);
	return -err;
}

#endif
