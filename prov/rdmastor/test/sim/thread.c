/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Stands in for base/thread.c: each thread is a simulated task. It may watch
 * real descriptors too, as the shared-memory transport has it do.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>

#include "sim/core.h"

struct watched_fd {
	int fd;
	bool *flag;
	bool is_muted;
};

struct rs_thread {
	struct sim_task task;
	rs_thread_fn *run;
	void *arg;
	/* NULL until it watches a channel. */
	struct sim_process *process;
	struct watched_fd *fds;
	size_t fd_count;
	bool running;
	bool woken;
	bool dead;
	bool held;
	bool has_real_fd;
	LIST_ENTRY(rs_thread) link;
};

static LIST_HEAD(, rs_thread) with_real_fds;

/* A descriptor that was closed has left the set, as it leaves an epoll set. */
static struct sim_channel *watched(const struct rs_thread *thread, size_t i)
{
	struct sim_channel *channel = sim_channel_find(thread->fds[i].fd);

	return channel && channel->watcher == thread ? channel : NULL;
}

static bool is_readable(const struct rs_thread *thread, size_t i)
{
	const struct sim_channel *channel = watched(thread, i);
	struct pollfd real = { .fd = thread->fds[i].fd, .events = POLLIN };

	if (thread->fds[i].is_muted)
		return false;
	if (channel || !thread->has_real_fd)
		return channel && !TAILQ_EMPTY(&channel->events);
	return poll(&real, 1, 0) > 0 && real.revents & POLLIN;
}

static bool has_input(const struct rs_thread *thread)
{
	for (size_t i = 0; i < thread->fd_count; i++)
		if (is_readable(thread, i))
			return true;
	return false;
}

/* As in base/thread.c, whose epoll_wait() counts in milliseconds. */
static void run_on_core(void *arg)
{
	struct rs_thread *thread = arg;
	uint64_t deadline;

	sim_trace("has woken");
	do {
		sim.counts.worker_runs++;
		sim_pay(thread->woken ? sim.costs->system_call : 0);
		thread->woken = false;
		deadline = thread->run(thread->arg, has_input(thread));
		sim_pay(sim.costs->system_call);
	} while (thread->woken || has_input(thread) || deadline <= sim.now);
	sim_trace("goes to sleep");

	thread->running = false;
	if (thread->process)
		thread->process->worker_core = NULL;
	if (deadline != RS_NEVER && !thread->dead)
		sim_task_at(&thread->task,
			    sim.now + (deadline - sim.now + RS_MSEC - 1) /
					      RS_MSEC * RS_MSEC);
}

static void run_thread(struct sim_task *task)
{
	struct rs_thread *thread = sim_container(task, struct rs_thread, task);
	struct sim_process *interrupted = sim.caller;
	uint64_t deadline;

	if (thread->held)
		return;
	if (sim.costs) {
		thread->running = true;
		sim_wake_worker(thread->process, run_on_core, thread);
		return;
	}
	/* Or a thread that waits for the clock to pass a deadline would spin.
	 */
	sim.now += SIM_USEC;
	sim.counts.worker_runs++;

	thread->woken = false;
	thread->running = true;
	sim.caller = thread->process;
	deadline = thread->run(thread->arg, has_input(thread));
	sim.caller = interrupted;
	thread->running = false;

	if (thread->woken || has_input(thread))
		deadline = sim.now;
	if (!thread->dead)
		sim_task_at(task, deadline);
}

void sim_thread_notify(struct rs_thread *thread)
{
	if (!thread->running && !thread->dead)
		sim_task_ready(&thread->task);
}

void sim_thread_poll_real_fds(void)
{
	struct rs_thread *thread;

	LIST_FOREACH(thread, &with_real_fds, link)
		if (has_input(thread))
			sim_thread_notify(thread);
}

void sim_hold_worker(struct ibv_context *context, bool hold)
{
	struct rs_thread *thread = sim_process_of(context)->worker;

	thread->held = hold;
	sim_thread_notify(thread);
}

void sim_thread_kill(struct rs_thread *thread)
{
	thread->dead = true;
	sim_task_cancel(&thread->task);
}

