/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * nbdkit gives each request a thread, which submits it and waits. One waiter at
 * a time reaps for all of them. Once its own request has ended it wakes another
 * to take over, so a lone request costs no switch of threads.
 */
#include "disk.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define REAP_BATCH 32

struct waiter {
	LIST_ENTRY(waiter) in_disk;
	pthread_cond_t woken;
	bool is_done;
	int status;
	uint64_t length;
	/* A copy, since the next reap frees the library's. */
	char reason[256];
};

static pthread_mutex_t disks_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, disk) disks;

struct disk *disk_open(const char *url, bool is_read_only)
{
	struct disk *disk = calloc(1, sizeof(*disk));
	int err;

	if (!disk) {
		nbdkit_error("out of memory");
		return NULL;
	}
	err = rdmastor_open(url, is_read_only ? O_RDONLY : O_RDWR, 0,
			    &disk->handle);
	if (!is_read_only &&
	    (err == -EROFS || err == -EACCES || err == -EPERM)) {
		nbdkit_debug("serving it read-only: %s", rdmastor_error());
		err = rdmastor_open(url, O_RDONLY, 0, &disk->handle);
	}
	if (err) {
		nbdkit_error("%s: %s", url, rdmastor_error());
		free(disk);
		return NULL;
	}
	disk->info = rdmastor_get_info(disk->handle);
	sem_init(&disk->room, 0, disk->info->depth);
	pthread_mutex_init(&disk->lock, NULL);
	pthread_mutex_lock(&disks_lock);
	LIST_INSERT_HEAD(&disks, disk, in_process);
	pthread_mutex_unlock(&disks_lock);
	return disk;
}

void disk_close(struct disk *disk)
{
	pthread_mutex_lock(&disks_lock);
	LIST_REMOVE(disk, in_process);
	pthread_mutex_unlock(&disks_lock);
	rdmastor_close(disk->handle);
	pthread_mutex_destroy(&disk->lock);
	sem_destroy(&disk->room);
	free(disk);
}

void disk_close_all(void)
{
	while (!LIST_EMPTY(&disks))
		disk_close(LIST_FIRST(&disks));
}

/* Is called with the lock, and does without it while it waits. */
static void reap_for_all(struct disk *disk)
{
	struct rdmastor_completion completions[REAP_BATCH];
	int count;

	disk->has_reaper = true;
	pthread_mutex_unlock(&disk->lock);
	count = rdmastor_reap(disk->handle, completions, REAP_BATCH, -1);
	pthread_mutex_lock(&disk->lock);
	disk->has_reaper = false;
	for (int i = 0; i < count; i++) {
		struct waiter *waiter = completions[i].context;

		waiter->is_done = true;
		waiter->status = completions[i].status;
		waiter->length = completions[i].length;
		if (waiter->status)
			snprintf(waiter->reason, sizeof(waiter->reason), "%s",
				 completions[i].reason);
		pthread_cond_signal(&waiter->woken);
	}
}

static void await_completion(struct disk *disk, struct waiter *waiter)
{
	pthread_mutex_lock(&disk->lock);
	while (!waiter->is_done) {
		if (!disk->has_reaper) {
			reap_for_all(disk);
			continue;
		}
		LIST_INSERT_HEAD(&disk->sleepers, waiter, in_disk);
		pthread_cond_wait(&waiter->woken, &disk->lock);
		LIST_REMOVE(waiter, in_disk);
	}
	/* If that one is done too, it passes the turn on in the same way. */
	if (!disk->has_reaper && !LIST_EMPTY(&disk->sleepers))
		pthread_cond_signal(&LIST_FIRST(&disk->sleepers)->woken);
	pthread_mutex_unlock(&disk->lock);
}

/* NBD has few errors, and nbdkit would send all others as EINVAL. */
static int nbd_errno(int number)
{
	switch (number) {
	case EACCES:
		return EPERM;
	case EPERM:
	case EROFS:
	case ENOSPC:
	case EDQUOT:
	case EFBIG:
	case ENOMEM:
	case EINVAL:
	case EOPNOTSUPP:
		return number;
	default:
		return EIO;
	}
}

static uint64_t length_of(const struct rdmastor_request *request)
{
	uint64_t length = request->length;

	for (size_t i = 0; i < request->iov_count; i++)
		length += request->iov[i].iov_len;
	return length;
}

static int fail(const struct rdmastor_request *request, int number,
		const char *reason)
{
	static const char *const verbs[] = { [RDMASTOR_READ] = "read",
					     [RDMASTOR_WRITE] = "write",
					     [RDMASTOR_DISCARD] = "discard" };

	if (request->op == RDMASTOR_FLUSH)
		nbdkit_error("cannot flush: %s", reason);
	else
		nbdkit_error("cannot %s %" PRIu64 " bytes at %" PRIu64 ": %s",
			     verbs[request->op], length_of(request),
			     request->offset, reason);
	nbdkit_set_error(nbd_errno(number));
	return -1;
}

static int run(struct disk *disk, struct rdmastor_request request,
	       bool is_optional)
{
	struct waiter waiter = { .woken = PTHREAD_COND_INITIALIZER };
	const char *reason = waiter.reason;
	int taken;

	request.context = &waiter;
	while (sem_wait(&disk->room))
		;
	taken = rdmastor_submit(disk->handle, &request, 1);
	if (taken > 0) {
		await_completion(disk, &waiter);
	} else {
		waiter.status = taken;
		reason = rdmastor_error();
	}
	sem_post(&disk->room);
	pthread_cond_destroy(&waiter.woken);

	if (is_optional && waiter.status == -EOPNOTSUPP)
		return 1;
	if (waiter.status)
		return fail(&request, -waiter.status, reason);
	if (request.op == RDMASTOR_READ && waiter.length < length_of(&request))
		return fail(&request, EIO, "the file has shrunk");
	return 0;
}

int disk_run(struct disk *disk, struct rdmastor_request request)
{
	return run(disk, request, false);
}

int disk_try(struct disk *disk, struct rdmastor_request request)
{
	return run(disk, request, true);
}
