/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Blocking calls on one handle, for any number of threads at once. */
#ifndef NBDKIT_DISK_H
#define NBDKIT_DISK_H

#include <pthread.h>
#include <rdmastor/io.h>
#include <semaphore.h>
#include <stdbool.h>
#include <sys/queue.h>

#define NBDKIT_API_VERSION 2
#include <nbdkit-plugin.h>

struct disk {
	LIST_ENTRY(disk) in_process;
	struct rdmastor *handle;
	const struct rdmastor_info *info;
	/* Counts the requests that the handle can still take. */
	sem_t room;
	pthread_mutex_t lock;
	bool has_reaper;
	LIST_HEAD(, waiter) sleepers;
};

/* These tell nbdkit why they fail, and return NULL or -1. */
struct disk *disk_open(const char *url, bool is_read_only);
int disk_run(struct disk *disk, struct rdmastor_request request);
/* Like disk_run(), but gives 1 and no message if the server cannot do that. */
int disk_try(struct disk *disk, struct rdmastor_request request);

void disk_close(struct disk *disk);
/* No other call may be under way. */
void disk_close_all(void);

#endif