int rs_thread_start(struct rs_thread **out, rs_thread_fn *run, void *arg)
{
	struct rs_thread *thread;

	if (sim_call_fails(__func__))
		return -errno;
	thread = sim_alloc(sizeof(*thread));
	thread->task.run = run_thread;
	thread->task.kind = SIM_TASK_THREAD;
	thread->run = run;
	thread->arg = arg;
	sim_task_ready(&thread->task);
	sim.counts.workers++;
	*out = thread;
	return 0;
}

/* A task runs on whichever CPU the test does. */
void rs_thread_set_affinity(struct rs_thread *thread, const cpu_set_t *cpus)
{
}

void rs_thread_stop(struct rs_thread *thread)
{
	while (sim.costs && thread->running)
		sim_idle();
	sim_require(!thread->running, "a thread waits for its own end");
	while (thread->fd_count)
		rs_thread_unwatch(thread, thread->fds[0].fd);
	sim_task_cancel(&thread->task);
	if (thread->has_real_fd)
		LIST_REMOVE(thread, link);
	if (thread->process && thread->process->worker == thread)
		thread->process->worker = NULL;
	sim.counts.workers--;
	free(thread->fds);
	free(thread);
}

int rs_thread_watch(struct rs_thread *thread, int fd, bool *flag)
{
	struct sim_channel *channel = sim_channel_find(fd);

	sim_require(channel || fcntl(fd, F_GETFD) >= 0,
		    "descriptor %d is not open", fd);
	sim_require(!channel || !channel->watcher,
		    "descriptor %d is watched twice", fd);
	if (sim_call_fails(__func__))
		return -errno;

	thread->fds = reallocarray(thread->fds, thread->fd_count + 1,
				   sizeof(*thread->fds));
	sim_require(thread->fds, "out of memory");
	thread->fds[thread->fd_count++] = (struct watched_fd){ fd, flag,
							       false };
	if (!channel) {
		if (!thread->has_real_fd)
			LIST_INSERT_HEAD(&with_real_fds, thread, link);
		thread->has_real_fd = true;
		return 0;
	}
	channel->watcher = thread;
	thread->process = sim_process_join(thread->process, channel);
	thread->process->worker = thread;
	if (!TAILQ_EMPTY(&channel->events))
		sim_thread_notify(thread);
	return 0;
}

void rs_thread_unwatch(struct rs_thread *thread, int fd)
{
	for (size_t i = 0; i < thread->fd_count; i++) {
		if (thread->fds[i].fd != fd)
			continue;
		if (watched(thread, i))
			watched(thread, i)->watcher = NULL;
		thread->fds[i] = thread->fds[--thread->fd_count];
		return;
	}
}

static void set_muted(struct rs_thread *thread, int fd, bool is_muted)
{
	struct sim_channel *channel = sim_channel_find(fd);

	sim_pay(SIM_COST(system_call));
	for (size_t i = 0; i < thread->fd_count; i++) {
		if (thread->fds[i].fd != fd)
			continue;
		thread->fds[i].is_muted = is_muted;
		if (channel)
			channel->watcher = is_muted ? NULL : thread;
		if (is_readable(thread, i))
			sim_thread_notify(thread);
	}
}

void rs_thread_mute(struct rs_thread *thread, int fd)
{
	set_muted(thread, fd, true);
}

void rs_thread_unmute(struct rs_thread *thread, int fd, bool *flag)
{
	set_muted(thread, fd, false);
}

void rs_thread_mark_readable(struct rs_thread *thread,
			     void (*marked)(void *arg, bool *flag))
{
	sim_pay(SIM_COST(system_call));
	for (size_t i = 0; i < thread->fd_count; i++) {
		if (!thread->fds[i].flag || !is_readable(thread, i))
			continue;
		*thread->fds[i].flag = true;
		if (marked)
			marked(thread->arg, thread->fds[i].flag);
	}
}

void rs_thread_wake(struct rs_thread *thread)
{
	sim_pay(SIM_COST(system_call));
	sim_trace("wakes the progress thread");
	thread->woken = true;
	sim_thread_notify(thread);
}
