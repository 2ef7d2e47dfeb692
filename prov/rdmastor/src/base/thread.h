/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Starting a thread of our own inside somebody else's process. */
#ifndef RS_BASE_THREAD_H
#define RS_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>

/*
 * The thread takes no signals. They belong to the application's threads, and a
 * handler that unmapped memory on the monitor's would wait for itself.
 */
static inline int rs_thread_start(pthread_t *thread, void *(*run)(void *),
				  void *arg)
{
	sigset_t all, before;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return -err;
}

#endif
