/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Tells a controller that its host is alive. This is a thread, since the main
 * one may be stuck on a pipe or a disk for any length of time. If it fails, it
 * just ends: the I/O queue will be lost too.
 */
#ifndef UTIL_NVMF_KEEPALIVE_H
#define UTIL_NVMF_KEEPALIVE_H

#include <pthread.h>

#include "nvmf/queue.h"

struct keepalive {
	/* NULL unless the thread runs. */
	struct queue *admin;
	unsigned int timeout;
	pthread_t thread;
	/* An eventfd, which is written to end the thread. */
	int stop;
	_Atomic double answered_at;
};

/* @timeout is the controller's, in seconds; with 0 there is nothing to do. */
int keepalive_start(struct keepalive *keepalive, struct queue *admin,
		    unsigned int timeout);
/* Whether the controller has shown lately that it is alive. */
bool keepalive_is_answered(struct keepalive *keepalive);
void keepalive_stop(struct keepalive *keepalive);

#endif
