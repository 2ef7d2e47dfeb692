/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/os.h"
#include "base/thread.h"

/* The kernel puts those that it has reported behind the others. */
#define FLAG_BATCH 64

struct rs_worker {
	pthread_t thread;
	int epoll_fd;
	int wake_fd;
	/* Only its address matters: it tells wake_fd from the rest. */
	bool woken;
	atomic_bool stopping;
	rs_worker_fn *run;
	void *arg;
};

static int msec_until(uint64_t deadline)
{
	uint64_t now = rs_now(), msec;

	if (deadline == RS_NEVER)
		return -1;
	if (deadline <= now)
		return 0;
	msec = (deadline - now + RS_MSEC - 1) / RS_MSEC;
	return msec > INT_MAX ? INT_MAX : (int)msec;
}

/* Returns whether a watched descriptor has input. */
static bool sleep_until(struct rs_worker *worker, uint64_t deadline)
{
	struct epoll_event events[2];
	bool readable = false;
	eventfd_t wakes;
	int count;

	count = epoll_wait(worker->epoll_fd, events, 2, msec_until(deadline));
	for (int i = 0; i < count; i++) {
		if (events[i].data.ptr == &worker->woken)
			eventfd_read(worker->wake_fd, &wakes);
		else
			readable = true;
	}
	return readable;
}

static void *worker_main(void *arg)
{
	struct rs_worker *worker = arg;
	bool readable = false;

	pthread_setname_np(pthread_self(), "rdmastor");
	while (!atomic_load(&worker->stopping))
		readable = sleep_until(worker,
				       worker->run(worker->arg, readable));
	return NULL;
}

static void worker_free(struct rs_worker *worker)
{
	if (worker->wake_fd >= 0)
		close(worker->wake_fd);
	if (worker->epoll_fd >= 0)
		close(worker->epoll_fd);
	free(worker);
}

int rs_worker_start(struct rs_worker **out, rs_worker_fn *run, void *arg)
{
	struct rs_worker *worker = calloc(1, sizeof(*worker));
	int err;

	if (!worker)
		return -ENOMEM;
	worker->run = run;
	worker->arg = arg;
	worker->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	worker->wake_fd = eventfd(0, EFD_CLOEXEC);
	if (worker->epoll_fd < 0 || worker->wake_fd < 0)
		err = -errno;
	else
		err = rs_worker_watch(worker, worker->wake_fd, &worker->woken);
	if (!err)
		err = rs_thread_start(&worker->thread, worker_main, worker);
	if (err) {
		worker_free(worker);
		return err;
	}
	*out = worker;
	return 0;
}

void rs_worker_confine(struct rs_worker *worker, const cpu_set_t *cpus)
{
	pthread_setaffinity_np(worker->thread, sizeof(*cpus), cpus);
}

void rs_worker_stop(struct rs_worker *worker)
{
	atomic_store(&worker->stopping, true);
	rs_worker_wake(worker);
	pthread_join(worker->thread, NULL);
	worker_free(worker);
}

int rs_worker_watch(struct rs_worker *worker, int fd, bool *flag)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = flag };
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) ||
	    epoll_ctl(worker->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return -errno;
	return 0;
}

void rs_worker_unwatch(struct rs_worker *worker, int fd)
{
	epoll_ctl(worker->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

void rs_worker_flag_input(struct rs_worker *worker)
{
	struct epoll_event events[FLAG_BATCH];
	int count = epoll_wait(worker->epoll_fd, events, FLAG_BATCH, 0);

	for (int i = 0; i < count; i++)
		if (events[i].data.ptr)
			*(bool *)events[i].data.ptr = true;
}

void rs_worker_wake(struct rs_worker *worker)
{
	eventfd_write(worker->wake_fd, 1);
}
