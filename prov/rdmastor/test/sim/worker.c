/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Stands in for base/worker.c: a worker is a task instead of a thread. */
#include <errno.h>
#include <stdlib.h>

#include "sim/core.h"

struct watched_fd {
	int fd;
	bool *flag;
};

struct rs_worker {
	struct sim_task task;
	rs_worker_fn *run;
	void *arg;
	struct watched_fd *fds;
	size_t fd_count;
	bool running;
	bool woken;
	bool dead;
};

/* A descriptor that was closed has left the set, as it leaves an epoll set. */
static struct sim_channel *watched(const struct rs_worker *worker, size_t i)
{
	struct sim_channel *channel = sim_channel_find(worker->fds[i].fd);

	return channel && channel->watcher == worker ? channel : NULL;
}

static bool is_readable(const struct rs_worker *worker, size_t i)
{
	const struct sim_channel *channel = watched(worker, i);

	return channel && !TAILQ_EMPTY(&channel->events);
}

static bool has_input(const struct rs_worker *worker)
{
	for (size_t i = 0; i < worker->fd_count; i++)
		if (is_readable(worker, i))
			return true;
	return false;
}

static void run_worker(struct sim_task *task)
{
	struct rs_worker *worker = sim_container(task, struct rs_worker, task);
	uint64_t deadline;

	/* Or a worker that waits for the clock to pass a deadline would spin.
	 */
	sim.now += SIM_USEC;
	sim.counts.worker_runs++;

	worker->woken = false;
	worker->running = true;
	deadline = worker->run(worker->arg, has_input(worker));
	worker->running = false;

	if (worker->woken || has_input(worker))
		deadline = sim.now;
	if (!worker->dead)
		sim_task_at(task, deadline);
}

void sim_worker_notify(struct rs_worker *worker)
{
	if (!worker->running && !worker->dead)
		sim_task_ready(&worker->task);
}

void sim_worker_kill(struct rs_worker *worker)
{
	worker->dead = true;
	sim_task_cancel(&worker->task);
}

int rs_worker_start(struct rs_worker **out, rs_worker_fn *run, void *arg)
{
	struct rs_worker *worker;

	if (sim_call_fails(__func__))
		return -errno;
	worker = sim_alloc(sizeof(*worker));
	worker->task.run = run_worker;
	worker->task.kind = SIM_TASK_WORKER;
	worker->run = run;
	worker->arg = arg;
	sim_task_ready(&worker->task);
	sim.counts.workers++;
	*out = worker;
	return 0;
}

/* A task runs on whichever CPU the test does. */
void rs_worker_confine(struct rs_worker *worker, const cpu_set_t *cpus)
{
}

void rs_worker_stop(struct rs_worker *worker)
{
	sim_require(!worker->running, "a worker waits for its own end");
	while (worker->fd_count)
		rs_worker_unwatch(worker, worker->fds[0].fd);
	sim_task_cancel(&worker->task);
	sim.counts.workers--;
	free(worker->fds);
	free(worker);
}

int rs_worker_watch(struct rs_worker *worker, int fd, bool *flag)
{
	struct sim_channel *channel = sim_channel_find(fd);

	sim_require(channel, "descriptor %d is not open", fd);
	sim_require(!channel->watcher, "descriptor %d is watched twice", fd);
	if (sim_call_fails(__func__))
		return -errno;

	worker->fds = reallocarray(worker->fds, worker->fd_count + 1,
				   sizeof(*worker->fds));
	sim_require(worker->fds, "out of memory");
	worker->fds[worker->fd_count++] = (struct watched_fd){ fd, flag };
	channel->watcher = worker;
	if (!TAILQ_EMPTY(&channel->events))
		sim_worker_notify(worker);
	return 0;
}

void rs_worker_unwatch(struct rs_worker *worker, int fd)
{
	for (size_t i = 0; i < worker->fd_count; i++) {
		if (worker->fds[i].fd != fd)
			continue;
		if (watched(worker, i))
			watched(worker, i)->watcher = NULL;
		worker->fds[i] = worker->fds[--worker->fd_count];
		return;
	}
}

void rs_worker_flag_input(struct rs_worker *worker)
{
	for (size_t i = 0; i < worker->fd_count; i++)
		if (worker->fds[i].flag && is_readable(worker, i))
			*worker->fds[i].flag = true;
}

void rs_worker_wake(struct rs_worker *worker)
{
	worker->woken = true;
	sim_worker_notify(worker);
}
